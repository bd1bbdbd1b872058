"""Matches what was chosen with the refusals that a try meets. A remedy is used only once its refusal has been met."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from airflow_dlt_lineage.errors import UnhealableError
from airflow_dlt_lineage.model.policy import ON_PENDING, HealPolicy
from airflow_dlt_lineage.model.refusal import Refusal
from airflow_dlt_lineage.provider.operators.state import CONF_KEY, TaskState
from airflow_dlt_lineage.provider.remedies import blanks
from airflow_dlt_lineage.provider.remedies.choices import Choice, Chosen, UnusableChoice, chosen_for
from airflow_dlt_lineage.provider.remedies.offers import Offer, offers_of
from airflow_dlt_lineage.provider.remedies.row_counts import CountRows
from airflow_dlt_lineage.provider.reporting import model
from airflow_dlt_lineage.provider.reporting.report import scrubbed

#: Arguments that decide where a dlt task loads.
_PLACE = ("dataset_name", "destination", "conn_id", "gcp_conn_id", "project_id")


@dataclass(frozen=True)
class Match:
    offer: Offer
    #: The choice, as a report has it.
    described: dict[str, Any]


class Matcher:
    def __init__(self, task: Any, context: Mapping[str, Any], state: TaskState) -> None:
        self._task, self._context = task, context
        self._used: set[int] = set()
        self._remarks: list[str] = []
        #: For the refusals that stand, in the order in which they were met.
        self.offers: list[Offer] = []
        #: Those whose remedies are in effect.
        self.answered: list[Refusal] = []
        try:
            self.chosen = chosen_for(task, context, state)
        except UnusableChoice as why:
            self.chosen = Chosen()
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
            self.remark("What was chosen was done, and the load stopped for the same reason as before.")
            return []
        found = [match for offers in offered.values() if (match := self._one_of(offers, dataset))]
        if found and len(found) < len(offered):
            self.remark(
                "Nothing that was chosen is used, because not every refusal has a remedy chosen. Choose one for each."
            )
            return []
        if len({match.offer.remedy.name for match in found} & set(ON_PENDING)) > 1:
            self.remark("Nothing that was chosen is used: it asks for two different things for the failed batch.")
            return []
        return found

    def remark(self, text: str) -> None:
        if text not in self._remarks:
            self._remarks.append(text)

    @property
    def remarks(self) -> list[str]:
        """Why what was chosen had no effect."""
        unused = [choice for position, choice in enumerate(self.chosen.choices) if position not in self._used]
        if self.chosen.via == "page":
            text = "{} was chosen for a problem that has changed or gone since, so it changed nothing."
        else:
            text = f"The {CONF_KEY} {{}} matches no refusal of this task, so it changed nothing."
        return [*self._remarks, *(text.format(f'"{choice}"') for choice in unused)]

    def _one_of(self, offers: Sequence[Offer], dataset: str | None) -> Match | None:
        choices = list(enumerate(self.chosen.choices))
        pairs = {(n, offer.id): (c, offer) for n, c in choices for offer in offers if c.matches(offer, dataset)}
        self._used |= {position for position, _ in pairs}
        if not pairs:
            return None
        (choice, offer), *others = pairs.values()
        try:
            self._check(choice, offer, others)
            refusal = model.Refusal(**offer.refusal.edited(lambda text: scrubbed(text) or "").to_dict())
            remedy = refusal.remedies[offer.refusal.remedies.index(offer.remedy)]
            tables = [model.TableRows(**table) for table in offer.tables]
            chosen = blanks.describe_choice(offer.column or None, choice.value, refusal, remedy, tables)
            who = {"via": self.chosen.via, "by": self.chosen.by, "at": self.chosen.at}
            return Match(offer, chosen.model_dump() | who)
        except ValueError as why:
            self.remark(f'"{choice}" is not used: {why}.')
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
        for task in self._context["task"].dag.tasks:
            given = getattr(task, "partial_kwargs", None) or vars(task)
            if hasattr(getattr(task, "operator_class", task), "takes_remedies"):
                known = tuple(repr(given.get(name)) for name in _PLACE)
                places.add(known if "dataset_name" in given else task.task_id)
        return len(places) > 1 or self._context["ti"].map_index not in (None, -1)


def _subject(refusal: Refusal) -> tuple[str | None, ...]:
    return refusal.code, refusal.table, refusal.column
