"""``status``: which pipelines are blocked now, from the warehouse alone."""

import math
from argparse import Namespace
from collections.abc import Iterator
from datetime import datetime, timedelta
from typing import Any

from tabulate import tabulate

from airflow_dlt_lineage.cli.result import Exit, Result
from airflow_dlt_lineage.errors import SetupError
from airflow_dlt_lineage.model.policy import HealPolicy
from airflow_dlt_lineage.offline.dataset import open_dataset
from airflow_dlt_lineage.runs.overview import PipelineOverview, overview
from airflow_dlt_lineage.runs.run_record import TABLE

_WORST_FIRST = ("blocked", "awaiting approval", "stale", "ok")
_OF_A_REFUSAL = ("dag_id", "task_id", "run_id", "table_name", "batch_id", "detail", "recorded_at")


def status(args: Namespace) -> Result:
    found = (row for name in dict.fromkeys(args.datasets) for row in _pipelines(name, args))
    pipelines = sorted(found, key=lambda row: _WORST_FIRST.index(row["state"]))
    headers = ("State", "Dataset", "Pipeline", "Last run (UTC)", "Last success", "Last rows", "Cursor")
    lines = [tabulate(map(_row, pipelines), headers, tablefmt="plain")]
    for pipeline, refusal in ((p, refusal) for p in pipelines for refusal in p["refusals"]):
        who = ", ".join(f"{label} {refusal[f'{label}_id']}" for label in ("task", "run") if refusal[f"{label}_id"])
        cause = ": ".join(filter(None, (refusal["table_name"], refusal["detail"])))
        lines += ["", f"{_name(pipeline)}{f' ({who})' * bool(who)}, since {_time(refusal['recorded_at'])} UTC:", cause]
    is_blocked = any(pipeline["refusals"] for pipeline in pipelines)
    return Result(Exit.NEEDS_FIX if is_blocked else Exit.OK, lines, {"pipelines": pipelines})


def _pipelines(name: str, args: Namespace) -> Iterator[dict[str, Any]]:
    with open_dataset(name, args.destination, args.pipeline, HealPolicy()) as dataset:
        if not (runs := dataset.find(TABLE)):
            raise SetupError(f"Dataset {name} has no table {TABLE}. Check its name: a pipeline's first run makes one.")
        warehouse = dataset.target.warehouse
        found, now = overview(warehouse, runs.ref), warehouse.now()
    for pipeline in found:
        yield {
            "dataset": name,
            "state": _state(pipeline, now, args.stale_after),
            **vars(pipeline),
            "refusals": [{key: getattr(record, key) for key in _OF_A_REFUSAL} for record in pipeline.refusals],
        }


def _state(pipeline: PipelineOverview, now: datetime, stale_after: int | None) -> str:
    if pipeline.refusals:
        return "awaiting approval" if pipeline.is_awaiting_approval else "blocked"
    hours = (now - pipeline.last_rows_at) / timedelta(hours=1) if pipeline.last_rows_at else math.inf
    return "stale" if stale_after is not None and hours >= stale_after else "ok"


def _row(pipeline: dict[str, Any]) -> list[str]:
    state = "partly blocked" if pipeline["state"] == "blocked" and pipeline["is_partly_blocked"] else pipeline["state"]
    times = (_time(pipeline[name]) for name in ("last_run_at", "last_success_at", "last_rows_at"))
    return [state, pipeline["dataset"], _name(pipeline), *times, pipeline["cursor"] or ""]


def _name(pipeline: dict[str, Any]) -> str:
    return f"{pipeline['pipeline']} [{pipeline['tenant']}]" if pipeline["tenant"] else str(pipeline["pipeline"])


def _time(moment: datetime | None) -> str:
    return f"{moment:%Y-%m-%d %H:%M}" if moment else "never"
