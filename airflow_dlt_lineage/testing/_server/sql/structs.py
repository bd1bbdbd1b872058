"""The shape of the STRUCTs that DML writes. BigQuery matches fields by position; DuckDB by name, dropping the rest."""

from collections.abc import Iterator

from sqlglot import exp

from ..catalog import Table
from ..errors import Json, invalid_query, unsupported
from ..fields import by_name, sql_type
from .binding import Bound
from .column_types import _assignments


def check(bound: Bound, table: Table) -> None:
    if any("fields" in field for field in table.fields):
        for column, value in _written(bound, table):
            _compare(column, column, value)


def _written(bound: Bound, table: Table) -> Iterator[tuple[Json, Json]]:
    tree = bound.tree
    if isinstance(tree, exp.Insert) and isinstance(tree.expression, exp.Query):
        named = [by_name(table.fields)[name.name.lower()] for name in tree.this.expressions] or table.fields
        given = bound.query(f"SELECT * FROM ({tree.expression.sql('bigquery')}) LIMIT 0").fields
        yield from zip(named, given, strict=False)
    for column, value in _assignments(tree, table):
        yield from ((column, shape) for shape in _shapes(bound, value))


def _shapes(bound: Bound, value: exp.Expr) -> list[Json]:
    """As a field, as far as the text and the tables tell. An array gives one for each element."""
    if isinstance(value, exp.Array):
        return [shape for item in value.expressions for shape in _shapes(bound, item)]
    if isinstance(value, exp.Struct):
        fields = []
        for item in value.expressions:
            name, member = (item.name, item.expression) if isinstance(item, exp.PropertyEQ) else ("", item)
            fields.append({**next(iter(_shapes(bound, member)), {}), "name": name})
        return [{"fields": fields}]
    if isinstance(value, exp.Column):
        nodes = (node for node in bound.tree.find_all(exp.Table) if value.table.lower() in ("", node.alias.lower()))
        found = (by_name(bound.tables[n.name].fields).get(value.name.lower()) for n in nodes if n.name in bound.tables)
        return [field for field in found if field]
    return []


def _compare(column: Json, field: Json, value: Json) -> None:
    if "fields" not in field or "fields" not in value:
        return
    if len(field["fields"]) != len(value["fields"]):
        raise invalid_query(
            f"A STRUCT of {len(value['fields'])} fields cannot be inserted into column {column['name']}, "
            f"which has type {sql_type(column)}"
        )
    for ours, theirs in zip(field["fields"], value["fields"], strict=True):
        if theirs["name"].lower() not in ("", ours["name"].lower()):
            raise unsupported(f"writing a STRUCT whose fields are named or ordered unlike those of {column['name']}")
        _compare(column, ours, theirs)
