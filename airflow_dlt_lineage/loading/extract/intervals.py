"""Keeps one data interval from wiping out or standing in for another, and tells of one that is left unread."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace
from datetime import datetime

from airflow_dlt_lineage.loading.context import RunContext
from airflow_dlt_lineage.loading.dlt_compat import interval
from airflow_dlt_lineage.model.attempt import Attempt
from airflow_dlt_lineage.model.notice import Notice, NoticeKind
from airflow_dlt_lineage.model.refusal import Refusal, Remedy
from airflow_dlt_lineage.runs.batch import Batch, Owner, Resource, roots_of
from airflow_dlt_lineage.runs.run_record import Event, RunRecord

_WHOLE_RANGE = "call dlt.current.interval.set((start, end)) in the source with the whole range"


def of_run(attempt: Attempt) -> tuple[datetime, datetime] | None:
    """With no Airflow, it is the one that dlt was given. Call only if a resource reads it: dlt may import Airflow."""
    return attempt.interval if attempt.task_id else interval.current_interval()


def is_of_another(attempt: Attempt, owner: Owner) -> bool:
    """Whether this run leaves the rows of the owner's interval unread."""
    if attempt.task_id or owner.task_id:
        return owner.work_key != attempt.work_key
    start, end, own = owner.interval_start, owner.interval_end, of_run(attempt)
    return bool(own and start and end and (end <= own[0] or own[1] <= start))


def reads_only_its_own(attempt: Attempt, *, has_reader: bool) -> bool:
    """Call after the extraction. A range that was set in code is taken to be all that the user wants."""
    return interval.is_bound_to_interval() or (has_reader and not attempt.task_id and not interval.is_set_in_code())


def refresh_refusal() -> Refusal:
    cause = "This refresh would empty the tables and load only this run's data interval. Nothing was changed."
    way_out = f"To read that interval again, clear its task without refresh. To reload everything, {_WHOLE_RANGE}."
    return Refusal(cause, way_out, code="refresh_of_one_interval")


def without_refresh(refusal: Refusal, resources: Iterable[Resource]) -> Refusal:
    """For a table that is loaded an interval at a time, a refresh is a way out only with the whole range."""
    if not roots_of(refusal.table, (resource for resource in resources if resource.is_by_interval)):
        return refusal
    summary = (
        f"To drop the tables and load them from the start, {_WHOLE_RANGE}, and run this resource alone, once, with "
        'refresh="drop_resources".'
    )
    remedies = (Remedy("by_hand", summary, loses=r.loses) if r.name == "refresh" else r for r in refusal.remedies)
    return replace(refusal, remedies=tuple(remedies))


def left_unloaded(run: RunContext, batch: Batch, waiting: Collection[str]) -> Iterator[RunRecord]:
    """For a batch that is set aside: a refusal for each table that this run will not read its interval into."""
    owner, resources = batch.owner, [r for r in batch.resources if r.is_by_interval and r.key in waiting and r.tables]
    if not (resources and (start := owner.interval_start) and (end := owner.interval_end)):
        return
    if (own := of_run(run.attempt)) and own[0] <= start and end <= own[1]:
        return
    for resource in (r for r in resources if not run.records.has_loaded(owner, r, start, end)):
        again = f"Clear {owner}" if owner.task_id else "Run that interval again"
        text = (
            f"The rows from {start:%Y-%m-%d %H:%M} to {end:%Y-%m-%d %H:%M %Z} are missing: their batch was set aside "
            f"by a run that does not read that interval. {again} to load them."
        )
        yield RunRecord.of(Event.REFUSED, owner, table_name=resource.tables[0], reads="interval", detail=text)


def as_notice(run: RunContext, missing: RunRecord) -> Notice:
    return Notice(NoticeKind.NOT_RELOADED, f"{run.records.ref.dataset}.{missing.table_name}", None, str(missing.detail))


def is_unread(run: RunContext) -> bool:
    """Whether the task loads by interval, and no run of it has loaded any of this run's."""
    attempt, records = run.attempt, run.records
    if not attempt.interval or attempt.interval[0] >= attempt.interval[1]:
        return False
    owner = Owner.of(attempt)
    is_dated = attempt.is_given_date or records.has_read_intervals(owner)
    return is_dated and not records.has_loaded_part_of(owner, *attempt.interval)
