"""Why a task stops whose BigQuery job has ended already."""

from airflow_dlt_lineage.model import advice
from airflow_dlt_lineage.model.error_kinds import Diagnosis
from airflow_dlt_lineage.model.refusal import DUPLICATES, Refusal
from airflow_dlt_lineage.model.schema import TableRef


def after_the_job(job_id: str, table: TableRef | None, found: Diagnosis) -> Refusal:
    cause = f"Job {job_id} succeeded and its rows are stored, but the step after it failed: {found.message}"
    way_out = "Correct the task's arguments, such as max_id_key, for the next run, and mark this task as success."
    return Refusal(cause, way_out, str(table) if table else None, found.column, code="after_the_job")


def appended_before(job_id: str, table: TableRef | None) -> Refusal:
    cause = (
        f"Before this task was cleared, its job {job_id} had appended the same source to `{table}`. "
        "Running it again would add those rows a second time. The table is unchanged."
    )
    way_out = "If the table is right, mark this task as success. Otherwise first delete the earlier rows in BigQuery."
    again = advice.setting("add_rows", "append the source again", loses=DUPLICATES, on_rerun="append")
    return Refusal(cause, way_out, str(table), code="appended_before", remedies=[again])


def already_done(job_id: str, *, has_failed: bool) -> Refusal:
    ended = "It failed, and was a script or had other arguments" if has_failed else "It succeeded"
    cause = f"Job with id: {job_id} already exists and is in DONE state. {ended}. No new job was started."
    return Refusal(cause, "In BigQuery, check what it wrote. To run the job again, set force_rerun=True.")
