"""Refusals and remedies that the planners share."""

from collections.abc import Sequence

from airflow_dlt_lineage.model import advice
from airflow_dlt_lineage.model.phrases import column_of, count
from airflow_dlt_lineage.model.policy import HealPolicy, names_column
from airflow_dlt_lineage.model.refusal import Refusal, Remedy
from airflow_dlt_lineage.model.schema import DataType, TableRef

UNDO = "Undo the change in the source"
#: The waiting load holds the rows as they were extracted, so a correction reaches only a new extraction.
CORRECT = "Correct the rows in the source"
NO_WIDENING = "The policy forbids widening it (widen_types=False)"


def name_of(table: TableRef | str, column: str) -> str:
    """As a policy names a column."""
    return f"{table.name if isinstance(table, TableRef) else table}.{column}"


def relax(policy: HealPolicy, table: TableRef | str, column: str, loses: str | None = None) -> Remedy:
    columns = [*dict.fromkeys((*policy.relax_columns, name_of(table, column)))]
    return advice.setting("relax", f"allow NULL in `{column}`", loses=loses, relax_columns=columns)


def unprotect(policy: HealPolicy, table: TableRef | str, *columns: str) -> Remedy:
    entries = list(policy.protect_columns)
    own = [entry for entry in entries if any(names_column([entry], table, column) for column in columns)]
    return advice.without_entries("unprotect", "let the column be changed", "protect_columns", entries, own)


def allow_relaxing(policy: HealPolicy, table: TableRef | str, *columns: str) -> Remedy:
    if policy.drop_not_null:
        return unprotect(policy, table, *columns)
    return advice.setting("relax", "let NOT NULL be dropped", drop_not_null=True)


def why_not_relaxed(policy: HealPolicy) -> str:
    setting = "protect_columns" if policy.drop_not_null else "drop_not_null=False"
    return f"The policy forbids allowing NULL there ({setting})."


def widen() -> Remedy:
    return advice.setting("widen", "widen the column", widen_types=True)


def convert(policy: HealPolicy, table: TableRef, column: str, *, with_backup: bool) -> Remedy:
    columns = [*policy.convert_columns, name_of(table, column)]
    remedy = advice.setting("convert", "convert the stored values, which are checked first", convert_columns=columns)
    effects = "Queries and views that count on the old type must be changed."
    if with_backup:
        effects += (
            f" The table is cloned for {policy.keep_backups_days} days and may be written again, so stop its other "
            "writers. A wildcard query that also matches a table with the old type will fail."
        )
    return remedy.with_note(effects)


def fill(table: TableRef, column: str) -> Remedy:
    """Only the user knows the value. ``HealPolicy`` rejects the ``None`` that stands for it."""
    name = name_of(table, column)
    summary = f"To set `{column}` in the existing rows, set HealPolicy(fill_columns={{{name!r}: …}}) and rerun."
    return Remedy("fill", summary, policy={"fill_columns": {name: None}})


def rename(policy: HealPolicy, table: TableRef, old: str, new: str) -> Remedy:
    columns = {**policy.rename_columns, name_of(table, old): new}
    return advice.setting("rename", f"copy `{old}` into `{new}`, if it was renamed", rename_columns=columns)


def protected_refusal(policy: HealPolicy, table: TableRef, column: str, what: str, *above: str) -> Refusal:
    """``above`` are the records that the column is in."""
    return Refusal(
        f"{column_of(table, column)} must be {what}, and the policy forbids changing it (protect_columns).",
        "Make that change in the warehouse yourself, and rerun.",
        str(table),
        column,
        code="protected",
        remedies=[unprotect(policy, table, column, *above)],
    )


def blocked_refusal(table: TableRef, column: str, what: str, obstacles: Sequence[str]) -> Refusal:
    listed = " and ".join(obstacles)
    return Refusal(
        f"{column_of(table, column)} must be {what}. That cannot be done without dropping or breaking {listed}.",
        f"In the warehouse, remove {listed}, rerun, and put that back. Or change the column yourself, and rerun.",
        str(table),
        column,
        code="blocked",
    )


def lossy_refusal(table: TableRef, column: str, old: DataType, new: DataType, lost: int) -> Refusal:
    return Refusal(
        f"{column_of(table, column)} is {old.sql}, and the source now sends {new.sql}. Converting would damage "
        f"{count(lost, 'stored value')}, or give a result that differs from what the source sends.",
        f"In the warehouse, correct the values of `{column}` that do not fit {new.sql}, and rerun.",
        str(table),
        column,
        code="lossy",
        remedies=[advice.set_aside(f"In the source, declare `{column}` as {old.sql}"), advice.refresh()],
    )


def not_a_table_refusal(ref: TableRef, kind: str, way_out: str) -> Refusal:
    cause = (
        f"`{ref.name}` is {'an' if kind[0] in 'aeiou' else 'a'} {kind}, not a table, so it cannot be loaded or changed."
    )
    return Refusal(cause, way_out, str(ref), code="not_a_table")
