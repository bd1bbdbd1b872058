"""On BigQuery a stage is tables that share a prefix. They are made and dropped through the API, which is free."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from datetime import timedelta
from functools import cached_property
from typing import TYPE_CHECKING, Any

from google.api_core.exceptions import Forbidden, NotFound
from google.cloud import bigquery

from airflow_dlt_lineage.model.schema import LiveColumn, TableRef
from airflow_dlt_lineage.planning.jobs.fields import by_name
from airflow_dlt_lineage.warehouses.bigquery import guards, tables
from airflow_dlt_lineage.warehouses.bigquery.jobs import LABELS, TIMEOUT
from airflow_dlt_lineage.warehouses.stages import Stages, StageTable

if TYPE_CHECKING:
    from airflow_dlt_lineage.warehouses.bigquery.warehouse import BigQuery

#: In place of the dataset's default, for a stage that no later run removes. It outlasts one that is set aside.
_EXPIRY = timedelta(days=45)


class TableStages(Stages):
    warehouse: "BigQuery"

    def __init__(self, warehouse: "BigQuery", beside: TableRef, staging_dataset: str, owner: str) -> None:
        super().__init__(beside, owner)
        self.warehouse, self._client, self._staging_dataset = warehouse, warehouse.client, staging_dataset

    def table(self, stage: str, part: int, name: str) -> TableRef:
        return replace(self.beside, dataset=self._dataset, name=f"{stage}_{part}_{name}")

    def create(self, tables: Sequence[StageTable]) -> None:
        with ThreadPoolExecutor(self.warehouse.abilities.concurrency) as pool:
            list(pool.map(self._create, tables))

    def drop(self, stage: str) -> None:
        refs = [replace(self.beside, dataset=self._dataset, name=name) for name in self._listed(stage)]
        with ThreadPoolExecutor(self.warehouse.abilities.concurrency) as pool:
            list(pool.map(self.warehouse.drop_table, refs))

    def _listed(self, prefix: str) -> list[str]:
        listing = self._client.list_tables(self._reference(self._dataset), page_size=1000, timeout=TIMEOUT)
        return [table.table_id for table in listing if table.table_id.startswith(prefix)]

    @cached_property
    def _dataset(self) -> str:
        """dlt's staging dataset. If that cannot be had, or more people may read it, the pipeline's own."""
        own = self._client.get_dataset(self._reference(self.beside.dataset), timeout=TIMEOUT)
        with suppress(Forbidden):
            try:
                staging = self._client.get_dataset(self._reference(self._staging_dataset), timeout=TIMEOUT)
            except NotFound:
                staging = bigquery.Dataset(self._reference(self._staging_dataset))
                staging.location, staging.is_case_insensitive = own.location, own.is_case_insensitive
                staging.default_encryption_configuration = own.default_encryption_configuration
                staging = self._client.create_dataset(staging, exists_ok=True, timeout=TIMEOUT)
            if _grantees(staging) <= _grantees(own):
                return self._staging_dataset
        return self.beside.dataset

    def _reference(self, dataset: str) -> bigquery.DatasetReference:
        return bigquery.DatasetReference(self.beside.catalog, dataset)

    def _create(self, stage: StageTable) -> None:
        """It is never partitioned: it would inherit the dataset's partition expiry, and lose old rows."""
        target = self.warehouse.resource(stage.target) if stage.target else {}
        live = by_name(target.get("schema", {}).get("fields", ()))
        fields = [_field(column, live.get(column.name.lower()), stage.takes_defaults) for column in stage.columns]
        table = bigquery.Table.from_api_repr(
            {"tableReference": tables.reference(stage.ref).to_api_repr(), "schema": {"fields": fields}}
            | {key: target[key] for key in ("encryptionConfiguration", "defaultRoundingMode") if key in target}
        )
        table.labels, table.expires = LABELS, self.warehouse.now() + _EXPIRY
        table = self._client.create_table(table, exists_ok=True, timeout=TIMEOUT)
        if stage.target and target and guards.row_policies(self._client, bigquery.Table.from_api_repr(target)):
            policy = {
                "rowAccessPolicyReference": table.reference.to_api_repr() | {"policyId": "loader_only"},
                "filterPredicate": "TRUE",
                "grantees": [self._account],
            }
            path = f"{table.path}/rowAccessPolicies"  # the client has no method for this request
            self._client._call_api(bigquery.DEFAULT_RETRY, method="POST", path=path, timeout=TIMEOUT, data=policy)

    @cached_property
    def _account(self) -> str:
        [(email,)] = self.warehouse.query("SELECT SESSION_USER()")
        return f"{'serviceAccount' if email.endswith('.gserviceaccount.com') else 'user'}:{email}"


def _grantees(dataset: bigquery.Dataset) -> set[str]:
    return {f"{entry.entity_type} {entry.entity_id}" for entry in dataset.access_entries if entry.role}


def _field(column: LiveColumn, live: Any, takes_defaults: bool) -> dict[str, Any]:
    """The target's field brings its policy tags and rounding mode."""
    is_alike = live and tables.live_column(live).type == column.type
    kept = {key: value for key, value in (live or {}).items() if is_alike or key in ("policyTags", "dataPolicies")}
    field = kept if is_alike else kept | tables.field_of(column)
    unwanted = {"description", *(() if takes_defaults else ("defaultValueExpression",))}
    mode = "REPEATED" if field.get("mode") == "REPEATED" else "NULLABLE" if column.nullable else "REQUIRED"
    return {key: value for key, value in field.items() if key not in unwanted} | {"mode": mode}
