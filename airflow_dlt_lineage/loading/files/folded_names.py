"""Finds rows in which two fields get one column name, such as FarmCode and Farm_Code. dlt keeps only the last."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from dlt import Schema
from dlt.common.json import json

from airflow_dlt_lineage.loading.files import file_rows
from airflow_dlt_lineage.loading.packages import data_files
from airflow_dlt_lineage.runs.batch import Finding

#: Read backwards, a key starts with two fixed characters, which a search finds several times faster.
_REVERSED_KEY = rb':"(?!(?:%s)")([^"]*)'
#: Keys that the search skips once it has seen them, which makes it four times as fast.
_MOST_SKIPPED = 40
#: The first rows are searched ahead of the others, because they have most of the keys.
_FIRST_BYTES = 2**13


def folded_names(schema: Schema, package: Path) -> Iterator[Finding]:
    """``package`` is extracted. Rows are parsed only if two of a file's keys, at any depth, fold alike."""
    found: dict[tuple[str, str], Finding] = {}
    for file in (file for file in data_files(package) if file.name.file_format == "typed-jsonl"):
        root = file.name.table_name
        if root in schema.tables and (suspects := _suspects(schema, file.path)):
            own: Any = schema.tables[root].get("x-normalizer") or {}
            default = getattr(schema.data_item_normalizer, "max_nesting", 1000)
            depth = default if own.get("max_nesting") is None else own["max_nesting"]
            for line in file_rows.byte_lines(file.path):
                for finding in _lost(schema, suspects, json.loadb(line), root, (), depth):
                    found.setdefault((finding.table, finding.name), finding)
    yield from found.values()


def _suspects(schema: Schema, path: Path) -> dict[str, str]:
    """The column of each key that shares one."""
    reversed_keys = set[bytes]()
    for chunk in file_rows.chunks(path):
        for part in (chunk[:_FIRST_BYTES], chunk):
            known = b"|".join(map(re.escape, sorted(reversed_keys)[:_MOST_SKIPPED]))
            reversed_keys.update(re.findall(_REVERSED_KEY % known, part[::-1]))
    by_column: dict[str, list[str]] = {}
    for key in reversed_keys:
        try:
            name = json.loadb(b'"%s"' % key[::-1])
        except ValueError:  # part of a text, and no key
            continue
        if name.strip():
            by_column.setdefault(schema.naming.normalize_identifier(name), []).append(name)
    return {name: column for column, names in by_column.items() if len(names) > 1 for name in names}


def _lost(
    schema: Schema, suspects: dict[str, str], value: Any, table: str, path: tuple[str, ...], depth: int
) -> Iterator[Finding]:
    if isinstance(value, list):
        for item in value:
            yield from _lost(schema, suspects, item, table, (), depth)
    if not isinstance(value, dict):
        return
    naming, first = schema.naming, dict[str, str]()
    for key, inner in value.items():
        if key in suspects and inner is not None and not isinstance(inner, dict):
            first.setdefault(suspects[key], key)
        if (earlier := first.get(suspects.get(key, ""))) and not isinstance(inner, dict) and value[earlier] != inner:
            column = naming.shorten_fragments(*path, suspects[key])
            yield Finding("folded_names", schema.name, table, column, f"{earlier[:60]} and {key[:60]}")
        if isinstance(inner, dict | list) and depth > 0 and key.strip():
            below = (*path, naming.normalize_identifier(key))
            hints = schema.tables.get(table, {}).get("columns", {}).get(naming.shorten_fragments(*below), {})
            if hints.get("data_type") != "json":
                nested = naming.shorten_fragments(table, *below) if isinstance(inner, list) else table
                yield from _lost(schema, suspects, inner, nested, below, depth - 1)
