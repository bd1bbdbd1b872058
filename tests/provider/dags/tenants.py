import dlt
from airflow.sdk import DAG, task

from airflow_dlt_lineage import DltHealTaskGroup

PLACE = {"dataset_name": "{{ dag_run.conf.dataset }}", "destination": "duckdb", "conn_id": "duck"}
IDS = {"north": [8, 9], "south": [1, 2]}


def orders(shop):
    rows = [{"id": number} for number in IDS[shop]]
    resource = dlt.resource(lambda: (yield rows), name="orders", incremental=dlt.sources.incremental("id"))
    return dlt.source(lambda: resource, name="shop")()


for dag_id, map_key in (("keyed", "{{ task.op_kwargs.shop }}"), ("unkeyed", None)):
    with DAG(dag_id, schedule=None):
        task.dlt_heal(task_id="load", pipeline_name="shops", map_key=map_key, **PLACE)(orders).expand(shop=list(IDS))

with DAG("isolated", schedule=None):
    for name in IDS:
        DltHealTaskGroup(name).add_run(orders(name), decompose="parallel-isolated", **PLACE)
