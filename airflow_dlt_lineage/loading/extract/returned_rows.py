"""Whether a new extraction has given the rows of a refused batch again."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from decimal import Decimal, InvalidOperation

from dlt.common.schema.typing import TTableSchemaColumns

from airflow_dlt_lineage.loading.dlt_compat import working_dir
from airflow_dlt_lineage.loading.files import file_rows
from airflow_dlt_lineage.loading.packages import data_files
from airflow_dlt_lineage.loading.waiting import WaitingBatch
from airflow_dlt_lineage.model.cursor_times import instant
from airflow_dlt_lineage.model.values import without_trailing_zeros
from airflow_dlt_lineage.runs.batch import Resource

#: Types whose values can be compared between dlt's file formats.
_COMPARED = ("text", "bigint", "double", "decimal", "timestamp", "date", "bool")


def have_returned(
    old: WaitingBatch, new: WaitingBatch, resource: Resource, table: str, refused_columns: Collection[str]
) -> bool:
    """By primary key, or else by cursor, where the files are at hand. Otherwise by count."""
    source = resource.source
    before, now = (
        next((load.rows.get(table, 0) for load in w.batch.loads if load.schema == source), 0) for w in (old, new)
    )
    if before == 0:
        return True
    has_enough = before is not None and now is not None and now >= before
    if not (now and all(waiting.has_files and waiting.batch.is_normalized for waiting in (old, new))):
        return has_enough
    was, columns = (_columns(waiting, source, table) for waiting in (old, new))
    with suppress(file_rows.Unreadable):
        if key := [n for n, hints in columns.items() if hints.get("primary_key") and was.get(n, {}).get("primary_key")]:
            old_keys, new_keys = (
                Counter(None if None in v else v for v in _rows(w, source, table, key)) for w in (old, new)
            )
            unknown = old_keys.pop(None, 0)  # rows with no key, which the correction has given one
            return old_keys.keys() <= new_keys.keys() and len(new_keys) >= len(old_keys) + unknown
        if resource.write == "append" and (cursor := resource.cursor_column) and cursor in was and cursor in columns:
            others = [
                name
                for name, hints in columns.items()
                if hints.get("data_type") in _COMPARED
                and hints["data_type"] == was.get(name, {}).get("data_type")
                and not (name.startswith("_dlt") or hints.get("variant") or name in (cursor, *refused_columns))
            ]
            old_rows, new_rows = (_rows(waiting, source, table, [cursor, *others]) for waiting in (old, new))
            return has_enough and _each_has_a_match(old_rows, new_rows)
    return has_enough


def _each_has_a_match(old: Iterator[tuple[str | None, ...]], new: Iterator[tuple[str | None, ...]]) -> bool:
    """A row has the same cursor value as before, or, if its correction has moved that, the same other values."""
    cursors, others = Counter[str | None](), Counter[int]()
    for cursor, *values in new:
        cursors[cursor] += 1
        others[hash(tuple(values))] += 1
    for cursor, *values in old:
        rest = hash(tuple(values))
        if cursors[cursor] <= 0 and others[rest] <= 0:
            return False
        cursors[cursor] -= 1
        others[rest] -= 1
    return True


def _load_id(waiting: WaitingBatch, source: str) -> str:
    return next(load.id for load in waiting.batch.loads if load.schema == source)


def _columns(waiting: WaitingBatch, source: str, table: str) -> TTableSchemaColumns:
    return working_dir.packages_in(waiting.path).load_schema(_load_id(waiting, source)).tables[table]["columns"]


def _rows(waiting: WaitingBatch, source: str, table: str, names: Sequence[str]) -> Iterator[tuple[str | None, ...]]:
    columns = _columns(waiting, source, table)
    files = data_files(working_dir.package_path(waiting.path, _load_id(waiting, source)))
    for file in (file for file in files if file.name.table_name == table):
        for row in file_rows.rows(file.path, file.name.file_format, names):
            yield tuple(_spelled(str(row[n]), columns[n].get("data_type")) if n in row else None for n in names)


def _spelled(value: str, data_type: str | None) -> str:
    """The same way whichever file format it was read from."""
    if data_type == "timestamp" and (moment := instant(value)):
        return str(moment.timestamp())
    if data_type in ("decimal", "double"):
        with suppress(InvalidOperation):
            return without_trailing_zeros(Decimal(value))
    return value.lower() if data_type == "bool" else value
