"""Heal schema errors in scheduled loads instead of retrying them.

Names are imported on first use, so that parsing a DAG loads neither dlt nor a Google library.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from airflow_dlt_lineage.bigquery_jobs.api import run_job_with_heal as run_job_with_heal
    from airflow_dlt_lineage.diagnosis import classify as classify
    from airflow_dlt_lineage.errors import UnhealableError as UnhealableError
    from airflow_dlt_lineage.loading.api import run_with_heal as run_with_heal
    from airflow_dlt_lineage.model.policy import HealPolicy as HealPolicy
    from airflow_dlt_lineage.model.values import Sql as Sql
    from airflow_dlt_lineage.previewing.api import preview as preview
    from airflow_dlt_lineage.provider.operators.dlt_run import (
        DltRunWithSchemaHealOperator as DltRunWithSchemaHealOperator,
    )
    from airflow_dlt_lineage.provider.operators.jobs.gcs_to_bigquery import (
        GCSToBigQueryWithSchemaHealOperator as GCSToBigQueryWithSchemaHealOperator,
    )
    from airflow_dlt_lineage.provider.operators.jobs.insert_job import (
        BigQueryInsertJobWithSchemaHealOperator as BigQueryInsertJobWithSchemaHealOperator,
    )
    from airflow_dlt_lineage.provider.operators.jobs.relax_columns import (
        BigQueryRelaxColumnsOperator as BigQueryRelaxColumnsOperator,
    )
    from airflow_dlt_lineage.provider.operators.jobs.retry_policy import BigQueryRetryPolicy as BigQueryRetryPolicy
    from airflow_dlt_lineage.provider.operators.task_group import DltHealTaskGroup as DltHealTaskGroup

__version__ = "0.3.0"

_EXPORTS = {
    "BigQueryInsertJobWithSchemaHealOperator": "provider.operators.jobs.insert_job",
    "BigQueryRelaxColumnsOperator": "provider.operators.jobs.relax_columns",
    "BigQueryRetryPolicy": "provider.operators.jobs.retry_policy",
    "DltHealTaskGroup": "provider.operators.task_group",
    "DltRunWithSchemaHealOperator": "provider.operators.dlt_run",
    "GCSToBigQueryWithSchemaHealOperator": "provider.operators.jobs.gcs_to_bigquery",
    "HealPolicy": "model.policy",
    "Sql": "model.values",
    "UnhealableError": "errors",
    "classify": "diagnosis",
    "preview": "previewing.api",
    "run_job_with_heal": "bigquery_jobs.api",
    "run_with_heal": "loading.api",
}

__all__ = list(_EXPORTS)


def __getattr__(name: str) -> Any:
    if name not in _EXPORTS:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_EXPORTS[name]}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *_EXPORTS})
