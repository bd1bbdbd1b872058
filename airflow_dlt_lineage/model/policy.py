"""What a heal may do."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from graphlib import CycleError, TopologicalSorter
from typing import Literal, get_args

from airflow_dlt_lineage.model.error_kinds import checked_kinds
from airflow_dlt_lineage.model.notice import NoticeKind
from airflow_dlt_lineage.model.schema import TableRef
from airflow_dlt_lineage.model.values import Sql, Value

_MODES = ("apply", "ask", "dry_run")
#: The remedies that a task can carry out by itself. The first change nothing until their plan is applied.
PLANNED = ("fill", "rename", "convert", "widen", "raise_limit", "recreate")
ON_PENDING = ("set_aside", "set_aside_and_delete", "trust")
OnPending = Literal["finish", "set_aside", "set_aside_and_delete", "trust"]
OnRerun = Literal["replace", "append", "skip"]
REMEDIES = (
    *PLANNED,
    "relax",
    "allow",
    "quarantine",
    "replace_rows",
    "add_rows",
    "only_mine",
    "all_rows",
    *ON_PENDING,
    "refresh",
)


@dataclass(frozen=True, kw_only=True)
class HealPolicy:
    """Limits on a heal. Columns are named ``table.column``; ``*`` is a wildcard and case is ignored.

    :param preflight: compare the tables with the load's schema before loading, whenever that schema is new.
    :param max_heals: how many plans one try may apply.
    :param mode: ``"apply"`` a plan, ``"ask"`` for approval first, or report it and stop (``"dry_run"``).
    :param drop_not_null: whether NOT NULL may be dropped at all.
    :param relax_columns: columns that may hold NULL although the resource declares them NOT NULL.
    :param protect_columns: columns that are never added or changed.
    :param recreate_tables: create a table again, empty, when it was dropped by hand.
    :param max_backfill_bytes: refuse a plan whose updates and rewrites are estimated above this; or ``None``.
    :param max_wait_seconds: how long to wait for rate limits, locks, the streaming buffer or another run.
    :param widen_types: widen a column within its family of types when its declared size grows.
    :param convert_columns: columns that may move to another family, if every stored value survives that.
    :param fill_columns: by column, the value, or ``Sql`` expression, for the NULLs that it has when first filled.
    :param rename_columns: by old column, its new name. Old values are copied once, and the old column stays.
    :param keep_backups_days: how long BigQuery keeps the clone that is taken before a conversion.
    :param fail_on: kinds of notice that refuse the load, before any of it is loaded.
    :param isolate_tables: when one resource is refused, publish the others. Otherwise all of a run, or nothing.
    :param on_rerun: what a rerun does with the rows that the run had appended: ``"replace"`` them, ``"append"`` to
        them, or ``"skip"`` the rerun. By default they are replaced if each of them comes again, and otherwise we ask.
    :param replace_scope: what a replace or a refresh removes from a table that others load too: ``"mine"`` or
        ``"all"``. By default a tenant removes its own rows, and we ask if there are rows of another pipeline.
    :param bad_rows: ``"refuse"`` the table of a row that cannot be stored as it is, or ``"quarantine"`` that row in
        ``_dlt_rejected_rows`` and load the rest.
    :param max_bad_rows: how many rows of one table a load may quarantine. With more, the table is refused.
    :param allow_future_cursors: let a row move a time cursor over a day into the future.
    :param keep_retrying: kinds of error, as ``classify`` names them, that keep their retries although they look
        hopeless: ``["not_found"]`` for a table that arrives late.
    """

    preflight: bool = True
    max_heals: int = 3
    mode: Literal["apply", "ask", "dry_run"] = "apply"
    drop_not_null: bool = True
    relax_columns: Sequence[str] = ()
    protect_columns: Sequence[str] = ()
    recreate_tables: bool = False
    max_backfill_bytes: int | None = 2**40
    max_wait_seconds: float = 1800
    widen_types: bool = True
    convert_columns: Sequence[str] = ()
    fill_columns: Mapping[str, Value | Sql] = field(default_factory=dict, hash=False)
    rename_columns: Mapping[str, str] = field(default_factory=dict, hash=False)
    keep_backups_days: int = 7
    fail_on: Sequence[str] = ()
    isolate_tables: bool = True
    on_rerun: OnRerun | None = None
    replace_scope: Literal["mine", "all"] | None = None
    bad_rows: Literal["refuse", "quarantine"] = "refuse"
    max_bad_rows: int = 100
    allow_future_cursors: bool = False
    keep_retrying: Sequence[str] = ()

    def __post_init__(self) -> None:
        for name in ("preflight", "drop_not_null", "recreate_tables", "widen_types", "isolate_tables"):
            self._require(name, isinstance(getattr(self, name), bool), "True or False")
        self._require("mode", self.mode in _MODES, f"one of {', '.join(map(repr, _MODES))}")
        self._require("on_rerun", self.on_rerun in (None, *get_args(OnRerun)), "'replace', 'append', 'skip' or None")
        self._require("replace_scope", self.replace_scope in (None, "mine", "all"), "'mine', 'all' or None")
        self._require("max_heals", type(self.max_heals) is int and self.max_heals >= 0, "a whole number, 0 or more")
        self._require("bad_rows", self.bad_rows in ("refuse", "quarantine"), "'refuse' or 'quarantine'")
        most = self.max_bad_rows
        self._require("max_bad_rows", type(most) is int and most >= 0, "a whole number, 0 or more")
        self._require("allow_future_cursors", isinstance(self.allow_future_cursors, bool), "True or False")
        self._require("max_wait_seconds", _is_amount(self.max_wait_seconds), "a number, 0 or more")
        limit = self.max_backfill_bytes
        self._require("max_backfill_bytes", limit is None or _is_amount(limit), "a number of bytes, or None")
        for name in ("relax_columns", "protect_columns", "convert_columns"):
            value = getattr(self, name)
            patterns = tuple(value) if isinstance(value, Iterable) and not isinstance(value, str) else (value,)
            self._require(name, all(isinstance(p, str) and p for p in patterns), "a list of 'table.column' names")
            object.__setattr__(self, name, patterns)
        kinds = tuple(map(str, self.fail_on)) if isinstance(self.fail_on, Iterable) else ("",)
        self._require("fail_on", set(kinds) <= set(NoticeKind), f"a list from {', '.join(NoticeKind)}")
        object.__setattr__(self, "fail_on", kinds)
        object.__setattr__(self, "keep_retrying", tuple(map(str, checked_kinds(self.keep_retrying))))
        days = self.keep_backups_days
        self._require("keep_backups_days", type(days) is int and days >= 1, "a whole number, 1 or more")
        for name in ("fill_columns", "rename_columns"):
            value = getattr(self, name)
            is_valid = isinstance(value, Mapping) and all(isinstance(k, str) and _is_name(last_part(k)) for k in value)
            self._require(name, is_valid, "a dict by 'table.column', with no wildcard in the column")
            object.__setattr__(self, name, dict(value))
        fills, renames = self.fill_columns.values(), self.rename_columns.values()
        self._require(
            "fill_columns", all(isinstance(v, Value | Sql) for v in fills), "a value or Sql(…) for each column"
        )
        self._require("rename_columns", all(map(_is_name, renames)), "a new name for each column, without its table")
        self._require("rename_columns", not _is_circular(self.rename_columns), "no name that leads back to itself")

    def _require(self, name: str, holds: bool, expected: str) -> None:
        if not holds:
            raise ValueError(f"HealPolicy({name}={getattr(self, name)!r}): expected {expected}")


def checked_remedies(names: Sequence[str] | None) -> Sequence[str] | None:
    """An operator's ``allow_remedies``."""
    if names is not None and not (isinstance(names, list | tuple | set) and all(name in REMEDIES for name in names)):
        raise ValueError(f"allow_remedies={names!r}: expected a list from {', '.join(REMEDIES)}")
    return names


def unqualified(patterns: Iterable[str], table: TableRef) -> list[str]:
    """The patterns, and what follows in each that begins with this table's dataset, or project and dataset."""
    found = list(patterns)
    prefixes = [f"{table.dataset}.", *(f"{table.catalog}{mark}{table.dataset}." for mark in ".:")]
    rests = [p[len(prefix) :] for p in found for prefix in prefixes if p.casefold().startswith(prefix.casefold())]
    return [*found, *(rest for rest in rests if "." in rest)]


def names_column(patterns: Iterable[str], table: TableRef | str, column: str) -> bool:
    """Whether a pattern matches ``table.column``, or the column's name alone."""
    if isinstance(table, TableRef):
        patterns, table = unqualified(patterns, table), table.name
    names = (f"{table}.{column}".casefold(), column.casefold())
    return any(fnmatchcase(name, pattern.casefold()) for pattern in patterns for name in names)


def by_column(names: Iterable[str], table: TableRef) -> dict[str, str]:
    """For each case-folded column of this table, the most specific of the names that match it, or else the first."""

    def specificity(name: str) -> tuple[bool, int]:
        return is_exact(name), len(re.sub(r"[*?]|\[.*?\]", "", _table_part(name)))

    found: dict[str, list[str]] = {}
    for name in names:
        if names_column([name], table, last_part(name)):
            found.setdefault(last_part(name).casefold(), []).append(name)
    return {column: max(matching, key=specificity) for column, matching in found.items()}


def is_exact(name: str) -> bool:
    """Whether ``table.column`` names its table, with no wildcard."""
    return _is_name(_table_part(name))


def _table_part(name: str) -> str:
    return last_part(name.rpartition(".")[0])


def _is_amount(value: object) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool) and value >= 0


def last_part(name: str) -> str:
    """The column of ``table.column``."""
    return name.rpartition(".")[2]


def _is_name(name: object) -> bool:
    return isinstance(name, str) and bool(name) and not set(name) & set(".*?[")


def _is_circular(renames: Mapping[str, str]) -> bool:
    graph = {old.casefold(): [(old.removesuffix(last_part(old)) + new).casefold()] for old, new in renames.items()}
    try:
        TopologicalSorter(graph).prepare()
    except CycleError:
        return True
    return False
