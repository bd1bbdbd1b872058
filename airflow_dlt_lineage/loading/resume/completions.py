"""Which loads dlt's own table calls complete. Plain dlt may have finished one without the journal."""

from collections.abc import Collection
from typing import Any

from dlt import Schema

from airflow_dlt_lineage.loading.context import RunContext
from airflow_dlt_lineage.loading.dlt_compat import internals
from airflow_dlt_lineage.loading.dlt_tables import Ledger
from airflow_dlt_lineage.loading.target import column_name


def client_in(run: RunContext, dataset_suffix: str, schema: Schema | None = None) -> Any:
    """A new worker does not know which source has the plain dataset name, so the journal's word is taken."""
    client: Any = run.pipeline.destination.client(schema or run.target.client.schema, run.target.client.config)
    client.sql_client.dataset_name = run.target.client.sql_client.dataset_name + dataset_suffix
    return client


def completed_in(run: RunContext, dataset_suffix: str, load_ids: Collection[str], schema: str = "") -> dict[str, str]:
    """The schema's name, by load id."""
    pipeline = run.pipeline
    if not run.target.can_heal:
        infos = map(pipeline.get_load_package_info, set(pipeline.list_completed_load_packages()) & set(load_ids))
        return {info.load_id: info.schema.name for info in infos if info.state == "loaded"}
    warehouse = run.target.warehouse
    client = client_in(run, dataset_suffix, internals.schema_named(pipeline, schema) if schema else None)
    ledger = Ledger(warehouse, client)
    load_id, name, status = (warehouse.quote(column_name(client, c)) for c in ("load_id", "schema_name", "status"))
    where = f"{status} = 0 AND {load_id} IN ({', '.join(map(warehouse.literal, load_ids))})"
    rows = (
        warehouse.query(f"SELECT {load_id}, {name} FROM {warehouse.table(ledger.loads)} WHERE {where}")
        if ledger.exists
        else []
    )
    return {row[0]: row[1] for row in rows}


def completed(run: RunContext, load_ids: Collection[str]) -> dict[str, str]:
    """In any of the pipeline's datasets."""
    found: dict[str, str] = {}
    if load_ids:
        for name in ("", *run.pipeline.schema_names):
            is_default = not name or name == run.pipeline.default_schema_name
            suffix = "" if is_default or run.pipeline.config.use_single_dataset else f"_{name}"
            if len(found) < len(load_ids) and (suffix or not name or _has_own_names(run, name)):
                found |= completed_in(run, suffix, load_ids, name)
    return found


def _has_own_names(run: RunContext, name: str) -> bool:
    return internals.schema_named(run.pipeline, name).loads_table_name != run.target.client.schema.loads_table_name
