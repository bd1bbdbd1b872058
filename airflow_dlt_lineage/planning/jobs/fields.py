"""BigQuery's nested schemas, kept as the REST API's JSON so that what we do not know about a field survives.

A path is dotted. Names match without regard to case.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

Field = dict[str, Any]
Fields = Sequence[Field]

NULLABLE, REQUIRED, REPEATED = "NULLABLE", "REQUIRED", "REPEATED"

_ALIASES = {
    **dict.fromkeys(("INT64", "INT", "SMALLINT", "BIGINT", "TINYINT", "BYTEINT"), "INTEGER"),
    "FLOAT64": "FLOAT",
    "BOOL": "BOOLEAN",
    "STRUCT": "RECORD",
    "DECIMAL": "NUMERIC",
    "BIGDECIMAL": "BIGNUMERIC",
}
_IN_SQL = {"INTEGER": "INT64", "FLOAT": "FLOAT64", "BOOLEAN": "BOOL"}


def mode_of(field: Field) -> str:
    return str(field.get("mode") or NULLABLE).upper()


def type_of(field: Field) -> str:
    name = field["type"].upper()
    return _ALIASES.get(name, name)


def children(field: Field) -> Fields:
    return field.get("fields") or ()


def by_name(fields: Fields) -> dict[str, Field]:
    return {field["name"].lower(): field for field in fields}


def walk(fields: Fields, prefix: str = "") -> Iterator[tuple[str, Field]]:
    for field in fields:
        path = prefix + field["name"]
        yield path, field
        yield from walk(children(field), f"{path}.")


def by_path(fields: Fields) -> dict[str, Field]:
    return {path.lower(): field for path, field in walk(fields)}


def required_paths(fields: Fields) -> set[str]:
    return {path for path, field in by_path(fields).items() if mode_of(field) == REQUIRED}


def relaxed(fields: Fields, paths: Collection[str] | None = None, prefix: str = "") -> list[Field]:
    """A copy in which the REQUIRED fields at these lower-case paths, or all of them, are NULLABLE."""
    result = []
    for field in map(dict, fields):
        path = prefix + field["name"].lower()
        if mode_of(field) == REQUIRED and (paths is None or path in paths):
            field["mode"] = NULLABLE
        if children(field):
            field["fields"] = relaxed(field["fields"], paths, f"{path}.")
        result.append(field)
    return result


def extended(fields: Fields, additions: Mapping[str, Field]) -> list[Field]:
    """A copy with each addition at the end of its record, unless a field of that name is there."""
    result = relaxed(fields, ())
    known = by_path(result)
    for path, field in additions.items():
        parent = path.lower().rpartition(".")[0]
        if path.lower() not in known and (not parent or parent in known):
            (known[parent].setdefault("fields", []) if parent else result).append(dict(field))
    return result


def sql_type(field: Field) -> str:
    name = _IN_SQL.get(type_of(field), type_of(field))
    if sizes := [str(field[key]) for key in ("maxLength", "precision", "scale") if field.get(key)]:
        name += f"({', '.join(sizes)})"
    if name == "RANGE":
        name += f"<{field.get('rangeElementType', {}).get('type')}>"
    if name == "RECORD":
        members = (f"`{f['name']}` {sql_type(f)}{' NOT NULL' * (mode_of(f) == REQUIRED)}" for f in children(field))
        name = f"STRUCT<{', '.join(members)}>"
    return f"ARRAY<{name}>" if mode_of(field) == REPEATED else name
