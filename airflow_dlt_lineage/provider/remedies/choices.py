"""What was chosen for a task instance: on the page, which leaves it in the task's state, or in the run's conf."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from airflow_dlt_lineage.model.policy import REMEDIES
from airflow_dlt_lineage.provider.operators.state import CHOICE_VERSION, CONF_KEY, TaskState
from airflow_dlt_lineage.provider.remedies.offers import Offer
from airflow_dlt_lineage.provider.signatures import is_signed

_KEYS = ("name", "column", "value", "refusal")


class UnusableChoice(Exception):
    """The text says why nothing that was chosen is used."""


@dataclass(frozen=True)
class Choice:
    name: str
    column: str | None = None
    value: Any = None
    #: The id of an offer.
    refusal: str | None = None

    def matches(self, offer: Offer, dataset: str | None) -> bool:
        named = self.column and self.column.casefold()
        in_full = f"{dataset}.{offer.column}" if dataset else f"{offer.refusal.table}.{offer.refusal.column}"
        return (
            self.name == offer.remedy.name
            and self.refusal in (None, offer.id)
            and named in (None, offer.column.casefold(), in_full.casefold())
        )

    def is_pinned_to(self, offer: Offer) -> bool:
        """Whether it could mean no other dataset's refusal."""
        return bool(self.refusal) or (self.column or offer.column).casefold() != offer.column.casefold()

    def __str__(self) -> str:
        return " ".join(filter(None, (self.name, self.column)))


@dataclass(frozen=True)
class Chosen:
    choices: tuple[Choice, ...] = ()
    #: ``page`` or ``conf``.
    via: str = "conf"
    by: str | None = None
    at: str | None = None
    #: The page has signed that one of the task's approvers chose this.
    is_by_approver: bool = False


def chosen_for(task: Any, context: Mapping[str, Any], state: TaskState) -> Chosen:
    """Either holds for the task's retries, and not after a clear. The page clears the task as it records a choice."""
    saved = state.choice.get()
    if isinstance(saved, dict) and saved.get("epoch") == state.attempt.epoch:
        if saved.get("format_version") != CHOICE_VERSION:
            raise UnusableChoice("The choice is from a newer airflow-dlt-lineage than this worker has, so is not used.")
        choices, approvers = _read(saved.get("choices")), approver_ids(task.approvers)
        if approvers and not (is_signed(saved, state.attempt) and saved.get("approvers") == approvers):
            return Chosen(choices, "page")  # anyone could have written it, and its name too
        return Chosen(choices, "page", str(saved.get("by")), str(saved.get("at")), is_by_approver=True)
    run = context.get("dag_run")
    if (given := (getattr(run, "conf", None) or {}).get(CONF_KEY)) is None:
        return Chosen()
    was_cleared = state.attempt.is_retry and state.attempt.epoch != (context["task"].retries or 0)
    if was_cleared or getattr(run, "clear_number", None):
        raise UnusableChoice(
            f"This run's {CONF_KEY} is not used: it was written for what was refused before the run was cleared. "
            "Trigger a new run with it."
        )
    at = getattr(run, "start_date", None)
    return Chosen(_read(given), "conf", getattr(run, "triggering_user_name", None), at and at.isoformat())


def approver_ids(approvers: Iterable[Mapping[str, Any]] | None) -> list[str]:
    return sorted({str(user["id"]) for user in approvers or ()})


def _read(given: Any) -> tuple[Choice, ...]:
    entries = given if isinstance(given, list) else [given]
    for entry in entries:
        if problem := _problem(entry):
            raise UnusableChoice(f"{CONF_KEY} is not used: {problem}.")
    return tuple(Choice(**entry) for entry in entries)


def _problem(entry: Any) -> str | None:
    if not isinstance(entry, Mapping):
        return 'expected {"name": …, "column": …}, or a list of such'
    if unknown := [key for key in entry if key not in _KEYS]:
        return f"it has the key {json.dumps(unknown[0])}, and the keys are {', '.join(_KEYS)}"
    if (name := entry.get("name")) not in REMEDIES:
        return f"its name must be one of {', '.join(REMEDIES)}"
    if not all(isinstance(entry[key], str) and entry[key] for key in ("column", "refusal") if key in entry):
        return "its column and its refusal must be text"
    if name == "fill" and not isinstance(entry.get("value"), str | int | float | dict | list):
        return "fill needs a value"
    if name == "fill" and not entry.keys() & {"column", "refusal"}:
        return "fill needs a column"
    return f"{name} takes no value" if name != "fill" and "value" in entry else None
