"""Gathers what a run has published, for its result."""

import logging
from collections.abc import Iterable, Sequence

from dlt.common.pipeline import LoadInfo

from airflow_dlt_lineage.diagnosis import redact
from airflow_dlt_lineage.errors import ApprovalNeeded, UnhealableError
from airflow_dlt_lineage.loading.context import RunContext
from airflow_dlt_lineage.loading.publish.publisher import Published
from airflow_dlt_lineage.model.policy import last_part
from airflow_dlt_lineage.model.results import HealRun, TableSummary
from airflow_dlt_lineage.runs.batch import Batch, Owner, Resource
from airflow_dlt_lineage.runs.run_record import AWAITS_APPROVAL, SKIPPED, Event, RunRecord, about_resource
from airflow_dlt_lineage.runs.status import published_in_part

log = logging.getLogger(__name__)


class Outcome:
    def __init__(self, run: RunContext) -> None:
        self._run = run
        self._info: LoadInfo | None = None
        self._records: list[RunRecord] = []
        self._without_rows: list[TableSummary] = []
        self._earlier_loads: list[LoadInfo] = []
        self._earlier_load_ids: set[str] = set()
        self._bytes_billed = 0
        self.is_interval_unread = False

    @property
    def has_rows(self) -> bool:
        return any(record.table_name for record in self._records)

    def add(self, published: Published, *, is_ours: bool) -> None:
        self._bytes_billed += published.bytes_billed
        if is_ours:
            self._info = published.load_info
            self._records += published.records
        else:
            self._earlier_loads += filter(None, [published.load_info])
            self._earlier_load_ids |= {record.load_id for record in published.records if record.load_id}

    def add_earlier(self, records: Sequence[RunRecord]) -> None:
        """What another try has published for this run."""
        self._records += (record for record in records if record not in self._records)

    def no_rows(self, info: LoadInfo | None, resources: Iterable[Resource]) -> None:
        self._info = self._info or info
        self._without_rows = [TableSummary(r.name, 0, "none", read=_range(r)) for r in resources]

    def record_no_rows(self, batch: Batch) -> None:
        """This completes a run of which an earlier try has published a part."""
        run, attempt = self._run, self._run.attempt
        about = [about_resource(resource, batch.state_start, batch.state_after) for resource in batch.resources]
        records = [RunRecord.of(Event.NO_ROWS, batch.owner, attempt, row_count=0, **values) for values in about or [{}]]
        if earlier := published_in_part(run.records.of_work(attempt.run_key, attempt.work_key), attempt.run_key):
            records.append(RunRecord.of(Event.PUBLISHED, batch.owner, attempt))
            self.add_earlier(earlier)
        run.records.append(records)

    def record_refusal(self, error: UnhealableError) -> None:
        """For ``status``. Never raises."""
        run, waits = self._run, AWAITS_APPROVAL * isinstance(error, ApprovalNeeded)
        causes = {r.table and last_part(r.table): redact(f"{waits}{r.cause}")[:1000] for r in error.refusals}
        about, batch_id = (Event.REFUSED, Owner.of(run.attempt), run.attempt), min(error.load_ids, default=None)
        try:
            run.records.append(
                [RunRecord.of(*about, batch_id=batch_id, table_name=t, detail=c) for t, c in causes.items()]
            )
        except Exception as failure:
            log.warning("Could not record the refusal in %s: %s", run.records.ref, type(failure).__name__)

    def result(self) -> HealRun:
        repairs = self._run.repairs
        load_ids = sorted({record.load_id for record in self._records if record.load_id})
        tables = {(r.load_id, r.table_name or r.resource): _summary(r) for r in self._records if r.resource}
        return HealRun(
            self._info,
            tuple(repairs.heals),
            tuple(load_ids),
            tuple(self._earlier_loads),
            repairs.notices.told,
            summary=(*tables.values(), *self._without_rows),
            earlier_load_ids=tuple(sorted(self._earlier_load_ids)),
            bytes_billed=self._bytes_billed,
            is_interval_unread=self.is_interval_unread,
        )


def _summary(record: RunRecord) -> TableSummary:
    actions = {"append": "replaced" if record.replaced_rows else "added", "replace": "replaced"}
    is_idle = (
        record.row_count == 0
        and not record.replaced_rows
        and not (record.write_disposition == "replace" and record.table_name)
    )
    action = "none" if is_idle or record.detail == SKIPPED else actions.get(record.write_disposition or "", "merged")
    name = record.table_name or str(record.resource)
    return TableSummary(name, record.row_count, action, record.replaced_rows or 0, _range(record))


def _range(read: Resource | RunRecord) -> str:
    if not read.cursor_column or not (read.cursor_from or read.cursor_to):
        return ""
    return f"{read.cursor_column} from {read.cursor_from or 'the start'} to {read.cursor_to or 'the end'}"
