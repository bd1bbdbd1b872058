"""What people have decided for a task instance, by approving and by choosing remedies. Every operator goes by this.

A healthy task needs neither, so their modules are imported on first use.
"""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, NoReturn

from airflow_dlt_lineage.errors import ApprovalNeeded, UnhealableError, sql_that_ran
from airflow_dlt_lineage.model.attempt import Decision
from airflow_dlt_lineage.model.policy import HealPolicy
from airflow_dlt_lineage.provider import compat
from airflow_dlt_lineage.provider.operators.state import CONF_KEY, TaskState
from airflow_dlt_lineage.provider.reporting import prose, report

if TYPE_CHECKING:
    from airflow_dlt_lineage.provider.operators.approval import Approval, Request
    from airflow_dlt_lineage.provider.remedies.in_effect import Remedies
    from airflow_dlt_lineage.provider.remedies.row_counts import CountRows

_NOT_NEEDED = "No approval was needed any more: the change has been made already, or the load no longer needs it."


class Decisions:
    def __init__(self, task: Any, context: Mapping[str, Any], state: TaskState, policy: HealPolicy) -> None:
        self._task, self._context, self._state, self._own = task, context, state, policy
        self._unrecorded: list[Decision] = []
        self._is_granted = False
        self._no: UnhealableError | None = None
        self._remarks: list[str] = []
        self.remedies: Remedies | None = None
        #: What the task must wait for, once ``resolve`` has raised.
        self.request: Request | None = None

    @cached_property
    def _approval(self) -> "Approval":
        from airflow_dlt_lineage.provider.operators.approval import Approval

        return Approval(self._state, has_approvers=bool(self._task.approvers))

    @property
    def has_choice(self) -> bool:
        """Whether a remedy waits for this try, from the run's conf or from the task's tab."""
        saved = self._state.choice.get()
        return self._has_conf or (isinstance(saved, dict) and saved.get("epoch") == self._state.attempt.epoch)

    @property
    def policy(self) -> HealPolicy:
        return self.remedies.policy if self.remedies else self._own

    @property
    def approved_sql(self) -> tuple[str, ...]:
        sql = tuple(self._approval.granted.get("sql", ())) if self._own.mode == "ask" else ()
        self._is_granted |= bool(sql)
        return sql

    def for_the_history(self) -> Sequence[Decision]:
        """Each is given out once."""
        decisions, self._unrecorded = self._unrecorded, []
        return decisions

    def hear(self, answer: Mapping[str, Any], **place: Any) -> None:
        """After a no, the task still looks whether it needs what was asked: another run may have applied it."""
        from airflow_dlt_lineage.provider.operators.approval import rejection

        decision = self._approval.answer(**answer)
        self._unrecorded.append(decision)
        if decision.is_a_no:
            self._no = rejection(decision, of_a_conf=self._has_conf)
            self._state.keep(report.build("rejected", [], **report.describe_error(self._no, {}), **place))
        else:
            self._is_granted = True
            plan = {"changes": [], "sql": list(decision.sql)}
            self._state.keep(report.build("approved", [], plan=plan, approval=self._approver(), **place))

    def remark(self, text: str) -> None:
        """For the end of the log, and the task's tab."""
        self._remarks.append(text)

    def on_pending(self, action: Any) -> Any:
        """The run's ``dlt_pending`` if it could be chosen on the tab, and otherwise the task's own ``on_pending``."""
        task = self._task
        if action in (task.on_pending, "finish"):
            return action
        from airflow_dlt_lineage.provider.operators.approval import Request
        from airflow_dlt_lineage.provider.remedies import pending

        if why := pending.why_not(action, task):
            self.remark(f"dlt_pending is not used: {why}.")
            return task.on_pending
        chosen, name = pending.described(action, self._context), f"dlt_pending.{action}"
        if self._no and name not in self._approval.granted.get("fingerprints", ()):
            raise self._no
        if task.approvers:
            self._require_approval(Request.for_remedies(name, [chosen]), UnhealableError())
        self._state.keep(report.build("chosen", [], chosen=[chosen], dataset=str(task.dataset_name)), name)
        self._unrecorded.append(Decision("remedy", prose.choice_line(chosen)))
        return action

    def resolve(
        self, error: UnhealableError, place: str, dataset: str | None = None, count_rows: "CountRows | None" = None
    ) -> None:
        """Returns if remedies were chosen for all of ``error``, and are now in effect. Raises if the try must stop."""
        from airflow_dlt_lineage.provider.operators.approval import Request
        from airflow_dlt_lineage.provider.remedies.in_effect import fingerprint

        if self._no:
            raise self._no from None
        if isinstance(error, ApprovalNeeded):
            self._ask(Request.for_plan(error.plan), error)
        remedies = self._remedies()
        if not (found := remedies.match(error, place, dataset, count_rows)):
            error.refusals = remedies.refusals(error)
            raise error
        described, name = [match.described for match in found], fingerprint(found)
        if remedies.needs_approval(found):
            self._require_approval(Request.for_remedies(name, described), error)
        if described[0]["via"] == "conf" and not all(map(remedies.has_taken, described)):  # the page records its own
            self._state.keep(report.build("chosen", [], dataset=dataset, chosen=described), name)
        self._unrecorded += remedies.take(found)

    def healed(self, heal: dict[str, Any], **place: Any) -> None:
        """A heal goes into the timeline as it is made, so it stays there whatever becomes of its try."""
        chosen = self.remedies.chosen if self.remedies else []
        self._state.keep(report.build("healed", [heal], approval=self.facts()["approval"], chosen=chosen, **place))
        if self._is_granted:
            self._approval.set_unfinished(False)
        if self.remedies:
            self.remedies.settle()

    def facts(self, error: BaseException | None = None, *, is_done: bool = False) -> dict[str, Any]:
        """The part of a report that decisions fill. If ``error`` ended a heal, its approval is kept."""
        if self._is_granted and sql_that_ran(error) is not None:
            self._approval.set_unfinished(True)
        refusals = error.refusals if isinstance(error, UnhealableError) and not self.request else ()
        facts: dict[str, Any] = {"approval": self._approver() if self._is_granted else None}
        if self.remedies or (is_done and self._has_conf):
            facts |= self._remedies().facts(refusals)
        if self.request and self.request.remedies:
            facts |= {"chosen": list(self.request.remedies), "plan": None}
        if self._no and is_done:
            facts |= {"already_applied": True, "remarks": [_NOT_NEEDED]}
        return facts | {"remarks": [*self._remarks, *facts.get("remarks", ())]}

    def wait(self, subject: str, method_name: str) -> NoReturn:
        assert self.request
        compat.await_input(
            self._context["ti"],
            subject=subject,
            body=f"{self.request.body}If you reject it, the task fails and changes nothing.",
            options=self.request.options,
            assigned_users=self._task.approvers or (),
            timeout=self._task.approval_timeout,
            method_name=method_name,
            kwargs={"fingerprint": self.request.fingerprint, "sql": list(self.request.sql)},
        )

    def _require_approval(self, request: "Request", error: UnhealableError) -> None:
        if request.fingerprint not in self._approval.granted.get("fingerprints", ()):
            self._ask(request, error)
        self._is_granted = True

    def _ask(self, request: "Request", error: UnhealableError) -> NoReturn:
        self._approval.show(request, error.plan)
        self.request = request
        raise error

    def _approver(self) -> dict[str, Any]:
        return {key: self._approval.granted[key] for key in ("by", "at")}

    @property
    def _has_conf(self) -> bool:
        return CONF_KEY in (getattr(self._context.get("dag_run"), "conf", None) or {})

    def _remedies(self) -> "Remedies":
        from airflow_dlt_lineage.provider.remedies.in_effect import Remedies

        self.remedies = self.remedies or Remedies(self._task, self._context, self._state, self._own)
        return self.remedies


def outcome_of(error: UnhealableError) -> str:
    from airflow_dlt_lineage.provider.operators.approval import Rejected

    return "rejected" if isinstance(error, Rejected) else "refused"
