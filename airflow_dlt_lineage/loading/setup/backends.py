"""Gives a pipeline's destination the backend for its head and its lease."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from dlt import Pipeline

from airflow_dlt_lineage.loading.target import Target, create_dataset, table_ref
from airflow_dlt_lineage.runs.records import Records
from airflow_dlt_lineage.warehouses.base import Warehouse


def records_for(pipeline: Pipeline, target: Target, tenant: str | None) -> Records:
    warehouse: Any = target.warehouse
    name = f"{pipeline.pipeline_name}[{tenant}]" if tenant else pipeline.pipeline_name
    common = warehouse, table_ref(target.client, "_"), name, partial(create_dataset, target.client)
    if warehouse.abilities.keeps_jobs:
        from airflow_dlt_lineage.runs.backends.bigquery import BigQueryBackend

        return Records(BigQueryBackend(*common), pipeline.pipeline_name, tenant)
    from airflow_dlt_lineage.runs.backends.sql import SqlBackend

    return Records(SqlBackend(*common, partial(_connect, pipeline, target)), pipeline.pipeline_name, tenant)


@contextmanager
def _connect(pipeline: Pipeline, target: Target) -> Iterator[Warehouse]:
    client: Any = pipeline.destination.client(target.client.schema, target.client.config)
    with client:
        yield target.warehouse_class(client.sql_client.native_connection)
