"""The remedies that a try is carrying out, and what its report says of them."""

import hashlib
import json
import logging
from collections.abc import Mapping, Sequence
from typing import Any

from airflow_dlt_lineage.errors import UnhealableError
from airflow_dlt_lineage.model.attempt import Decision
from airflow_dlt_lineage.model.policy import ON_PENDING, PLANNED, HealPolicy
from airflow_dlt_lineage.model.refusal import Refusal
from airflow_dlt_lineage.provider import compat
from airflow_dlt_lineage.provider.operators.state import CONF_KEY, TaskState
from airflow_dlt_lineage.provider.remedies import blanks
from airflow_dlt_lineage.provider.remedies.matching import Match, Matcher
from airflow_dlt_lineage.provider.remedies.offers import amended
from airflow_dlt_lineage.provider.remedies.row_counts import CountRows
from airflow_dlt_lineage.provider.reporting import prose

log = logging.getLogger(__name__)


class Remedies:
    def __init__(self, task: Any, context: Mapping[str, Any], state: TaskState, policy: HealPolicy) -> None:
        self._task, self._own = task, policy
        self._matcher = Matcher(task, context, state)
        self.policy = policy
        self.on_pending: str | None = None
        self.refreshes = False
        #: All that this try has taken up.
        self.chosen: list[dict[str, Any]] = []

    @property
    def is_by_conf(self) -> bool:
        return self._matcher.chosen.via == "conf"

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
        return bool(found and self._task.approvers) and not (self._matcher.chosen.is_by_approver or is_asked_anyway)

    def take(self, found: Sequence[Match]) -> list[Decision]:
        offered_under, decisions = self.policy, []
        for match in found:
            refusal, remedy, described = match.offer.refusal, match.offer.remedy, match.described
            self.policy = amended(self.policy, offered_under, blanks.settings_with(remedy.policy, described["value"]))
            self.on_pending = remedy.name if remedy.name in ON_PENDING else self.on_pending
            self.refreshes |= remedy.name == "refresh"
            self._matcher.answered.append(refusal)
            if not self.has_taken(described):
                self.chosen.append(described)
            log.info("%s", text := prose.choice_line(described))
            decisions.append(Decision("remedy", text, tuple(described["sql"]), refusal.table, refusal.column))
        if not self.are_settings:
            self.settle()
        return decisions

    def has_taken(self, described: Mapping[str, Any]) -> bool:
        return any(all(taken[key] == described[key] for key in ("name", "column")) for taken in self.chosen)

    def settle(self) -> None:
        """The refusals that were met no longer stand: a heal was made, or their load is dealt with."""
        self._matcher.offers = []

    @property
    def are_settings(self) -> bool:
        return bool(self._matcher.answered) and not (self.on_pending or self.refreshes)

    def lapse(self) -> None:
        """What they were chosen for is done, and anything further is up to the task's own policy."""
        self.policy, self._matcher.answered, self._matcher.offers = self._own, [], []

    def refusals(self, error: UnhealableError) -> tuple[Refusal, ...]:
        """A remedy that led to another refusal can be chosen again, with another value or with a second remedy."""
        return tuple(dict.fromkeys((*error.refusals, *(offer.refusal for offer in self._matcher.offers))))

    def facts(self, refusals: Sequence[Refusal]) -> dict[str, Any]:
        """The part of a report that remedies fill."""
        standing = {offer.refusal for offer in self._matcher.offers}
        answered = [refusal for refusal in self._matcher.answered if refusal in standing]
        offers = [
            {
                "refusal": refusals.index(offer.refusal),
                "remedy": offer.refusal.remedies.index(offer.remedy),
                "conf": offer.conf,
                "barred": offer.barred,
                "tables": offer.tables,
                "approvers": [{key: str(user[key]) for key in ("id", "name")} for user in self._task.approvers or ()],
            }
            for offer in self._matcher.offers
            if offer.refusal in refusals
        ]
        later = [position for position, refusal in enumerate(refusals) if answered and refusal not in answered]
        return {"offers": offers, "after_remedy": later, "chosen": self.chosen, "remarks": self._matcher.remarks}


def fingerprint(found: Sequence[Match]) -> str:
    facts = [(match.offer.id, match.described["value"]) for match in found]
    return hashlib.sha256(json.dumps(facts, sort_keys=True).encode()).hexdigest()[:16]
