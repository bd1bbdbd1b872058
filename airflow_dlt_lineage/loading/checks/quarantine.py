"""Leaves a table's bad rows out of its publish, and has the same transaction keep them in ``_dlt_rejected_rows``."""

import hashlib
import json
import math
import uuid
from collections.abc import Iterator, Sequence
from dataclasses import asdict, astuple
from datetime import date, time
from typing import Any

from airflow_dlt_lineage.healing.marks import read_marks
from airflow_dlt_lineage.loading.checks.bad_rows import Rule, source_of
from airflow_dlt_lineage.loading.context import RunContext
from airflow_dlt_lineage.loading.table_write import TableWrite
from airflow_dlt_lineage.model.marks import Mark, fills_and_renames
from airflow_dlt_lineage.model.schema import GENERATED_ROLES, DataType, LiveColumn, Role, WantedTable, Write
from airflow_dlt_lineage.runs import rejected_rows
from airflow_dlt_lineage.runs.batch import Batch
from airflow_dlt_lineage.runs.load_rows import LoadRows
from airflow_dlt_lineage.runs.rejected_rows import COLUMNS, FORMAT_VERSION, Layout, RejectedRow
from airflow_dlt_lineage.warehouses.stages import StageTable

_READ_AS_THEY_ARE = ("text", "integer", "decimal", "float", "boolean", "binary", "date", "time", "timestamp")
_Row = dict[str, Any]


def obstacle(write: TableWrite, rules: Sequence[Rule]) -> str | None:
    """Completes "They cannot be left out, because …"."""
    chain, package = write.chain, write.package
    hints = package.schema.tables[write.root]
    if found := next((rule.obstacle for rule in rules if rule.obstacle), None):
        return found
    if chain.write in (Write.SCD2, Write.CDC):
        return f"{chain.write} would then {'retire' if chain.write is Write.SCD2 else 'delete'} their existing versions"
    if chain.write is Write.DELETE_INSERT and (
        chain.root.with_role(Role.MERGE_KEY) or hints.get("x-merge-destination-scope")
    ):
        return "the merge would then delete their existing versions, along with the other rows of the same merge key"
    removes_all = not chain.keeps_rows or write.root in package.emptied_in_part
    if removes_all and write.warehouse.describe([chain.root.ref]):
        return "this load replaces the table's rows, and their existing versions would be lost"
    if guarded := next((t.ref for t in chain.tables if write.warehouse.restricts_readers(t.ref)), None):
        return f"{guarded.name} hides rows or columns from some readers, and {rejected_rows.TABLE} would not"
    return None


def bad_roots(write: TableWrite, rules: Sequence[Rule]) -> LoadRows:
    """A bad nested row makes its root row bad. The condition holds only until rows are deleted from the stage."""
    warehouse, chain = write.warehouse, write.chain
    if not _has_nested_rows(write):
        return write.staged(" OR ".join(f"({rule.condition})" for rule in rules))
    row_id = warehouse.exact(warehouse.quote(chain.id_column))
    return write.staged(" OR ".join(f"{row_id} IN ({_root_ids(write, rule)})" for rule in rules))


def keep_rows(run: RunContext, batch: Batch, write: TableWrite, rules: Sequence[Rule]) -> list[RejectedRow]:
    """Call once the rest of the write is decided."""
    warehouse, root, owner = write.warehouse, write.chain.root, batch.owner
    assert write.bad_rows
    nested = {table: _read(write, table, rules) for table in write.bad_rows.tables[1:]}
    tests = [bad_roots(write, [rule]).condition for rule in rules]
    kept, marks = [], fills_and_renames(read_marks(warehouse, root.ref), [t.ref.name for t in write.chain.tables])
    for row, broken in _read_roots(write, rules, tests):
        below = dict(_rows_below(write, row, nested))
        reasons = (f"{'.'.join(filter(None, (r.table.ref.name, r.column)))} has {r.reason}" for r in broken)
        code = "future_cursor" if any(rule.code == "future_cursor" for rule in broken) else broken[0].code
        kept.append(
            RejectedRow(
                FORMAT_VERSION,
                uuid.uuid4().hex,
                warehouse.now(),
                run.records.pipeline_name,
                run.records.tenant,
                owner.dag_id,
                owner.task_id,
                owner.run_id,
                write.load_id,
                write.name,
                code,
                "; ".join(reasons),
                json.dumps(row, ensure_ascii=False),
                json.dumps({table.ref.name: rows for table, rows in below.items()}, ensure_ascii=False),
                None if row.get(write.chain.id_column) is None else str(row[write.chain.id_column]),
                _digest({root: [row], **below}),
                json.dumps(asdict(_layout(write, code, marks))),
            )
        )
    return kept


def moving_sql(write: TableWrite, rows: Sequence[RejectedRow]) -> list[str]:
    """The rows wait in a table of the stage, since the SQL of a transaction may be too short for them."""
    warehouse, stage, kept = write.warehouse, write.stage, rejected_rows.table_beside(write.chain.root.ref)
    assert write.bad_rows
    waiting = stage.ref(write.package.load_id, f"_dlt_rejected_{uuid.uuid4().hex[:8]}")
    columns = tuple(LiveColumn(n, warehouse.parse_type(warehouse.sql_types[kind])) for n, kind in COLUMNS.items())
    stage.stages.create([StageTable(waiting, columns)])
    warehouse.append_rows(waiting, COLUMNS, [vars(row) for row in rows])
    warehouse.create_private(kept, COLUMNS)
    names, digest = ", ".join(map(warehouse.quote, COLUMNS)), warehouse.quote("digest")
    # The source gives a row that is ahead of its cursor again in every run.
    is_new = (
        f"{warehouse.quote('reason_code')} <> 'future_cursor' "
        f"OR {digest} NOT IN (SELECT {digest} FROM {rejected_rows.source(warehouse, write.chain.root.ref)})"
    )
    insert = (
        f"INSERT INTO {warehouse.table(kept)} ({names}) SELECT {names} FROM {warehouse.table(waiting)} WHERE {is_new}"
    )
    if not _has_nested_rows(write):
        return [insert, *write.bad_rows.delete_sql()]
    row_id = warehouse.exact(warehouse.as_text(warehouse.quote(write.chain.id_column)))
    listed = f"SELECT {warehouse.quote('row_id')} FROM {warehouse.table(waiting)}"
    return [insert, *write.staged(f"{row_id} IN ({listed})").delete_sql()]


def _has_nested_rows(write: TableWrite) -> bool:
    return any(table.has_jobs for table in write.chain.nested)


def _root_ids(write: TableWrite, rule: Rule) -> str:
    warehouse, chain, table, source = write.warehouse, write.chain, rule.table, source_of(write, rule)
    row_id = warehouse.quote(chain.id_column)
    while table.parent:
        parents = f"SELECT {warehouse.quote(str(table.name_of(Role.PARENT_KEY)))} FROM {source}"
        table = chain.by_ref[table.parent]
        stage = warehouse.table(write.stage.ref(write.package.load_id, table.ref.name))
        source = f"{stage} WHERE {warehouse.exact(row_id)} IN ({parents})"
    return f"SELECT {row_id} FROM {source}"


def _read_roots(write: TableWrite, rules: Sequence[Rule], tests: list[str]) -> Iterator[tuple[_Row, list[Rule]]]:
    flags = {f"_dlt_broken_{n}": f"CASE WHEN {test} THEN 1 ELSE 0 END" for n, test in enumerate(tests)}
    for row in _read(write, write.chain.root, rules, flags):
        yield row, [rule for rule, flag in zip(rules, flags, strict=True) if row.pop(flag)]


def _read(
    write: TableWrite, table: WantedTable, rules: Sequence[Rule], more: dict[str, str] | None = None
) -> list[_Row]:
    """As JSON can hold them, less their NULLs."""
    warehouse, stage = write.warehouse, write.live[write.stage.ref(write.package.load_id, table.ref.name)]
    assert write.bad_rows

    def readable(name: str, kind: DataType) -> str:
        is_exact = kind.family in _READ_AS_THEY_ARE and (kind.family != "timestamp" or (kind.scale or 0) <= 6)
        return name if is_exact else warehouse.as_text(warehouse.comparable(name, kind))

    values = {c.name: readable(warehouse.quote(c.name), c.type) for c in stage.columns} | (more or {})
    found = warehouse.query(f"SELECT {', '.join(values.values())} FROM {write.bad_rows.source(table)}")

    def plain(name: str, value: Any) -> Any:
        return _plain(warehouse.as_python(value, column.type) if (column := stage.column(name)) else value)

    rows = [{name: plain(name, v) for name, v in zip(values, row, strict=True) if v is not None} for row in found]
    for rule, row in ((rule, row) for rule in rules if rule.table is table for row in rows):
        if exact := rule.exact.get(str(row.get(write.chain.id_column))):
            row[str(rule.column)] = exact
    return rows


def _plain(value: Any) -> Any:
    if isinstance(value, bytes | memoryview):
        return bytes(value).hex()
    if isinstance(value, date | time):
        return value.isoformat()
    is_json = isinstance(value, str | int) or (isinstance(value, float) and math.isfinite(value))
    return value if is_json else str(value)


def _rows_below(
    write: TableWrite, root: _Row, nested: dict[WantedTable, list[_Row]]
) -> Iterator[tuple[WantedTable, list[_Row]]]:
    row_id = write.chain.id_column
    ids = {write.chain.root.ref: {root.get(row_id)}}
    for table, rows in nested.items():
        link, parents = str(table.name_of(Role.PARENT_KEY)), ids[table.parent or table.ref]
        own = [row for row in rows if row.get(link) in parents]
        ids[table.ref] = {row.get(row_id) for row in own}
        if own:
            yield table, own


def _digest(tables: dict[WantedTable, list[_Row]]) -> str:
    values = []
    for table, rows in tables.items():
        generated = {column.name for column in table.with_role(*GENERATED_ROLES)}
        values += [
            json.dumps([table.ref.name, sorted(i for i in row.items() if i[0] not in generated)]) for row in rows
        ]
    return hashlib.sha256("".join(sorted(values)).encode()).hexdigest()[:32]


def _layout(write: TableWrite, code: str, marks: list[Mark]) -> Layout:
    chain, hints = write.chain, write.package.schema.tables[write.root]
    fold = write.package.client.capabilities.casefold_identifier
    obstacles = {
        "its time was in the future, and only a run loads it, if the source gives it with a time past the cursor": code
        == "future_cursor",
        "a later load may have deleted its key (hard_delete)": chain.write.merges
        and any(column.get("hard_delete") for column in hints["columns"].values()),
        "the merge's source_filter may exclude it": chain.write.merges and bool(hints.get("x-merge-source-filter")),
        "a later load had already written newer rows": write.changes_stage,
        "the table's rows have no load id of ours": not (write.stamped_column or write.is_marked_by_dlt),
    }
    sorts = ([fold(name), str(c["dedup_sort"])] for name, c in hints["columns"].items() if c.get("dedup_sort"))
    return Layout(
        write.resource.write,
        [column.name for column in chain.root.with_role(Role.PRIMARY_KEY) if chain.write.merges],
        chain.id_column,
        chain.load_id_column,
        [[t.ref.name, t.parent.name, str(t.name_of(Role.PARENT_KEY))] for t in chain.nested if t.parent],
        next((text for text, holds in obstacles.items() if holds), None),
        next(sorts, [fold(cursor), "desc"] if (cursor := write.resource.cursor_column) else None),
        [list(astuple(mark)) for mark in marks],
        fold(write.package.schema.naming.normalize_identifier("_dlt_root_id")),
    )
