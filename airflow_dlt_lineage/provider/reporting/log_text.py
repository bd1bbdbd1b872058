"""A report as lines for the task log."""

import json
from collections.abc import Iterator, Sequence
from typing import Any

from airflow_dlt_lineage.model import advice
from airflow_dlt_lineage.model.phrases import count
from airflow_dlt_lineage.model.refusal import TO_SEE_THE_ROWS, risk_of
from airflow_dlt_lineage.provider.reporting import wording
from airflow_dlt_lineage.provider.reporting.model import Chosen, Heal, Offer, Plan, Report

_SHOWN = 20
_HEADLINES = {
    "loaded": "Loaded {rows}",
    "healed": "Healed the schema and loaded {rows}",
    "refused": "Stopped: no retry can help",
    "dry_run": "Dry run: stopped before altering or loading anything",
    "awaiting_approval": "Waiting for approval under Browse > Required Actions",
    "rejected": "Stopped: the change was not approved",
    "failed": "Failed: a retry may help",
}


def lines(report: Report) -> Iterator[str]:
    """All but the refusals. Airflow folds the SQL, which is long, into a group."""
    if not report.refusals:
        yield _headline(report)
    for heal in report.heals:
        if heal.try_number == report.try_number:
            yield from heal_lines(heal)
        else:
            yield f"Try {heal.try_number} had already {wording.what_was_fixed(heal)}"
    yield from report.remarks if not report.refusals else ()
    if report.approval:
        yield f"Approved by {report.approval.by} at {report.approval.at}"
    if report.error and not any(report.error in refusal.cause for refusal in report.refusals):
        yield f"Cause: {report.error}"
    if report.sql_that_ran:
        yield from _group("SQL that ran before the schema change failed", report.sql_that_ran)
    if report.plan:
        yield from _plan(report.plan, "SQL that did not run", but=report.sql_that_ran or ())
        yield from (f"Warning: {warning}" for warning in report.plan.warnings)
    yield from map(wording.what_was_loaded, report.loaded)


def heal_lines(heal: Heal, *, applied: bool = True) -> Iterator[str]:
    if applied:
        yield f"Fixed: {wording.what_was_fixed(heal)}"
    yield f"Cause: {heal.trigger or wording.what_changed(heal.changes)}"
    yield from _plan(heal, "SQL that ran" if applied else "SQL that did not run")
    for done in heal.backfills:
        total = count(done.rows_backfilled + done.orphans, "nested row")
        orphans = f"; the other {done.orphans:,} had no parent row" if done.orphans else ""
        yield f"Linked {done.rows_backfilled:,} of {total} in {done.dataset}.{done.table} to their root row{orphans}."
    for fill in heal.fills:
        yield f"Filled `{fill.column}` in {count(fill.rows, 'row')} of {fill.dataset}.{fill.table}."
    for backup in heal.backups:
        yield f"Backup: {backup.name} has {backup.table} as it was, for {backup.days} days. To put it back:"
        yield f"    {backup.restore_sql};"


def refusal_text(report: Report, *, has_tab: bool = True, task_id: str | None = None) -> str:
    """What happened, what was and was not changed, and the choices. ``explain`` reads this back."""
    text = [_headline(report)]
    for position, refusal in enumerate(report.refusals[:_SHOWN]):
        place = ", ".join(f"{what} {name}" for what in ("table", "column") if (name := getattr(refusal, what)))
        text.append(f"Problem: {place}{': ' if place else ''}{refusal.cause}")
        if position == 0:
            text.append(f"Changed: {wording.state_of_tables(report)}")
        text.append("What to do:")
        for number, remedy in enumerate(refusal.remedies):
            offer = report.offer(position, number)
            is_open = offer and not offer.barred
            parts = [
                advice.without_on_pending(remedy.summary) if is_open else remedy.summary,
                wording.removal(remedy.name, offer.tables) if offer else "",
                risk_of(remedy.loses),
            ]
            text += [f"  {number + 1}. {' '.join(filter(None, parts))}", *(f"       {sql};" for sql in remedy.sql)]
        text += [TO_SEE_THE_ROWS, *(f"       {sql};" for sql in refusal.query)] if refusal.query else []
    if more := len(report.refusals[_SHOWN:]):
        text.append(f"… and {more} more.")
    return "\n".join([*text, *report.remarks, *_how_to_choose(report, has_tab, task_id)])


def _how_to_choose(report: Report, has_tab: bool, task_id: str | None) -> Iterator[str]:
    if not report.has_choices:
        return
    by_refusal = [offers for position in range(len(report.refusals)) if (offers := report.open_offers(position))]
    # Each conf is whole: it has a remedy for every refusal. Extracting again answers all of them at once.
    others = [[offer for offer in offers if offer.conf.name != "set_aside"] for offers in by_refusal]
    confs: list[dict[str, Any]] = []
    if all(others):
        first = [offers[0] for offers in others]
        variants = ([*first[:n], offer, *first[n + 1 :]] for n, offers in enumerate(others) for offer in offers[1:])
        confs += [_conf(chosen) for chosen in (first, *variants)][:_SHOWN]
    if all(any(offer.conf.name == "set_aside" for offer in offers) for offers in by_refusal):
        confs.append({"dlt_pending": {task_id: "set_aside"} if task_id else "set_aside"})
    if has_tab:
        yield "To choose, open this task's Schema heals tab. No deploy is needed."
    if not confs:
        return
    which = "this conf" if len(confs) == 1 else "one of these confs"
    yield f"{'Or trigger' if has_tab else 'To choose with no deploy, trigger'} a new run with {which}:"
    yield from (f"  {json.dumps(conf, ensure_ascii=False)}" for conf in confs)
    # Airflow appends its own fields to a message's last line, so that must not be one to paste.
    has_blank = any(offer.conf.name == "fill" for offers in others for offer in offers) and all(others)
    yield f"{'Put your value in place of null. ' * has_blank}Keep the rest of this run's conf."


def _conf(offers: Sequence[Offer]) -> dict[str, Any]:
    confs = [conf_of(offer) for offer in offers]
    return {"dlt_remedy": confs if len(confs) > 1 else confs[0]}


def conf_of(offer: Offer) -> dict[str, Any]:
    return offer.conf.model_dump(exclude_none=True) | ({"value": None} if offer.conf.name == "fill" else {})


def choice_line(chosen: Chosen) -> str:
    parts = [
        f"Choice ({chosen.name}): {wording.choice(chosen)}.",
        f"{wording.chooser(chosen)}{f' at {chosen.at}' if chosen.at else ''}.",
        wording.removal(chosen.name, chosen.tables),
        risk_of(chosen.loses),
        f"To make it permanent, add to the task: {chosen.line}" if chosen.line else "",
    ]
    return " ".join(filter(None, parts))


def _headline(report: Report) -> str:
    where = f" (pipeline {report.pipeline}, dataset {report.dataset})" if report.pipeline else ""
    rows = "the batch" if report.rows is None else count(report.rows, "row") if report.rows else "no new rows"
    return f"== {_HEADLINES[report.outcome].format(rows=rows)}{where}"


def _plan(plan: Plan, title: str, but: Sequence[str] = ()) -> Iterator[str]:
    for change in plan.changes:
        column = f".{change.column}" if change.column else ""
        yield f"Difference: {change.dataset}.{change.table}{column}: {change.before} -> {change.after}"
    yield from _group(title, [statement for statement in plan.statements if statement not in but])


def _group(title: str, statements: Sequence[str]) -> Iterator[str]:
    if statements:
        yield f"::group::{title}"
        yield from (f"{statement};" for statement in statements)
        yield "::endgroup::"
