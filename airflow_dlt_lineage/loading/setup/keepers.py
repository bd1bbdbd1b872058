"""Gives a pipeline's destination the keeper of its journal."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from dlt import Pipeline

from airflow_dlt_lineage.healing.healer import Healer
from airflow_dlt_lineage.loading.setup.place import without_user
from airflow_dlt_lineage.loading.target import Target, table_ref
from airflow_dlt_lineage.model.policy import HealPolicy
from airflow_dlt_lineage.recovery.keepers.base import TABLE, Keeper
from airflow_dlt_lineage.recovery.keepers.folder import FolderKeeper


def keeper_for(pipeline: Pipeline, target: Target, policy: HealPolicy) -> Keeper:
    if not target.can_heal:
        return FolderKeeper(Path(pipeline.working_dir), str(target))
    warehouse: Any = target.warehouse
    ref, create = table_ref(target.client, TABLE), partial(_create_dataset, target.client.sql_client)
    patiently = Healer(warehouse, policy).patiently
    if warehouse.abilities.keeps_jobs:
        from airflow_dlt_lineage.recovery.keepers.bigquery import BigQueryKeeper

        return BigQueryKeeper(
            warehouse, ref, f"{ref.catalog}.{ref.dataset}", create, policy.max_wait_seconds, patiently
        )
    from airflow_dlt_lineage.recovery.keepers.sql import SHARED_LOCKS, SqlKeeper

    place = f"{without_user(str(target.client.config))}/{ref.dataset}"
    return SqlKeeper(
        warehouse, ref, place, create, partial(_connect, pipeline, target), patiently, SHARED_LOCKS[target.kind]
    )


def _create_dataset(sql_client: Any) -> None:
    try:
        if not sql_client.has_dataset():
            sql_client.create_dataset()
    except Exception:
        if not sql_client.has_dataset():  # otherwise another run was making it too
            raise


@contextmanager
def _connect(pipeline: Pipeline, target: Target) -> Iterator[Any]:
    client: Any = pipeline.destination.client(target.client.schema, target.client.config)
    with client:
        yield target.warehouse_class(client.sql_client.native_connection)
