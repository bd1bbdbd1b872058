"""A pipeline's head and the records of its runs, in one dataset."""

import json
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any

from airflow_dlt_lineage.errors import UnhealableError
from airflow_dlt_lineage.model.refusal import Refusal
from airflow_dlt_lineage.runs import run_record
from airflow_dlt_lineage.runs.backends.base import Backend
from airflow_dlt_lineage.runs.batch import Batch, Owner, Resource
from airflow_dlt_lineage.runs.head import Head
from airflow_dlt_lineage.runs.run_record import COLUMNS, WITH_ROWS, Event, RunRecord
from airflow_dlt_lineage.runs.store import DamagedError
from airflow_dlt_lineage.warehouses.base import Outcome, Warehouse, in_utc
from airflow_dlt_lineage.warehouses.transaction import Transaction

RECORDED_SINCE = "recorded-since"


def select(warehouse: Warehouse, source: str) -> list[RunRecord]:
    """``source`` follows FROM. In the order in which they were recorded."""
    return _as_records(warehouse.query(_select_sql(warehouse, source)))


def _select_sql(warehouse: Warehouse, source: str) -> str:
    return f"SELECT {', '.join(map(warehouse.quote, COLUMNS))} FROM {source}"


def _as_records(rows: Iterable[Sequence[Any]]) -> list[RunRecord]:
    values: Iterable[list[Any]] = ([in_utc(v) if isinstance(v, datetime) else v for v in row] for row in rows)
    found = (RunRecord(**dict(zip(COLUMNS, row, strict=True))) for row in values)
    return sorted(found, key=lambda record: (record.sequence, record.recorded_at, record.load_id or ""))


def open_refusals(warehouse: Warehouse, table: str, condition: str = "1 = 1") -> list[RunRecord]:
    """The last refusal of each task instance, unless its batch has been dealt with or its task has ended well since.

    A later interval may end well while a batch waits. So a batch is dealt with only by its own publish, or by one of
    the same interval and arguments. An interval that is missing is settled only by a run that reads all of it.
    """
    quote = warehouse.quote

    def same(*columns: str) -> str:
        return " AND ".join(f"COALESCE(n.{quote(c)}, '') = COALESCE(r.{quote(c)}, '')" for c in columns)

    def later(events: Collection[str], *columns: str, where: str = "1 = 1") -> str:
        since = f"n.{quote('recorded_at')} > r.{quote('recorded_at')} AND n.{quote('event')} {warehouse.among(events)}"
        found = f"{same('pipeline_name', 'tenant', *columns)} AND {since} AND {where}"
        return f"EXISTS (SELECT 1 FROM {table} AS n WHERE {found})"

    batch_id, reads, work, start, end = map(quote, ("batch_id", "reads", "work_key", "interval_start", "interval_end"))
    covers = f"(r.{reads} IS NULL OR (n.{start} <= r.{start} AND n.{end} >= r.{end}))"
    ended = later((Event.PUBLISHED, Event.NO_ROWS, Event.CONFIRMED, Event.REFUSED), "dag_id", "task_id", where=covers)
    dealt_with = later((*WITH_ROWS, Event.SET_ASIDE, Event.REFUSED), "batch_id")
    redone = later(WITH_ROWS, "work_key", "table_name", where=f"n.{reads} = 'interval' AND n.{work} IS NOT NULL")
    return select(
        warehouse,
        f"{table} AS r WHERE {condition} AND r.{quote('event')} = '{Event.REFUSED}' AND ("
        f"(r.{batch_id} IS NULL AND NOT {ended}) OR (r.{batch_id} IS NOT NULL AND NOT {dealt_with} AND NOT {redone}))",
    )


class Records:
    """Also the pipeline's ``Notes``, which are kept in its head."""

    head: Head

    def __init__(self, backend: Backend, pipeline_name: str, tenant: str | None) -> None:
        self.backend, self.warehouse = backend, backend.warehouse
        self.pipeline_name, self.tenant = pipeline_name, tenant or ""
        self.ref = replace(backend.beside, name=run_record.TABLE)
        self._unsaved: dict[str, Any] = {}
        self._selected: dict[tuple[str, str], list[RunRecord]] = {}

    def read_head(self) -> Head | None:
        where = f"The row of pipeline {self.backend.name} in {self.backend.head_table}"
        try:
            row = self.backend.read_head()
            return row and Head.from_row(row, where)  # type: ignore[return-value]
        except (DamagedError, KeyError, TypeError, ValueError) as error:
            cause = f"{where} was changed by hand and cannot be read ({type(error).__name__}). No table was changed."
            way_out = "In the warehouse, delete that row, and rerun. Cursors and the records of runs do not need it."
            raise UnhealableError(Refusal(cause, way_out, code="damaged_records")) from None

    def create_head(self, head: Head) -> None:
        """Its sequence goes on from the records of a head that was dropped."""
        column = self.warehouse.quote("sequence")
        [(last,)] = self.warehouse.query(f"SELECT MAX({column}) FROM {self.table} WHERE {self.ours}")
        self.backend.create_head(replace(head, sequence=max(head.sequence, last or 0)).to_row(self.backend.name))

    def create_table(self) -> None:
        self.warehouse.create_own_table(self.ref, COLUMNS, run_record.INDEXES)

    @property
    def recorded_since(self) -> datetime:
        """A run from before this may have loaded without a record."""
        noted = self.read(RECORDED_SINCE)
        return datetime.fromisoformat(noted["time"]) if noted else self.head.created_at

    @property
    def table(self) -> str:
        return self.warehouse.table(self.ref)

    @property
    def ours(self) -> str:
        return f"{self.equals('pipeline_name', self.pipeline_name)} AND {self.equals('tenant', self.tenant)}"

    def equals(self, column: str, value: str | int | datetime | None) -> str:
        return f"{self.warehouse.quote(column)} {'IS' if value is None else '='} {self.warehouse.value(value)}"

    def where(self, condition: str) -> list[RunRecord]:
        """Of this pipeline and tenant. An answer is kept for as long as the head is the same."""
        if (key := (self.head.version, condition)) not in self._selected:
            self._selected[key] = select(self.warehouse, f"{self.table} WHERE {self.ours} AND ({condition})")
        return self._selected[key]

    def of_work(self, run_key: str | None, work_key: str | None) -> list[RunRecord]:
        """Those of one task instance, and of the others that had its interval and arguments."""
        condition = self._is_of_work(run_key, work_key)
        return run_record.still_standing(self.where(condition)) if condition else []

    def query_with_work(self, run_key: str | None, work_key: str | None, sql: str) -> Sequence[Sequence[Any]]:
        """The rows of ``sql``, which has the texts ``load_id`` and ``detail``. The same job answers ``of_work``."""
        if not (condition := self._is_of_work(run_key, work_key)):
            return self.warehouse.query(sql)
        records = _select_sql(self.warehouse, f"{self.table} WHERE {self.ours} AND ({condition})")
        padded = ", ".join(name if name in ("load_id", "detail") else "NULL" for name in COLUMNS)
        rows = self.warehouse.query(f"{records} UNION ALL SELECT {padded} FROM ({sql}) AS other")
        event, load_id, detail = map(list(COLUMNS).index, ("event", "load_id", "detail"))
        self._selected[self.head.version, condition] = _as_records(row for row in rows if row[event] is not None)
        return [(row[load_id], row[detail]) for row in rows if row[event] is None]

    def _is_of_work(self, run_key: str | None, work_key: str | None) -> str:
        return " OR ".join(
            self.equals(name, key) for name, key in (("run_key", run_key), ("work_key", work_key)) if key
        )

    def same_work(self, batch: Batch) -> list[RunRecord]:
        """With the loads of a run that was triggered to extract this one's refused batch again."""
        owner = batch.owner
        found = self.of_work(owner.run_key, owner.work_key)
        redone = {
            r.redone_by for r in found if r.event == Event.SET_ASIDE and r.run_key == owner.run_key and r.redone_by
        }
        own = [record for record in found if record.run_key == owner.run_key or record.reads == "interval"]
        own += [record for key in sorted(redone) for record in self.of_work(key, None) if record.reads == "all"]
        return [
            record for record in own if record.event in WITH_ROWS and record.load_id and record.batch_id != batch.id
        ]

    def since(self, batch: Batch) -> list[RunRecord]:
        """Those from after its extraction. A restored dataset counts again from a lower sequence, so ids count too."""
        if batch.head_version == self.head.version:
            return []
        sequence, batch_id, at = map(self.warehouse.quote, ("sequence", "batch_id", "recorded_at"))
        tests = [f"{sequence} > {batch.sequence}", self.equals("batch_id", batch.id)]
        if (
            batch.head_version and batch.id
        ):  # otherwise it was taken over from plain dlt, whose ids follow a worker's clock
            extracted_at = self.warehouse.value(datetime.fromtimestamp(float(batch.id), UTC))
            tests.append(f"({batch_id} > {self.warehouse.literal(batch.id)} AND {at} > {extracted_at})")
        return self.where(" OR ".join(tests))

    def has_loaded(self, owner: Owner, resource: Resource, start: datetime, end: datetime) -> bool:
        """Whether one run of the owner's task has loaded this whole interval of the resource."""
        own = self.equals("source", resource.source), self.equals("resource", resource.name)
        return self._has_load(owner, *own, self._is("interval_start", "<=", start), self._is("interval_end", ">=", end))

    def has_loaded_part_of(self, owner: Owner, start: datetime, end: datetime) -> bool:
        return self._has_load(owner, self._is("interval_start", "<", end), self._is("interval_end", ">", start))

    def has_read_intervals(self, owner: Owner) -> bool:
        return self._has_load(owner, self.equals("reads", "interval"))

    def _has_load(self, owner: Owner, *conditions: str) -> bool:
        task = self.equals("dag_id", owner.dag_id), self.equals("task_id", owner.task_id)
        ended = f"{self.warehouse.quote('event')} {self.warehouse.among([*WITH_ROWS, Event.NO_ROWS])}"
        return self.warehouse.exists(f"{self.table} WHERE {' AND '.join([self.ours, *task, ended, *conditions])}")

    def _is(self, column: str, operator: str, moment: datetime) -> str:
        return f"{self.warehouse.quote(column)} {operator} {self.warehouse.value(moment)}"

    def open_refusals(self) -> list[RunRecord]:
        """Those of each task since it last ended well."""
        return open_refusals(self.warehouse, self.table, self.ours)

    def load_ids_sql(self, table_name: str | None, *conditions: str) -> str:
        """A subquery for the loads that have put rows into a root table, or into any."""
        quote = self.warehouse.quote
        ofs = [self.equals("table_name", table_name)] if table_name else []
        published = (
            f"{quote('event')} {self.warehouse.among([*WITH_ROWS, Event.WRITTEN])} AND {quote('load_id')} IS NOT NULL"
        )
        return f"SELECT {quote('load_id')} FROM {self.table} WHERE {' AND '.join([*ofs, published, *conditions])}"

    def tables_of(self, resource: Resource) -> list[str]:
        """Those that it has ever been published into."""
        name = self.warehouse.quote("table_name")
        own = f"{self.ours} AND {self.equals('source', resource.source)} AND {self.equals('resource', resource.name)}"
        sql = f"SELECT DISTINCT {name} FROM {self.table} WHERE {own} AND {name} IS NOT NULL"
        return [table for (table,) in self.warehouse.query(sql)] if self.warehouse.describe([self.ref]) else []

    def writers(self, table_names: Collection[str]) -> dict[str, set[tuple[str, str]]]:
        """By root table, the pipeline and the tenant of everyone else who has published into it."""
        warehouse, found = self.warehouse, dict[str, set[tuple[str, str]]]()
        table, pipeline, tenant = map(warehouse.quote, ("table_name", "pipeline_name", "tenant"))
        name = warehouse.literal(self.pipeline_name)
        others = (
            f"NOT ({self.ours})" if self.tenant else f"({pipeline} < {name} OR {pipeline} > {name} OR {tenant} > '')"
        )
        where = f"{table} {warehouse.among(table_names)} AND {others} AND {warehouse.quote('load_id')} IS NOT NULL"
        for row in warehouse.query(f"SELECT DISTINCT {table}, {pipeline}, {tenant} FROM {self.table} WHERE {where}"):
            found.setdefault(row[0], set()).add((row[1], row[2]))
        return found

    def commit(
        self,
        transaction: Transaction,
        records: Sequence[RunRecord],
        with_retries: Callable[[Callable[[], Outcome]], Outcome],
        *,
        schemas: Mapping[str, dict[str, str]] | None = None,
        notes: Mapping[str, Any] | None = None,
    ) -> Outcome:
        """Moves the head and adds ``records`` in ``transaction``. Raises ``GuardFailed`` if another run moved it."""
        warehouse = self.warehouse
        head = self.head.next(schemas or {}, {**self._unsaved, **(notes or {})})
        row = head.to_row(self.backend.name)
        transaction.guard = self._update({n: row[n] for n in ("version", "sequence", "schemas", "notes")}, transaction)
        names = ", ".join(map(warehouse.quote, COLUMNS))
        rows = [
            ", ".join(
                warehouse.now_sql if n == "recorded_at" else warehouse.value(v, transaction) for n, v in row.items()
            )
            for row in self._rows(records, head.sequence)
        ]
        for start in range(0, len(rows), 1000):  # SQL Server's limit
            values = ", ".join(f"({row})" for row in rows[start : start + 1000])
            transaction.add([f"INSERT INTO {self.table} ({names}) VALUES {values}"])
        outcome = with_retries(lambda: warehouse.commit(transaction))
        self.head, self._unsaved = head, {}
        return outcome

    def append(self, records: Sequence[RunRecord]) -> None:
        """For what changes neither rows nor cursors. On BigQuery it takes no query job."""
        now = {"recorded_at": self.warehouse.now()}
        self.warehouse.append_rows(self.ref, COLUMNS, [row | now for row in self._rows(records, None)])
        self._selected.clear()

    @property
    def is_head_sql(self) -> str:
        """A condition that holds until another run moves the head."""
        return f"EXISTS (SELECT 1 FROM {self.warehouse.table(self.backend.head_table)} WHERE {self._at_head})"

    def read(self, name: str) -> dict[str, Any] | None:
        return self._unsaved.get(name, self.head.notes.get(name))

    def write(self, name: str, document: dict[str, Any]) -> None:
        self._unsaved[name] = document

    def save_notes(self) -> None:
        """Those that no commit has taken along. They are dropped if another run has moved the head."""
        if (notes := {**self.head.notes, **self._unsaved}) != self.head.notes:
            self.warehouse.execute(self._update({"notes": json.dumps(notes)}, None))
            self.head, self._unsaved = replace(self.head, notes=notes), {}

    def _update(self, values: Mapping[str, Any], transaction: Transaction | None) -> str:
        warehouse = self.warehouse
        changes = ", ".join(f"{warehouse.quote(n)} = {warehouse.value(v, transaction)}" for n, v in values.items())
        return f"UPDATE {warehouse.table(self.backend.head_table)} SET {changes} WHERE {self._at_head}"

    @property
    def _at_head(self) -> str:
        return f"{self.equals('pipeline_name', self.backend.name)} AND {self.equals('version', self.head.version)}"

    def _rows(self, records: Sequence[RunRecord], sequence: int | None) -> list[dict[str, Any]]:
        ours = {"pipeline_name": self.pipeline_name, "tenant": self.tenant}
        return [vars(r) | ours | {"sequence": sequence or r.sequence or self.head.sequence} for r in records]
