"""Rewrites a package's Parquet files so that the healed tables accept them."""

from collections.abc import Collection
from pathlib import Path

from airflow_dlt_lineage.loading.packages import NEW, Package
from airflow_dlt_lineage.warehouses.base import Warehouse


def match_modes(warehouse: Warehouse, package: Package) -> None:
    """A healed column is nullable in the table and required in every file, which BigQuery may not accept."""
    tables = {n: t for root, c in package.chains.items() for n, t in zip(package.tables[root], c.tables, strict=True)}
    targets = {
        path: table.staging or table.ref
        for path, name in package.jobs(NEW)
        if name.file_format == "parquet"
        and (table := tables.get(name.table_name))
        and not all(column.nullable for column in table.columns)
        and package.ref(name.table_name).name not in package.dropped
    }
    live = warehouse.inspect(targets.values()) if targets else {}
    for path, ref in targets.items():
        if ref in live:
            _make_optional(path, {column.name.casefold() for column in live[ref].columns if column.nullable})


def _make_optional(path: Path, columns: Collection[str]) -> None:
    """Rewrite a Parquet file, a row group at a time, if it declares any of these case-folded columns required."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    part = path.parent.parent / f"{path.name}.part"
    with pq.ParquetFile(path) as source:
        old = source.schema_arrow
        new = pa.schema([f.with_nullable(f.nullable or f.name.casefold() in columns) for f in old], old.metadata)
        if new.equals(old):
            return
        with pq.ParquetWriter(part, new, version=source.metadata.format_version) as writer:
            for batch in source.iter_batches():
                writer.write_batch(pa.RecordBatch.from_arrays(batch.columns, schema=new))
    part.replace(path)
