"""``GCSToBigQueryOperator``, healing."""

from typing import Any

from airflow.providers.google.cloud.hooks.gcs import GCSHook
from airflow.providers.google.cloud.transfers.gcs_to_bigquery import GCSToBigQueryOperator

from airflow_dlt_lineage.planning.jobs.written_schema import read_schema
from airflow_dlt_lineage.provider.operators.jobs.base import HealingJobOperator


class GCSToBigQueryWithSchemaHealOperator(HealingJobOperator, GCSToBigQueryOperator):
    """Loads files from Cloud Storage, and heals a load that fails on REQUIRED and NULLABLE.

    Takes the arguments of ``GCSToBigQueryOperator``, and:

    :param policy: what a heal may do.
    :param on_heal: with ``on_notice`` and ``on_refusal``, notifiers or callables, as on the dlt operator.
    :param approvers: with ``approval_timeout`` and ``allow_remedies``, as on the dlt operator.
    """

    schema_fields: Any

    def _read_arguments(self) -> None:
        if not self.schema_fields and self.schema_object and self.source_format != "DATASTORE_BACKUP":
            storage = GCSHook(gcp_conn_id=self.gcp_conn_id, impersonation_chain=self.impersonation_chain)
            self.schema_fields = storage.download(self.schema_object_bucket or self.bucket, self.schema_object)
        if self.schema_fields:
            self.schema_fields = read_schema(self.schema_fields)
