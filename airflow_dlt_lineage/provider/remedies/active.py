"""The remedies that a try is carrying out, and what its report says of them."""

from __future__ import annotations

import hashlib
import json
import logging
from collections.abc import Sequence
from typing import TYPE_CHECKING

from airflow_dlt_lineage.errors import UnhealableError
from airflow_dlt_lineage.model.attempt import Decision
from airflow_dlt_lineage.model.policy import ON_PENDING, PLANNED, HealPolicy
from airflow_dlt_lineage.model.refusal import Refusal
from airflow_dlt_lineage.provider import compat
from airflow_dlt_lineage.provider.remedies import fill_values
from airflow_dlt_lineage.provider.remedies.matching import Match, Matcher
from airflow_dlt_lineage.provider.remedies.offers import amended
from airflow_dlt_lineage.provider.remedies.row_counts import CountRows
from airflow_dlt_lineage.provider.reporting import log_text
from airflow_dlt_lineage.provider.reporting.model import Chosen, Report, User
from airflow_dlt_lineage.provider.task_state import CONF_KEY, TaskState
from airflow_dlt_lineage.provider.tasks import HealingTask

if TYPE_CHECKING:
    from airflow.sdk import Context

log = logging.getLogger(__name__)


class Remedies:
    def __init__(
        self, task: HealingTask, context: Context, state: TaskState, policy: HealPolicy, pending: str | None = None
    ) -> None:
        self._task, self._own = task, policy
        self._matcher = Matcher(task, context, state, pending)
        self.policy = policy
        self.on_pending: str | None = None
        self.refreshes = False
        #: All that this try has taken up.
        self.chosen: list[Chosen] = []

    @property
    def is_by_conf(self) -> bool:
        return self._matcher.selection.via == "conf"

    def match(
        self, error: UnhealableError, place: str, dataset: str | None, count_rows: CountRows | None
    ) -> list[Match]:
        found = self._matcher.match(error, self.policy, place, dataset, count_rows)
        if self.needs_approval(found) and not compat.CAN_AWAIT_INPUT:
            self._matcher.remark(f"{CONF_KEY} is not used: the task has approvers, and asking needs Airflow 3.3.")
            return []
        return found

    def needs_approval(self, found: Sequence[Match]) -> bool:
        """Others can write a run's conf or a task's state. A task can ask only once, so a plan's request may serve."""
        is_asked_anyway = self._own.mode == "ask" and all(match.offer.remedy.name in PLANNED for match in found)
        return bool(found and self._task.approvers) and not (self._matcher.selection.is_by_approver or is_asked_anyway)

    def take(self, found: Sequence[Match]) -> list[Decision]:
        offered_under, decisions = self.policy, []
        for match in found:
            refusal, remedy, chosen = match.offer.refusal, match.offer.remedy, match.chosen
            self.policy = amended(self.policy, offered_under, fill_values.settings_with(remedy.policy, chosen.value))
            self.on_pending = remedy.name if remedy.name in ON_PENDING else self.on_pending
            self.refreshes |= remedy.name == "refresh"
            self._matcher.answered.append(refusal)
            if not self.has_taken(chosen):
                self.chosen.append(chosen)
            log.info("%s", text := log_text.choice_line(chosen))
            decisions.append(Decision("remedy", text, tuple(chosen.sql), refusal.table, refusal.column))
        if not self.are_settings:
            self.withdraw_offers()
        return decisions

    def has_taken(self, chosen: Chosen) -> bool:
        return any((taken.name, taken.column) == (chosen.name, chosen.column) for taken in self.chosen)

    def withdraw_offers(self) -> None:
        """The refusals that were met no longer stand: a heal was made, or their load is dealt with."""
        self._matcher.offers = []

    @property
    def are_settings(self) -> bool:
        return bool(self._matcher.answered) and not (self.on_pending or self.refreshes)

    def reset(self) -> None:
        """What they were chosen for is done, and anything further is up to the task's own policy."""
        self.policy, self._matcher.answered, self._matcher.offers = self._own, [], []

    def refusals(self, error: UnhealableError) -> tuple[Refusal, ...]:
        """A remedy that led to another refusal can be chosen again, with another value or with a second remedy."""
        return tuple(dict.fromkeys((*error.refusals, *(offer.refusal for offer in self._matcher.offers))))

    def add_to(self, report: Report, refusals: Sequence[Refusal]) -> None:
        """``refusals`` are those that the report has."""
        standing = {offer.refusal for offer in self._matcher.offers}
        answered = [refusal for refusal in self._matcher.answered if refusal in standing]
        approvers = [User(id=str(user["id"]), name=str(user["name"])) for user in self._task.approvers or ()]
        offers = (offer for offer in self._matcher.offers if offer.refusal in refusals)
        report.offers = [offer.described(refusals.index(offer.refusal), approvers) for offer in offers]
        report.after_remedy = [n for n, refusal in enumerate(refusals) if answered and refusal not in answered]
        report.chosen, report.remarks = list(self.chosen), self._matcher.remarks


def fingerprint(found: Sequence[Match]) -> str:
    facts = [(match.offer.id, match.chosen.value) for match in found]
    return hashlib.sha256(json.dumps(facts, sort_keys=True).encode()).hexdigest()[:16]
