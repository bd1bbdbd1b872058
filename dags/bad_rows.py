"""One table's trouble does not stop the others, and one bad row does not stop its table.

`second_load` brings a price of 1.256 for a column with two decimals, and the same visit twice. `orders` is loaded
without that row, which is kept in `_dlt_rejected_rows`. `visits` is held back, so the task ends red and names the key.
"""

from airflow.sdk import DAG

from airflow_dlt_lineage import DltRunWithSchemaHealOperator, HealPolicy

default_args = {
    "source": "example_sources:shop",
    "pipeline_name": "shop",
    "dataset_name": "{{ params.dataset }}",
    "policy": HealPolicy(bad_rows="quarantine"),
}

with DAG("bad_rows", params={"dataset": "bad_rows"}, default_args=default_args, doc_md=__doc__):
    first = DltRunWithSchemaHealOperator(task_id="first_load", source_kwargs={"night": 1})
    second = DltRunWithSchemaHealOperator(task_id="second_load", source_kwargs={"night": 2})
    first >> second
