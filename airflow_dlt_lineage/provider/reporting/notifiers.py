"""Passes heals, notices and refusals on to a task's notifiers and to Airflow's metrics. Neither can fail the task."""

import copy
import logging
import traceback
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from datetime import UTC, datetime
from typing import Any

from airflow_dlt_lineage.provider import compat
from airflow_dlt_lineage.provider.reporting.callbacks import listed
from airflow_dlt_lineage.provider.reporting.model import Report
from airflow_dlt_lineage.provider.reporting.report import scrubbed
from airflow_dlt_lineage.provider.reporting.run_record import SUCCESSES, Result, record_of, result_of

log = logging.getLogger(__name__)

_PREFIX = "dlt_lineage"


class Notifiers:
    def __init__(self, task: Any, context: Mapping[str, Any]) -> None:
        self._task, self._context = task, context

    def healed(self, heal: dict[str, Any]) -> None:
        self._count("heals", "healed")
        for kind, count in Counter(change["kind"] for change in heal["changes"]).items():
            self._count("changes", "healed", count, kind=kind)
        self._count("rows_filled", "healed", heal["rows_backfilled"])
        self._count("bytes_billed", "healed", heal["bytes_billed"])
        self._call("on_heal", heal=heal)
        self._noticed(heal["notices"], "healed")

    def ended(self, report: dict[str, Any], stored: dict[str, Any]) -> None:
        """``stored`` is ``report`` as its XCom has it."""
        outcome, started = report["outcome"], self._context["ti"].start_date
        of_heals = [notice for heal in report["heals"] for notice in heal.get("notices", ())]
        self._noticed([notice for notice in report["notices"] if notice not in of_heals], outcome)
        if started:  # Airflow 2's dag.test() sets none
            with _harmless("A metric"):
                compat.stats().timing(f"{_PREFIX}.duration", datetime.now(UTC) - started, tags=self._tags(outcome))
        for kind, count in Counter(refusal["code"] for refusal in report["refusals"]).items():
            self._count("refusals", outcome, count, kind=kind)
        self.status(report)
        if report["refusals"]:
            self._call("on_refusal", refusal=report["refusals"][0], report=stored)

    def status(self, report: dict[str, Any]) -> None:
        """Gauges of how the pipeline stands. Nothing runs when it goes stale, so they give the times to compare."""
        whole, now, ti = Report.model_validate(report), datetime.now(UTC).timestamp(), self._context["ti"]
        result, record = result_of(whole), record_of(whole, self._task)
        gauges: dict[str, float] = {}
        if result is not Result.FAILED:
            for name in (Result.BLOCKED, Result.PARTLY_BLOCKED, Result.WAITING):
                gauges[f"status.{name}"] = int(result is name)
        if result in SUCCESSES:
            gauges[f"status.{Result.PARTLY_BLOCKED}"] = int(bool(record.still_waiting))
            gauges["last_success"] = now
        if result in (Result.ROWS, Result.PARTLY_BLOCKED):
            gauges |= {"last_rows": now} | ({"stale_at": now + record.stale_after} if record.stale_after else {})
        names = {"pipeline": record.pipeline, "dataset": record.dataset, "tenant": record.tenant}
        tags = {"dag_id": ti.dag_id, "task_id": ti.task_id} | {name: text for name, text in names.items() if text}
        with _harmless("A metric"):
            for gauge, value in gauges.items():
                compat.stats().gauge(f"{_PREFIX}.{gauge}", value, tags=tags)
        self._count("rows_loaded", whole.outcome, record.rows or 0)

    def _noticed(self, notices: list[dict[str, Any]], outcome: str) -> None:
        for notice in notices:
            self._count("notices", outcome, kind=notice["kind"])
            self._call("on_notice", notice=notice)

    def _call(self, name: str, **subject: Any) -> None:
        for callback in listed(getattr(self._task, name, None)):
            # A notifier renders its templates in place, so a second call would send the first one's text.
            fresh = copy.copy(callback) if hasattr(callback, "template_fields") else callback
            with _harmless(f"An {name} callback"):
                fresh({**self._context, **subject})

    def _count(self, name: str, outcome: str, count: int = 1, **tags: str) -> None:
        if count:
            with _harmless("A metric"):
                compat.stats().incr(f"{_PREFIX}.{name}", count=count, tags=self._tags(outcome) | tags)

    def _tags(self, outcome: str) -> dict[str, str]:
        ti = self._context["ti"]
        return {"dag_id": ti.dag_id, "task_id": ti.task_id, "outcome": outcome}


@contextmanager
def _harmless(what: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        # Its chain would repeat the refusal that is being handled.
        trace = "".join(traceback.format_exception(error, chain=False))
        log.error("%s failed, which changes nothing for the task:\n%s", what, scrubbed(trace))
