"""A report as lines for the task log."""

from collections.abc import Iterator
from typing import Any

_HEADLINES = {
    "loaded": "Loaded, with no change of ours to the schema",
    "healed": "Healed the schema and loaded",
    "refused": "Stopped: no retry can help",
    "dry_run": "Dry run: stopped before altering or loading anything",
    "awaiting_approval": "Waiting for approval under Browse > Required Actions",
    "rejected": "Stopped: the plan was not approved",
    "failed": "Failed: a retry may help",
}


def lines(report: dict[str, Any]) -> Iterator[str]:
    """What happened and what to do stay in view; Airflow folds the SQL, which is long, into a group."""
    yield f"== {_HEADLINES[report['outcome']]} (pipeline {report['pipeline']}, dataset {report['dataset']})"
    for heal in report["heals"]:
        if heal["try_number"] != report["try_number"]:
            yield f"Try {heal['try_number']} had already healed the schema ({len(heal['changes'])} changes)."
            continue
        yield f"Cause: {heal['trigger'] or 'the tables differed from what the load needs'}"
        yield from _plan(heal, "SQL that ran")
        for backfill in heal["backfills"]:
            yield f"Backfilled: {_table(backfill)}, {backfill['rows_backfilled']} rows, {backfill['orphans']} orphans"
    if approval := report["approval"]:
        yield f"Approved by {approval['by']} at {approval['at']}"
    if report["error"]:
        yield f"Cause: {report['error']}"
    if report["plan"]:
        yield from _plan(report["plan"], "SQL that did not run")
    for refusal in report["refusals"]:
        place = ", ".join(f"{what} {refusal[what]}" for what in ("table", "column") if refusal[what])
        yield f"Problem: {place}{': ' if place else ''}{refusal['cause']}"
        yield f"What to do: {refusal['way_out']}"
        yield from (f"    {statement};" for statement in refusal["sql"])
    if report["incomplete_tables"]:
        yield f"Incomplete until the load is finished: {', '.join(report['incomplete_tables'])}"
    if tables := report["tables"]:
        counted = (t["name"] if t["rows"] is None else f"{t['name']} ({t['rows']} rows)" for t in tables)
        yield f"Loaded: {', '.join(counted)}"


def _plan(plan: dict[str, Any], title: str) -> Iterator[str]:
    for change in plan["changes"]:
        column = f".{change['column']}" if change["column"] else ""
        yield f"Difference: {_table(change)}{column}: {change['before']} -> {change['after']}"
    yield from (f"Warning: {warning}" for warning in plan["warnings"])
    if plan["sql"]:
        yield f"::group::{title}"
        yield from (f"{statement};" for statement in plan["sql"])
        yield "::endgroup::"


def _table(entry: dict[str, Any]) -> str:
    return f"{entry['dataset']}.{entry['table']}"
