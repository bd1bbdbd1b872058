"""Reads columns from a load's files. dlt's schema lists every column that ever held a value, and no more."""

import csv
import re
from collections.abc import Callable, Collection, Generator, Iterable, Iterator
from contextlib import closing, suppress
from io import TextIOWrapper
from itertools import islice
from pathlib import Path
from typing import Any

from dlt.common.json import json
from dlt.common.storages import FileStorage

Row = dict[str, Any]

_PIECE = re.compile(r"'[^']*'|[(),]|[^'(),]+")
#: One value of a row, unless it has brackets within brackets.
_VALUE = r"(?:[^'(),]++|'[^']*+'|\((?:[^'()]++|'[^']*+')*+\))*+"
_TEXT = re.compile(r"[EN]?'(.*)'", re.S)
_ESCAPED = re.compile(r"''|\\.")


class Unreadable(Exception):
    """The file's rows are made by a query, or are CSV in a dialect of the user's own."""


def rows(
    path: Path, file_format: str, columns: Collection[str], limit: int | None = None
) -> Generator[Row, None, None]:
    """Each row's values for ``columns``, less the NULLs. ``file_format`` is dlt's name of it."""
    if file_format not in _READERS:
        raise Unreadable(file_format)
    found = (
        _parquet(path, columns, limit) if limit and file_format == "parquet" else _READERS[file_format](path, columns)
    )
    for row in islice(found, limit):
        yield {name: value for name in columns if (value := row.get(name)) is not None}


def first_value(path: Path, file_format: str, column: str) -> Any:
    """``None`` if the file has no rows, or no such column, or cannot be read."""
    with suppress(Unreadable), closing(rows(path, file_format, [column])) as found:
        return next(found, {}).get(column)
    return None


def count(path: Path, file_format: str) -> int | None:
    """``None`` for a file whose rows are made by a query."""
    if file_format == "parquet":
        import pyarrow.parquet as pq

        return int(pq.read_metadata(path).num_rows)
    if file_format == "csv":
        with suppress(csv.Error):
            return max(sum(1 for _ in csv.reader(_lines(path))) - 1, 0)
    if file_format == "typed-jsonl":  # a list of rows a line
        return sum(1 for _ in _typed_jsonl(path, ()))
    if file_format not in ("jsonl", "insert_values"):
        return None
    return sum(line.startswith("{" if file_format == "jsonl" else "(") for line in _lines(path))


def may_lack(path: Path, columns: Collection[str]) -> bool:
    """For a file of INSERT values: false only if every row has all ``columns``. Far quicker than reading the rows."""
    lines = _lines(path)
    names = column_names(next(lines, ""))
    if {name.casefold() for name in names if name in columns} != {column.casefold() for column in columns}:
        return True
    last = max((at for at, name in enumerate(names) if name in columns), default=-1)
    values = (f"(?!NULL[,)]){_VALUE}" if name in columns else _VALUE for name in names[: last + 1])
    is_full = re.compile(rf"\({','.join(values)}[,)]").match
    return any("NULL" in line and not is_full(line) for line in lines)


def with_values(files: Iterable[tuple[Path, str]], columns: Collection[str]) -> set[str]:
    """Those of ``columns`` that are not known to be NULL in every row."""
    unseen = set(columns)
    try:
        for path, file_format in files:
            for row in rows(path, file_format, columns):
                unseen.difference_update(row)
                if not unseen:
                    return set(columns)
    except Unreadable:
        return set(columns)
    return set(columns) - unseen


def chunks(path: Path) -> Iterator[bytes]:
    """Whole lines, about a megabyte at a time, for a search that does not parse them."""
    with FileStorage.open_zipsafe_ro(str(path), "rb") as file:
        while chunk := file.read(2**20):
            yield chunk + file.readline()


def byte_lines(path: Path) -> Iterator[bytes]:
    """Those that are not blank."""
    return (line for chunk in chunks(path) for line in chunk.splitlines() if line.strip())


def _lines(path: Path) -> Iterator[str]:
    with FileStorage.open_zipsafe_ro(str(path), "rb") as file:
        yield from TextIOWrapper(file, "utf-8", "replace", newline="\n")


def _jsonl(path: Path, columns: Collection[str]) -> Iterator[Row]:
    return (json.loads(line) for line in _lines(path) if line.strip())


def _typed_jsonl(path: Path, columns: Collection[str]) -> Iterator[Row]:
    return (row for line in _lines(path) if line.strip() for row in json.typed_loads(line))


def _parquet(path: Path, columns: Collection[str], at_once: int = 8192) -> Iterator[Row]:
    import pyarrow.parquet as pq

    with pq.ParquetFile(path) as file:
        for batch in file.iter_batches(at_once, columns=[name for name in file.schema_arrow.names if name in columns]):
            filled = [name for name in batch.schema.names if batch[name].null_count < batch.num_rows]
            try:
                yield from batch.select(filled).to_pylist() if filled else ()
            except (ValueError, OverflowError) as error:  # a time that Python has no value for
                raise Unreadable("parquet") from error


def _insert_values(path: Path, columns: Collection[str]) -> Iterator[Row]:
    """dlt writes the columns' names on the first line, then VALUES, then a row a line."""
    lines = _lines(path)
    names = column_names(next(lines, ""))
    wanted = [name for name in names if name in columns]
    parts = (
        f"({_VALUE})" if name in columns else _VALUE for name in names[: names.index(wanted[-1]) + 1 if wanted else 0]
    )
    match = re.compile(rf"\({','.join(parts)}[,)]").match
    for line in (line for line in lines if line.startswith("(")):
        if found := match(line):
            yield dict(zip(wanted, map(literal, found.groups()), strict=True))
            continue
        values = zip(names, split_values(line), strict=False)
        yield {name: literal(value) for name, value in values if name in columns}


def split_values(line: str) -> list[str]:
    """The SQL of each value in a row of INSERT values."""
    values, depth = [""], 0
    for piece in _PIECE.findall(line.strip().rstrip(",;")[1:-1]):
        depth += (piece == "(") - (piece == ")")
        if piece == "," and not depth:
            values.append("")
        else:
            values[-1] += piece
    return values


def column_names(header: str) -> list[str]:
    return re.findall(r'"([^"]+)"', header)


def literal(sql: str) -> str | None:
    if text := _TEXT.fullmatch(sql):
        return _ESCAPED.sub(lambda escaped: escaped[0][-1], text[1])
    return None if sql == "NULL" else sql


def _csv(path: Path, columns: Collection[str]) -> Iterator[Row]:
    try:
        reader = csv.DictReader(_lines(path))
        if set(columns).isdisjoint(reader.fieldnames or ()):
            raise Unreadable("csv")
        yield from ({name: value or None for name, value in row.items()} for row in reader)
    except csv.Error as error:
        raise Unreadable("csv") from error


_READERS: dict[str, Callable[[Path, Collection[str]], Iterator[Row]]] = {
    "jsonl": _jsonl,
    "typed-jsonl": _typed_jsonl,
    "parquet": _parquet,
    "insert_values": _insert_values,
    "csv": _csv,
}
