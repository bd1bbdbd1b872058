"""A report as lines for the task log."""

from collections.abc import Iterator
from typing import Any

from airflow_dlt_lineage.model.refusal import Remedy

_SHOWN = 20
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
    """All but the refusals. Airflow folds the SQL, which is long, into a group."""
    if not report["refusals"]:
        yield _headline(report)
    for heal in report["heals"]:
        if heal["try_number"] != report["try_number"]:
            yield f"Try {heal['try_number']} had already healed the schema ({len(heal['changes'])} changes)."
        else:
            yield from heal_lines(heal)
    if approval := report["approval"]:
        yield f"Approved by {approval['by']} at {approval['at']}"
    if (error := report["error"]) and not any(error in refusal["cause"] for refusal in report["refusals"]):
        yield f"Cause: {error}"
    if report["plan"]:
        yield from _plan(report["plan"], "SQL that did not run")
    if tables := report["tables"]:
        counted = (t["name"] if t["rows"] is None else f"{t['name']} ({t['rows']} rows)" for t in tables)
        yield f"Loaded: {', '.join(counted)}"


def heal_lines(heal: dict[str, Any], *, applied: bool = True) -> Iterator[str]:
    yield f"Cause: {heal['trigger'] or 'the tables differed from what the load needs'}"
    yield from _plan(heal, "SQL that ran" if applied else "SQL that did not run")
    for backfill in heal["backfills"]:
        yield f"Backfilled: {_table(backfill)}, {backfill['rows_backfilled']} rows, {backfill['orphans']} orphans"
    for fill in heal.get("fills", ()):
        yield f"Filled: {_table(fill)}.{fill['column']}, {fill['rows']} rows"
    for backup in heal.get("backups", ()):
        yield f"Backup: {backup['name']} has {backup['table']} as it was, for {backup['days']} days. To put it back:"
        yield f"    {backup['restore_sql']};"


def refusal_text(report: dict[str, Any]) -> str:
    """What happened, what was and was not changed, and the choices. ``explain`` reads this back."""
    text = [_headline(report)]
    for position, refusal in enumerate(report["refusals"][:_SHOWN]):
        place = ", ".join(f"{what} {refusal[what]}" for what in ("table", "column") if refusal[what])
        text.append(f"Problem: {place}{': ' if place else ''}{refusal['cause']}")
        if position == 0:
            text.append(f"Changed: {_changed(report)}")
        text.append("What to do:")
        for number, remedy in enumerate(refusal["remedies"], 1):
            text += [f"  {number}. {Remedy(**remedy)}", *(f"       {statement};" for statement in remedy["sql"])]
    if more := len(report["refusals"][_SHOWN:]):
        text.append(f"… and {more} more.")
    return "\n".join(text)


def _headline(report: dict[str, Any]) -> str:
    where = f" (pipeline {report['pipeline']}, dataset {report['dataset']})" if report["pipeline"] else ""
    return f"== {_HEADLINES[report['outcome']]}{where}"


def _changed(report: dict[str, Any]) -> str:
    tables = ", ".join(dict.fromkeys(_table(change) for heal in report["heals"] for change in heal["changes"]))
    if any(refusal["code"] == "heal_failed" for refusal in report["refusals"]):
        schema = "A heal was begun and not finished."
    else:
        schema = f"A heal altered {tables}, and that stays." if tables else "No heal altered any table."
    work = f"The {'load' if report['pipeline'] else 'job'} did not complete"
    if partial := report["incomplete_tables"]:
        return f"{schema} {work}, and until it does these tables are incomplete: {', '.join(partial)}."
    return f"{schema} {work}."


def _plan(plan: dict[str, Any], title: str) -> Iterator[str]:
    for change in plan["changes"]:
        column = f".{change['column']}" if change["column"] else ""
        yield f"Difference: {_table(change)}{column}: {change['before']} -> {change['after']}"
    if "notices" not in plan:  # those of a heal are logged as it is made
        yield from (f"Warning: {warning}" for warning in plan["warnings"])
    if plan["sql"]:
        yield f"::group::{title}"
        yield from (f"{statement};" for statement in plan["sql"])
        yield "::endgroup::"


def _table(entry: dict[str, Any]) -> str:
    return f"{entry['dataset']}.{entry['table']}"
