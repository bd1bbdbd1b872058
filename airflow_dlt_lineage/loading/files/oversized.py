"""Finds the column with a value that its declared size cannot hold. Most warehouses and Arrow do not name it."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from decimal import Decimal
from pathlib import Path
from typing import Any

from dlt import Pipeline, Schema
from dlt.common.json import json
from dlt.common.storages import FileStorage

from airflow_dlt_lineage.loading.files import file_rows
from airflow_dlt_lineage.loading.files.misfits import fits
from airflow_dlt_lineage.model.schema import DataType

_SIZED = ("text", "decimal", "bigint")
_INFERRED = {Decimal: "decimal", int: "bigint"}
_NO_NUMBERS = ("NaN", "Infinity", "-Infinity")


def oversized_columns(pipeline: Pipeline, load_id: str, table: str | None) -> Iterator[tuple[str, str]]:
    """The table and column of each such value in the files of ``table``, or of any table."""
    package = pipeline.get_load_package_info(load_id)
    default = pipeline.destination.capabilities().decimal_precision
    files = ((Path(job.file_path), job.job_file_info) for jobs in package.jobs.values() for job in jobs)
    for path, file in (pair for pair in files if table in (None, pair[1].table_name)):
        for name, row in _rows(package.schema, file.table_name, path, file.file_format):
            declared = package.schema.tables.get(name, {}).get("columns", {})
            for column, value in row.items():
                hints = {"data_type": _INFERRED.get(type(value))}
                if not _fits(value, hints | dict(declared.get(column, {})), default):
                    yield name, column


def widen_outgrown_integers(pipeline: Pipeline) -> None:
    """Declares 64 bits where extracted Arrow data needs them. Call before normalizing.

    dlt takes a width from an Arrow column only when that is below 64 bits, so it never learns that one has grown.
    """
    for package in map(pipeline.get_load_package_info, pipeline.list_extracted_load_packages()):
        jobs = (job for job in package.jobs["new_jobs"] if job.job_file_info.file_format == "parquet")
        files = [(job.job_file_info.table_name, Path(job.file_path)) for job in jobs]
        if files and _widen(files, schema := pipeline.schemas[package.schema.name]):
            pipeline.schemas.save_schema(schema)


def _widen(files: Iterable[tuple[str, Path]], schema: Schema) -> bool:
    changed = False
    for table, path in files:
        columns = schema.tables.get(table, {}).get("columns", {})
        narrow = [n for n, c in columns.items() if c.get("data_type") == "bigint" and (c.get("precision") or 64) < 64]
        for name, extremes in _extremes(path, narrow) if narrow else ():
            if not all(_fits(value, columns[name], (0, 0)) for value in extremes):
                columns[name]["precision"], changed = 64, True
    return changed


def _extremes(path: Path, columns: Collection[str]) -> Iterator[tuple[str, tuple[Any, Any]]]:
    """From the file's statistics, so no row is read."""
    import pyarrow.parquet as pq

    metadata = pq.read_metadata(path)
    for group in map(metadata.row_group, range(metadata.num_row_groups)):
        for chunk in map(group.column, range(group.num_columns)):
            if chunk.path_in_schema in columns and chunk.statistics and chunk.statistics.has_min_max:
                yield chunk.path_in_schema, (chunk.statistics.min, chunk.statistics.max)


def _rows(schema: Schema, table: str, path: Path, file_format: str) -> Iterator[tuple[str, Mapping[str, Any]]]:
    if file_format == "typed-jsonl":  # as extracted, so still nested
        with FileStorage.open_zipsafe_ro(str(path), "rb") as lines:
            for item in (item for line in lines if line.strip() for item in json.typed_loadb(line)):
                yield from _each(schema.normalize_data_item(item, "", table))
    else:
        columns = [name for name, hints in schema.tables[table]["columns"].items() if hints.get("data_type") in _SIZED]
        try:
            yield from ((table, row) for row in file_rows.rows(path, file_format, columns))
        except file_rows.Unreadable:
            return


def _each(nested: Any) -> Iterator[tuple[str, Mapping[str, Any]]]:
    """dlt's generator goes on to a row's nested rows only when it is sent ``True``."""
    descend = None
    try:
        while True:
            (table, *_), row = nested.send(descend)
            descend = True
            yield table, row
    except StopIteration:
        return


def _fits(value: Any, hints: Mapping[str, Any], default: tuple[int, int]) -> bool:
    kind, precision = hints.get("data_type"), hints.get("precision")
    if kind == "decimal":
        scale = default[1] if hints.get("scale") is None else hints["scale"]
        return str(value) not in _NO_NUMBERS and fits(
            value, DataType("", kind, scale, (precision or default[0]) - scale)
        )
    if kind in ("timestamp", "time"):
        return precision is None or fits(value, DataType("", kind, scale=precision))
    if kind == "text":
        return not (precision and isinstance(value, str)) or fits(value, DataType("", kind, size=precision))
    return kind != "bigint" or fits(value, DataType("", "integer", size=precision))
