"""A try's result as bounded JSON with no secrets. The log, the XCom, the links and the lineage all read it."""

import json
from collections.abc import Mapping
from dataclasses import asdict
from datetime import UTC, datetime
from typing import Any

from airflow_dlt_lineage.diagnosis import redact
from airflow_dlt_lineage.model.changes import AddColumn, AmendRequest, Backfill, Change, DropNotNull
from airflow_dlt_lineage.model.plan import Plan, Refusal
from airflow_dlt_lineage.model.results import Heal
from airflow_dlt_lineage.provider import compat

FORMAT_VERSION = 1
MAX_BYTES = 48_000


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")


def scrubbed(text: str | None) -> str | None:
    return text and redact(compat.masked(text))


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
    backfills = [
        {
            "dataset": filled.table.dataset,
            "table": filled.table.name,
            "parent": parents.get(filled.table.name),
            "depth": depths.get(filled.table),
            "rows_backfilled": filled.rows,
            "orphans": filled.orphans,
        }
        for filled in heal.filled
    ]
    return describe_plan(heal.plan, parents) | {
        "try_number": try_number,
        "at": now(),
        "trigger": scrubbed(heal.trigger),
        "warnings": list(heal.warnings),
        "backfills": backfills,
        "rows_backfilled": heal.rows_backfilled,
        "orphans": heal.orphans,
        "bytes_billed": heal.bytes_billed,
        "job_ids": list(heal.job_ids),
    }


def describe_refusal(refusal: Refusal) -> dict[str, Any]:
    texts = {"cause": scrubbed(refusal.cause), "way_out": scrubbed(refusal.way_out), "sql": list(refusal.sql)}
    return asdict(refusal) | texts


def _describe_change(change: Change, parents: Mapping[str, str]) -> dict[str, Any]:
    match change:
        case AddColumn():
            kind, before, after = "add_column", "missing", f"{change.sql_type} NULLABLE"
        case DropNotNull():
            kind, before, after = "drop_not_null", f"{change.sql_type} REQUIRED", f"{change.sql_type} NULLABLE"
        case AmendRequest():
            kind = "amend_request"
            before, after = ("sent as REQUIRED", "sent as NULLABLE") if change.column else ("no schema", "schema sent")
        case Backfill():
            kind, before, after = "backfill", "NULL", "the root row's id"
        case _:
            kind, before, after = "create_table", "missing", "empty table"
    table = change.table
    place = {"dataset": table.dataset, "table": table.name, "parent": parents.get(table.name), "column": change.column}
    return {"kind": kind, **place, "before": before, "after": after}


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
