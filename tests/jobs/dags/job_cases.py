"""One task a DAG. The run's conf gives its arguments, and those in ``conf["set"]`` are set just before it runs."""

import logging
from datetime import timedelta

from airflow.providers.google.cloud.operators.bigquery import BigQueryInsertJobOperator
from airflow.sdk import DAG, task

from airflow_dlt_lineage import (
    BigQueryInsertJobWithSchemaHealOperator,
    BigQueryRelaxColumnsOperator,
    BigQueryRetryPolicy,
    GCSToBigQueryWithSchemaHealOperator,
    HealPolicy,
)


def set_arguments(context):
    for name, value in context["dag_run"].conf.get("set", {}).items():
        setattr(context["task"], name, HealPolicy(**value) if name == "policy" else value)
    if context["ti"].try_number > 1:
        context["task"].result_timeout = None
        for name, value in context["dag_run"].conf.get("set", {}).get("on_retry", {}).items():
            setattr(context["task"], name, value)
    elif context["dag_run"].conf.get("kill"):
        kill_after_the_heal(context["task"])


def kill_after_the_heal(operator):
    """Airflow 3 calls ``on_kill`` from its signal handler, and lets the task go on."""
    logger = logging.getLogger("airflow_dlt_lineage.provider.operators.jobs.reporting")

    def kill(_record):
        logger.removeFilter(kill)
        operator.on_kill()

    logger.addFilter(kill)


def crash(context, _result):
    """As if the worker died between BigQuery's commit and Airflow's."""
    if context["dag_run"].conf.get("crash") and context["ti"].try_number == 1:
        raise OSError("the worker is gone")


def case(dag_id, **defaults):
    defaults |= {"retries": 2, "retry_delay": timedelta(0), "allow_nested_operators": False}
    return DAG(dag_id, default_args=defaults, render_template_as_native_obj=True)


HOOKS = {"task_id": "job", "pre_execute": set_arguments, "post_execute": crash}
CONFIGURATION = "{{ dag_run.conf.configuration }}"

with case("insert"):
    BigQueryInsertJobWithSchemaHealOperator(configuration=CONFIGURATION, poll_interval=0.05, **HOOKS)

with case("gcs"):
    GCSToBigQueryWithSchemaHealOperator(
        bucket="{{ dag_run.conf.dataset }}",
        source_objects="rows",
        source_format="NEWLINE_DELIMITED_JSON",
        destination_project_dataset_table="{{ dag_run.conf.dataset }}.t",
        write_disposition="WRITE_APPEND",
        **HOOKS,
    )

with DAG("from_file"):
    BigQueryInsertJobWithSchemaHealOperator(task_id="job", configuration="load_with_bom.json")

with case("mapped", policy=HealPolicy(protect_columns=["guarded.a"])):
    configurations = task(lambda dag_run: dag_run.conf["configurations"], task_id="configurations")()
    BigQueryInsertJobWithSchemaHealOperator.partial(task_id="job").expand(configuration=configurations)

with case("relax"):
    BigQueryRelaxColumnsOperator(
        table="{{ dag_run.conf.table }}", columns=["r.a"], dry_run="{{ dag_run.conf.get('dry', False) }}", **HOOKS
    )

with case("unwrapped", retry_policy=BigQueryRetryPolicy()):
    BigQueryInsertJobOperator(configuration=CONFIGURATION, poll_interval=0.05, **HOOKS)
