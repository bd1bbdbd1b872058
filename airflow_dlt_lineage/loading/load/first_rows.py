"""Reads the first row of a package's data file, or counts its rows."""

import csv
import gzip
import json
import re
import sys
from collections.abc import Iterator
from itertools import islice
from typing import IO, Any

from airflow_dlt_lineage.loading.packages import DataFile

_NAME = re.compile(r'"((?:[^"]|"")*)"')
# One value of a VALUES row: text in quotes (with backslash escapes after E), brackets, and anything but a comma.
_TOKEN = re.compile(r"""E'(?:[^'\\]|\\.|'')*'|'(?:[^']|'')*'|[(),]|[^'(),E]+|E""", re.DOTALL)


def first_value(file: DataFile, column: str) -> Any:
    """An id in the file's first row; ``None`` if it has no such column or no rows."""
    match file.name.file_format:
        case "parquet":
            import pyarrow.parquet as pq

            with pq.ParquetFile(file.path) as parquet:
                if column not in parquet.schema_arrow.names:
                    return None
                return next((b[0][0].as_py() for b in parquet.iter_batches(1, columns=[column]) if len(b)), None)
        case "jsonl":
            with _text(file) as text:
                return json.loads(text.readline().strip() or "{}").get(column)
        case "csv":
            with _text(file) as text:
                rows = list(islice(_csv_rows(text), 2))
            return dict(zip(*rows, strict=False)).get(column) if len(rows) == 2 else None
        case "insert_values":
            with _text(file) as text:
                names = [name.replace('""', '"') for name in _NAME.findall(text.readline())]
                text.readline()
                values = dict(zip(names, _first_row(text.readline()), strict=False))
            quoted = re.fullmatch(r"\s*[EN]?'([\w+/=.-]*)'\s*", values.get(column, ""))
            return quoted[1] if quoted else None
    return None


def count_rows(file: DataFile) -> int | None:
    match file.name.file_format:
        case "parquet":
            import pyarrow.parquet as pq

            return int(pq.read_metadata(file.path).num_rows)
        case "csv":
            with _text(file) as text:
                return max(sum(1 for _ in _csv_rows(text)) - 1, 0)
        case "jsonl" | "insert_values":
            with _text(file) as text:
                lines = sum(1 for line in text if line.strip())
            return lines if file.name.file_format == "jsonl" else max(lines - 2, 0)
    return None


def _text(file: DataFile) -> IO[str]:
    with file.path.open("rb") as raw:
        compressed = raw.read(2) == b"\x1f\x8b"
    return (gzip.open if compressed else open)(file.path, "rt", encoding="utf-8", newline="\n")


def _csv_rows(text: IO[str]) -> Iterator[list[str]]:
    limit = csv.field_size_limit(sys.maxsize)
    try:
        yield from csv.reader(text)
    finally:
        csv.field_size_limit(limit)


def _first_row(line: str) -> Iterator[str]:
    depth, value = 0, ""
    for token in _TOKEN.findall(line):
        depth += (token == "(") - (token == ")")
        if (token == "," and depth == 1) or depth == 0:
            yield value
            value = ""
        elif token != "(" or depth > 1:
            value += token
        if depth == 0:
            return
