"""The second load has a wider price, a renamed column and a key that has grown. The first load's rows are kept."""

from datetime import timedelta

from airflow.sdk import DAG

from airflow_dlt_lineage import DltRunWithSchemaHealOperator, HealPolicy

default_args = {
    "source": "example_sources:priced_orders",
    "pipeline_name": "shop",
    "dataset_name": "{{ params.dataset }}",
    "retries": 3,
    "retry_delay": timedelta(seconds=1),
}

with DAG("move_types_and_names", params={"dataset": "moved"}, default_args=default_args, doc_md=__doc__):
    first = DltRunWithSchemaHealOperator(
        task_id="first_load",
        source_kwargs={"rows": [{"id": 1, "mail": "ann@example.com", "price": "1.25"}], "key": ["id"], "scale": 2},
    )
    second = DltRunWithSchemaHealOperator(
        task_id="second_load",
        source_kwargs={
            "rows": [{"id": 1, "region": "us", "email": "bo@example.com", "price": "3.1234"}],
            "key": ["id", "region"],
            "scale": 4,
        },
        # Widening needs no setting.
        policy=HealPolicy(fill_columns={"orders.region": "eu"}, rename_columns={"orders.mail": "email"}),
    )
    first >> second
