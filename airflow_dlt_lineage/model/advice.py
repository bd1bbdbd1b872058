"""Remedies that several refusals share. ``first`` is what a person must do beforehand, with no full stop."""

from typing import Any

from airflow_dlt_lineage.model.attempt import Limits
from airflow_dlt_lineage.model.error_kinds import Diagnosis
from airflow_dlt_lineage.model.refusal import Refusal, Remedy

SET_ASIDE = 'set the waiting load aside (on_pending="set_aside"; in Airflow, trigger with {"dlt_pending": "set_aside"})'
_TRUST = 'load regardless (on_pending="trust"; in Airflow, trigger with {"dlt_pending": "trust"})'
_REFRESH = (
    'run this resource alone (source_resources, or with_resources) and once with refresh="drop_resources", which '
    "drops the tables of every resource in that run and loads them from the start"
)
_DELETE = (
    'set the waiting load aside and delete the rows that it appended (on_pending="set_aside_and_delete"; '
    'in Airflow, trigger with {"dlt_pending": "set_aside_and_delete"})'
)
_WAITING_ROWS = "any rows of the waiting load that the source does not give again"


def set_aside(first: str = "") -> Remedy:
    return Remedy("set_aside", _sentence(first, SET_ASIDE), loses=_WAITING_ROWS)


def set_aside_and_delete(first: str = "") -> Remedy:
    return Remedy("set_aside_and_delete", _sentence(first, _DELETE), loses=_WAITING_ROWS)


def trust(first: str = "", loses: str | None = "the check that no row is loaded twice") -> Remedy:
    return Remedy("trust", _sentence(first, _TRUST), loses=loses)


def refresh(first: str = "") -> Remedy:
    return Remedy("refresh", _sentence(first, _REFRESH), loses="every stored row that the source no longer has")


def setting(name: str, purpose: str, sql: tuple[str, ...] = (), loses: str | None = None, **policy: Any) -> Remedy:
    """A rerun with these arguments of ``HealPolicy``. ``purpose`` completes "To …"."""
    arguments = ", ".join(f"{key}={value!r}" for key, value in policy.items())
    return Remedy(name, f"To {purpose}, set HealPolicy({arguments}) and rerun.", sql, loses, policy)


def repeated(what: str, diagnosis: Diagnosis, table: str | None, *more: Remedy) -> Refusal:
    """``what`` says who rejected what."""
    cause = f"{what} in the same way on two tries, so it is not tried again: {diagnosis.message}"
    way_out = (
        "Correct what the message names, and rerun. If this error does pass with time, "
        f"set HealPolicy(keep_retrying=[{str(diagnosis.kind)!r}])."
    )
    return Refusal(cause, way_out, table, diagnosis.column, code="repeated", remedies=more)


def left_to_its_task(limits: Limits) -> Refusal:
    cause = f"A load of task {limits['task']} waits for a decision, and that task has limits that this one lacks."
    way_out = "Put that task right and clear it, or give the tasks of this pipeline the same settings."
    return Refusal(cause, way_out, code="other_task")


def _sentence(first: str, action: str) -> str:
    return f"{first}, then {action}." if first else f"{action[0].upper()}{action[1:]}."
