"""What hides a table's columns or rows from some of those who may read its dataset."""

from google.api_core.exceptions import Forbidden
from google.cloud import bigquery

from airflow_dlt_lineage.planning.jobs.fields import Field
from airflow_dlt_lineage.warehouses.bigquery.jobs import Jobs
from airflow_dlt_lineage.warehouses.bigquery.partitions import Partitioning

#: The members of a field that guard it.
KEYS = ("policyTags", "dataPolicies")


def is_guarded(field: Field) -> bool:
    return bool((field.get("policyTags") or {}).get("names") or field.get("dataPolicies"))


def row_policies(client: bigquery.Client, table: bigquery.Table) -> list[str] | None:
    """Their names; ``None`` without ``bigquery.rowAccessPolicies.list``."""
    try:  # the client has no method for this request
        found = client._call_api(
            bigquery.DEFAULT_RETRY, method="GET", path=f"{table.path}/rowAccessPolicies", timeout=60
        )
    except Forbidden:
        return None
    return [policy["rowAccessPolicyReference"]["policyId"] for policy in found.get("rowAccessPolicies", ())]


def filters_rows(client: bigquery.Client, table: bigquery.Table) -> bool:
    """One who may not list the policies learns of them from a query's statistics."""
    if (names := row_policies(client, table)) is not None:
        return bool(names)
    partitioning = Partitioning.of(table, "`{}`".format)
    everything = partitioning.everything("") if partitioning else "TRUE"
    name = f"`{table.project}`.`{table.dataset_id}`.`{table.table_id}`"
    job, _ = Jobs(client, None).run(f"SELECT 1 FROM {name} WHERE {everything} LIMIT 0")
    return bool(job._properties["statistics"].get("rowLevelSecurityStatistics", {}).get("rowLevelSecurityApplied"))
