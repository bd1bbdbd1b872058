"""Copies a load's file with some of its numbers changed."""

import gzip
from collections.abc import Callable, Collection
from decimal import Decimal
from pathlib import Path
from typing import Any

from dlt.common.json import json
from dlt.common.storages import FileStorage

from airflow_dlt_lineage.loading.files.file_rows import column_names, literal, split_values

FORMATS = ("insert_values", "jsonl", "typed-jsonl")

#: For a column and its value: that same object, other digits, or ``None`` for NULL.
Change = Callable[[str, Any], Any]


def rewrite(path: Path, copy: Path, file_format: str, columns: Collection[str], change: Change) -> None:
    write = gzip.open(copy, "wb", 1) if FileStorage.is_gzipped(str(path)) else copy.open("wb")  # noqa: SIM115
    with write as target, FileStorage.open_zipsafe_ro(str(path), "rb") as lines:
        if file_format == "insert_values":
            target.write(header := next(lines))
            places = {at: name for at, name in enumerate(column_names(header.decode())) if name in columns}
            target.writelines(_values(line, places, change) if line.startswith(b"(") else line for line in lines)
        else:
            target.writelines(_json(line, file_format, columns, change) if line.strip() else line for line in lines)


def _values(line: bytes, places: dict[int, str], change: Change) -> bytes:
    values = split_values(text := line.decode())
    for at, name in places.items():
        if (old := literal(values[at])) is not None and (new := change(name, old)) is not old:
            values[at] = new or "NULL"
    return f"({','.join(values)}{text[text.rindex(')') :]}".encode()


def _json(line: bytes, file_format: str, columns: Collection[str], change: Change) -> bytes:
    is_typed = file_format == "typed-jsonl"  # a list of rows a line
    rows = json.typed_loadb(line) if is_typed else [json.loadb(line)]
    for row in rows:
        for name in (name for name in columns if row.get(name) is not None):
            if (new := change(name, row[name])) is not row[name]:
                row[name] = Decimal(new) if new and is_typed else new
    return (json.typed_dumpb(rows) if is_typed else json.dumpb(rows[0])) + b"\n"
