"""Newline-delimited JSON and CSV sources."""

import csv
import gzip
import io
import json
from collections.abc import Callable, Iterator
from decimal import Decimal
from typing import Any

import pyarrow as pa

from ..errors import Json, invalid
from ..fields import arrow_schema
from . import autodetect, values
from .values import BadRow

_READING = "Error while reading data, error message: "


def _unpacked(data: bytes) -> bytes:
    try:
        return gzip.decompress(data) if data.startswith(b"\x1f\x8b") else data
    except (OSError, EOFError) as error:
        raise invalid(f"{_READING}Error decompressing the file: {error}") from error


def _collect(
    kind: str, items: list[tuple[int, Any]], convert: Callable[[int, Any], Json], fields: list[Json], config: Json
) -> pa.Table:
    rows, problems, allowed = [], [], int(config.get("maxBadRecords") or 0)
    for number, (position, item) in enumerate(items, 1):
        try:
            rows.append(convert(position, item))
        except BadRow as problem:
            problems.append(f"{_READING}{problem}")
        if len(problems) > allowed:
            count = f"encountered too many errors, giving up. Rows: {number}; errors: {len(problems)}"
            raise invalid(
                f"{_READING}{kind} table {count}. Please look into the errors[] collection for more details.",
                [f"{_READING}{kind} processing {count}; max bad: {allowed}; error percent: 0", *problems],
            )
    return pa.Table.from_pylist(rows, arrow_schema(fields))


class JsonFiles:
    def __init__(self, files: list[bytes], config: Json) -> None:
        self._config = config
        self._items = [item for data in files for item in self._lines(_unpacked(data))]

    @staticmethod
    def _lines(data: bytes) -> Iterator[tuple[int, Any]]:
        position = 0
        for line in data.split(b"\n"):
            if line.strip():
                try:
                    yield position, json.loads(line, parse_float=Decimal)
                except ValueError:
                    yield position, None
            position += len(line) + 1

    def detect(self, known: list[Json]) -> list[Json]:
        return autodetect.of_json([item for _, item in self._items[:500] if isinstance(item, dict)], known)

    def read(self, fields: list[Json]) -> pa.Table:
        def convert(position: int, item: Any) -> Json:
            try:
                if not isinstance(item, dict):
                    raise BadRow("Parser terminated before end of string")
                return values.record(item, fields, ignore_unknown=bool(self._config.get("ignoreUnknownValues")))
            except BadRow as problem:
                raise BadRow(f"JSON parsing error in row starting at position {position}: {problem}") from None

        return _collect("JSON", self._items, convert, fields, self._config)


class CsvFiles:
    def __init__(self, files: list[bytes], config: Json) -> None:
        self._config = config
        self._skip = None if config.get("skipLeadingRows") is None else int(config["skipLeadingRows"])
        self._files = [list(self._lines(_unpacked(data))) for data in files]

    def _lines(self, data: bytes) -> Iterator[tuple[int, list[str]]]:
        encoding, quote = self._config.get("encoding") or "UTF-8", self._config.get("quote")
        stream = io.StringIO(data.decode(encoding, "replace").removeprefix("\ufeff"), newline="")
        delimiter = self._config.get("fieldDelimiter") or ","
        reader = csv.reader(
            iter(stream.readline, ""),
            delimiter="\t" if delimiter in ("\\t", "tab") else delimiter,
            quotechar=quote or '"',
            quoting=csv.QUOTE_NONE if quote == "" else csv.QUOTE_MINIMAL,
        )
        position = 0
        for line in reader:
            if line:
                yield position, line
            position = stream.tell()

    def detect(self, _known: list[Json]) -> list[Json]:
        fields, self._skip = autodetect.of_csv([line for _, line in self._files[0][:500]], self._skip)
        return fields

    def read(self, fields: list[Json]) -> pa.Table:
        for field in fields:
            if field["type"] == "RECORD" or field["mode"] == "REPEATED":
                raise invalid(f"Cannot load CSV data with a nested or repeated schema. Field: {field['name']}")
        items = [item for lines in self._files for item in lines[self._skip or 0 :]]
        return _collect("CSV", items, lambda position, line: self._row(position, line, fields), fields, self._config)

    def _row(self, position: int, line: list[str], fields: list[Json]) -> Json:
        if len(line) > len(fields) and not self._config.get("ignoreUnknownValues"):
            raise BadRow(f"Too many values in line. Found {len(line)} column(s) when expecting {len(fields)}.")
        if len(line) < len(fields) and not self._config.get("allowJaggedRows"):
            raise BadRow(
                f"CSV table references column position {len(fields) - 1}, but line contains only {len(line)} columns."
            )
        if not self._config.get("allowQuotedNewlines") and any("\n" in value or "\r" in value for value in line):
            raise BadRow(f'Missing close quote character ("). byte_offset_to_start_of_line: {position}')
        row = {}
        for index, field in enumerate(fields):
            if index < len(line) and line[index] != (self._config.get("nullMarker") or ""):
                try:
                    row[field["name"]] = values.scalar(line[index], field)
                except ValueError:
                    raise BadRow(
                        f"Could not parse '{line[index]}' as {field['type']} for field {field['name']} "
                        f"(position {index}) starting at location {position}  with message 'Unable to parse'"
                    ) from None
            elif field["mode"] == "REQUIRED":
                raise BadRow(
                    f"Required column value is missing. line_number: 0 byte_offset_to_start_of_line: {position} "
                    f'column_index: {index} column_name: "{field["name"]}" column_type: {field["type"]}'
                )
        return row
