"""Loads the rejected rows that now fit. Each goes in a transaction of its own, under the id of its first load."""

import json
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import astuple, dataclass, replace
from functools import partial
from typing import Any

from airflow_dlt_lineage.diagnosis import Verdict, classify
from airflow_dlt_lineage.errors import SetupError
from airflow_dlt_lineage.healing.healer import Healer
from airflow_dlt_lineage.healing.marks import read_marks
from airflow_dlt_lineage.model.marks import Mark, fills_and_renames
from airflow_dlt_lineage.model.schema import LiveColumn, LiveTable, TableRef
from airflow_dlt_lineage.model.values import as_text
from airflow_dlt_lineage.runs import run_record
from airflow_dlt_lineage.runs.rejected_rows import COLUMNS, FORMAT_VERSION, Layout, RejectedRow
from airflow_dlt_lineage.warehouses.base import Warehouse
from airflow_dlt_lineage.warehouses.transaction import GuardFailed, Transaction


@dataclass(frozen=True)
class Replayed:
    id: str
    table: str
    #: ``None`` if it was loaded. It never has a value of the row.
    kept_because: str | None


class _Kept(Exception):
    """The text says why the row stays where it is."""


def replay(
    warehouse: Warehouse, healer: Healer, rejected: TableRef, keys: Mapping[str, set[str]], table: str | None = None
) -> Iterator[Replayed]:
    """Newest first, so that of two versions of a row the older one is passed over. ``keys`` are today's, by table."""
    quote = warehouse.quote
    where = f"{quote('replayed_at')} IS NULL"
    where += f" AND {quote('table_name')} = {warehouse.literal(table)}" if table else ""
    order = f"{quote('load_id')} DESC, {quote('id')}"
    sql = f"SELECT {', '.join(map(quote, COLUMNS))} FROM {warehouse.table(rejected)} WHERE {where} ORDER BY {order}"
    rows = [RejectedRow(*values) for values in warehouse.query(sql)]
    if any(row.format_version > FORMAT_VERSION for row in rows):
        raise SetupError(f"{rejected} has rows from a newer airflow-dlt-lineage. Upgrade this one.")
    layouts = {row.id: Layout(**json.loads(row.layout)) for row in rows}
    names = {name for row in rows for name in (row.table_name, *(nested[0] for nested in layouts[row.id].nested))}
    live = warehouse.describe(TableRef(rejected.dataset, name, rejected.catalog) for name in names)
    tables = {ref.name: found for ref, found in live.items()}
    writes = _latest_writes(warehouse, runs := replace(rejected, name=run_record.TABLE), names)
    marks = fills_and_renames(read_marks(warehouse, rejected), names)
    for row in rows:
        later = {how for name, how, load_id in writes if name == row.table_name and load_id > row.load_id}
        counting = _counting_sql(warehouse, runs, row) if writes else None
        try:
            if others := sorted(later - {layouts[row.id].write}):
                raise _Kept(f"the table has been loaded by {others[0]} since")
            now = keys.get(row.table_name) if layouts[row.id].write not in ("append", "replace") else None
            if now and now != {*layouts[row.id].key}:
                raise _Kept(f"the table's primary key has become {', '.join(sorted(now))} since")
            _load(warehouse, healer, rejected, _Insert(warehouse, row, layouts[row.id], tables, marks), counting)
        except _Kept as reason:
            yield Replayed(row.id, row.table_name, str(reason))
        except GuardFailed:  # another replay has it
            continue
        else:
            yield Replayed(row.id, row.table_name, None)


def _latest_writes(warehouse: Warehouse, runs: TableRef, tables: Collection[str]) -> list[Sequence[Any]]:
    """Each table, each way in which it has been written, and the last load that did so."""
    if not tables or not warehouse.describe([runs]):
        return []
    table, how, refresh, load_id = map(warehouse.quote, ("table_name", "write_disposition", "refresh", "load_id"))
    found = (
        f"SELECT {table} AS name, COALESCE({refresh}, {how}) AS how, {load_id} AS id FROM {warehouse.table(runs)} "
        f"WHERE {table} {warehouse.among(tables)} AND {load_id} IS NOT NULL AND {how} IS NOT NULL"
    )
    return warehouse.query(f"SELECT name, how, MAX(id) FROM ({found}) AS r GROUP BY name, how")


def _counting_sql(warehouse: Warehouse, runs: TableRef, row: RejectedRow) -> str:
    """A rerun or an undo looks for a load's rows only if its record says that it has some."""
    count, load_id, table, event = map(warehouse.quote, ("row_count", "load_id", "table_name", "event"))
    return (
        f"UPDATE {warehouse.table(runs)} SET {count} = {count} + 1 WHERE {load_id} = {warehouse.literal(row.load_id)} "
        f"AND {table} = {warehouse.literal(row.table_name)} AND {event} {warehouse.among(run_record.WITH_ROWS)}"
    )


def _load(
    warehouse: Warehouse, healer: Healer, rejected: TableRef, insert: "_Insert", counting_sql: str | None
) -> None:
    if insert.layout.obstacle:
        raise _Kept(insert.layout.obstacle)
    statements = list(insert.statements())
    if insert.layout.key and warehouse.exists(insert.newer_versions()):
        raise _Kept("the table has a newer version of it" if insert.layout.updates else "the table has its key")
    replayed_at, row_id = warehouse.quote("replayed_at"), warehouse.quote("id")
    transaction = Transaction(
        f"UPDATE {warehouse.table(rejected)} SET {replayed_at} = {warehouse.now_sql} "
        f"WHERE {row_id} = {warehouse.literal(insert.row.id)} AND {replayed_at} IS NULL",
        locks={insert.root.ref},
    )
    transaction.add([*statements, *filter(None, [counting_sql])])
    try:
        healer.with_retries(partial(warehouse.commit, transaction))
    except GuardFailed:
        raise
    except Exception as error:
        if (found := classify(error)).verdict is Verdict.TRANSIENT or found.kind == "access_denied":
            raise
        where = f" in {found.column}" if found.column else ""
        raise _Kept(f"the warehouse rejects it: {found.kind}{where}") from None


@dataclass
class _Insert:
    warehouse: Warehouse
    row: RejectedRow
    layout: Layout
    tables: dict[str, LiveTable]
    marks: Sequence[Mark]

    def __post_init__(self) -> None:
        values = {self.layout.load_id_column: self.row.load_id} | json.loads(self.row.row_data)
        self._values = self._as_healed(self.root, values)

    @property
    def root(self) -> LiveTable:
        return self._table(self.row.table_name)

    def newer_versions(self) -> str:
        """What follows FROM. A good row of the same load counts as newer, unless ``dedup_sort`` says otherwise."""
        return self._stored(f"{self._same_key()} AND NOT ({self._is_older()})")

    def statements(self) -> Iterator[str]:
        """They ask again for a newer version, since a publish may come in before the table is locked."""
        warehouse, layout, is_free = self.warehouse, self.layout, "1 = 1"
        if not self.root.column(layout.load_id_column):
            self._values.pop(layout.load_id_column)
        if layout.key:
            sources = {self.row.table_name: self._stored(f"{self._same_key()} AND {self._is_older()}")}
            for name, parent, link in (nested for nested in layout.nested if nested[0] in self.tables):
                ids, ref = f"SELECT {warehouse.quote(layout.id_column)} FROM {sources[parent]}", self.tables[name].ref
                sources[name] = (
                    f"{warehouse.table(ref)} WHERE {warehouse.exact(warehouse.quote(link))} IN ({ids})"
                    f"{warehouse.all_rows(ref)}"
                )
            yield from (f"DELETE FROM {source}" for source in reversed(sources.values()))
            is_free = f"NOT EXISTS (SELECT 1 FROM {self._stored(self._same_key())})"
        for name, rows in json.loads(self.row.nested_rows).items():
            yield from (
                self._insert(self._table(name), self._as_healed(self._table(name), values), is_free) for values in rows
            )
        yield self._insert(self.root, self._values, is_free)

    def _as_healed(self, table: LiveTable, values: dict[str, Any]) -> dict[str, Any]:
        """A rename, a fill or a backfill of the existing rows has passed this one over, if it was waiting then."""
        missed = [m for m in self.marks if m.table_name == table.ref.name and [*astuple(m)] not in self.layout.marks]
        columns = {mark: found.name for mark in missed if (found := table.column(mark.column_name))}
        for mark in [mark for mark in columns if mark.mark == "renamed"] * len(columns):  # one may continue another
            if (old := table.column(mark.source)) and old.name in values:
                values = {columns[mark]: values[old.name]} | values
        if table is not self.root and (root_key := table.column(self.layout.root_key)):
            values = {root_key.name: self.row.row_id} | values
        if lacking := [name for mark, name in columns.items() if mark.mark == "filled" and name not in values]:
            raise _Kept(f"`{lacking[0]}` has been filled in the existing rows since. Add its value to the row's JSON")
        return values

    def _insert(self, table: LiveTable, values: dict[str, Any], condition: str) -> str:
        warehouse = self.warehouse
        constants = ", ".join(self._constant(table, name, value) for name, value in values.items())
        return (
            f"INSERT INTO {warehouse.table(table.ref)} ({', '.join(map(warehouse.quote, values))}) "
            f"SELECT {constants} FROM (SELECT 1 AS n) AS one WHERE {condition}"
        )

    def _stored(self, condition: str) -> str:
        return f"{self.warehouse.table(self.root.ref)} WHERE {condition}{self.warehouse.all_rows(self.root.ref)}"

    def _same_key(self) -> str:
        if missing := [name for name in self.layout.key if name not in self._values]:
            raise _Kept(f"its key {missing[0]} is NULL")
        quote = self.warehouse.quote
        return " AND ".join(f"{quote(n)} = {self._constant(self.root, n, self._values[n])}" for n in self.layout.key)

    def _is_older(self) -> str:
        if not (self.layout.updates and self.root.column(self.layout.load_id_column)):
            return "1 = 0"
        load_id = self.warehouse.quote(self.layout.load_id_column)
        ours = self.warehouse.literal(self.row.load_id)
        column, direction = self.layout.dedup_sort or ("", "")
        if column not in self._values:
            return f"COALESCE({load_id}, '') < {ours}"
        loses = f"{self.warehouse.quote(column)} {'<' if direction == 'desc' else '>'} "
        loses += self._constant(self.root, column, self._values[column])
        return f"CASE WHEN COALESCE({load_id}, '') < {ours} OR ({load_id} = {ours} AND {loses}) THEN 1 ELSE 0 END = 1"

    def _table(self, name: str) -> LiveTable:
        if name not in self.tables:
            raise _Kept(f"there is no table {name}")
        return self.tables[name]

    def _constant(self, table: LiveTable, name: str, value: Any) -> str:
        if (column := table.column(name)) is None:
            raise _Kept(f"{table.ref.name} has no column {name}")
        if (text := _as_stored(self.warehouse.as_python(value, column.type), column)) is None:
            raise _Kept(f"{table.ref.name}.{name} still does not fit {column.type.sql}")
        return self.warehouse.constant(text, column.type)


def _as_stored(value: Any, column: LiveColumn) -> str | None:
    kind = column.type
    if kind.family == "binary":
        return as_text(bytes.fromhex(value), kind)
    if kind.family in ("uuid", "json") or (kind.family == "float" and value in ("nan", "inf", "-inf")):
        return str(value)
    return as_text(str(value) if kind.family == "text" and isinstance(value, float) else value, kind)
