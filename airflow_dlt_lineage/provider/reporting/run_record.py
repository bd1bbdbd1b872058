"""The few facts about each try that the status view is made from.

The key says which pipeline it is and how the try ended, so the database finds the latest of each kind without
reading any value.
"""

import hashlib
import json
import re
from datetime import timedelta
from enum import StrEnum, auto
from typing import Any

from pydantic import BaseModel

from airflow_dlt_lineage.provider.reporting import wording
from airflow_dlt_lineage.provider.reporting.model import Report

PREFIX = "dlt_heal.run."
_MAX_TEXT = 400
#: Leaves the end of "updated_at from A to B", where the cursor now stands.
_RANGE = re.compile(r" from (.* to )?")


class Result(StrEnum):
    ROWS = auto()
    NO_ROWS = auto()
    BLOCKED = auto()
    #: Some tables were loaded, and others refused.
    PARTLY_BLOCKED = auto()
    WAITING = auto()
    #: With an error that Airflow may retry.
    FAILED = auto()


SUCCESSES = (Result.ROWS, Result.NO_ROWS)


class RunRecord(BaseModel):
    format_version: int = 1
    pipeline: str | None = None
    dataset: str | None = None
    tenant: str | None = None
    rows: int | None = None
    cursor: str = ""
    cause: str = ""
    stale_after: float | None = None
    #: The ids of other runs that this one's success does not settle.
    still_waiting: tuple[str, ...] = ()


def pipeline_id(*names: Any) -> str:
    return hashlib.sha256(json.dumps([name and str(name) for name in names]).encode()).hexdigest()[:16]


def pipeline_id_of(task: Any) -> str:
    """From the task's arguments, which are known even if the warehouse cannot be reached. A job counts as one."""
    if not hasattr(task, "pipeline_name"):
        return pipeline_id(task.dag_id, task.task_id)
    return pipeline_id(task.pipeline_name, task.dataset_name, _tenant(task))


def key(pipeline: str, result: Result) -> str:
    return f"{PREFIX}{pipeline}.{result}"


def result_of(report: Report) -> Result:
    if report.outcome == "awaiting_approval":
        return Result.WAITING
    if report.outcome == "failed":
        return Result.FAILED
    if report.refusals:
        return Result.BLOCKED if report.rows == 0 else Result.PARTLY_BLOCKED
    return Result.NO_ROWS if report.rows == 0 and report.pipeline else Result.ROWS


def record_of(report: Report, task: Any) -> RunRecord:
    stale_after = getattr(task, "stale_after", None)
    cursors = {table.table: _RANGE.sub(": ", table.read, count=1) for table in report.summary if table.read}
    cursor = "; ".join(f"{table}.{place}" if len(cursors) > 1 else place for table, place in cursors.items())
    return RunRecord(
        pipeline=report.pipeline,
        dataset=report.dataset,
        tenant=_tenant(task),
        rows=report.rows if report.pipeline else None,
        cursor=cursor[:_MAX_TEXT],
        cause="" if result_of(report) in SUCCESSES else wording.cause_in_a_line(report)[:_MAX_TEXT],
        still_waiting=tuple(report.still_waiting),
        stale_after=stale_after.total_seconds() if isinstance(stale_after, timedelta) else None,
    )


def _tenant(task: Any) -> str | None:
    name = getattr(task, "map_key", None)
    return None if name is None else str(name)
