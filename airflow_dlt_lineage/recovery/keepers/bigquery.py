"""On BigQuery: the journal is the metadata of an empty table, patched by etag, and job ids record the writes."""

import base64
import time
import zlib
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from google.api_core.exceptions import Conflict, NotFound, PreconditionFailed
from google.cloud import bigquery

from airflow_dlt_lineage.model.schema import TableRef
from airflow_dlt_lineage.recovery.batch import OWN_STEP
from airflow_dlt_lineage.recovery.journal import Permit
from airflow_dlt_lineage.recovery.keepers.base import ABSENT, Keeper, Steps, key_of
from airflow_dlt_lineage.recovery.keepers.bigquery_steps import Effect, StepJobs
from airflow_dlt_lineage.recovery.store import damaged
from airflow_dlt_lineage.warehouses.bigquery import BigQuery, tables

#: A column's description holds this many characters, so a document is spread over the columns.
_PART = 1024
#: BigQuery forgets a job after six months.
_JOBS_KEPT_SECONDS = 170 * 24 * 3600
_ABOUT = "A journal of airflow-dlt-lineage. It has no rows: its content is in the columns' descriptions. Do not edit."


@dataclass
class BigQueryKeeper(Keeper):
    warehouse: BigQuery
    ref: TableRef
    place: str
    create_dataset: Callable[[], None]
    max_wait: float
    patiently: Callable[[Callable[[], Any]], Any]
    _jobs: dict[str, StepJobs] = field(default_factory=dict)

    def jobs(self, permit: Permit) -> StepJobs:
        """What this run has sent under a permit of its own."""
        return self._jobs.setdefault(permit.id, StepJobs(self.warehouse.client, permit, self.max_wait))

    def is_revoked(self, permit: Permit) -> bool:
        return self.jobs(permit).is_revoked

    def execute(self, permit: Permit, statements: Sequence[str]) -> None:
        for sql in statements:
            self.patiently(partial(self.jobs(permit).query, OWN_STEP, Effect.PART, sql))

    def revoke(self, permit: Permit) -> Steps:
        every_step = range(permit.last_step + 1)
        # A clone's tables may lack what the original's jobs wrote.
        if permit.place != self.place or permit.issued_at < time.time() - _JOBS_KEPT_SECONDS:
            return Steps(set(), set(every_step))
        with ThreadPoolExecutor(self.warehouse.abilities.concurrency) as pool:
            effects = list(pool.map(self.jobs(permit).close, every_step))
        return Steps(
            {step for step, effect in enumerate(effects) if effect is Effect.ALL},
            {step for step, effect in enumerate(effects) if effect is Effect.PART},
        )

    def _read(self, pipeline_name: str | None) -> tuple[str | None, Any]:
        try:
            table = self.warehouse.client.get_table(self._reference(pipeline_name))
        except NotFound:
            return None, ABSENT
        try:
            packed = "".join(column.description or "" for column in table.schema)
            return zlib.decompress(base64.b64decode(packed)).decode(), table
        except (ValueError, zlib.error) as error:
            raise damaged(table.table_id, error) from None

    def _write(self, pipeline_name: str | None, text: str, version: Any) -> Any:
        packed = base64.b64encode(zlib.compress(text.encode())).decode()
        parts: list[str | None] = [packed[start : start + _PART] for start in range(0, len(packed), _PART)]
        had = 0 if version == ABSENT else len(version.schema)
        columns = [
            {"name": f"part_{number}", "type": "STRING", "mode": "NULLABLE", "description": part or ""}
            for number, part in enumerate(parts + [None] * (had - len(parts)))
        ]
        table = bigquery.Table(self._reference(pipeline_name)) if version == ABSENT else version
        table = bigquery.Table.from_api_repr(table.to_api_repr() | {"schema": {"fields": columns}})

        def send() -> bigquery.Table | None:
            try:
                return self._create(table) if version == ABSENT else client.update_table(table, ["schema"])
            except (PreconditionFailed, Conflict, NotFound):  # caught here, as waiting would not cure them
                return None

        client = self.warehouse.client
        return self.patiently(send)

    def _create(self, table: bigquery.Table) -> bigquery.Table:
        client = self.warehouse.client
        self.create_dataset()
        table.description = _ABOUT
        table.time_partitioning = bigquery.TimePartitioning()  # which allows 50 updates in 10 seconds instead of 5
        created = client.create_table(table)
        if created.expires:  # the dataset's default
            created.expires = None
            created = client.update_table(created, ["expires"])
        return created

    def _where(self, pipeline_name: str | None) -> str:
        return f"The table {self.ref.dataset}.{self._reference(pipeline_name).table_id}"

    def _reference(self, pipeline_name: str | None) -> bigquery.TableReference:
        name = self.ref.name if pipeline_name is None else f"{self.ref.name}_{key_of(pipeline_name)}"
        return tables.reference(replace(self.ref, name=name))
