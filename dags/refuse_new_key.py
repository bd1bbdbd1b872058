"""A new primary key column would double the rows, so the second load is refused on try 1 of 4.

Open the red task's **Schema heals** tab and give the stored rows a region, or trigger the DAG with the conf that ends
its log. Afterwards use another `dataset`: in this one, `first_load` would bring back a row with no region.
"""

from datetime import timedelta

from airflow.sdk import DAG, Param
from airflow.sdk.exceptions import AirflowSkipException

from airflow_dlt_lineage import DltRunWithSchemaHealOperator

default_args = {
    "source": "example_sources:orders",
    "pipeline_name": "shop",
    "dataset_name": "{{ params.dataset }}",
    "retries": 3,
    "retry_delay": timedelta(seconds=1),
}
params = {
    "dataset": "refused",
    "dlt_pending": Param("finish", enum=["finish", "set_aside", "set_aside_and_delete", "trust"]),
}


def only_to_set_the_scene(context: dict) -> None:
    if "dlt_remedy" in context["dag_run"].conf:
        raise AirflowSkipException("An earlier run has loaded the rows with the old key.")


with DAG("refuse_new_key", params=params, default_args=default_args, doc_md=__doc__):
    first = DltRunWithSchemaHealOperator(
        task_id="first_load",
        pre_execute=only_to_set_the_scene,
        source_kwargs={"rows": [{"id": 1}], "primary_key": ["id"]},
    )
    second = DltRunWithSchemaHealOperator(
        task_id="second_load",
        trigger_rule="none_failed",
        source_kwargs={"rows": [{"id": 1, "region": "eu"}], "primary_key": ["id", "region"]},
    )
    first >> second
