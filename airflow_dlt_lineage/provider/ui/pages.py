"""Renders the pages. Jinja escapes every value, and no template marks one as safe."""

import json
from datetime import UTC
from typing import Any
from urllib.parse import quote

from jinja2 import Environment, PackageLoader, StrictUndefined

from airflow_dlt_lineage.provider.reporting.prose import what_changed
from airflow_dlt_lineage.provider.ui.chains import chains
from airflow_dlt_lineage.provider.ui.entries import OUTCOMES, Entry, Heal, Offer, Report

_REMEDIES = {
    "fill": "Give the stored rows a value",
    "rename": "Copy the values from the old name",
    "convert": "Convert the stored values",
    "widen": "Widen the column",
    "relax": "Allow NULL",
    "allow": "Load in spite of the notice",
    "raise_limit": "Raise the limit this once",
    "recreate": "Create the table again, empty",
    "refresh": "Drop the tables and load from the start",
    "set_aside": "Set the waiting load aside",
    "set_aside_and_delete": "Set the waiting load aside and delete its rows",
    "trust": "Load regardless",
}


def render(page: str, **values: Any) -> str:
    return _templates.get_template(f"{page}.html").render(values)


def _task_url(entry: Entry) -> str:
    dag, run, task = (quote(part, safe="") for part in (entry.dag_id, entry.run_id, entry.task_id))
    mapped = f"/mapped/{entry.map_index}" if entry.map_index >= 0 else ""
    return f"../dags/{dag}/runs/{run}/tasks/{task}{mapped}"


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def _gist(entry: Entry) -> str:
    """One line for an entry that is folded."""
    if not (report := entry.report):
        return entry.unreadable or ""
    if entry.outcome == "chosen":
        by = next((f", by {chosen.by}" for chosen in report.chosen if chosen.by), "")
        return "; ".join(f"{chosen.name} {chosen.column or ''}".strip() for chosen in report.chosen) + by
    if entry.outcome == "approved" and report.approval:
        return f"by {report.approval.by}"
    if report.refusals and not report.proposal:
        first = report.refusals[0]
        return ".".join(filter(None, (first.table, first.column))) or first.cause
    if not report.changes:
        return report.error or ", ".join(dict.fromkeys(notice.table for notice in report.notices))
    columns = list(dict.fromkeys(change.column for change in report.changes if change.column))
    tables = list(dict.fromkeys(change.table for change in report.changes))
    where = tables[0] if len(tables) == 1 else _count(len(tables), "table")
    what = ", ".join(columns) if len(columns) <= 2 else _count(len(columns), "column")
    rows = sum(heal.rows_backfilled for heal in report.heals)
    filled = f", {_count(rows, 'row')} filled" if rows else ""
    return f"{what} in {where}{filled}" if what else where


def _cause(heal: Heal) -> str:
    changes = [change.model_dump() for change in heal.changes]
    return heal.trigger.removeprefix("Cause: ") if heal.trigger else what_changed(changes)


def _conf(report: Report, offer: Offer) -> str:
    needs_value = report.refusals[offer.refusal].remedies[offer.remedy].name == "fill"
    conf = offer.conf.model_dump(exclude_none=True) | ({"value": None} if needs_value else {})
    return json.dumps({"dlt_remedy": conf}, ensure_ascii=False)


_templates = Environment(
    loader=PackageLoader(__package__),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_templates.globals.update(
    OUTCOMES=OUTCOMES,
    REMEDIES=_REMEDIES,
    cause=_cause,
    conf=_conf,
    chains=chains,
    count=_count,
    gist=_gist,
    task_url=_task_url,
    UTC=UTC,
    zip=zip,
)
