"""A table's rows, held as an immutable Arrow table, so that a change happens whole or not at all."""

import base64
import math
from datetime import UTC, datetime, timedelta
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from . import fields as schema
from .errors import Json, invalid, invalid_query, unsupported

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_WIDTHS = {"BOOLEAN": 1, "NUMERIC": 16, "BIGNUMERIC": 32}


def conform(data: pa.Table, fields: list[Json]) -> pa.Table:
    """The rows in the shape of `fields`, matched by name. What they lack is NULL."""
    given = {name.lower(): column for name, column in zip(data.column_names, data.columns, strict=True)}
    columns = [_conform_column(given.get(field["name"].lower()), field, len(data)) for field in fields]
    return pa.Table.from_arrays(columns, schema=schema.arrow_schema(fields))


def _conform_column(column: pa.ChunkedArray | None, field: Json, length: int) -> pa.Array:
    wanted = schema.arrow_type(field)
    try:
        if pa.types.is_nested(wanted):
            values = [None] * length if column is None else column.to_pylist()
            return pa.array([_reshape(value, field) for value in values], wanted)
        if column is None:
            return pa.nulls(length, wanted)
        if field["type"] in ("TIMESTAMP", "DATETIME", "TIME"):
            return column.cast(options=pc.CastOptions(wanted, allow_time_truncate=True))
        if pa.types.is_decimal(column.type) and column.type.scale > schema.declared_scale(field):
            column = pc.round(column, schema.declared_scale(field), "half_towards_infinity")
        if pa.types.is_decimal(column.type) and pa.types.is_decimal(wanted):
            # Arrow's cast overflows without a word. Building from Python's decimals checks each value.
            return pa.array(column.to_pylist(), wanted)
        return column.cast(wanted)
    except pa.ArrowException as error:
        if field["type"] == "BIGNUMERIC":
            raise unsupported(f"a BIGNUMERIC value of more than 38 digits (field: {field['name']})") from error
        raise invalid(f"Invalid value for field {field['name']}: {error}") from error


def fits(column: pa.ChunkedArray, scale: int) -> bool:
    """Whether 38 digits, ``scale`` of them decimals, hold each of these decimals exactly."""
    try:
        pa.array(column.to_pylist(), pa.decimal128(38, scale))
    except pa.ArrowInvalid:
        return False
    return True


def _reshape(value: Any, field: Json) -> Any:
    if field["mode"] == "REPEATED":
        return [_reshape(item, schema.element(field)) for item in value or ()]
    if value is None or field["type"] != "RECORD":
        return value
    given = {name.lower(): item for name, item in value.items()}
    return {child["name"]: _reshape(given.get(child["name"].lower()), child) for child in field["fields"]}


def check(data: pa.Table, fields: list[Json]) -> None:
    """Fails on a value that the schema does not admit."""
    for field in fields:
        _check_column(data[field["name"]], field, field["name"])


def _check_column(column: pa.ChunkedArray, field: Json, path: str) -> None:
    if field["mode"] == "REPEATED":
        column = pc.list_flatten(column)
        if column.null_count:
            raise invalid_query(f"Array cannot have a null element; error in writing field {path}")
    if field["mode"] == "REQUIRED" and column.null_count:
        raise invalid_query(f"Required field {path} cannot be null")
    if "maxLength" in field:
        longest = pc.max((pc.utf8_length if field["type"] == "STRING" else pc.binary_length)(column)).as_py() or 0
        if longest > int(field["maxLength"]):
            raise invalid_query(
                f"Field {path}: {schema.sql_type(field)} has maximum length {field['maxLength']} "
                f"but got a value with length {longest}"
            )
    if "precision" in field:
        largest = pc.max(pc.abs(column)).as_py() or 0
        if largest >= 10 ** (int(field["precision"]) - schema.declared_scale(field)):
            raise invalid_query(f"Field {path}: {schema.sql_type(field)} cannot hold the value {largest}")
    for child in field.get("fields", ()):
        _check_column(pc.struct_field(column.drop_null(), [child["name"]]), child, f"{path}.{child['name']}")


def size(column: pa.ChunkedArray, field: Json) -> int:
    """A column's logical bytes, by which BigQuery sizes tables and bills queries."""
    if field["mode"] == "REPEATED":
        column = pc.list_flatten(column)
    if field["type"] == "RECORD":
        return sum(size(pc.struct_field(column, [child["name"]]), child) for child in field["fields"])
    count = len(column) - column.null_count
    if field["type"] in ("STRING", "BYTES", "JSON"):
        return 2 * count + (pc.sum(pc.binary_length(column)).as_py() or 0)
    return count * _WIDTHS.get(field["type"], 8)


def encode(data: pa.Table, fields: list[Json], *, micros: bool) -> list[Json]:
    """Rows as the REST API sends them."""
    record = {"type": "RECORD", "mode": "NULLABLE", "fields": fields}
    return [_encode(row, record, micros) for row in data.to_pylist()]


def _encode(value: Any, field: Json, micros: bool) -> Any:
    if field["mode"] == "REPEATED":
        return [{"v": _encode(item, schema.element(field), micros)} for item in value or ()]
    if value is None:
        return None
    if field["type"] == "RECORD":
        return {"f": [{"v": _encode(value[child["name"]], child, micros)} for child in field["fields"]]}
    if field["type"] == "TIMESTAMP":
        count = (value - _EPOCH) // timedelta(microseconds=1)
        return str(count) if micros else f"{count / 1e6:.6f}"
    return as_text(value, field["type"])


def as_text(value: Any, kind: str) -> str:
    match kind:
        case "BOOLEAN":
            return "true" if value else "false"
        case "BYTES":
            return base64.b64encode(value).decode()
        case "DATE" | "TIME" | "DATETIME" | "TIMESTAMP":
            return str(value.isoformat())
        case "NUMERIC" | "BIGNUMERIC":
            text = format(value, "f")
            return text.rstrip("0").rstrip(".") if "." in text else text
        case "FLOAT" if not math.isfinite(value):
            return {"inf": "Infinity", "-inf": "-Infinity", "nan": "NaN"}[str(value)]
    return str(value)
