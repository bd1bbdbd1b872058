"""One try of a task: load, tell what happened, and leave the task in the state that it calls for."""

import logging
from collections.abc import Mapping
from typing import Any, NoReturn

from airflow_dlt_lineage.diagnosis import chain, redaction
from airflow_dlt_lineage.errors import UnhealableError, sql_that_ran
from airflow_dlt_lineage.model.results import Heal
from airflow_dlt_lineage.provider import compat, links
from airflow_dlt_lineage.provider.operators.decisions import Decisions, outcome_of
from airflow_dlt_lineage.provider.operators.load import Load
from airflow_dlt_lineage.provider.operators.settings import DltTask
from airflow_dlt_lineage.provider.operators.state import TaskState
from airflow_dlt_lineage.provider.reporting import assets, report, run_record, task_log
from airflow_dlt_lineage.provider.reporting.notifiers import Notifiers

log = logging.getLogger(__name__)


class Execution:
    def __init__(self, task: DltTask, context: Mapping[str, Any], answer: dict[str, Any] | None) -> None:
        self._task, self._context, self._answer = task, context, answer
        self._state = TaskState(context, resumed=answer is not None)
        self._decisions = Decisions(task, context, self._state, task.policy)
        # Airflow deletes a task's XComs when it tries again, and a heal of an earlier try must stay in view.
        self._heals: list[dict[str, Any]] = list((self._state.heals.get() or {}).get("heals", ()))
        self._notifiers = Notifiers(task, context)
        redaction.listeners.add(compat.mask_secret)  # dlt and Airflow log errors that we raise unchanged
        self.load = Load(task, context)

    def run(self) -> dict[str, Any]:
        try:
            with task_log.dlt_records_included():
                self._load()
        except UnhealableError as error:
            self._stop(error)
        except BaseException as error:
            self._tell_of_failure(error)
            raise
        try_number = self._state.attempt.try_number
        has_healed = any(heal["try_number"] == try_number for heal in self._heals)
        self._tell("healed" if has_healed else "loaded", **self._decisions.facts(is_done=True))
        result = self._task.report or {}
        if self._task.emit_assets and self.load.place:
            assets.emit(self._context, self.load.place, result, self.load.tables)
        return result

    def _load(self) -> None:
        if self._answer is not None:
            self._decisions.hear(self._answer, **self._place())
        self.load.run(self._state.attempt, self._decisions, self._healed)

    def _healed(self, heal: Heal) -> None:
        described = report.describe_heal(heal, self.load.parents, self._state.attempt.try_number)
        self._heals.append(described)
        try:
            self._state.heals.set(report.bounded({"heals": self._heals}))
        except Exception as error:
            log.warning("The heal will be missing from the reports of later tries: %s", error)
        self._decisions.healed(described, **self._place())
        self._notifiers.healed(described)

    def _stop(self, error: UnhealableError) -> NoReturn:
        details = report.describe_error(error, self.load.parents) | self._decisions.facts(error)
        if self._decisions.request:
            self._tell("awaiting_approval", **details | {"refusals": []})
            self._decisions.wait(f"Approve a change to pipeline {self._task.pipeline_name}?", "execute_complete")
        plan, mode = error.plan, getattr(self._task.policy, "mode", None)
        is_dry_run = mode == "dry_run" and plan is not None and bool(plan.sql) and not plan.refusals
        task_log.fail(self._tell("dry_run" if is_dry_run else outcome_of(error), **details), self._task.task_id)

    def _tell_of_failure(self, error: BaseException) -> None:
        if isinstance(error, compat.AirflowSkipException):
            return
        try:
            for link in (link for group in chain.generations(error) for link in group):  # Airflow prints them all
                link.args = tuple(redaction.redact(part) if isinstance(part, str) else part for part in link.args)
            text = "\n".join([f"{type(error).__name__}: {str(error).strip()}", *getattr(error, "__notes__", ())])
            facts = self._decisions.facts(error)
            self._tell("failed", error=report.scrubbed(text), sql_that_ran=sql_that_ran(error), **facts)
        except Exception:
            log.exception("The failure could not be reported")

    def _place(self) -> dict[str, Any]:
        kind = self.load.place.kind if self.load.place else None
        return {"pipeline": str(self._task.pipeline_name), "destination": kind, "dataset": self.load.dataset}

    def _tell(self, outcome: str, **details: Any) -> dict[str, Any]:
        """Returns the report whole. The task's own is cut to fit in an XCom."""
        task, load = self._task, self.load
        full = report.build(
            outcome,
            self._heals,
            load.notices,
            try_number=self._state.attempt.try_number,
            load_ids=list(load.load_ids),
            tables=[{"name": table.name, "rows": table.rows} for table in load.tables],
            summary=report.describe_summary(load.summary),
            still_waiting=list(load.still_waiting),
            pipeline_id=run_record.pipeline_id_of(task),
            **self._place(),
            **details,
        )
        task_log.write(full)
        task.report = result = report.bounded(full) | {"links": links.urls(load.place, full)}
        # Each link costs a call to Airflow's API, even an empty one.
        task.operator_extra_links = [link for link in task.operator_extra_links if links.is_filled(link, result)]
        if event := report.last_event(full):
            self._state.keep(event)
        self._state.record_run(full, task)
        if event or self._heals or outcome != "loaded":
            self._context["ti"].xcom_push(key=links.XCOM_KEY, value=result)
        self._notifiers.ended(full, result)
        return full
