"""Reads the parts of DDL: column definitions, OPTIONS and PARTITION BY."""

import re
from datetime import datetime
from typing import Any

from ..errors import Json, invalid_query, unsupported
from ..fields import ALIASES, DECIMALS
from .binding import value_of
from .context import Context
from .tokens import Cursor, tokenize, unquote

_INTEGERS = ("INT", "SMALLINT", "BIGINT", "TINYINT", "BYTEINT")
COLUMN_OPTIONS = {"description": "description", "rounding_mode": "roundingMode"}
DATASET_OPTIONS = {
    "description": "description",
    "location": "location",
    "labels": "labels",
    "is_case_insensitive": "isCaseInsensitive",
}
TABLE_OPTIONS = {
    "description": "description",
    "friendly_name": "friendlyName",
    "labels": "labels",
    "require_partition_filter": "requirePartitionFilter",
    "expiration_timestamp": "expirationTime",
    "partition_expiration_days": "expirationMs",
}


def column(context: Context, cursor: Cursor) -> Json:
    return {"name": cursor.name(), **column_type(context, cursor)}


def column_type(context: Context, cursor: Cursor) -> Json:
    field = _bare_type(context, cursor)
    while True:
        if cursor.take("NOT NULL"):
            if field["mode"] == "REPEATED":
                raise invalid_query("NOT NULL cannot be applied to ARRAY field")
            field["mode"] = "REQUIRED"
        elif cursor.take("PRIMARY KEY NOT ENFORCED"):
            field["primaryKey"] = True
        elif cursor.take("DEFAULT"):
            field["defaultValueExpression"] = cursor.expression("NOT NULL", "OPTIONS")
        elif cursor.take("COLLATE"):
            field["collation"] = unquote(cursor.next().text)
        elif cursor.at("OPTIONS"):
            field = merged(field, options(context, cursor, COLUMN_OPTIONS))
        else:
            return field


def _bare_type(context: Context, cursor: Cursor) -> Json:
    if cursor.take("ARRAY <"):
        item = column_type(context, cursor)
        cursor.expect(">")
        return {**item, "mode": "REPEATED"}
    if cursor.take("STRUCT <"):
        members = cursor.listed(lambda: column(context, cursor))
        cursor.expect(">")
        return {"type": "RECORD", "mode": "NULLABLE", "fields": members}
    name = cursor.next().text.upper()
    if name in ("FLOAT", "RECORD"):
        raise invalid_query(f"Type not found: {name}")
    field = {"type": "INTEGER" if name in _INTEGERS else ALIASES.get(name, name), "mode": "NULLABLE"}
    if cursor.take("("):
        keys = ("precision", "scale") if field["type"] in DECIMALS else ("maxLength",)
        field |= zip(keys, cursor.listed(lambda: cursor.next().text), strict=False)
        cursor.expect(")")
    return field


def options(context: Context, cursor: Cursor, known: dict[str, str]) -> Json:
    """An OPTIONS list under the REST API's names. None unsets."""
    cursor.expect("OPTIONS (")
    result = {}
    while not cursor.take(")"):
        name = cursor.name().lower()
        cursor.expect("=")
        if name not in known:
            raise unsupported(f"the option {name} here")
        result[known[name]] = _option_value(context, name, cursor.expression())
        cursor.take(",")
    return result


def _option_value(context: Context, name: str, text: str) -> Any:
    tokens = tokenize(text)
    strings = [unquote(token.text) for token in tokens if token.kind == "string"]
    if name == "uris":
        return strings
    if name == "labels":
        return dict(zip(strings[::2], strings[1::2], strict=True))
    if len(tokens) == len(strings) == 1:
        return strings[0]
    if text.startswith(("'", '"')) and len(tokens) == len(strings):
        raise invalid_query("Syntax error: concatenated string literals must be separated by whitespace or comments")
    value: Any = value_of(context, text)
    if isinstance(value, datetime):
        return str(int(value.timestamp() * 1000))
    return str(int(value * 86_400_000)) if name == "partition_expiration_days" and value else value


def merged(resource: Json, changes: Json) -> Json:
    return {key: value for key, value in (resource | changes).items() if value is not None}


def with_table_options(resource: Json, changes: Json) -> Json:
    changes = dict(changes)
    if "expirationMs" in changes:
        if "timePartitioning" not in resource:
            raise invalid_query("partition_expiration_days needs a table that is partitioned by time")
        expiry = {"expirationMs": changes.pop("expirationMs")}
        changes["timePartitioning"] = merged(resource["timePartitioning"], expiry)
    return merged(resource, changes)


def partitioning(cursor: Cursor) -> Json:
    text = cursor.expression("CLUSTER BY", "OPTIONS", "AS")
    words = [unquote(t.text) if t.kind == "quoted" else t.text for t in tokenize(text) if t.kind in ("word", "quoted")]
    match [words[0].upper(), *words[1:]]:
        case ["_PARTITIONDATE"] | [_, "_PARTITIONTIME", *_]:
            return {"timePartitioning": {"type": words[2].upper() if words[2:] else "DAY"}}
        case [_] | ["DATE", _]:
            return {"timePartitioning": {"type": "DAY", "field": words[-1]}}
        case ["DATE_TRUNC" | "TIMESTAMP_TRUNC" | "DATETIME_TRUNC", name, unit]:
            return {"timePartitioning": {"type": unit.upper(), "field": name}}
        case ["RANGE_BUCKET", name, _]:
            bounds = [*re.findall(r"-?\d+", text[text.rindex("(") :]), "1"]
            return {
                "rangePartitioning": {
                    "field": name,
                    "range": dict(zip(("start", "end", "interval"), bounds, strict=False)),
                }
            }
    raise unsupported(f"PARTITION BY {text}")
