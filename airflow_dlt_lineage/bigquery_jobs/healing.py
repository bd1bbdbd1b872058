"""What follows a failed job: a heal and the next request, a refusal, or nothing."""

import logging
import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from functools import partial

from airflow_dlt_lineage.bigquery_jobs.applying import Applier
from airflow_dlt_lineage.bigquery_jobs.attempts import failed_as_before
from airflow_dlt_lineage.bigquery_jobs.incoming import Inquiry
from airflow_dlt_lineage.bigquery_jobs.launcher import Launcher
from airflow_dlt_lineage.bigquery_jobs.request import Request
from airflow_dlt_lineage.bigquery_jobs.schemas import read_table
from airflow_dlt_lineage.diagnosis import Diagnosis, Kind, Verdict, classify
from airflow_dlt_lineage.errors import UnhealableError
from airflow_dlt_lineage.model.advice import repeated
from airflow_dlt_lineage.model.attempt import Attempt, Decision
from airflow_dlt_lineage.model.changes import Widen
from airflow_dlt_lineage.model.plan import Refusal
from airflow_dlt_lineage.model.policy import HealPolicy
from airflow_dlt_lineage.model.results import Heal
from airflow_dlt_lineage.model.schema import TableRef
from airflow_dlt_lineage.planning.jobs.fields import walk
from airflow_dlt_lineage.planning.jobs.job_planner import (
    SEND_A_SCHEMA,
    Incoming,
    JobPlan,
    is_made_up,
    made_up_refusal,
    plan_job,
)
from airflow_dlt_lineage.planning.jobs.sizes import widenings
from airflow_dlt_lineage.planning.jobs.table_edit import TableSchema, not_a_table
from airflow_dlt_lineage.warehouses.bigquery import BigQuery
from airflow_dlt_lineage.warehouses.bigquery.jobs import Job

log = logging.getLogger(__name__)

# These words alone do not show a fixable error, but the table does: it has the field REQUIRED, or the plan is empty.
_ABSENT = re.compile(r"field (\S+) is missing in new schema", re.IGNORECASE)
_SHORT_LINE = re.compile(r"contains only (\d+) columns")
_ABOUT_THE_SCHEMA = (Kind.TYPE_CHANGE, Kind.REPEATED_CHANGE)


@dataclass(frozen=True)
class Progress:
    """Where one try stands."""

    request: Request
    heals: int = 0
    #: The last attempt found nothing to change, and sent the job again in case someone else had just healed the table.
    idle: bool = False


@dataclass(frozen=True)
class JobHealer:
    launcher: Launcher
    policy: HealPolicy
    attempt: Attempt
    approved_sql: Collection[str] = ()
    records_refusals: bool = True

    def before(self, progress: Progress) -> tuple[Progress, Heal | None]:
        """Widens for a job that declares more decimal places than its table has: BigQuery would round, and not fail."""
        request, ref = progress.request, progress.request.destination
        if not (self.policy.preflight and ref and any(field.get("scale") for _, field in walk(request.sent))):
            return progress, None
        table = read_table(self.launcher.client, ref)
        widen = self._widenings(request, table)
        if table is None or not any(change.old.rounds(change.new) for change in widen):
            return progress, None
        applier = Applier(BigQuery(self.launcher.client), self.policy, self.attempt, ref)
        planned = applier.planned(partial(plan_job, ref=ref, table=table, incoming=_only_widened(table, widen)))
        try:
            heal = applier.apply(planned, None, None, self.approved_sql, progress.heals)
        except UnhealableError as refusal:
            if self.records_refusals:
                applier.record(refusal)
            raise
        return replace(progress, heals=progress.heals + 1), heal

    def after(self, progress: Progress, failure: Job | Exception) -> tuple[Progress, Heal | None] | None:
        """Heals for a job that certainly wrote nothing. ``None`` if the error is one for a later try."""
        diagnosis, ref = _diagnose(failure), progress.request.destination
        if diagnosis.kind in self.policy.keep_retrying and diagnosis.verdict is not Verdict.FIXABLE:
            return None
        if not isinstance(failure, Exception) and failed_as_before(failure):
            refusal = repeated("BigQuery rejected this job", diagnosis, str(ref) if ref else None)
            raise UnhealableError(refusal, trigger=diagnosis.message)
        if diagnosis.verdict not in (Verdict.FIXABLE, Verdict.PERMANENT):
            return None
        if ref is None:
            raise UnhealableError(_without_a_table(progress.request, diagnosis), trigger=diagnosis.message)
        warehouse = BigQuery(self.launcher.client, self.policy.max_backfill_bytes)
        applier, job_id = Applier(warehouse, self.policy, self.attempt, ref), getattr(failure, "job_id", None)
        try:
            planned = applier.planned(self._planner(warehouse, progress.request, diagnosis, ref))
            if not planned.plan.changes and not planned.plan.refusals:
                return _once_more(progress, diagnosis, ref), None
            heal = applier.apply(planned, diagnosis.message, job_id, self.approved_sql, progress.heals)
        except UnhealableError as refusal:
            if self.records_refusals and (diagnosis.verdict is Verdict.FIXABLE or diagnosis.kind in _ABOUT_THE_SCHEMA):
                applier.record(refusal, job_id)
            raise
        except Exception as error:
            if (obstacle := classify(error)).verdict not in (Verdict.FIXABLE, Verdict.PERMANENT):
                raise
            stopped = replace(_hopeless(obstacle, ref, "The schema change failed: "), code="heal_failed")
            refused = UnhealableError(stopped, trigger=diagnosis.message)
            raise refused from error
        request = progress.request if planned.schema is None else progress.request.sending(planned.schema)
        return Progress(request, progress.heals + 1), heal

    def decided(self, request: Request, decisions: Sequence[Decision]) -> None:
        if decisions and request.destination:
            Applier(BigQuery(self.launcher.client), self.policy, self.attempt, request.destination).decided(decisions)

    def _planner(
        self, warehouse: BigQuery, request: Request, diagnosis: Diagnosis, ref: TableRef
    ) -> Callable[[HealPolicy], JobPlan]:
        if diagnosis.kind is Kind.TYPE_CHANGE and request.guesses_types and self.launcher.frame is None:
            diagnosis = replace(diagnosis, advice=SEND_A_SCHEMA)
        may_be_size = diagnosis.kind in (Kind.TYPE_CHANGE, Kind.BAD_VALUE) and bool(request.sent or request.sources)
        is_hopeless = diagnosis.verdict is Verdict.PERMANENT
        table = read_table(self.launcher.client, ref) if may_be_size or not is_hopeless else None
        widen = self._widenings(request, table)
        if is_hopeless and table and widen:
            return partial(plan_job, ref=ref, table=table, incoming=_only_widened(table, widen))
        if diagnosis.kind is Kind.COLUMN_COUNT:
            diagnosis = self._about_columns(diagnosis, request, ref)
        if is_hopeless:
            raise UnhealableError(_hopeless(diagnosis, ref), trigger=diagnosis.message)
        if table and table.kind != "table":
            raise UnhealableError(not_a_table(table), trigger=diagnosis.message)
        if table and (not table.fields or self._brings_new_schema(request)):
            table = None
        inquiry = Inquiry(self.launcher, warehouse, request, diagnosis, ref, table.fields if table else ())
        return partial(plan_job, ref=ref, table=table, incoming=replace(inquiry.incoming(), widen=widen))

    def _about_columns(self, diagnosis: Diagnosis, request: Request, ref: TableRef) -> Diagnosis:
        if request.kind == "query":
            advice = (
                "Name the columns in the INSERT and in its SELECT, in place of *; "
                "or add the source's new columns to the table, in the same order."
            )
            return replace(diagnosis, advice=advice)
        short = _SHORT_LINE.search(diagnosis.message)
        table = read_table(self.launcher.client, ref) if short and not request.sent else None
        lacking = (
            [field["name"] for field in (table.fields if table else request.sent)][int(short[1]) :] if short else []
        )
        if not lacking:
            return diagnosis
        advice = f"If the file leaves out {', '.join(lacking)} on purpose, set allowJaggedRows to load NULL there."
        return replace(diagnosis, column=lacking[0], advice=f"{advice} Otherwise: {diagnosis.advice}")

    def _brings_new_schema(self, request: Request) -> bool:
        has_none = request.kind == "load" and request.is_text and not (request.sent or request.body.get("autodetect"))
        return request.replaces_schema and not (has_none and self.launcher.frame is None)

    def _widenings(self, request: Request, table: TableSchema | None) -> tuple[Widen, ...]:
        if table is None or table.kind != "table" or request.replaces_schema:
            return ()
        source = read_table(self.launcher.client, request.sources[0]) if request.sources else None
        return tuple(widenings(table, source.fields if source else request.sent, BigQuery.types))


def _only_widened(table: TableSchema, widen: tuple[Widen, ...]) -> Incoming:
    return Incoming(fields=table.fields, widen=widen)


def _diagnose(failure: Job | Exception) -> Diagnosis:
    diagnosis = classify(failure)
    if diagnosis.kind is Kind.UNKNOWN and (absent := _ABSENT.search(diagnosis.message)):
        kind = Kind.NULL_IN_REQUIRED
        return replace(diagnosis, verdict=kind.verdict, kind=kind, column=absent[1], advice=kind.advice)
    return diagnosis


def _once_more(progress: Progress, diagnosis: Diagnosis, ref: TableRef) -> Progress:
    if progress.idle:
        cause = f"BigQuery rejected the job twice, although no difference from the schema of `{ref.name}` was found."
        cause += f" It said: {diagnosis.message}"
        raise UnhealableError(Refusal(cause, diagnosis.advice, str(ref), diagnosis.column), trigger=diagnosis.message)
    log.info("%s needs no change any more, so the job is sent again as it is", ref)
    return replace(progress, idle=True)


def _hopeless(diagnosis: Diagnosis, ref: TableRef | None, opening: str = "") -> Refusal:
    table = str(ref) if ref else diagnosis.table
    if diagnosis.kind is Kind.INVALID_REQUEST and diagnosis.column and is_made_up(diagnosis.column):
        return made_up_refusal(table, diagnosis.column)
    return Refusal(opening + diagnosis.message, diagnosis.advice, table, diagnosis.column)


def _without_a_table(request: Request, diagnosis: Diagnosis) -> Refusal:
    if diagnosis.verdict is Verdict.FIXABLE and request.may_half_run:
        return Refusal(
            f"The job failed: {diagnosis.message.rstrip('.')}. It is a script, or a statement in a session, and may "
            "have half run, so it is not sent again.",
            f"In BigQuery, check what it wrote before you rerun it. {diagnosis.advice}",
            diagnosis.table,
            diagnosis.column,
        )
    return _hopeless(diagnosis, None)
