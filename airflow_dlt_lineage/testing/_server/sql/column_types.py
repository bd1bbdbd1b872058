"""The types of what DML writes. DuckDB would cast anything to anything; BigQuery only widens."""

from collections.abc import Iterator

from sqlglot import exp

from ..catalog import Table
from ..errors import Json, invalid_query
from ..fields import DECIMALS, by_name, declared_scale, sql_type
from .binding import Bound

_NUMBERS = ("INTEGER", "NUMERIC", "BIGNUMERIC", "FLOAT")
_CONSTANTS_FIT = {
    "STRING": ("STRING", "DATE", "TIME", "DATETIME", "TIMESTAMP"),
    "INT64": _NUMBERS,
    "FLOAT64": _NUMBERS[1:],
    "BOOL": ("BOOLEAN",),
}


def check_constants(tree: exp.Expr, table: Table) -> None:
    """The literals and STRING parameters in VALUES and SET."""
    for column, value in _assignments(tree, table):
        if isinstance(value, exp.Parameter) or value.is_string:
            kind = "STRING"
        elif isinstance(value, exp.Literal | exp.Boolean):
            kind = "INT64" if value.is_int else "FLOAT64" if value.is_number else "BOOL"
        else:
            continue
        if column["type"] not in _CONSTANTS_FIT[kind]:
            raise invalid_query(
                f"Value has type {kind} which cannot be inserted into column {column['name']}, "
                f"which has type {sql_type(column)}"
            )


def _assignments(tree: exp.Expr, table: Table) -> Iterator[tuple[Json, exp.Expr]]:
    columns = by_name(table.fields)
    for update in tree.find_all(exp.Update):
        yield from ((columns[item.this.name.lower()], item.expression) for item in update.expressions)
    for insert in tree.find_all(exp.Insert):
        named = [columns[name.name.lower()] for name in insert.this.expressions] if insert.this else []
        source = insert.expression
        for row in source.expressions if isinstance(source, exp.Values) else [source]:
            if isinstance(row, exp.Tuple):
                yield from zip(named or table.fields, row.expressions, strict=False)


def check_selected(bound: Bound, table: Table) -> None:
    """DuckDB would cast the columns of INSERT ... SELECT to anything; BigQuery only _widens."""
    tree = bound.tree
    if not (isinstance(tree, exp.Insert) and isinstance(tree.expression, exp.Select)):
        return
    columns = by_name(table.fields)
    named = [columns[name.name.lower()] for name in tree.this.expressions] or table.fields
    given = bound.query(f"SELECT * FROM ({tree.expression.sql('bigquery')}) LIMIT 0").fields
    if len(given) != len(named):
        raise invalid_query(f"Inserted row has wrong column count; Has {len(given)}, expected {len(named)}")
    selected = tree.expression.selects
    if any(item.is_star for item in selected):
        selected = [exp.column(field["name"]) for field in given]
    for number, (item, value, column) in enumerate(zip(selected, given, named, strict=True), 1):
        # Literals and NULL take the column's type, and DuckDB's type for an expression may not be BigQuery's.
        stored = any(by_name(t.fields).get(item.unalias().name.lower()) for t in bound.tables.values())
        if isinstance(item.unalias(), exp.Column) and stored and not _widens(column["type"], value["type"]):
            raise invalid_query(
                f"Query column {number} has type {sql_type(value)} which cannot be inserted into column "
                f"{column['name']}, which has type {sql_type(column)}"
            )


def _widens(column: str, value: str) -> bool:
    if column in _NUMBERS and value in _NUMBERS:
        return _NUMBERS.index(value) <= _NUMBERS.index(column)
    return column == value or (column, value) == ("DATETIME", "DATE")


def is_assignable(old: Json, new: Json) -> bool:
    """Whether SET DATA TYPE takes a column from one type to the other: a wider number, or looser parameters."""
    if old["type"] != new["type"] and not (old["type"] in _NUMBERS and _widens(new["type"], old["type"])):
        return False
    if old["type"] in DECIMALS and new["type"] in DECIMALS:
        return declared_scale(old) <= declared_scale(new) and _whole_digits(old) <= _whole_digits(new)
    if old["type"] == "INTEGER" and new["type"] in DECIMALS:
        return _whole_digits(new) >= 19
    return float(old.get("maxLength", "inf")) <= float(new.get("maxLength", "inf"))


def _whole_digits(field: Json) -> int:
    if "precision" in field:
        return int(field["precision"]) - declared_scale(field)
    return 29 if field["type"] == "NUMERIC" else 38
