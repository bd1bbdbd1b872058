"""Makes the report of a try from its heals and its error, as bounded JSON with no secrets."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from datetime import UTC, datetime
from typing import Any

from airflow_dlt_lineage.diagnosis import redact
from airflow_dlt_lineage.errors import UnhealableError, sql_that_ran
from airflow_dlt_lineage.model.changes import Backfill, Change
from airflow_dlt_lineage.model.notice import Notice
from airflow_dlt_lineage.model.plan import Plan
from airflow_dlt_lineage.model.results import Heal, TableSummary
from airflow_dlt_lineage.provider import compat
from airflow_dlt_lineage.provider.reporting.model import Report

MAX_BYTES = 48_000


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")


def scrubbed(text: str | None) -> str | None:
    return text and redact(compat.masked(text))


def build(
    outcome: str, heals: Sequence[dict[str, Any]], notices: Sequence[Notice] = (), **facts: Any
) -> dict[str, Any]:
    """``facts`` are the fields of ``Report`` that the operator can fill."""
    of_heals = [notice for heal in heals for notice in heal.get("notices", ())]
    all_notices = [*of_heals, *(notice for notice in map(describe_notice, notices) if notice not in of_heals)]
    parts = {"outcome": outcome, "at": now(), "heals": heals, "notices": all_notices} | facts
    return Report.model_validate(parts).model_dump()


def last_event(report: dict[str, Any]) -> dict[str, Any] | None:
    """What a try's report adds to the timeline, which has its heals and any rejection already."""
    of_heals = [notice for heal in report["heals"] for notice in heal.get("notices", ())]
    event = report | {"heals": [], "notices": [notice for notice in report["notices"] if notice not in of_heals]}
    if report["outcome"] not in ("loaded", "healed"):
        return None if report["outcome"] == "rejected" else event
    is_news = event["notices"] or report["already_applied"] or report["remarks"]
    return event | {"outcome": "loaded", "chosen": [], "approval": None} if is_news else None


def describe_plan(plan: Plan, parents: Mapping[str, str]) -> dict[str, Any]:
    return {
        "fingerprint": plan.fingerprint,
        "changes": [_describe_change(change, parents) for change in plan.changes],
        "sql": list(plan.sql),
        "warnings": list(plan.warnings),
        "estimated_bytes": plan.estimated_bytes,
    }


def describe_heal(heal: Heal, parents: Mapping[str, str], try_number: int | None) -> dict[str, Any]:
    depths = {change.table: change.depth for change in heal.plan.changes if isinstance(change, Backfill)}
    keys = {(change.table, change.column) for change in heal.plan.changes if isinstance(change, Backfill)}
    root_keys = [filled for filled in heal.filled if filled.column is None or (filled.table, filled.column) in keys]
    fills = [
        {"dataset": filled.table.dataset, "table": filled.table.name, "column": filled.column, "rows": filled.rows}
        for filled in heal.filled
        if filled not in root_keys
    ]
    backfills = [
        {
            "dataset": filled.table.dataset,
            "table": filled.table.name,
            "parent": parents.get(filled.table.name),
            "depth": depths.get(filled.table),
            "rows_backfilled": filled.rows,
            "orphans": filled.orphans,
        }
        for filled in root_keys
    ]
    return describe_plan(heal.plan, parents) | {
        "try_number": try_number,
        "at": now(),
        "trigger": _error_text(heal.trigger),
        "warnings": list(heal.warnings),
        "notices": list(map(describe_notice, heal.notices)),
        "backfills": backfills,
        "fills": fills,
        "backups": list(map(asdict, heal.backups)),
        "rows_backfilled": heal.rows_backfilled,
        "orphans": heal.orphans,
        "bytes_billed": heal.bytes_billed,
        "job_ids": list(heal.job_ids),
    }


def describe_summary(summary: Sequence[TableSummary]) -> list[dict[str, Any]]:
    return [asdict(table) | {"read": scrubbed(table.read)} for table in summary]


def describe_notice(notice: Notice) -> dict[str, Any]:
    return {"kind": str(notice.kind), "table": notice.table, "column": notice.column, "text": notice.text}


def describe_error(error: UnhealableError, parents: Mapping[str, str]) -> dict[str, Any]:
    """The part of a report that a refusal fills."""
    return {
        "error": _error_text(error.trigger),
        "plan": describe_plan(error.plan, parents) if error.plan else None,
        "refusals": [refusal.edited(lambda text: scrubbed(text) or "").to_dict() for refusal in error.refusals],
        "incomplete_tables": list(error.incomplete_tables),
        "sql_that_ran": sql_that_ran(error),
    }


def _error_text(trigger: str | None) -> str | None:
    """Less dlt's own label, since whoever shows it has one."""
    return scrubbed(trigger and trigger.removeprefix("Cause: "))


def _describe_change(change: Change, parents: Mapping[str, str]) -> dict[str, Any]:
    table = change.table
    place = {"dataset": table.dataset, "table": table.name, "parent": parents.get(table.name), "column": change.column}
    return {"kind": change.kind, **place, "before": change.before, "after": change.after}


def bounded(report: dict[str, Any]) -> dict[str, Any]:
    """``report``, with its lists and texts cut until it fits in ``MAX_BYTES``. Totals stay true."""
    cut, items = report, 256
    while len(json.dumps(cut)) > MAX_BYTES and items:
        cut = _cut(report, items) | {"truncated": True}
        items //= 2
    return cut


def _cut(value: Any, items: int) -> Any:
    if isinstance(value, dict):
        return {key: _cut(item, items) for key, item in value.items()}
    if isinstance(value, list):
        return [_cut(item, items) for item in value[:items]]
    length = max(items * 64, 256)
    return value[:length] + "…" if isinstance(value, str) and len(value) > length else value
