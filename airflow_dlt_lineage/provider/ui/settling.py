"""Finds what has dealt with an entry since: a person, a later try, or a later run."""

from collections.abc import Callable, Sequence
from datetime import datetime
from typing import Any

from airflow_dlt_lineage.provider.reporting import run_record, wording
from airflow_dlt_lineage.provider.ui.entries import Entry, Settled

#: Given a task instance, a pipeline id and a time: the run that has loaded it since, and when.
LaterSuccess = Callable[[dict[str, Any], str, datetime], tuple[str, datetime] | None]


def settled(entry: Entry, of_its_task: Sequence[Entry], later_success: LaterSuccess) -> Entry:
    """``of_its_task`` are all entries of its task instance, newest first."""
    if not entry.calls_for_action or entry.outcome == "awaiting_approval":
        return entry
    later = [other for other in reversed(of_its_task) if other.at > entry.at]
    found = _by_a_person(entry, later) or _by_its_task(entry) or _by_a_later_run(entry, later_success)
    return entry.model_copy(update={"settled": found})


def _by_a_person(entry: Entry, later: Sequence[Entry]) -> Settled | None:
    if not later or not (report := later[0].report):
        return None
    outcome, at = later[0].outcome, later[0].at
    if outcome == "chosen" and report.chosen and entry.outcome == "refused":
        choices = "; ".join(map(wording.choice, report.chosen))
        return Settled(by=f"{wording.chooser(report.chosen[0])}: {choices}.", at=at)
    if entry.outcome == "asked" and outcome == "approved" and report.approval:
        return Settled(by=f"Approved by {report.approval.by}.", at=at)
    if entry.outcome == "asked" and outcome in ("rejected", "timed_out") and report.refusals:
        return Settled(by=report.refusals[0].cause, at=at)
    return None


def _by_its_task(entry: Entry) -> Settled | None:
    own_try, state = entry.report and entry.report.try_number, entry.task_state
    if own_try and (entry.task_try or 0) > own_try and state:
        ended = {"success": "succeeded", "failed": "failed too"}.get(state, f"is {state.replace('_', ' ')}")
        return Settled(by=f"The task ran again, and try {entry.task_try} {ended}.", is_final=state == "success")
    if state is None:
        return Settled(by="The task was cleared, and will run again.", is_final=False)
    if entry.outcome == "asked":
        return Settled(by="The task no longer waits.") if state != "failed" else None
    return Settled(by="The task was marked as successful.") if state == "success" else None


def _by_a_later_run(entry: Entry, later_success: LaterSuccess) -> Settled | None:
    if not (report := entry.report) or (not report.pipeline and entry.map_index >= 0):
        return None  # mapped jobs load different tables
    names = (report.pipeline, report.dataset, None) if report.pipeline else (entry.dag_id, entry.task_id)
    found = later_success(entry.task, report.pipeline_id or run_record.pipeline_id(*names), entry.at)
    return Settled(by=f"A later run of this task, {found[0]}, succeeded.", at=found[1]) if found else None
