"""One try of a task: load, tell what happened, and leave the task in the state that it calls for."""

import logging
from collections.abc import Mapping
from typing import Any, NoReturn

from airflow_dlt_lineage.errors import ApprovalNeeded, UnhealableError
from airflow_dlt_lineage.model.results import Heal
from airflow_dlt_lineage.provider import compat, links
from airflow_dlt_lineage.provider.operators.approval import Approval, Rejected
from airflow_dlt_lineage.provider.operators.load import Load
from airflow_dlt_lineage.provider.operators.settings import DltTask
from airflow_dlt_lineage.provider.operators.state import TaskState
from airflow_dlt_lineage.provider.reporting import assets, report, task_log
from airflow_dlt_lineage.provider.reporting.audience import Audience

log = logging.getLogger(__name__)


class Execution:
    def __init__(self, task: DltTask, context: Mapping[str, Any], answer: dict[str, Any] | None) -> None:
        self._task, self._context, self._answer = task, context, answer
        self._state = TaskState(context, resumed=answer is not None)
        self._approval = Approval(self._state)
        self._granted: dict[str, Any] = {}
        # Airflow deletes a task's XComs when it tries again, and a heal of an earlier try must stay in view.
        self._heals: list[dict[str, Any]] = list((self._state.heals.get() or {}).get("heals", ()))
        self._audience = Audience(task, context)
        self.load = Load(task, context)

    def run(self) -> dict[str, Any]:
        try:
            with task_log.dlt_records_included():
                self._load()
        except ApprovalNeeded as error:
            self._ask(error)
        except UnhealableError as error:
            self._stop(error)
        except BaseException as error:
            self._tell_of_failure(error)
            raise
        try_number = self._state.attempt.try_number
        self._tell("healed" if any(heal["try_number"] == try_number for heal in self._heals) else "loaded")
        result = self._task.report or {}
        if self._task.emit_assets and self.load.place:
            assets.emit(self._context, self.load.place, result, self.load.tables)
        return result

    def _load(self) -> None:
        if self._answer is not None:
            self._approval.answer(**self._answer)
        if self._mode == "ask":
            self._granted = self._approval.granted
        self.load.run(self._state.attempt, self._granted.get("sql", ()), self._healed)

    @property
    def _mode(self) -> str | None:
        return getattr(self._task.policy, "mode", None)

    def _healed(self, heal: Heal) -> None:
        described = report.describe_heal(heal, self.load.parents, self._state.attempt.try_number)
        self._heals.append(described)
        try:
            self._state.heals.set(report.bounded({"heals": self._heals}))
        except Exception as error:
            log.warning("The heal will be missing from the reports of later tries: %s", error)
        self._audience.healed(described)

    def _ask(self, error: ApprovalNeeded) -> NoReturn:
        task = self._task
        try:
            request = self._approval.request(error.plan, task.pipeline_name)
        except UnhealableError as refused:
            self._stop(refused)
        self._tell("awaiting_approval", **report.describe_error(error, self.load.parents) | {"refusals": []})
        compat.await_input(
            self._context["ti"],
            assigned_users=task.approvers,
            timeout=task.approval_timeout,
            method_name="execute_complete",
            **request,
        )

    def _stop(self, error: UnhealableError) -> NoReturn:
        plan = error.plan
        is_dry_run = self._mode == "dry_run" and plan is not None and bool(plan.sql) and not plan.refusals
        outcome = "rejected" if isinstance(error, Rejected) else "dry_run" if is_dry_run else "refused"
        task_log.fail(self._tell(outcome, **report.describe_error(error, self.load.parents)))

    def _tell_of_failure(self, error: BaseException) -> None:
        if isinstance(error, compat.AirflowSkipException):
            return
        try:
            text = "\n".join([f"{type(error).__name__}: {str(error).strip()}", *getattr(error, "__notes__", ())])
            self._tell("failed", error=report.scrubbed(text))
        except Exception:
            log.exception("The failure could not be reported")

    def _tell(self, outcome: str, **details: Any) -> dict[str, Any]:
        """Returns the report whole. The task's own is cut to fit in an XCom."""
        task, load = self._task, self.load
        full = report.build(
            outcome,
            self._heals,
            load.notices,
            try_number=self._state.attempt.try_number,
            pipeline=str(task.pipeline_name),
            destination=load.place.kind if load.place else None,
            dataset=load.dataset,
            load_ids=list(load.load_ids),
            tables=[{"name": table.name, "rows": table.rows} for table in load.tables],
            approval={key: self._granted[key] for key in ("by", "at")} if self._granted else None,
            **details,
        )
        task_log.write(full)
        task.report = result = report.bounded(full) | {"links": links.urls(load.place, full)}
        # Each link costs a call to Airflow's API, even an empty one.
        task.operator_extra_links = [link for link in task.operator_extra_links if links.is_filled(link, result)]
        if outcome != "loaded" or self._heals or full["notices"]:
            self._context["ti"].xcom_push(key=links.XCOM_KEY, value=result)
        self._audience.ended(full, result)
        return full
