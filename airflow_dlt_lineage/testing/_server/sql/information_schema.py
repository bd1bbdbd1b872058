"""A dataset's metadata views, built from the catalog when a query names one."""

import time
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any

import pyarrow as pa

from .. import partitions
from ..catalog import Catalog, Ref, Table
from ..errors import Json, unsupported
from ..fields import arrow_schema, sql_type, walk

_TABLE = "table_catalog table_schema table_name"
_COLUMNS = {
    "INFORMATION_SCHEMA.TABLES": f"{_TABLE} table_type creation_time:TIMESTAMP",
    "INFORMATION_SCHEMA.COLUMNS": f"{_TABLE} column_name ordinal_position:INTEGER is_nullable data_type is_hidden "
    "is_system_defined is_partitioning_column clustering_ordinal_position:INTEGER column_default",
    "INFORMATION_SCHEMA.COLUMN_FIELD_PATHS": f"{_TABLE} column_name field_path data_type description",
    "INFORMATION_SCHEMA.PARTITIONS": f"{_TABLE} partition_id total_rows:INTEGER",
    "INFORMATION_SCHEMA.SCHEMATA": "catalog_name schema_name location",
    "__TABLES__": "project_id dataset_id table_id creation_time:INTEGER last_modified_time:INTEGER "
    "row_count:INTEGER size_bytes:INTEGER type:INTEGER",
}


def is_view(name: str) -> bool:
    return name == "__TABLES__" or name.upper().startswith("INFORMATION_SCHEMA.")


def view(catalog: Catalog, ref: Ref, location: str | None) -> Table:
    name = ref.table.upper()
    if name not in _COLUMNS or (ref.dataset.startswith("region-") and not name.endswith("SCHEMATA")):
        raise unsupported(f"the view {ref.dataset}.{ref.table}")
    columns = (column.partition(":") for column in _COLUMNS[name].split())
    fields = [{"name": column, "type": kind or "STRING", "mode": "NULLABLE"} for column, _, kind in columns]
    records: list[tuple[Any, ...]]
    if name.endswith("SCHEMATA"):
        records = [(*key, d.resource["location"]) for key, d in catalog.datasets.items() if key[0] == ref.project]
    else:
        lag = catalog.switches.information_schema_lag
        tables = catalog.dataset(ref.project, ref.dataset, location).tables.values()
        records = [(*table.ref, *row) for table in tables for row in _rows(name.split(".")[-1], table, lag)]
    schema = arrow_schema(fields)
    data = pa.Table.from_pylist([dict(zip(schema.names, record, strict=True)) for record in records], schema)
    return Table(ref, fields, data, {})


def _rows(name: str, table: Table, lag: float) -> Iterator[tuple[Any, ...]]:
    fields: list[Json] = next((old for until, old in table.earlier if until + lag > time.monotonic()), table.fields)
    match name:
        case "TABLES":
            kind = "BASE TABLE" if table.type == "TABLE" else table.type
            yield kind, datetime.fromtimestamp(int(table.created) / 1000, UTC)
        case "__TABLES__":
            number = ("TABLE", "VIEW", "EXTERNAL").index(table.type) + 1
            count = len(table.data) - table.buffered
            yield int(table.created), int(table.modified), count, sum(table.sizes.values()), number
        case "PARTITIONS" if table.partition_column:
            counts = pa.array(partitions.of_rows(table, table.data), pa.string()).value_counts()
            yield from ((count["values"], count["counts"]) for count in counts.to_pylist())
        case "PARTITIONS":
            yield None, len(table.data)
        case "COLUMN_FIELD_PATHS":
            for path, field in walk(fields):
                yield path.split(".")[0], path, sql_type(field), field.get("description")
        case "COLUMNS":
            clustered = table.options.get("clustering", {}).get("fields", [])
            for position, field in enumerate(fields, 1):
                yield (
                    field["name"],
                    position,
                    "YES" if field["mode"] == "NULLABLE" else "NO",
                    sql_type(field),
                    "NO",
                    "NO",
                    "YES" if field["name"] == table.partition_column else "NO",
                    clustered.index(field["name"]) + 1 if field["name"] in clustered else None,
                    field.get("defaultValueExpression", "NULL"),
                )
