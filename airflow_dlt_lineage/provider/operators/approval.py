"""Asks for approval in Airflow's inbox, of a plan or of remedies. What is applied is what the approver was shown."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from airflow_dlt_lineage.errors import UnhealableError
from airflow_dlt_lineage.model.attempt import Decision
from airflow_dlt_lineage.model.plan import Plan, Refusal
from airflow_dlt_lineage.provider import compat
from airflow_dlt_lineage.provider.operators.state import TaskState
from airflow_dlt_lineage.provider.reporting import prose
from airflow_dlt_lineage.provider.signatures import is_signed, signed

_REJECT = "Reject"
_KEPT = "This task did not apply it."
_UNSIGNED = (
    "This choice was left for the task, but not signed by the Schema heals tab for one of its approvers. Either it was "
    "written through the REST API, or the workers and the API server have different values of `[api] secret_key`"
)


class Rejected(UnhealableError):
    """The request was turned down, or nobody answered in time."""


@dataclass(frozen=True)
class Request:
    fingerprint: str
    sql: Sequence[str]
    body: str
    #: Those that were chosen, if it is about them.
    remedies: Sequence[dict[str, Any]] = ()

    @classmethod
    def for_plan(cls, plan: Plan) -> "Request":
        cost = f"The backfills read about {plan.estimated_bytes:,} bytes.\n\n" if plan.estimated_bytes else ""
        body = (
            f"The load needs these changes:\n\n{_fenced(str(plan), 'text')}\n\n{cost}"
            f"Approving runs exactly this SQL and then loads:\n\n{_statements(plan.sql)}\n\n"
        )
        return cls(plan.fingerprint, plan.sql, body)

    @classmethod
    def for_remedies(cls, fingerprint: str, remedies: Sequence[dict[str, Any]]) -> "Request":
        sql = [statement for remedy in remedies for statement in remedy["sql"]]
        lines = (
            line for remedy in remedies for line in (remedy["cause"], f"{remedy['title']}.", prose.choice_line(remedy))
        )
        text = _fenced("\n".join(filter(None, lines)), "text")
        who = "This run's conf asks for this" if remedies[0]["via"] == "conf" else _UNSIGNED
        body = f"{who}:\n\n{text}\n\n"
        return cls(fingerprint, sql, body + (f"Its SQL:\n\n{_statements(sql)}\n\n" if sql else ""), remedies)

    @property
    def options(self) -> list[str]:
        return [_approve(self.fingerprint), _REJECT]


def _approve(fingerprint: str) -> str:
    # The answer is one of the options that were on show, so it tells which plan the approver saw.
    return f"Approve and continue (ref. {fingerprint})"


def _changed(plan: Plan | None) -> UnhealableError:
    cause = (
        "The plan differs from the one this task asked about before, and this version of Airflow would show the "
        f"approver the first one again. {_KEPT}"
    )
    return UnhealableError(Refusal(cause, "Trigger a new DAG run, which asks for approval of the new plan."), plan=plan)


class Approval:
    def __init__(self, state: TaskState, *, has_approvers: bool) -> None:
        self._slot, self._attempt, self._has_approvers = state.approval, state.attempt, has_approvers

    @property
    def granted(self) -> dict[str, Any]:
        """``sql``, ``fingerprints``, ``by`` and ``at``.

        It holds for the task's retries. After a clear it holds only if its heal was begun and failed.
        """
        saved = self._slot.get() or {}
        grant = {name: value for name, value in saved.items() if name != "shown"}
        holds = grant.get("epoch") == self._attempt.epoch or grant.get("is_unfinished")
        return (
            grant.get("granted", {}) if holds and (not self._has_approvers or is_signed(grant, self._attempt)) else {}
        )

    def set_unfinished(self, is_unfinished: bool) -> None:
        saved = self._slot.get() or {}
        if self.granted and is_unfinished != bool(saved.get("is_unfinished")):
            self._save(saved.get("shown"), self.granted, is_unfinished=is_unfinished)

    def _save(self, shown: str | None, granted: dict[str, Any], *, is_unfinished: bool = False) -> None:
        grant = {"epoch": self._attempt.epoch, "granted": granted, "is_unfinished": is_unfinished}
        self._slot.set(signed(grant, self._attempt) | {"shown": shown})

    def show(self, request: Request, plan: Plan | None) -> None:
        """Raises if the inbox would show another request in its place."""
        saved = self._slot.get() or {}
        if saved.get("shown", request.fingerprint) != request.fingerprint and not compat.CAN_ASK_AGAIN:
            raise _changed(plan)
        self._slot.set(saved | {"shown": request.fingerprint})

    def answer(self, event: Mapping[str, Any], fingerprint: str, sql: list[str]) -> Decision:
        """Records an approval. Raises for an answer to another request."""
        if "error" in event:
            return Decision("timed out", "Nobody approved the plan in time.", tuple(sql))
        by = (event.get("responded_by_user") or {}).get("name") or "an unnamed user"
        if event["chosen_options"] == [_REJECT]:
            return Decision("rejected", f"The plan was rejected by {by}.", tuple(sql))
        if not any(fingerprint in option for option in event["chosen_options"]):
            raise _changed(None)
        granted = {
            "sql": [*self.granted.get("sql", ()), *sql],
            "fingerprints": [*self.granted.get("fingerprints", ()), fingerprint],
            "by": by,
            "at": str(event.get("responded_at")),
        }
        self._save(fingerprint, granted)
        return Decision("approved", f"The plan was approved by {by}.", tuple(sql))


def rejection(decision: Decision, *, of_a_conf: bool) -> Rejected:
    again = f"{'Trigger a new run' if of_a_conf else 'Clear the task'} to be asked again."
    code = decision.outcome.replace(" ", "_")
    return Rejected(Refusal(f"{decision.detail} {_KEPT}", again, sql=decision.sql, code=code))


def _statements(sql: Sequence[str]) -> str:
    return _fenced("\n".join(f"{statement};" for statement in sql), "sql")


def _fenced(text: str, language: str) -> str:
    """A Markdown code block that no name in ``text`` can close."""
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}{language}\n{text}\n{fence}"
