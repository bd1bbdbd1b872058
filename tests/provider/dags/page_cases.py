"""DAGs for the tests of the page. A run's conf gives the dataset, and a file that holds the source's arguments."""

from datetime import timedelta

from airflow.sdk import DAG

from airflow_dlt_lineage import DltRunWithSchemaHealOperator, HealPolicy
from airflow_dlt_lineage.model.policy import REMEDIES

WAREHOUSES = {
    "bigquery": {},
    "postgres": {"destination": "postgres", "conn_id": "page_pg"},
    "duckdb": {"destination": "duckdb", "conn_id": "duck"},
}
SETTINGS = {
    "default": {},
    "lenient": {"allow_remedies": REMEDIES},
    "strict": {"policy": HealPolicy(widen_types=False, fail_on=["variant_column"])},
    "limited": {"policy": HealPolicy(max_heals=0)},
    "guarded": {"approvers": [{"id": "ada", "name": "ada"}]},
    "guarded_and_lenient": {"approvers": [{"id": "ada", "name": "ada"}], "allow_remedies": REMEDIES},
    "asking": {"approvers": [{"id": "ada", "name": "ada"}], "policy": HealPolicy(mode="ask")},
    "impatient": {"stale_after": timedelta(seconds=1)},
}


def orders_in(file):
    import pickle
    from pathlib import Path

    from tests.support.orders import orders

    print("EXTRACTING")
    return orders(**pickle.loads(Path(file).read_bytes()))


for warehouse, destination in WAREHOUSES.items():
    for name, settings in SETTINGS.items():
        with DAG(f"{name}_{warehouse}"):
            DltRunWithSchemaHealOperator(
                task_id="load",
                source=orders_in,
                source_kwargs={"file": "{{ dag_run.conf.file }}"},
                pipeline_name="shop",
                dataset_name="{{ dag_run.conf.dataset }}",
                **destination | settings,
            )
