"""Reads BigQuery's table resources."""

from collections.abc import Mapping
from typing import Any

from google.cloud import bigquery

from airflow_dlt_lineage.model.schema import DataType, LiveColumn, LiveTable, TableRef
from airflow_dlt_lineage.warehouses import types

#: The description of a root key between its ADD and the end of its backfill. Stored in users' tables: never change it.
UNFINISHED = "airflow-dlt-lineage/1: backfill pending"

_KINDS = {"EXTERNAL": "external table", "MATERIALIZED_VIEW": "materialized view", "SNAPSHOT": "table snapshot"}


def parse_type(sql: str) -> DataType:
    return types.parse_type(sql, {"numeric": 9, "bignumeric": 38})


def reference(ref: TableRef) -> bigquery.TableReference:
    return bigquery.DatasetReference(ref.catalog, ref.dataset).table(ref.name)


def live_table(ref: TableRef, table: bigquery.Table) -> LiveTable:
    kind = table.table_type or "TABLE"
    return LiveTable(
        ref,
        tuple(map(_live_column, table.to_api_repr().get("schema", {}).get("fields", ()))),
        has_rows=table.num_rows != 0 or table.streaming_buffer is not None,
        size_bytes=table.num_bytes or 0,
        kind=_KINDS.get(kind, kind.lower()),
    )


def _live_column(field: Mapping[str, Any]) -> LiveColumn:
    sql, mode = field["type"], (field.get("mode") or "NULLABLE").upper()
    if field.get("precision"):
        sql += f"({field['precision']},{field.get('scale') or 0})"
    return LiveColumn(
        field["name"],
        parse_type(f"ARRAY<{sql}>" if mode == "REPEATED" else sql),
        nullable=mode != "REQUIRED",
        unfinished=field.get("description") == UNFINISHED,
        has_default="defaultValueExpression" in field,
    )
