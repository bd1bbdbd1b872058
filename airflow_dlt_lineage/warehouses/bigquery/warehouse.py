"""BigQuery as a warehouse: no transactions around DDL, and a limit on how often a table may change."""

import logging
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from typing import Any

from google.api_core.exceptions import BadRequest, GoogleAPICallError, NotFound
from google.cloud import bigquery

from airflow_dlt_lineage.diagnosis import Verdict, classify
from airflow_dlt_lineage.errors import UnhealableError
from airflow_dlt_lineage.model.changes import DropNotNull
from airflow_dlt_lineage.model.plan import Refusal, Step
from airflow_dlt_lineage.model.schema import Abilities, DataType, LiveTable, TableRef
from airflow_dlt_lineage.warehouses.base import FEW_TABLES, Cancelled, Outcome, Warehouse
from airflow_dlt_lineage.warehouses.bigquery import catalog, tables
from airflow_dlt_lineage.warehouses.bigquery.jobs import LABELS, Jobs
from airflow_dlt_lineage.warehouses.bigquery.partitions import MAX_PARTITIONS_A_JOB, Partitioning

log = logging.getLogger(__name__)

_UNQUOTABLE = re.compile(r"[`\\\x00-\x1f]")
_ESCAPES = str.maketrans({"\\": "\\\\", "'": "\\'", "\n": "\\n", "\r": "\\r"})
_TYPES = {str: "STRING", int: "INT64", datetime: "TIMESTAMP"}


class BigQuery(Warehouse):
    # The client keeps ten connections.
    abilities = Abilities(
        transactional_ddl=False, adds_required_to_empty=False, checks_file_modes=True, keeps_jobs=True, concurrency=10
    )

    def __init__(self, client: bigquery.Client, max_bytes: int | None = None) -> None:
        super().__init__(client)
        self.client = client
        self._jobs = Jobs(client, max_bytes)
        self._seen: dict[TableRef, bigquery.Table | None] = {}

    def quote(self, name: str) -> str:
        if not name or _UNQUOTABLE.search(name):
            cause = f"{name!r} is no BigQuery name: it is empty, or has a backtick, a backslash or a control character."
            raise UnhealableError(
                Refusal(cause, "Rename it in the source, or use a naming convention that removes these.")
            )
        return f"`{name}`"

    def literal(self, text: str) -> str:
        return f"'{text.translate(_ESCAPES)}'"

    @classmethod
    def parse_type(cls, sql: str) -> DataType:
        return tables.parse_type(sql)

    def inspect(self, refs: Iterable[TableRef]) -> dict[TableRef, LiveTable]:
        return {ref: tables.live_table(ref, table) for ref, table in self._get_all(refs).items()}

    def outline(self, refs: Iterable[TableRef]) -> dict[TableRef, LiveTable]:
        unique = list(dict.fromkeys(refs))
        found: dict[TableRef, LiveTable] = {}
        by_dataset: dict[tuple[str, str], list[TableRef]] = {}
        for ref in unique:
            by_dataset.setdefault((ref.catalog, ref.dataset), []).append(ref)
        for (_, dataset), group in by_dataset.items():
            if len(group) > FEW_TABLES and not dataset.startswith("_"):
                try:
                    found |= catalog.settled_tables(self, group)
                except GoogleAPICallError as error:
                    log.info("Reading the tables of %s one by one: %s", dataset, classify(error).message)
        return found | self.inspect(ref for ref in unique if ref not in found)

    def _get_all(self, refs: Iterable[TableRef]) -> dict[TableRef, bigquery.Table]:
        unique = list(dict.fromkeys(refs))
        with ThreadPoolExecutor(self.abilities.concurrency) as pool:
            return {ref: table for ref, table in zip(unique, pool.map(self._get, unique), strict=True) if table}

    def _get(self, ref: TableRef) -> bigquery.Table | None:
        self.table(ref)  # refuses a name that cannot be quoted
        try:
            self._seen[ref] = self.client.get_table(tables.reference(ref))
        except NotFound:
            self._seen[ref] = None
        return self._seen[ref]

    def _described(self, ref: TableRef) -> bigquery.Table | None:
        return self._seen.get(ref) or self._get(ref)

    def query(self, sql: str) -> list[Sequence[Any]]:
        return [row.values() for row in self._run(sql)[1]]

    def read_table(self, ref: TableRef, columns: Sequence[str]) -> list[Sequence[Any]]:
        """Takes no query job."""
        if (table := self._get(ref)) is None:
            return []
        rows = self.client.list_rows(table, selected_fields=[f for f in table.schema if f.name in columns])
        return [[row[name] for name in columns] for row in rows]

    def execute(self, sql: str) -> Outcome:
        job, _ = self._run(sql)
        return Outcome(job.num_dml_affected_rows or 0, job.total_bytes_billed or 0, job.job_id)

    def _run(self, sql: str) -> tuple[bigquery.QueryJob, Any]:
        if self.cancelled.is_set():
            raise Cancelled
        return self._jobs.run(sql)

    def run(self, step: Step) -> list[Outcome]:
        try:
            return super().run(step)
        except BadRequest as error:
            if not isinstance(step.changes[0], DropNotNull) or classify(error).verdict is Verdict.TRANSIENT:
                raise
            # DROP NOT NULL fails on a column that someone else has just relaxed, and BigQuery does not promise
            # several in one statement. One schema update does the same in both cases.
            self._relax(step.table, {str(change.column) for change in step.changes})
            return []

    def _relax(self, ref: TableRef, columns: set[str]) -> None:
        table = self.client.get_table(tables.reference(ref))
        fields = table.to_api_repr()["schema"]["fields"]
        if required := [f for f in fields if f["name"] in columns and f.get("mode") == "REQUIRED"]:
            for field in required:
                field["mode"] = "NULLABLE"
            table.schema = fields
            self.client.update_table(table, ["schema"])

    def add_columns(self, ref: TableRef, types: Mapping[str, str], unfinished: Collection[str] = ()) -> list[str]:
        marker = f" OPTIONS(description={self.literal(tables.UNFINISHED)})"
        actions = (
            f"ADD COLUMN IF NOT EXISTS {self.quote(c)} {t}{marker * (c in unfinished)}" for c, t in types.items()
        )
        return [f"ALTER TABLE {self.table(ref)} {', '.join(actions)}"]

    def mark_finished(self, ref: TableRef, column: str) -> list[str]:
        return [f"ALTER TABLE {self.table(ref)} ALTER COLUMN {self.quote(column)} SET OPTIONS(description=NULL)"]

    def drop_not_null(self, ref: TableRef, types: Mapping[str, str]) -> list[str]:
        actions = (f"ALTER COLUMN {self.quote(column)} DROP NOT NULL" for column in types)
        return [f"ALTER TABLE {self.table(ref)} {', '.join(actions)}"]

    def copy_into_nulls(self, ref: TableRef, column: str, source: str) -> list[str]:
        column, source = self.quote(column), self.quote(source)
        return self._in_batches(
            ref, f"UPDATE {self.table(ref)} AS t SET {column} = t.{source} WHERE t.{column} IS NULL"
        )

    def look_up_nulls(self, ref: TableRef, column: str, link: str, other: TableRef, key: str, value: str) -> list[str]:
        column, link, key, value = map(self.quote, (column, link, key, value))
        # A target row may join one source row only, and scd2 repeats ids.
        parents = (
            f"SELECT {key} AS id, MIN({value}) AS root FROM {self.table(other)} "
            f"WHERE {value} IS NOT NULL{self.all_rows(other)} GROUP BY {key}"
        )
        return self._in_batches(
            ref,
            f"UPDATE {self.table(ref)} AS t SET {column} = p.root FROM ({parents}) AS p "
            f"WHERE t.{link} = p.id AND t.{column} IS NULL",
        )

    def _in_batches(self, ref: TableRef, update: str) -> list[str]:
        return [f"{update} AND {batch}" for batch in self._batches(ref)] or [update + self.all_rows(ref, "t")]

    def _batches(self, ref: TableRef) -> list[str]:
        table = self._described(ref)
        partitioning = Partitioning.of(table, self.quote) if table else None
        if not table or not partitioning or (table.num_rows or 0) < MAX_PARTITIONS_A_JOB:
            return []
        lowest = [row[0] for row in self.query(partitioning.lowest_values_sql(self.table(ref)))]
        return partitioning.batches(lowest, "t.")

    def all_rows(self, ref: TableRef, alias: str = "") -> str:
        table = self._described(ref)
        partitioning = Partitioning.of(table, self.quote) if table and table.require_partition_filter else None
        return f" AND {partitioning.everything(alias and alias + '.')}" if partitioning else ""

    def is_visible(self, columns: Iterable[tuple[TableRef, str]]) -> bool:
        by_dataset: dict[str, set[tuple[str, str]]] = {}
        for ref, column in columns:
            if not ref.dataset.startswith("_"):  # a hidden dataset has no INFORMATION_SCHEMA
                dataset = f"{self.quote(ref.catalog)}.{self.quote(ref.dataset)}"
                by_dataset.setdefault(dataset, set()).add((ref.name.lower(), column.lower()))
        for dataset, expected in by_dataset.items():
            names = ", ".join(sorted({self.literal(column) for _, column in expected}))
            rows = self.query(
                f"SELECT table_name, column_name FROM {dataset}.INFORMATION_SCHEMA.COLUMNS "
                f"WHERE LOWER(column_name) IN ({names})"
            )
            if expected - {(table.lower(), column.lower()) for table, column in rows}:
                return False
        return True

    def written_since(self, refs: Iterable[TableRef], marker: TableRef) -> set[TableRef]:
        found = self._get_all([*refs, marker])
        since = found.pop(marker).modified if marker in found else None
        return {
            ref
            for ref, table in found.items()
            if table.num_rows != 0 and (since is None or table.modified is None or table.modified > since)
        }

    def changed_after(self, ref: TableRef, time: datetime) -> bool:
        table = self._get(ref)
        return table is not None and (table.modified is None or table.modified > time)

    def loaded_since(self, ref: TableRef, marker: TableRef) -> bool | None:
        since = self._described(marker)
        return self._jobs.loaded(tables.reference(ref), since.modified) if since else None

    def append_rows(self, ref: TableRef, columns: Mapping[str, type], rows: Sequence[Mapping[str, Any]]) -> None:
        # A load job is free, creates the table, and works where DML does not.
        schema = [bigquery.SchemaField(name, _TYPES[kind]) for name, kind in columns.items()]
        config = bigquery.LoadJobConfig(schema=schema, write_disposition="WRITE_APPEND", labels=LABELS)
        records = [{k: v.isoformat() if isinstance(v, datetime) else v for k, v in row.items()} for row in rows]
        self.client.load_table_from_json(records, tables.reference(ref), job_config=config).result(timeout=120)

    def load_job_succeeded(self, job_id: str) -> bool | None:
        return self._jobs.succeeded(job_id)

    def running_queries(self, since: datetime) -> dict[str, str]:
        return self._jobs.running_queries(since)

    def cancel_jobs(self, job_ids: Iterable[str]) -> None:
        self._jobs.cancel(job_ids)

    def cancel(self) -> None:
        super().cancel()
        self._jobs.cancel_own()
