"""A plain task and a mapped one that are refused over a new key, for the page."""

from airflow_dlt_lineage import DltRunWithSchemaHealOperator
from tests.compat.any_airflow import ARGUMENTS, new_dag
from tests.support.shop import shop


def new_key():
    return shop([{"id": 2, "region": "us"}], "delete-insert", primary_key=["id", "region"])


SETTINGS = {"source": new_key, "pipeline_name": "shop", "approvers": [{"id": "Anonymous", "name": "Anonymous"}]}

with new_dag("page") as dag:
    DltRunWithSchemaHealOperator(task_id="plain", dataset_name=ARGUMENTS["datasets"][0], **SETTINGS)
    DltRunWithSchemaHealOperator.partial(task_id="mapped", **SETTINGS).expand(dataset_name=ARGUMENTS["datasets"][1:])
