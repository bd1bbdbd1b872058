"""Finds in a package's files the decimals that even the stage would round, misread or reject."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from decimal import Decimal, InvalidOperation
from pathlib import Path
from typing import Any

from airflow_dlt_lineage.loading.files import file_rows, rewriting
from airflow_dlt_lineage.loading.files.misfits import decimal_places
from airflow_dlt_lineage.loading.packages import DataFile, Package
from airflow_dlt_lineage.model.schema import DataType
from airflow_dlt_lineage.model.values import without_trailing_zeros
from airflow_dlt_lineage.warehouses.stages import StageTable

_MOST_IDS = 1000
#: DuckDB reads a longer number as a float, as it does one with an exponent.
_MOST_DIGITS = 38
_ODD = (b"E-", b"E+", b"NaN", b"Infinity")
_AS_ZEROS = bytes.maketrans(b"123456789.", b"0" * 10)


@dataclass
class LongDecimals:
    """Of one column. A stage's manifest has these fields."""

    load_id: str
    table: str
    column: str
    example: str
    count: int = 0
    #: The exact values by row id, of the first rows that have one.
    values: dict[str, str] = field(default_factory=dict)


@dataclass
class Decimals:
    """What the files of a batch have shown."""

    long: list[LongDecimals] = field(default_factory=list)
    #: The files that must be written again with ``as_staged``, and their decimal columns.
    to_rewrite: dict[Path, dict[str, DataType]] = field(default_factory=dict)

    def search(self, package: Package, tables: Sequence[StageTable]) -> None:
        staged, fold = {table.target: table for table in tables}, package.client.capabilities.casefold_identifier
        for root, chain in package.chains.items():
            for name, wanted in zip(package.tables[root], chain.tables, strict=True):
                columns = staged[wanted.ref].columns if wanted.ref in staged else ()
                if not (decimals := {c.name: c.type for c in columns if c.type.family == "decimal"}):
                    continue
                # dlt folds the names in some files and not in others.
                spelled = {s: fold(n) for n in package.schema.tables[name]["columns"] for s in (n, fold(n))}
                types = {spelling: decimals[column] for spelling, column in spelled.items() if column in decimals}
                ids = [spelling for spelling, column in spelled.items() if column == chain.id_column]
                found: dict[str, LongDecimals] = {}
                for row, spelling in (bad for file in package.files(name) for bad in self._bad(file, types, ids)):
                    column, value = spelled[spelling], str(row[spelling])
                    long = found.setdefault(column, LongDecimals(package.load_id, wanted.ref.name, column, value))
                    long.count += 1
                    long.values |= {str(row[i]): value for i in ids if i in row and len(long.values) < _MOST_IDS}
                self.long += found.values()

    def _bad(self, file: DataFile, types: dict[str, DataType], ids: list[str]) -> Iterator[tuple[dict[str, Any], str]]:
        """Each row and column whose value the stage will not have."""
        can_rewrite = file.name.file_format in rewriting.FORMATS
        for row in _doubtful_rows(file, types, ids):
            for name in row.keys() & types.keys():
                staged = as_staged(types, name, row[name]) if can_rewrite else row[name]
                if staged is not row[name]:
                    self.to_rewrite[file.path] = types
                if staged is None or ((scale := types[name].scale) is not None and decimal_places(staged) > scale):
                    yield row, name


def as_staged(types: Mapping[str, DataType], column: str, value: Any) -> Any:
    """``value`` itself, or its plain digits, or ``None`` if it would fail the whole load."""
    try:
        number = Decimal(text := str(value))
    except InvalidOperation:
        return value
    if not number.is_finite() or (number and (size := types[column].size) is not None and number.adjusted() >= size):
        return None
    is_plain = not number or abs(number.adjusted()) > 100 or ("E" not in text and len(text) <= _MOST_DIGITS)
    return value if is_plain else without_trailing_zeros(number)


def _doubtful_rows(file: DataFile, types: Mapping[str, DataType], ids: list[str]) -> Iterator[dict[str, Any]]:
    path, file_format = file.path, file.name.file_format
    scales = {name: kind.scale for name, kind in types.items() if kind.scale is not None}
    with suppress(file_rows.Unreadable):
        if file_format == "parquet":
            if scales and (columns := _finer_in_parquet(file, scales)):
                yield from file_rows.rows(path, file_format, [*columns, *ids])
            return
        # In JSON a decimal is in quotes, and a float is not.
        end = '0*"' if file_format == "jsonl" else ""
        finer = re.compile(rf"\.\d{{{min(scales.values())}}}\d*[1-9]{end}".encode()) if scales else None
        limits = [kind.size for kind in types.values() if kind.size is not None]
        too_long = b"0" * (min(*limits, _MOST_DIGITS) + 1) if limits else None

        def is_doubtful(chunk: bytes) -> bool:
            is_odd = any(odd in chunk for odd in _ODD) or (too_long and too_long in chunk.translate(_AS_ZEROS))
            return bool(is_odd or (finer and finer.search(chunk)))

        if any(map(is_doubtful, file_rows.chunks(path))):
            yield from file_rows.rows(path, file_format, [*types, *ids])


def _finer_in_parquet(file: DataFile, scales: Mapping[str, int]) -> list[str]:
    import pyarrow as pa
    import pyarrow.compute as pc
    import pyarrow.parquet as pq

    def is_exact(values: Any, scale: int) -> bool:
        with suppress(pa.ArrowException):
            return not pa.types.is_floating(values.type) and pc.cast(values, pa.decimal256(76, scale)) is not None
        return False

    with pq.ParquetFile(file.path) as source:
        fields = (f for f in source.schema_arrow if f.name in scales and not pa.types.is_integer(f.type))
        names = [f.name for f in fields if not pa.types.is_decimal(f.type) or f.type.scale > scales[f.name]]
        batches = source.iter_batches(columns=names) if names else ()
        return sorted({name for batch in batches for name in names if not is_exact(batch[name], scales[name])})
