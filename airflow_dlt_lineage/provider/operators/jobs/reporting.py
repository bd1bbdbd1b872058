"""Tells of heals and refusals in the task's log, in one XCom and in the timeline."""

import logging
from collections.abc import Mapping
from typing import Any, NoReturn

from airflow_dlt_lineage.errors import UnhealableError
from airflow_dlt_lineage.model.results import Heal
from airflow_dlt_lineage.provider.operators.decisions import Decisions, outcome_of
from airflow_dlt_lineage.provider.operators.jobs import settings
from airflow_dlt_lineage.provider.operators.state import TaskState
from airflow_dlt_lineage.provider.reporting import prose, report, task_log
from airflow_dlt_lineage.provider.reporting.notifiers import Notifiers

log = logging.getLogger(__name__)

XCOM_KEY = "schema_heal"


class Reporter:
    def __init__(self, task: Any, context: Mapping[str, Any], *, resumed: bool) -> None:
        self._context, self._notifiers = context, Notifiers(context.get("task"), context)
        self._task = task
        self._state = TaskState(context, resumed=resumed)
        self.attempt = self._state.attempt
        self.decisions = Decisions(task, context, self._state, settings.attended(task.policy))
        self.heals: list[dict[str, Any]] = []

    def describe(self, heal: Heal, headline: str, *, applied: bool = True) -> dict[str, Any]:
        """Tells of a heal, or of one that a dry run would make, and returns it as JSON."""
        described = report.describe_heal(heal, {}, self.attempt.try_number)
        for line in (f"== {headline}", *(prose.heal_lines(described, applied=applied) if heal.plan.changes else ())):
            log.info("%s", report.scrubbed(line))
        for notice in heal.notices:
            log.warning("Notice (%s): %s", notice.kind, notice)
        if applied and heal.plan.changes:
            self.heals.append(report.bounded(described))
            self.decisions.healed(described, destination="bigquery")
            self._notifiers.healed(described)
        return report.bounded(described)

    def summary(self, outcome: str, *, is_done: bool = True, **details: Any) -> dict[str, Any]:
        facts = {"try_number": self.attempt.try_number, **self.decisions.facts(is_done=is_done), **details}
        full = report.build(outcome, self.heals, destination="bigquery", **facts)
        if is_done:
            self._state.record_run(full, self._task)
            self._notifiers.status(full)
            for remark in full["remarks"]:
                log.warning("%s", remark)
            if full["already_applied"] or full["remarks"]:
                self._state.keep(full | {"outcome": "loaded", "heals": []})
        return report.bounded(full)

    def push(self, value: dict[str, Any]) -> None:
        self._context["ti"].xcom_push(key=XCOM_KEY, value=value)

    def stop(self, error: UnhealableError) -> NoReturn:
        """Waits for an approval, or fails the task with no retry."""
        asks = self.decisions.request is not None
        facts = report.describe_error(error, {}) | self.decisions.facts(error)
        facts["refusals"] = [] if asks else facts["refusals"]
        outcome = "awaiting_approval" if asks else outcome_of(error)
        full = report.build(outcome, self.heals, try_number=self.attempt.try_number, destination="bigquery", **facts)
        task_log.write(full | {"heals": []})  # each was logged as it was made
        if event := report.last_event(full):
            self._state.keep(event)
        self._state.record_run(full, self._task)
        self.push(stored := report.bounded(full))
        self._notifiers.ended(full, stored)
        if asks:
            self.decisions.wait(f"Heal the schema of {error.table}?", "execute_answered")
        task_log.fail(full)
