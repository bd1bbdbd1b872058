"""The operators for plain jobs."""

import airflow_dlt_lineage as ours
from tests.compat.any_airflow import ARGUMENTS, crash_once, new_dag

DATASET = ARGUMENTS["dataset"]


def load(table, **options):
    ours.GCSToBigQueryWithSchemaHealOperator(
        task_id=table,
        bucket=DATASET,
        source_objects="rows",
        source_format="NEWLINE_DELIMITED_JSON",
        schema_fields=ARGUMENTS["schema"],
        destination_project_dataset_table=f"{{{{ '{DATASET}' }}}}.{table}",
        write_disposition="WRITE_APPEND",
        **options,
    )


with new_dag("jobs", retries=1, allow_nested_operators=False) as dag:
    load("loaded")
    load("deferred", deferrable=True)
    load("crashed", post_execute=crash_once)
    ours.BigQueryInsertJobWithSchemaHealOperator(task_id="copied", configuration=ARGUMENTS["copy"])
    ours.BigQueryInsertJobWithSchemaHealOperator(task_id="refused", configuration=ARGUMENTS["mistyped"])
    ours.BigQueryRelaxColumnsOperator(task_id="relaxed", table=f"{DATASET}.relaxed", columns=["a"])
