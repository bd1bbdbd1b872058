"""Finds a primary key that an extracted merge has more than once."""

from array import array
from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path
from typing import Any

from dlt import Schema
from dlt.common.json import json
from dlt.common.schema.utils import get_columns_names_with_prop

from airflow_dlt_lineage.loading.files import file_rows
from airflow_dlt_lineage.loading.packages import data_files

_PARTS = 64


def may_repeat_a_key(schema: Schema, package: Path) -> bool:
    """Of the tables of dicts with no ``dedup_sort`` to say which row stays. Also true of a key that is not found."""
    paths: dict[str, list[Path]] = {}
    for file in (file for file in data_files(package) if file.name.file_format == "typed-jsonl"):
        paths.setdefault(file.name.table_name, []).append(file.path)
    for name, table in schema.tables.items():
        is_sorted = any(column.get("dedup_sort") for column in table["columns"].values())
        if name in paths and table.get("write_disposition") == "merge" and not is_sorted:
            key = get_columns_names_with_prop(table, "primary_key", include_incomplete=True)
            if key and _has_repeats(_keys(schema, key, paths[name])):
                return True
    return False


def _keys(schema: Schema, key: list[str], paths: list[Path]) -> Iterator[tuple[str, ...]]:
    """As texts, since dlt stores 1 and "1" alike."""
    column_of = cache(lambda field: field.strip() and schema.naming.normalize_path(field))
    wanted = set(key)
    for line in (line for path in paths for line in file_rows.byte_lines(path)):
        page: Any = json.loadb(line)
        for row in page if isinstance(page, list) else [page]:
            values = row if isinstance(row, dict) else {}
            if not values.keys() >= wanted:
                values = {column_of(field): value for field, value in values.items()}
            yield tuple([str(values.get(column)) for column in key])


def _has_repeats(keys: Iterable[tuple[str, ...]]) -> bool:
    """Keeps eight bytes of each. One set of them all would take ten times the memory."""
    parts = [array("q") for _ in range(_PARTS)]
    for digest in map(hash, keys):
        parts[digest % _PARTS].append(digest)
    return any(len(set(part)) < len(part) for part in parts)
