"""Which columns hold a value in a load's files. dlt's schema lists every column that ever did."""

import csv
import re
from collections.abc import Callable, Collection, Iterable, Iterator
from pathlib import Path

import pyarrow.parquet as pq
from dlt.common.json import json
from dlt.common.storages import FileStorage

_TEXT = re.compile(r"'[^']*'")
_BRACKETS = re.compile(r"\([^()]*\)")


def with_values(files: Iterable[tuple[Path, str]], columns: Collection[str]) -> set[str]:
    """Those of ``columns`` that are not NULL in every row. ``files`` are paths with dlt's name of their format."""
    unseen = set(columns)
    for path, file_format in files:
        read = _READERS.get(file_format)
        if read is None:  # rows that a query makes, of which nothing is known
            return set(columns)
        for names in read(path, unseen):
            unseen.difference_update(names)
            if not unseen:
                return set(columns)
    return set(columns) - unseen


def _jsonl(path: Path, sought: Collection[str]) -> Iterator[list[str]]:
    with FileStorage.open_zipsafe_ro(str(path), "rb") as lines:
        for line in filter(bytes.strip, lines):
            rows = json.loadb(line)
            for row in rows if isinstance(rows, list) else [rows]:
                yield [name for name in sought if row.get(name) is not None]


def _parquet(path: Path, sought: Collection[str]) -> Iterator[list[str]]:
    with pq.ParquetFile(path) as file:
        names = [name for name in file.schema_arrow.names if name in sought]
        for batch in file.iter_batches(columns=names):
            yield [name for name in names if batch[name].null_count < batch.num_rows]


def _insert_values(path: Path, sought: Collection[str]) -> Iterator[list[str]]:
    """dlt writes the columns' names on the first line, then VALUES, then a row a line."""
    with FileStorage.open_zipsafe_ro(str(path), "rb") as file:
        lines = (line.decode(errors="replace") for line in file)
        names = re.findall(r'"([^"]+)"', next(lines, ""))
        for line in (line for line in lines if line.startswith("(")):
            values = _TEXT.sub("x", line).strip().rstrip(",;")[1:-1]
            while _BRACKETS.search(values):
                values = _BRACKETS.sub("", values)
            yield [name for name, value in zip(names, values.split(","), strict=False) if value != "NULL"]


def _csv(path: Path, sought: Collection[str]) -> Iterator[list[str]]:
    with FileStorage.open_zipsafe_ro(str(path), "rb") as file:
        lines = (line.decode(errors="replace") for line in file)
        try:
            rows = csv.DictReader(lines)
            if set(sought).isdisjoint(rows.fieldnames or ()):  # no header, or another delimiter
                raise csv.Error
            for row in rows:
                yield [name for name in sought if row.get(name)]
        except csv.Error:
            yield list(sought)


_READERS: dict[str, Callable[[Path, Collection[str]], Iterator[list[str]]]] = {
    "jsonl": _jsonl,
    "parquet": _parquet,
    "insert_values": _insert_values,
    "csv": _csv,
}
