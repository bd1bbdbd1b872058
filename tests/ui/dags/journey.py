"""A load that asks before it heals a chain three deep, and one that is refused. The test loads the first batches."""

from airflow.providers.standard.operators.empty import EmptyOperator
from airflow.sdk import DAG

from airflow_dlt_lineage import DltRunWithSchemaHealOperator, HealPolicy


def orders_with_root_key():
    from tests.support.shop import orders, shop

    return shop(orders([1], "b"), root_key=True)


def orders_with_new_key():
    from tests.support.shop import shop

    return shop([{"id": 1, "region": "eu"}], "delete-insert", primary_key=["id", "region"])


with DAG("shop"):
    DltRunWithSchemaHealOperator(
        task_id="load",
        source=orders_with_root_key,
        pipeline_name="shop",
        dataset_name="shop",
        policy=HealPolicy(mode="ask", preflight=False),
    )

with DAG("billing"):
    load = DltRunWithSchemaHealOperator(
        task_id="load",
        source=orders_with_new_key,
        pipeline_name="billing",
        dataset_name="billing",
        retries=3,
        approvers=[{"id": "3", "name": "accountant"}],
    )
    load >> EmptyOperator(task_id="after")
