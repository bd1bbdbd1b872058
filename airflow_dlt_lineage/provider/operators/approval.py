"""Asks for a plan's approval in Airflow's inbox. What is applied is the SQL that the approver was shown."""

import re
from collections.abc import Mapping
from typing import Any

from airflow_dlt_lineage.errors import UnhealableError
from airflow_dlt_lineage.model.plan import Plan, Refusal
from airflow_dlt_lineage.provider import compat
from airflow_dlt_lineage.provider.operators.state import TaskState

_REJECT = "Reject"
_KEPT = "Nothing was altered, and the package is kept."


class Rejected(UnhealableError):
    """The plan was turned down, or nobody answered in time."""


def _approve(fingerprint: str) -> str:
    # The answer is one of the options that were on show, so it tells which plan the approver saw.
    return f"Approve plan {fingerprint}"


def _changed(plan: Plan | None) -> UnhealableError:
    cause = (
        "The plan differs from the one this task asked about before, and this version of Airflow would show the "
        f"approver the first one again. {_KEPT}"
    )
    return UnhealableError(Refusal(cause, "Trigger a new DAG run, which asks afresh."), plan=plan)


class Approval:
    def __init__(self, state: TaskState) -> None:
        self._slot, self._epoch = state.approval, state.attempt.epoch

    @property
    def granted(self) -> dict[str, Any]:
        """``sql``, ``by`` and ``at``. An approval holds for the task's retries, and not after a clear."""
        saved = self._slot.get() or {}
        return saved.get("granted", {}) if saved.get("epoch") == self._epoch else {}

    def request(self, plan: Plan, pipeline_name: str) -> dict[str, Any]:
        """The request to show, and what :meth:`answer` needs back."""
        saved = self._slot.get() or {}
        if saved.get("shown", plan.fingerprint) != plan.fingerprint and not compat.CAN_ASK_AGAIN:
            raise _changed(plan)
        self._slot.set(saved | {"shown": plan.fingerprint})
        return {
            "subject": f"Heal the schema of pipeline {pipeline_name}?",
            "body": _body(plan),
            "options": [_approve(plan.fingerprint), _REJECT],
            "kwargs": {"fingerprint": plan.fingerprint, "sql": list(plan.sql)},
        }

    def answer(self, event: Mapping[str, Any], fingerprint: str, sql: list[str]) -> None:
        """Records an approval, and raises for any other answer."""
        again = "Clear the task to be asked again."
        if "error" in event:
            raise Rejected(Refusal(f"Nobody approved the plan in time. {_KEPT}", again, sql=tuple(sql)))
        by = (event.get("responded_by_user") or {}).get("name") or "an unnamed user"
        if event["chosen_options"] == [_REJECT]:
            raise Rejected(Refusal(f"The plan was rejected by {by}. {_KEPT}", again, sql=tuple(sql)))
        if event["chosen_options"] != [_approve(fingerprint)]:
            raise _changed(None)
        granted = {"sql": [*self.granted.get("sql", ()), *sql], "by": by, "at": str(event.get("responded_at"))}
        self._slot.set({"shown": fingerprint, "epoch": self._epoch, "granted": granted})


def _body(plan: Plan) -> str:
    sql = "\n".join(f"{statement};" for statement in plan.sql)
    cost = f"The backfills read about {plan.estimated_bytes:,} bytes.\n\n" if plan.estimated_bytes else ""
    return (
        f"The load needs these changes:\n\n{_fenced(str(plan), 'text')}\n\n{cost}"
        f"Approving runs exactly this SQL and then loads:\n\n{_fenced(sql, 'sql')}\n\n"
        "Rejecting alters nothing and keeps the package."
    )


def _fenced(text: str, language: str) -> str:
    """A Markdown code block that no name in ``text`` can close."""
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}{language}\n{text}\n{fence}"
