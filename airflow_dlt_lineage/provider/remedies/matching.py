"""Matches what was chosen with the refusals that a try meets. A remedy is used only once its refusal has been met."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from airflow_dlt_lineage.errors import UnhealableError
from airflow_dlt_lineage.model.policy import ON_PENDING, HealPolicy
from airflow_dlt_lineage.model.refusal import Refusal
from airflow_dlt_lineage.provider.remedies import fill_values
from airflow_dlt_lineage.provider.remedies.choices import Choice, Selection, UnusableChoice, selection_for
from airflow_dlt_lineage.provider.remedies.offers import Offer, offers_of
from airflow_dlt_lineage.provider.remedies.row_counts import CountRows
from airflow_dlt_lineage.provider.reporting import model
from airflow_dlt_lineage.provider.reporting.report import describe_refusal
from airflow_dlt_lineage.provider.task_state import TaskState
from airflow_dlt_lineage.provider.tasks import HealingTask

if TYPE_CHECKING:
    from airflow.sdk import Context

#: Arguments that decide where a dlt task loads.
_PLACE = ("dataset_name", "destination", "conn_id", "gcp_conn_id", "project_id")


@dataclass(frozen=True)
class Match:
    offer: Offer
    chosen: model.Chosen


class Matcher:
    def __init__(self, task: HealingTask, context: Context, state: TaskState, pending: str | None) -> None:
        self._task, self._context = task, context
        self._used: set[int] = set()
        self._remarks: list[str] = []
        #: For the refusals that stand, in the order in which they were met.
        self.offers: list[Offer] = []
        #: Those whose remedies are in effect.
        self.answered: list[Refusal] = []
        try:
            self.selection = selection_for(task, context, state, pending)
        except UnusableChoice as why:
            self.selection = Selection()
            self.remark(str(why))

    def match(
        self, error: UnhealableError, policy: HealPolicy, place: str, dataset: str | None, count_rows: CountRows | None
    ) -> list[Match]:
        """One for each refusal, or none: a plan of which one part is refused alters nothing."""
        allowed = self._task.allow_remedies
        offered = {r: list(offers_of(r, policy, allowed, place, error.load_ids, count_rows)) for r in error.refusals}
        subjects = set(map(_subject, offered))
        earlier = [offer for offer in self.offers if _subject(offer.refusal) not in subjects]
        self.offers = [*earlier, *(offer for offers in offered.values() for offer in offers)]
        if subjects & set(map(_subject, self.answered)):
            self.remark("The choice was applied, and the load stopped for the same reason as before. Pick another.")
            return []
        found = [match for offers in offered.values() if (match := self._one_of(offers, dataset))]
        if found and len(found) < len(offered):
            self.remark(
                f"Nothing was changed: a choice was made for only {len(found)} of the {len(offered)} problems. "
                "Choose one for each."
            )
            return []
        if len({match.offer.remedy.name for match in found} & set(ON_PENDING)) > 1:
            self.remark("Nothing was changed: two different things were chosen for the failed batch. Choose one.")
            return []
        return found

    def remark(self, text: str) -> None:
        if text not in self._remarks:
            self._remarks.append(text)

    @property
    def remarks(self) -> list[str]:
        """Why what was chosen had no effect."""
        unused = [choice for position, choice in enumerate(self.selection.choices) if position not in self._used]
        if self.selection.via == "page":
            text = "{} was chosen for a problem that has changed or gone since, so it changed nothing."
        else:
            text = f"The {self.selection.key} {{}} matches no refusal of this task, so it changed nothing."
        return [*self._remarks, *(text.format(f'"{choice}"') for choice in unused)]

    def _one_of(self, offers: Sequence[Offer], dataset: str | None) -> Match | None:
        choices = list(enumerate(self.selection.choices))
        pairs = {(n, offer.id): (c, offer) for n, c in choices for offer in offers if c.matches(offer, dataset)}
        self._used |= {position for position, _ in pairs}
        if not pairs:
            return None
        (choice, offer), *others = pairs.values()
        try:
            self._check(choice, offer, others)
            refusal = describe_refusal(offer.refusal)
            remedy = refusal.remedies[offer.refusal.remedies.index(offer.remedy)]
            chosen = fill_values.describe_choice(offer.column or None, choice.value, refusal, remedy, offer.tables)
            who = {"via": self.selection.via, "by": self.selection.by, "at": self.selection.at}
            return Match(offer, chosen.model_copy(update=who))
        except ValueError as why:
            self.remark(f'The choice "{choice}" is not used: {why}.')
            return None

    def _check(self, choice: Choice, offer: Offer, others: Collection[object]) -> None:
        if offer.barred:
            raise ValueError(offer.barred)
        if others:
            raise ValueError("more than one remedy fits what was chosen for that refusal. Use one conf from the log")
        if not choice.is_pinned_to(offer) and self._loads_elsewhere_too():
            raise ValueError(
                "this run may load more than one dataset. Name the column as dataset.table.column, or use the conf "
                "from the log"
            )

    def _loads_elsewhere_too(self) -> bool:
        """A job's table is not known until its task runs, so each counts as a place of its own."""
        places = set()
        for task in self._context["dag"].tasks:
            given = getattr(task, "partial_kwargs", None) or vars(task)
            if hasattr(getattr(task, "operator_class", task), "takes_remedies"):
                known = tuple(repr(given.get(name)) for name in _PLACE)
                places.add(known if "dataset_name" in given else task.task_id)
        return len(places) > 1 or self._context["ti"].map_index not in (None, -1)


def _subject(refusal: Refusal) -> tuple[str | None, ...]:
    return refusal.code, refusal.table, refusal.column
