"""What was chosen for a task instance: on the page, which leaves it in the task's state, or in the run's conf."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any, Self

from pydantic import BaseModel, ConfigDict, Field, JsonValue, TypeAdapter, ValidationError, model_validator

from airflow_dlt_lineage.model.policy import REMEDIES
from airflow_dlt_lineage.provider.remedies.offers import Offer
from airflow_dlt_lineage.provider.signatures import is_signed
from airflow_dlt_lineage.provider.task_state import CONF_KEY, PENDING_KEY, TaskState
from airflow_dlt_lineage.provider.tasks import HealingTask, approver_ids, run_conf

if TYPE_CHECKING:
    from airflow.sdk import Context

_FORMAT_VERSION = 1
_Name = Annotated[str, Field(min_length=1)]


class UnusableChoice(Exception):
    """The text says why nothing that was chosen is used."""


class Choice(BaseModel):
    """One entry of ``dlt_remedy``."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    name: str
    column: _Name | None = None
    value: JsonValue = None
    #: The id of an offer.
    refusal: _Name | None = None

    @model_validator(mode="after")
    def _is_complete(self) -> Self:
        if self.name not in REMEDIES:
            raise ValueError(f"its name must be one of {', '.join(REMEDIES)}")
        if (self.name == "fill") != (self.value is not None):
            raise ValueError("fill needs a value" if self.name == "fill" else f"{self.name} takes no value")
        if self.name == "fill" and not (self.column or self.refusal):
            raise ValueError("fill needs a column")
        return self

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


class SavedChoice(BaseModel):
    """As the page leaves it in the task's state, where it is signed."""

    format_version: int = _FORMAT_VERSION
    #: The task instance's ``max_tries``, which a clear changes.
    epoch: int
    choices: list[Choice]
    via: str = "page"
    by: str | None = None
    at: str | None = None
    #: The ids that the page checked the user against. It read them from task state, so the task compares its own.
    approvers: list[str] = []


@dataclass(frozen=True)
class Selection:
    choices: tuple[Choice, ...] = ()
    #: ``page`` or ``conf``.
    via: str = "conf"
    by: str | None = None
    at: str | None = None
    #: The page has signed that one of the task's approvers chose this.
    is_by_approver: bool = False
    #: Where it is in the conf.
    key: str = CONF_KEY


def selection_for(task: HealingTask, context: Context, state: TaskState, pending: str | None = None) -> Selection:
    """Either holds for the task's retries, and not after a clear. The page clears the task as it records a choice.

    ``pending`` is a ``dlt_pending`` that is to be used only for a refusal that offers it.
    """
    stored = state.choice.get()
    try:
        if stored and stored.get("epoch") == state.attempt.epoch:
            return _from_page(stored, task, state)
        return _from_conf(context, state, pending)
    except ValidationError as error:
        first = error.errors()[0]
        key = "".join(f"{part}: " for part in first["loc"][-1:] if isinstance(part, str))
        raise UnusableChoice(
            f"{CONF_KEY} is not used: {key}{first['msg'].removeprefix('Value error, ')}. "
            'Write {"name": …, "column": …, "value": …}, or a list of such.'
        ) from None


def _from_page(stored: dict[str, Any], task: HealingTask, state: TaskState) -> Selection:
    if stored.get("format_version") != _FORMAT_VERSION:
        raise UnusableChoice(
            "The choice is not used: the page runs a newer airflow-dlt-lineage than this worker. Upgrade the worker."
        )
    saved, approvers = SavedChoice.model_validate(stored), approver_ids(task)
    if approvers and not (is_signed(stored, state.attempt) and saved.approvers == approvers):
        return Selection(tuple(saved.choices), "page")  # anyone could have written it, and its name too
    return Selection(tuple(saved.choices), "page", saved.by, saved.at, is_by_approver=True)


def _from_conf(context: Context, state: TaskState, pending: str | None) -> Selection:
    if (given := run_conf(context).get(CONF_KEY)) is None and not pending:
        return Selection()
    run, choices = context["dag_run"], (Choice(name=pending),) if pending else ()
    by, at = getattr(run, "triggering_user_name", None), run.start_date.isoformat() if run.start_date else None
    if given is None:
        return Selection(choices, "conf", by, at, key=PENDING_KEY)
    was_cleared = state.attempt.is_retry and state.attempt.epoch != (context["task"].retries or 0)
    if was_cleared or getattr(run, "clear_number", None):
        raise UnusableChoice(
            f"This run's {CONF_KEY} is not used: it was written for what was refused before the run was cleared. "
            "Trigger a new run with it."
        )
    named = TypeAdapter(tuple[Choice, ...]).validate_python(given if isinstance(given, list) else [given])
    return Selection((*named, *choices), "conf", by, at)
