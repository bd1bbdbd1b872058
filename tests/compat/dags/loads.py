"""The dlt operator, its decorator and its task group."""

from airflow_dlt_lineage import DltHealTaskGroup, DltRunWithSchemaHealOperator, HealPolicy
from airflow_dlt_lineage.provider import compat
from airflow_dlt_lineage.provider.operators.variables import Variables
from tests.compat.any_airflow import ARGUMENTS, crash_once, new_dag, task
from tests.support.shop import events, orders, shop

DATASET = ARGUMENTS["dataset"]


def source(ids, write="append"):
    return shop(orders(ids, write, 2), write)


def read_variables():
    assert (Variables().get("present"), Variables().get("absent")) == ("yes", None)


def load(task_id, name, *arguments, **options):
    return DltRunWithSchemaHealOperator(
        task_id=task_id,
        source=lambda: source(*arguments),
        pipeline_name=name,
        dataset_name=f"{DATASET}_{name}",
        **options,
    )


with new_dag("loads", retries=3) as dag:
    (
        load("first", "shop", [1, 2], on_before_run=read_variables)
        >> load("healed", "shop", [2, 3], "delete-insert", policy=HealPolicy(preflight=False))
        >> load("refused", "shop", [3], "upsert")
    )
    load("old_key", "keys", [1], "delete-insert") >> DltRunWithSchemaHealOperator(
        task_id="new_key",
        source=lambda: shop([{"id": 2, "region": "us"}], "delete-insert", primary_key=["id", "region"]),
        pipeline_name="keys",
        dataset_name=f"{DATASET}_keys",
    )
    load("transient", "flaky", [1], package_store=ARGUMENTS["store"])
    load("crashed", "crashed", [1], post_execute=crash_once)
    if not compat.CAN_AWAIT_INPUT:
        load("asks", "asks", [1], policy=HealPolicy(mode="ask"))

    @task.dlt_heal(pipeline_name="mapped", dataset_name=f"{DATASET}_mapped")
    def mapped(number):
        return source([number])

    mapped.expand(number=[1, 2])
    group = DltHealTaskGroup("group")
    group.add_run(shop(orders([1]), also=[events([1])]), decompose="serialize", dataset_name=f"{DATASET}_group")
