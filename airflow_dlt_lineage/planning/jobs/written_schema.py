"""Reads a BigQuery schema in the ways that people write one."""

import json
import re
from collections.abc import Mapping
from typing import Any

from airflow_dlt_lineage.planning.jobs.fields import NULLABLE, REPEATED, REQUIRED, Field, children, mode_of, type_of


def parse_json(text: str | bytes, what: str) -> Any:
    try:
        return json.loads(text.removeprefix("\ufeff") if isinstance(text, str) else text)
    except ValueError as error:
        raise ValueError(f"{what} is not JSON: {error}") from None


def read_schema(schema: Any) -> list[Field]:
    """The fields of a list, a ``{"fields": […]}`` or the JSON of either, with types and modes in one spelling."""
    if isinstance(schema, str | bytes):
        schema = parse_json(schema, "The schema")
    if isinstance(schema, Mapping) and (not schema or "fields" in schema):
        schema = schema.get("fields") or []
    return _fields(schema, "")


def _fields(given: Any, parent: str) -> list[Field]:
    place = f"The fields of {parent}" if parent else "A schema"
    if not isinstance(given, list | tuple):
        raise ValueError(f'{place} must be a list of fields or {{"fields": […]}}, not a {type(given).__name__}.')
    fields: dict[str, Field] = {}
    for number, item in enumerate(given, 1):
        item = item.to_api_repr() if hasattr(item, "to_api_repr") else item
        if not isinstance(item, Mapping) or not isinstance(item.get("name"), str) or not item["name"]:
            raise ValueError(f"Field {number} of {parent or 'the schema'} has no name.")
        path = f"{parent}.{item['name']}" if parent else item["name"]
        if item["name"].lower() in fields:
            raise ValueError(f"The schema has the field {path} twice; BigQuery ignores case in names.")
        fields[item["name"].lower()] = _field(dict(item), path)
    return list(fields.values())


def _field(field: Field, path: str) -> Field:
    if not isinstance(field.get("type"), str) or not re.fullmatch(r"\w+", field["type"]):
        raise ValueError(f"Field {path} needs a type such as STRING or INT64, and has {field.get('type')!r}.")
    if mode_of(field) not in (NULLABLE, REQUIRED, REPEATED):
        raise ValueError(f"Field {path} has the mode {field['mode']!r}; expected NULLABLE, REQUIRED or REPEATED.")
    field.update(type=type_of(field), mode=mode_of(field))
    if children(field):
        field["fields"] = _fields(field["fields"], path)
    return field
