"""INSERT, UPDATE, DELETE, MERGE and TRUNCATE, with the checks that BigQuery makes and DuckDB does not."""

from collections import Counter
from dataclasses import replace

import pyarrow as pa
from sqlglot import exp

from .. import partitions, rows
from ..catalog import Table, new_version
from ..errors import ApiError, invalid_query, unsupported
from ..fields import by_name
from . import column_types, structs
from .binding import Bound, parse
from .context import Context, Outcome
from .tokens import Cursor


def truncate(context: Context, cursor: Cursor) -> Outcome:
    table = context.get(context.ref(cursor.path()))
    cursor.expect_end()
    if table.type != "TABLE":
        raise invalid_query(f"Cannot truncate {table.ref}, which has type {table.type}")
    _check_streaming(table)
    context.before_mutating(table)
    context.save(replace(table, data=table.data.slice(0, 0), version=new_version()), dml=True)
    return Outcome("TRUNCATE_TABLE", affected=len(table.data))


def run(context: Context, cursor: Cursor) -> Outcome:
    verb = cursor.next().text.upper()
    preposition = {"DELETE": "FROM", "UPDATE": ""}.get(verb, "INTO")
    cursor.take(preposition)
    tree = parse(f"{verb} {preposition} {cursor.rest()}")
    if verb in ("UPDATE", "DELETE") and not tree.args.get("where"):
        raise invalid_query(f"{verb} must have a WHERE clause at [1:1]")
    bound = Bound(context, tree)
    target = tree.this.this if isinstance(tree.this, exp.Schema) else tree.this
    table = bound.tables[target.name]
    _check_columns(tree, target, table)
    if verb in ("UPDATE", "DELETE") or (verb == "MERGE" and not _only_inserts(tree)):
        context.before_mutating(table)
    with context.engine.holding(bound.tables, empty=context.dry):
        column_types.check_constants(tree, table)
        column_types.check_selected(bound, table)
        structs.check(bound, table)
        _check_one_source_row(bound, target)
        matched = _matched_partitions(bound, target, table)
        affected = bound.query().data[0][0].as_py()
        data = context.engine.read(target.name, table.fields)
    if not context.dry:
        if verb != "INSERT":
            _check_streaming(table)
        rows.check(data, table.fields)
        _check_partitions(table, data, matched, context.catalog.switches.max_partitions_per_job)
    bound.bill(None if verb == "INSERT" else table)
    if affected:
        only_added = len(data) - len(table.data) == affected
        context.save(replace(table, data=data, version=table.version if only_added else new_version()), dml=True)
    return Outcome(verb, affected=affected)


def _only_inserts(merge: exp.Expr) -> bool:
    return all(isinstance(when.args["then"], exp.Insert) for when in merge.args["whens"].expressions)


def _check_streaming(table: Table) -> None:
    if table.streaming:
        raise ApiError(
            400,
            "badRequest",
            f"UPDATE or DELETE statement over table {'.'.join(table.ref)} would affect rows in the streaming buffer, "
            "which is not supported",
        )


def _check_columns(tree: exp.Expr, target: exp.Table, table: Table) -> None:
    """Also puts assignments in DuckDB's form, which has no alias on the left and no INSERT ROW."""
    columns = by_name(table.fields)
    for update in tree.find_all(exp.Update):
        for assignment in update.expressions:
            column = assignment.this
            if (
                not isinstance(column, exp.Column)
                or column.db
                or column.table.lower() not in ("", target.alias.lower())
            ):
                raise unsupported(f"assigning to the nested field {column.sql('bigquery')}")
            if column.name.lower() not in columns:
                raise invalid_query(f"Unrecognized name: {column.name}")
            column.set("table", None)
    for insert in tree.find_all(exp.Insert):
        if isinstance(insert.this, exp.Schema | exp.Tuple):
            for name in insert.this.expressions:
                if name.name.lower() not in columns:
                    raise invalid_query(f"Column {name.name} is not present in table {'.'.join(table.ref)}")
        elif insert is not tree and not insert.expression:
            insert.set("this", None)


def _matching(tree: exp.Expr, target: exp.Table) -> str | None:
    """The FROM and WHERE that pair each row to be changed with its source rows."""
    if isinstance(tree, exp.Update):
        source, condition = tree.args.get("from_") and tree.args["from_"].this, tree.args["where"].this.sql("bigquery")
    elif isinstance(tree, exp.Merge):
        whens = [when for when in tree.args["whens"].expressions if when.args.get("matched")]
        if not whens:
            return None
        cases = " OR ".join(f"({(when.args.get('condition') or exp.true()).sql('bigquery')})" for when in whens)
        source, condition = tree.args["using"], f"({tree.args['on'].sql('bigquery')}) AND ({cases})"
    else:
        return None
    sources = ", ".join(node.sql("bigquery") for node in (target, source) if node)
    return f"FROM {sources} WHERE {condition}"


def _check_one_source_row(bound: Bound, target: exp.Table) -> None:
    tree = bound.tree
    updates = tree.args.get("from_") or (isinstance(tree, exp.Merge) and tree.find(exp.Update))
    if updates and (matching := _matching(tree, target)):
        doubled = bound.query(f"SELECT 1 AS one {matching} GROUP BY `{target.alias}`.rowid HAVING COUNT(*) > 1 LIMIT 1")
        if len(doubled.data):
            raise invalid_query("UPDATE/MERGE must match at most one source row for each target row")


def _matched_partitions(bound: Bound, target: exp.Table, table: Table) -> list[str]:
    if not table.partition_column or not (matching := _matching(bound.tree, target)):
        return []
    values = bound.query(f"SELECT DISTINCT `{target.alias}`.`{table.partition_column}` {matching}")
    return partitions.of_values(table, values.data[0].to_pylist())


def _check_partitions(table: Table, after: pa.Table, matched: list[str], limit: int) -> None:
    old, new = Counter(partitions.of_rows(table, table.data)), Counter(partitions.of_rows(table, after))
    partitions.check_count([*matched, *(old - new), *(new - old)], limit)
