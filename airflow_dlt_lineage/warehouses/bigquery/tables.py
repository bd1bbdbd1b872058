"""Reads BigQuery's table resources."""

import re

from google.cloud import bigquery

from airflow_dlt_lineage.model.schema import LiveColumn, LiveTable, TableRef
from airflow_dlt_lineage.planning.jobs.fields import REQUIRED, Field, mode_of, sql_type
from airflow_dlt_lineage.warehouses.bigquery.types import TYPES

#: The description of a root key between its ADD and the end of its backfill. Stored in users' tables: never change it.
UNFINISHED = "airflow-dlt-lineage/1: backfill pending"

_KINDS = {"EXTERNAL": "external table", "MATERIALIZED_VIEW": "materialized view", "SNAPSHOT": "table snapshot"}


def reference(ref: TableRef) -> bigquery.TableReference:
    return bigquery.DatasetReference(ref.catalog, ref.dataset).table(ref.name)


def live_table(ref: TableRef, table: bigquery.Table) -> LiveTable:
    kind = table.table_type or "TABLE"
    return LiveTable(
        ref,
        tuple(map(live_column, table.to_api_repr().get("schema", {}).get("fields", ()))),
        has_rows=table.num_rows != 0 or table.streaming_buffer is not None,
        size_bytes=table.num_bytes or 0,
        kind=_KINDS.get(kind, kind.lower()),
    )


def live_column(field: Field) -> LiveColumn:
    return LiveColumn(
        field["name"],
        TYPES.parse(sql_type(field)),
        nullable=mode_of(field) != REQUIRED,
        unfinished=field.get("description") == UNFINISHED,
        has_default="defaultValueExpression" in field,
    )


def field_of(column: LiveColumn) -> dict[str, str]:
    """For a type that dlt can declare."""
    kind, *sizes = re.findall(r"\w+", column.type.sql.upper())
    names = ("precision", "scale") if column.type.family == "decimal" else ("maxLength",)
    return {"name": column.name, "type": kind, **dict(zip(names, sizes, strict=False))}
