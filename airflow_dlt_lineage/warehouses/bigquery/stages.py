"""On BigQuery a stage is tables that share a prefix. They are made and dropped through the API, which is free."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from datetime import timedelta
from functools import cached_property
from typing import TYPE_CHECKING, Any

from google.api_core.exceptions import Conflict, Forbidden, NotFound
from google.cloud import bigquery

from airflow_dlt_lineage.diagnosis import Verdict, classify
from airflow_dlt_lineage.errors import UnhealableError
from airflow_dlt_lineage.model.refusal import Refusal
from airflow_dlt_lineage.model.schema import LiveColumn, TableRef
from airflow_dlt_lineage.planning.jobs.fields import Field, by_name
from airflow_dlt_lineage.warehouses.bigquery import guards, missed_writes, tables
from airflow_dlt_lineage.warehouses.bigquery.jobs import LABELS, TIMEOUT
from airflow_dlt_lineage.warehouses.stages import Stages, StageTable, naming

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
        refs = list(dict.fromkeys(table.target for table in tables if table.target))
        with ThreadPoolExecutor(self.warehouse.abilities.concurrency) as pool:
            targets = {
                ref: found for ref, found in zip(refs, pool.map(self.warehouse.resource, refs), strict=True) if found
            }
            for ref in targets:
                missed_writes.check(self.warehouse, ref)
            live = {ref: bigquery.Table.from_api_repr(target) for ref, target in targets.items()}
            filtered = guards.with_row_policies(self._client, list(live.values()))

            def create(stage: StageTable) -> None:
                with naming(stage):
                    table = self._create(stage, targets.get(stage.target, {}) if stage.target else {})
                if stage.target and live.get(stage.target) in filtered:
                    self._admit_only_loader(table, stage.target)

            list(pool.map(create, tables))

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

    def _create(self, stage: StageTable, target: dict[str, Any]) -> bigquery.Table:
        """It is never partitioned: it would inherit the dataset's partition expiry, and lose old rows."""
        live = by_name(target.get("schema", {}).get("fields", ()))
        fields = [_field(column, live.get(column.name.lower()), stage.takes_defaults) for column in stage.columns]
        table = bigquery.Table.from_api_repr(
            {"tableReference": tables.reference(stage.ref).to_api_repr(), "schema": {"fields": fields}}
            | {key: target[key] for key in ("encryptionConfiguration", "defaultRoundingMode") if key in target}
        )
        table.labels, table.expires = LABELS, self.warehouse.now() + _EXPIRY
        return self._client.create_table(table, exists_ok=True, timeout=TIMEOUT)

    def _admit_only_loader(self, table: bigquery.Table, target: TableRef) -> None:
        policy = {
            "rowAccessPolicyReference": table.reference.to_api_repr() | {"policyId": "loader_only"},
            "filterPredicate": "TRUE",
            "grantees": [self._account],
        }
        path = f"{table.path}/rowAccessPolicies"  # the client has no method for this request
        try:
            with suppress(Conflict):  # the client repeats a request whose answer was lost
                self._client._call_api(bigquery.DEFAULT_RETRY, method="POST", path=path, timeout=TIMEOUT, data=policy)
        except Forbidden as error:
            if classify(error).verdict is Verdict.TRANSIENT:
                raise
            raise UnhealableError(unguarded_stage(target, table.dataset_id, str(self._account))) from error

    @cached_property
    def _account(self) -> str:
        [(email,)] = self.warehouse.query("SELECT SESSION_USER()")
        return f"{'serviceAccount' if email.endswith('.gserviceaccount.com') else 'user'}:{email}"


def _grantees(dataset: bigquery.Dataset) -> set[str]:
    return {f"{entry.entity_type} {entry.entity_id}" for entry in dataset.access_entries if entry.role}


def _field(column: LiveColumn, live: Field | None, takes_defaults: bool) -> dict[str, Any]:
    """The target's field brings its policy tags and rounding mode."""
    is_alike = live and tables.live_column(live).type == column.type
    kept = {key: value for key, value in (live or {}).items() if is_alike or key in ("policyTags", "dataPolicies")}
    field = kept if is_alike else kept | tables.field_of(column)
    unwanted = {"description", *(() if takes_defaults else ("defaultValueExpression",))}
    mode = "REPEATED" if field.get("mode") == "REPEATED" else "NULLABLE" if column.nullable else "REQUIRED"
    return {key: value for key, value in field.items() if key not in unwanted} | {"mode": mode}


def unguarded_stage(target: TableRef, dataset: str, account: str) -> Refusal:
    cause = (
        f"{target.name} has row access policies, and {account} may not put one on its staging table, "
        f"where every reader of {dataset} could then see the new rows. None of them were loaded."
    )
    way_out = (
        f"In BigQuery, grant {account} bigquery.rowAccessPolicies.create and "
        f"bigquery.rowAccessPolicies.setIamPolicy on the dataset {dataset}. Then rerun."
    )
    return Refusal(cause, way_out, str(target), code="access_denied")
