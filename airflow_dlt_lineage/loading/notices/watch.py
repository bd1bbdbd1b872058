"""The notices of one run: found before a load, and told once that load is complete."""

import logging
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, partial
from typing import Any

from dlt import Pipeline

from airflow_dlt_lineage.errors import UnhealableError
from airflow_dlt_lineage.healing.history import History
from airflow_dlt_lineage.loading.dlt_tables import DltTables
from airflow_dlt_lineage.loading.notices.drift import TableDrift
from airflow_dlt_lineage.loading.notices.filled_columns import FilledColumns
from airflow_dlt_lineage.loading.packages import Package
from airflow_dlt_lineage.loading.target import Target
from airflow_dlt_lineage.model import advice
from airflow_dlt_lineage.model.advice import left_to_its_task
from airflow_dlt_lineage.model.attempt import Limits
from airflow_dlt_lineage.model.notice import Notice, NoticeKind
from airflow_dlt_lineage.model.policy import HealPolicy, names_column
from airflow_dlt_lineage.model.schema import variants_of
from airflow_dlt_lineage.planning.notices import refusals_of
from airflow_dlt_lineage.runs.notes import Notes

log = logging.getLogger(__name__)

_NOTE = "notices.json"
_FORMAT_VERSION = 1
#: Tasks that share a schema's name may each store their own. Look this far back for one that has a given table.
_SCHEMAS_SEARCHED = 6


class Watch:
    """Compares with the last load that completed, so every try finds a notice again until one of them has told it."""

    #: Those of another task, while its load is being finished.
    limits: Limits | None = None

    def __init__(
        self,
        pipeline: Pipeline,
        target: Target,
        policy: HealPolicy,
        notes: Notes | None,
        history_of: Callable[[str], History],
    ) -> None:
        self._pipeline, self._target, self._policy = pipeline, target, policy
        self._notes, self._history_of = notes, history_of
        #: Each with the load that brings it.
        self._waiting: dict[Notice, str] = {}
        #: The ones that no change of schema marks as told.
        self._to_remember: set[Notice] = set()
        self._filled = FilledColumns(notes)
        self._once_loaded: list[Callable[[], None]] = []
        self.told: tuple[Notice, ...] = ()

    @property
    def waiting(self) -> tuple[Notice, ...]:
        return tuple(self._waiting)

    def look_at(self, packages: Sequence[Package], *, schema_is_new: bool) -> None:
        """Call before anything is altered or loaded. The warehouse is asked only if ``schema_is_new``."""
        for package in packages:
            found = list(self._later_variants(package))
            for table in self._tables(package) if schema_is_new else ():
                found += [*table.variants(), *self.untold(list(table.renames())), *table.nulls_in_old_rows()]
                found += table.ignored_layouts() if self._target.kind == "bigquery" else ()
            self.add([*dict.fromkeys(found), *self._stopped_columns(package, found)], package.load_id)

    def add(self, notices: Sequence[Notice], load_id: str) -> None:
        """Keeps them until the load is complete, or refuses it if the policy fails on one."""
        self._refuse(notices)
        self._waiting |= dict.fromkeys(notices, load_id)

    def healed(self, notices: Sequence[Notice], load_id: str) -> None:
        """What a heal did is so whether or not the load then succeeds."""
        self._tell(notices, load_id)
        self._refuse(notices)

    def loaded(self) -> None:
        """Call when the packages that were looked at are complete."""
        waiting, self._waiting = self._waiting, {}
        for load_id in dict.fromkeys(waiting.values()):
            self._tell([notice for notice in waiting if waiting[notice] == load_id], load_id)
        while self._once_loaded:
            self._once_loaded.pop()()
        if keys := [_key(notice) for notice in waiting if notice in self._to_remember]:
            self._remember(told=[*self._note.get("told", ()), *keys])

    def forget(self) -> None:
        """Call when the packages that were looked at are not published."""
        self._waiting, self._once_loaded = {}, []

    def _refuse(self, notices: Sequence[Notice]) -> None:
        if self.limits and refusals_of(notices, self.limits["fail_on"]):
            raise UnhealableError(left_to_its_task(self.limits))
        if refusals := refusals_of(notices, self._policy.fail_on):
            raise UnhealableError(*refusals)

    def _tell(self, notices: Sequence[Notice], load_id: str) -> None:
        if new := tuple(notice for notice in notices if notice not in self.told):
            self.told += new
            for notice in new:
                log.warning("Notice (%s): %s", notice.kind, notice)
            self._history_of(load_id).noticed(new)

    def _tables(self, package: Package) -> Iterator[TableDrift]:
        warehouse, before = self._target.warehouse, self._as_last_loaded(package)
        for root, names in package.tables.items():
            for name in (name for name in names if package.files(name)):
                table = {} if root in package.dropped else before.get(root, {}).get(name, {})
                yield TableDrift(package, warehouse, self._policy, name, table)

    def _as_last_loaded(self, package: Package) -> dict[str, Any]:
        """By root, the tables of the latest stored schema that has that root."""
        dlt_tables, found = DltTables(self._target.warehouse, package.client), dict[str, Any]()
        for version_hash in dlt_tables.stored_hashes()[:_SCHEMAS_SEARCHED] if package.tables else ():
            if schema := dlt_tables.schema(version_hash):
                held = {table["name"] for table in schema.data_tables(seen_data_only=True)}
                found = {root: schema.tables for root in package.tables if root in held} | found
            if len(found) == len(package.tables):
                break
        return found

    def _later_variants(self, package: Package) -> Iterator[Notice]:
        """A variant column is told of once. Only ``fail_on`` has the files searched for its later values."""
        if NoticeKind.VARIANT_COLUMN in (*self._policy.fail_on, *(self.limits["fail_on"] if self.limits else ())):
            for name in (name for names in package.tables.values() for name in names if package.files(name)):
                yield from TableDrift(package, self._target.warehouse, self._policy, name, {}).variants()

    def _stopped_columns(self, package: Package, others: Sequence[Notice]) -> Iterator[Notice]:
        """Not those that another notice, or a rename, explains."""
        explained = {(notice.table, notice.column) for notice in others}
        for name in (name for names in package.tables.values() for name in names if package.files(name)):
            ref, columns = package.ref(name), package.schema.tables[name]["columns"]
            for column in self._filled.stopped(package, name):
                self._once_loaded.append(partial(self._filled.forget, package, name, column))
                is_explained = (str(ref), column) in explained or variants_of(column, columns)
                if not (is_explained or names_column(self._policy.rename_columns, ref, column)):
                    way_out = (
                        "If the source has dropped it, change the queries that read it. If that is a mistake, correct "
                        f"the source. To get the missing values too, {advice.reloading(name)}"
                    )
                    text = f"`{column}` is empty in this load, and earlier loads filled it. {way_out}"
                    yield Notice(NoticeKind.COLUMN_STOPPED, str(ref), column, text, way_out)

    def untold(self, notices: list[Notice]) -> list[Notice]:
        """Those that no earlier run has told."""
        self._to_remember.update(notices)
        return [notice for notice in notices if _key(notice) not in self._note.get("told", ())]

    @cached_property
    def _note(self) -> dict[str, Any]:
        return (self._notes and self._notes.read(_NOTE)) or {"format_version": _FORMAT_VERSION}

    def _remember(self, **entries: Any) -> None:
        self._note.update(entries)
        if self._notes:
            self._notes.write(_NOTE, self._note)


def _key(notice: Notice) -> str:
    return f"{notice.kind} {notice.table} {notice.column or ''}"
