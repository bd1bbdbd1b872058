"""What people have decided for a task instance, by approving and by choosing remedies. Every operator goes by this."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NoReturn

from airflow_dlt_lineage.errors import ApprovalNeeded, UnhealableError, sql_that_ran
from airflow_dlt_lineage.model.attempt import Decision
from airflow_dlt_lineage.model.policy import HealPolicy, OnPending
from airflow_dlt_lineage.provider import compat
from airflow_dlt_lineage.provider.operators.approval import Approval, Rejected, Request, rejection
from airflow_dlt_lineage.provider.remedies import pending
from airflow_dlt_lineage.provider.remedies.active import Remedies, fingerprint
from airflow_dlt_lineage.provider.remedies.row_counts import CountRows
from airflow_dlt_lineage.provider.reporting import log_text, model
from airflow_dlt_lineage.provider.reporting.model import Report
from airflow_dlt_lineage.provider.reporting.report import describe_refusal
from airflow_dlt_lineage.provider.task_state import CONF_KEY, TaskState
from airflow_dlt_lineage.provider.tasks import HealingTask, run_conf

if TYPE_CHECKING:
    from airflow.sdk import Context

_NOT_NEEDED = "No approval was needed any more: the change has been made already, or the load no longer needs it."


class Decisions:
    def __init__(
        self,
        task: HealingTask,
        context: Context,
        state: TaskState,
        policy: HealPolicy,
        new_report: Callable[[str], Report],
    ) -> None:
        """``new_report`` begins an event of the timeline, given its outcome."""
        self._task, self._context, self._state, self._own = task, context, state, policy
        self._new_report = new_report
        self._approval = Approval(state, has_approvers=bool(task.approvers))
        self._unrecorded: list[Decision] = []
        self._is_granted = False
        self._rejection: UnhealableError | None = None
        self._remarks: list[str] = []
        #: A ``dlt_pending`` that waits for a refusal that offers it.
        self._pending: str | None = None
        #: Set once the try has been refused.
        self.remedies: Remedies | None = None
        #: What the task must wait for, once ``resolve`` has raised.
        self.request: Request | None = None

    @property
    def has_choice(self) -> bool:
        """Whether a remedy waits for this try, from the run's conf or from the task's tab."""
        saved = self._state.choice.get() or {}
        return self._has_conf or saved.get("epoch") == self._state.attempt.epoch

    @property
    def policy(self) -> HealPolicy:
        return self.remedies.policy if self.remedies else self._own

    @property
    def approved_sql(self) -> tuple[str, ...]:
        grant = self._approval.grant if self._own.mode == "ask" else None
        self._is_granted |= bool(grant and grant.sql)
        return tuple(grant.sql) if grant else ()

    def for_the_history(self) -> Sequence[Decision]:
        """Each is given out once."""
        decisions, self._unrecorded = self._unrecorded, []
        return decisions

    def record_answer(self, answer: Mapping[str, Any]) -> None:
        """After a no, the task still looks whether it needs what was asked: another run may have applied it."""
        decision = self._approval.record(answer)
        self._unrecorded.append(decision)
        event = self._new_report("rejected" if decision.is_a_no else "approved")
        event.asked_about = answer.get("about")
        if decision.is_a_no:
            self._rejection = rejection(decision, of_a_conf=self._has_conf)
            event.refusals = list(map(describe_refusal, self._rejection.refusals))
        else:
            self._is_granted = True
            event.plan, event.approval = model.Plan(changes=[], sql=list(decision.sql)), self._approver()
        self._state.add_event(event)

    def remark(self, text: str) -> None:
        """For the end of the log, and the task's tab."""
        self._remarks.append(text)

    def on_pending(self, action: OnPending, default: OnPending) -> OnPending:
        """The run's ``dlt_pending`` if it could be chosen on the tab, and otherwise the task's own ``on_pending``."""
        if action in (default, "finish"):
            return action
        if why := pending.why_not(action, self._task):
            self.remark(f"dlt_pending is not used: {why}.")
            return default
        if self._task.approvers and action == "set_aside_and_delete":
            self._pending = action  # they must see the tables and row counts, which only its refusal knows
            return default
        chosen, name = pending.described(action, self._context), f"dlt_pending.{action}"
        if self._rejection and not self._approval.has_granted(name):
            raise self._rejection
        if self._task.approvers:
            self._require_approval(Request.for_remedies(name, [chosen]), UnhealableError())
        self._add_choice([chosen], name)
        self._unrecorded.append(Decision("remedy", log_text.choice_line(chosen)))
        return action

    def resolve(
        self, error: UnhealableError, place: str, dataset: str | None = None, count_rows: CountRows | None = None
    ) -> None:
        """Returns if remedies were chosen for all of ``error``, and are now in effect. Raises if the try must stop."""
        if self._rejection:
            raise self._rejection from None
        if isinstance(error, ApprovalNeeded):
            self._ask(Request.for_plan(error.plan), error)
        remedies = self._remedies()
        if not (found := remedies.match(error, place, dataset, count_rows)):
            error.refusals = remedies.refusals(error)
            raise error
        chosen, name = [match.chosen for match in found], fingerprint(found)
        if remedies.needs_approval(found):
            self._require_approval(Request.for_remedies(name, chosen), error)
        if remedies.is_by_conf and not all(map(remedies.has_taken, chosen)):  # the page records its own
            self._add_choice(chosen, name)
        self._unrecorded += remedies.take(found)

    def healed(self, event: Report) -> None:
        """Notes in a heal's event who approved it, and what was chosen."""
        event.approval, event.chosen = self._approver(), list(self.remedies.chosen) if self.remedies else []
        if self._is_granted:
            self._approval.set_unfinished(False)
        if self.remedies:
            self.remedies.withdraw_offers()

    def outcome_of(self, error: UnhealableError) -> str:
        if self.request:
            return "awaiting_approval"
        if getattr(self._own, "mode", None) == "dry_run" and error.plan and error.plan.sql and not error.plan.refusals:
            return "dry_run"
        return "rejected" if isinstance(error, Rejected) else "refused"

    def add_to(self, report: Report, error: BaseException | None = None, *, is_done: bool = False) -> None:
        """Fills in what was approved, offered and chosen. If ``error`` ended a heal, its approval is kept."""
        if self._is_granted and sql_that_ran(error) is not None:
            self._approval.set_unfinished(True)
        report.approval = self._approver()
        if self.remedies or (is_done and self._has_conf):
            is_refused = isinstance(error, UnhealableError) and not self.request
            self._remedies().add_to(report, getattr(error, "refusals", ()) if is_refused else ())
        if self.request and self.request.remedies:
            report.chosen, report.plan = list(self.request.remedies), None
        if self._rejection and is_done:
            report.already_applied, report.remarks = True, [_NOT_NEEDED]
        report.remarks = [*self._remarks, *report.remarks]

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
            kwargs={
                "fingerprint": self.request.fingerprint,
                "sql": list(self.request.sql),
                "about": self.request.about,
            },
        )

    def _add_choice(self, chosen: list[model.Chosen], name: str) -> None:
        event = self._new_report("chosen")
        event.chosen = chosen
        self._state.add_event(event, name)

    def _require_approval(self, request: Request, error: UnhealableError) -> None:
        if not self._approval.has_granted(request.fingerprint):
            self._ask(request, error)
        self._is_granted = True

    def _ask(self, request: Request, error: UnhealableError) -> NoReturn:
        self._approval.show(request, error.plan)
        self.request = request
        raise error

    def _approver(self) -> model.Approval | None:
        grant = self._approval.grant if self._is_granted else None
        return model.Approval(by=grant.by, at=grant.at) if grant else None

    @property
    def _has_conf(self) -> bool:
        return bool(self._pending) or CONF_KEY in run_conf(self._context)

    def _remedies(self) -> Remedies:
        self.remedies = self.remedies or Remedies(self._task, self._context, self._state, self._own, self._pending)
        return self.remedies
