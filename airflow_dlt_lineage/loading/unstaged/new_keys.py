"""Refuses a load whose keys the stored rows lack. A merge would miss those rows, and keep them beside the new ones."""

from collections.abc import Iterator

from dlt import Schema

from airflow_dlt_lineage.loading import schemas
from airflow_dlt_lineage.loading.dlt_tables import parse_schema
from airflow_dlt_lineage.loading.packages import Package
from airflow_dlt_lineage.loading.unstaged.stored_rows import StoredRows
from airflow_dlt_lineage.loading.unstaged.writes import is_refreshed, keys_of, write_of
from airflow_dlt_lineage.model import advice
from airflow_dlt_lineage.model.phrases import count, quoted
from airflow_dlt_lineage.model.refusal import BLANK, Refusal
from airflow_dlt_lineage.model.schema import Write
from airflow_dlt_lineage.warehouses.base import warehouse_for

_KEYS = ("primary_key", "merge_key")
_UNCHANGED = "No table was changed."


def key_refusals(package: Package, stored: StoredRows) -> Iterator[Refusal]:
    found = package.client.get_stored_schema(package.schema.name)
    before = parse_schema(found.schema) if found else None
    for root in package.tables:
        write = write_of(package.client, package.schema, root)
        if write is not Write.REPLACE and not is_refreshed(package, root):
            yield from _of_chain(package, stored, root, write, before if before and root in before.tables else None)


def _of_chain(package: Package, stored: StoredRows, root: str, write: Write, before: Schema | None) -> list[Refusal]:
    nested = package.tables[root][1:]
    root_keys = [refusal for table in nested for refusal in _root_key(package, stored, root, table, write, before)]
    if write.hashes_keys and (root_keys or _ids_change(package, root, before)):
        filled = [table for table in nested if stored.exists(table) and stored.count(table)]
        if filled:
            return [_hashed_key(package, root, write, filled)]
    required = (refusal for table in package.tables[root] for refusal in _required(package, stored, table))
    return [*_primary_key(package, stored, root, before), *root_keys, *required]


def _ids_change(package: Package, root: str, before: Schema | None) -> bool:
    return before is not None and (
        not write_of(package.client, before, root).hashes_keys
        or keys_of(before, root, "primary_key") != keys_of(package.schema, root, "primary_key")
    )


def _primary_key(package: Package, stored: StoredRows, root: str, before: Schema | None) -> Iterator[Refusal]:
    known = keys_of(before, root, *_KEYS) if before else set()
    for column in sorted(keys_of(package.schema, root, *_KEYS)):
        is_missing = not stored.has_column(root, column)
        if (is_missing or column not in known) and (rows := _unfilled(stored, root, column, or_empty=False)):
            added = stored.add_column_sql(root, column) if is_missing else []
            yield Refusal(
                f"`{column}` was added to the key of `{root}`. The {count(rows, 'existing row')} with no `{column}` "
                f"would stay beside their new versions, as duplicates. {_UNCHANGED}",
                f"In the warehouse, set `{column}` in those rows, adding the column if need be. Then rerun.",
                _name(package, root),
                column,
                [*added, *stored.fill_sql(root, column, BLANK)],
                code="null_in_stored_key",
                remedies=[advice.refresh()],
            )


def _root_key(
    package: Package, stored: StoredRows, root: str, table: str, write: Write, before: Schema | None
) -> Iterator[Refusal]:
    """Before every merge, since an earlier load may have added the column and left it empty."""
    known = keys_of(before, table, "root_key") if before and table in before.tables else set()
    for column in keys_of(package.schema, table, "root_key"):
        is_missing = not stored.has_column(table, column)
        is_due = is_missing or write.merges or column not in known
        if is_due and (rows := _unfilled(stored, table, column, or_empty=True)):
            is_first_level = package.schema.tables[table]["parent"] == root
            source = (schemas.root_source(package.schema, root) or stored.row_id) if is_first_level else column
            added = stored.add_column_sql(table, column) if is_missing else []
            yield Refusal(
                f"There is no `{column}` in {count(rows, 'existing row')} of `{table}`. A merge finds the nested rows "
                f"of `{root}` by that column, so they would stay beside their new versions, as duplicates. "
                f"{_UNCHANGED}",
                f"In the warehouse, set `{column}` in those rows to the `{source}` of their parent row, adding the "
                "column if need be. Delete any whose parent is gone. Then rerun.",
                _name(package, table),
                column,
                [*added, *stored.fill_root_key_sql(table, column, source)],
                code="missing_root_key",
                remedies=[advice.refresh()],
            )


def _required(package: Package, stored: StoredRows, table: str) -> Iterator[Refusal]:
    if not _invents_values(package.client.capabilities.sqlglot_dialect):
        return
    keys = keys_of(package.schema, table, *_KEYS, "root_key")
    for column, hints in package.schema.get_table_columns(table).items():
        is_new = hints.get("nullable") is False and column not in keys and not stored.has_column(table, column)
        if is_new and (rows := _unfilled(stored, table, column, or_empty=False)):
            yield Refusal(
                f"`{column}` in `{table}` is new and NOT NULL, so the warehouse would set it to '' or 0 in the "
                f"{count(rows, 'existing row')}. {_UNCHANGED}",
                f"In the warehouse, add `{column}` as a nullable column. Then rerun.",
                _name(package, table),
                column,
                stored.add_column_sql(table, column),
                code="add_required_column",
            )


def _invents_values(dialect: str | None) -> bool:
    """Whether a new NOT NULL column gets '' or 0 in the stored rows, where other engines reject it."""
    relative = warehouse_for(dialect or "")
    return not relative.abilities.rejects_new_required if relative else dialect == "clickhouse"


def _unfilled(stored: StoredRows, table: str, column: str, *, or_empty: bool) -> int:
    if stored.has_column(table, column):
        return stored.count_unfilled(table, column, or_empty=or_empty)
    return stored.count(table) if stored.exists(table) else 0


def _hashed_key(package: Package, root: str, write: Write, nested: list[str]) -> Refusal:
    cause = (
        f"The strategy {write} finds nested rows by a hash of the primary key, and the rows of `{root}` were loaded "
        f"with another strategy or key. Their rows in {quoted(nested)} would stay beside the new ones. {_UNCHANGED}"
    )
    undo = advice.set_aside("In the source, go back to the earlier write disposition and key")
    return Refusal(cause, table=_name(package, root), code="hashed_key", remedies=[advice.refresh(), undo])


def _name(package: Package, table: str) -> str:
    return f"{package.client.config.normalize_dataset_name(package.schema)}.{table}"
