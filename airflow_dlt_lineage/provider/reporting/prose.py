"""A report as lines for the task log."""

import json
from collections.abc import Iterator, Mapping, Sequence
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
_CAUSES = 3
_SOURCE_CHANGES = {
    "add_column": "the source brings {column}, which {table} lacked",
    "amend_request": "the job's schema was stricter about {column} than its rows or {table}",
    "backfill": "the source now gives nested rows a root key ({column}), which the stored rows of {table} lacked",
    "convert": "the source now gives {column} of {table} as {after}, not {before}",
    "create_table": "the source loads {table}, which had been dropped",
    "drop_not_null": "the source now allows NULL in {column}, or leaves it out, and {table} required it",
    "fill": "the source brings {column}, in which stored rows of {table} had no value",
    "rename": "the source now has a column of {table} under the name {column}",
    "widen": "the source now declares {column} of {table} as {after}, not {before}",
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
    yield from report["remarks"] if not report["refusals"] else ()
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
    yield f"Cause: {heal['trigger'] or what_changed(heal['changes'])}"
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
    return "\n".join([*text, *report["remarks"], *_confs(report)])


def _confs(report: dict[str, Any]) -> Iterator[str]:
    """Each is whole: it has a remedy for every refusal."""
    by_refusal: dict[int, list[dict[str, Any]]] = {}
    for offer in (offer for offer in report["offers"] if not offer["barred"]):
        by_refusal.setdefault(offer["refusal"], []).append(offer["conf"])
    if not by_refusal or set(range(len(report["refusals"]))) - by_refusal.keys() - set(report["after_remedy"]):
        return
    first = {position: confs[0] for position, confs in by_refusal.items()}
    others = (first | {position: conf} for position, confs in by_refusal.items() for conf in confs[1:])
    lines = [list(chosen.values()) for chosen in (first, *others)][:_SHOWN]
    yield f"With no deploy: trigger a run with {'this conf' if len(lines) == 1 else 'one of these confs'}."
    for line in lines:
        yield f"  {json.dumps({'dlt_remedy': line if len(line) > 1 else line[0]}, ensure_ascii=False)}"
    # Airflow appends its own fields to a message's last line, so that must not be one to paste.
    blank = "Put your value in place of null. " if any("value" in conf for line in lines for conf in line) else ""
    yield f"{blank}It holds for this refusal only. Keep the rest of this run's conf."
    yield "A new run also reads the source again, and appends again what no cursor or key holds back."


def choice_line(chosen: dict[str, Any]) -> str:
    what = " ".join(filter(None, (chosen["name"], chosen["column"])))
    value = "" if chosen["value"] is None else f" with {chosen['value']!r}"
    where = "on the page" if chosen["via"] == "page" else "in the run's conf"
    who = "".join(f" {word} {chosen[word]}" for word in ("by", "at") if chosen[word])
    loses = f" This loses {chosen['loses']}." if chosen["loses"] else ""
    line = f" To have it in the DAG: {chosen['line']}" if chosen["line"] else ""
    return f"Remedy: {what}{value}, chosen {where}{who}.{loses}{line}"


def what_changed(changes: Sequence[Mapping[str, Any]]) -> str:
    """Why a heal was needed that no error led to."""
    found: dict[tuple[str, Any], list[Mapping[str, Any]]] = {}
    explained = {(c["table"], c["column"]) for c in changes if c["kind"] in ("backfill", "fill", "rename")}
    for change in (change for change in changes if change["kind"] in _SOURCE_CHANGES):
        if change["kind"] != "add_column" or (change["table"], change["column"]) not in explained:
            found.setdefault((change["kind"], change["column"]), []).append(change)
    texts = []
    for (kind, _), same in list(found.items())[:_CAUSES]:
        tables = list(dict.fromkeys(change["table"] for change in same))
        where = tables[0] if len(tables) == 1 else f"{len(tables)} tables"
        texts.append(_SOURCE_CHANGES[kind].format_map({**same[0], "table": where}))
    more = [f"and {len(found) - _CAUSES} more"] if len(found) > _CAUSES else []
    return f"{'; '.join(texts + more) or 'the tables differed from what the load needs'}."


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
