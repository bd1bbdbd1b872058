"""Finds the Arrow values that their column's declared type would change. dlt leaves that cast to the warehouse."""

from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from dlt import Schema

from airflow_dlt_lineage.loading.files.misfits import fits
from airflow_dlt_lineage.loading.packages import data_files
from airflow_dlt_lineage.model.schema import DataType
from airflow_dlt_lineage.runs.batch import Finding

#: A stage has these as declared, and the cast into it may round or cut with no error.
_FAMILIES: dict[Any, str] = {"bigint": "integer", "double": "float", "date": "date", "bool": "boolean"}
#: A float keeps this many digits.
_FLOAT_DIGITS = 15


def changed_values(schema: Schema, package: Path, failed: Collection[str]) -> Iterator[Finding]:
    """``package`` is extracted. Only columns whose Arrow type is of another kind are read.

    The files of the ``failed`` tables may be half written.
    """
    found: dict[tuple[str, str], Finding] = {}
    for file in (file for file in data_files(package) if file.name.file_format == "parquet"):
        if file.name.table_name in failed:
            continue
        hints = schema.tables.get(table := file.name.table_name, {}).get("columns", {})
        declared = {name: _FAMILIES[c["data_type"]] for name, c in hints.items() if c.get("data_type") in _FAMILIES}
        for column, values in _misfits(file.path, declared):
            first = found.get((table, column)) or Finding("arrow_value", schema.name, table, column, str(values[0]))
            found[table, column] = replace(first, count=first.count + len(values))
    yield from found.values()


def _misfits(path: Path, declared: dict[str, str]) -> Iterator[tuple[str, list[Any]]]:
    import pyarrow.parquet as pq

    with pq.ParquetFile(path) as file:
        names = [f.name for f in file.schema_arrow if f.name in declared and not _is_of(f.type, declared[f.name])]
        for batch in file.iter_batches(columns=names) if names else ():
            for name in (name for name in names if not _is_exact(batch[name], declared[name])):
                kind = DataType("", declared[name])
                if values := [value for value in batch[name].drop_null().to_pylist() if not fits(value, kind)]:
                    yield name, values


def _is_of(arrow: Any, family: str) -> bool:
    from pyarrow import types

    tests = {"integer": types.is_integer, "float": types.is_floating, "date": types.is_date}
    return bool(tests.get(family, types.is_boolean)(arrow))


def _is_exact(values: Any, family: str) -> bool:
    """Quick, and false where Arrow cannot tell."""
    import pyarrow as pa
    import pyarrow.compute as pc

    with suppress(pa.ArrowException):
        if family == "integer" or (family == "float" and pa.types.is_integer(values.type)):
            return pc.cast(values, pa.int64() if family == "integer" else pa.float64()) is not None
        if family == "date" and pa.types.is_timestamp(values.type):
            return pc.all(pc.equal(pc.floor_temporal(values, unit="day"), values)).as_py() is not False
        longest = pc.max(pc.utf8_length(pc.cast(values, pa.string()))).as_py() or 0
        return family != "boolean" and longest <= (_FLOAT_DIGITS if family == "float" else len("2026-03-01"))
    return False
