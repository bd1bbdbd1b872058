"""Remedies that several refusals share. ``first`` is what a person must do beforehand, with no full stop."""

import re
from collections.abc import Collection, Sequence
from typing import Any

from airflow_dlt_lineage.model.attempt import Limits
from airflow_dlt_lineage.model.error_kinds import Diagnosis
from airflow_dlt_lineage.model.refusal import DUPLICATES, Refusal, Remedy

SET_ASIDE = 'extract again from the source (on_pending="set_aside"; in Airflow, the conf {"dlt_pending": "set_aside"})'
_EXTRACT = 'extract again from the source (on_pending="set_aside"). The failed batch is kept for 14 days'
_DELETE = (
    'delete the half-loaded rows and extract again (on_pending="set_aside_and_delete"). '
    "The failed batch is kept for 14 days"
)
_TRUST = 'load anyway (on_pending="trust")'
_REFRESH = (
    "drop the tables and load them from the start (run this resource alone, with source_resources or with_resources, "
    'and once with refresh="drop_resources")'
)
_WAITING_ROWS = "any rows of the failed batch that the source does not send again"

#: The parts of a summary that say how to choose the remedy in code.
_SETTING = re.compile(r"\bTo ([^\n]+?), (?:set|remove [^\n]+? from) HealPolicy\(.*?\) and rerun\.")
_ON_PENDING = re.compile(r' \(on_pending="\w+"[^)]*\)')
_REFRESH_ARGUMENTS = re.compile(r" \(run this resource alone, [^)]*\)")


def set_aside(first: str = "") -> Remedy:
    return Remedy("set_aside", _sentence(first, _EXTRACT), loses=_WAITING_ROWS)


def set_aside_and_delete(first: str = "") -> Remedy:
    return Remedy("set_aside_and_delete", _sentence(first, _DELETE), loses=_WAITING_ROWS)


def trust(first: str = "", loses: str | None = DUPLICATES) -> Remedy:
    return Remedy("trust", _sentence(first, _TRUST), loses=loses)


def refresh(first: str = "") -> Remedy:
    return Remedy("refresh", _sentence(first, _REFRESH), loses="every stored row that the source no longer has")


def setting(name: str, purpose: str, sql: tuple[str, ...] = (), loses: str | None = None, **policy: Any) -> Remedy:
    """A rerun with these arguments of ``HealPolicy``. ``purpose`` completes "To …"."""
    arguments = ", ".join(f"{key}={value!r}" for key, value in policy.items())
    return Remedy(name, f"To {purpose}, set HealPolicy({arguments}) and rerun.", sql, loses, policy)


def without_entries(name: str, purpose: str, argument: str, has: Sequence[str], going: Collection[str]) -> Remedy:
    """As ``setting``, for an argument that is a list and keeps its other entries."""
    summary = f"To {purpose}, remove {' and '.join(map(repr, going))} from HealPolicy({argument}=…) and rerun."
    return Remedy(name, summary, policy={argument: [entry for entry in has if entry not in going]})


def reloading(table: str) -> str:
    """A refresh, as the end of a notice's sentence."""
    return (
        f'run the resource of `{table}` alone, once, with refresh="drop_resources". That drops all tables of that '
        "resource and loads them from the start, so rows that the source no longer has are lost."
    )


def repeated(what: str, diagnosis: Diagnosis, table: str | None, *more: Remedy) -> Refusal:
    """``what`` says who rejected what."""
    cause = f"{what} in the same way on two tries, so it is not tried again: {diagnosis.message}"
    way_out = (
        "Correct the cause of that error, and rerun. If it is one that goes away by itself, "
        f"set HealPolicy(keep_retrying=[{str(diagnosis.kind)!r}])."
    )
    return Refusal(cause, way_out, table, diagnosis.column, code="repeated", remedies=more)


def left_to_its_task(limits: Limits) -> Refusal:
    cause = (
        f"A batch of task {limits['task']} is waiting for a decision. That task has a stricter policy, approvers or "
        "allow_remedies, so this one may not decide for it."
    )
    way_out = (
        f"Choose on the Schema heals tab of task {limits['task']}, and then clear this task. Or give all tasks of "
        "this pipeline the same settings in the DAG file."
    )
    return Refusal(cause, way_out, code="other_task")


def purpose_of(summary: str) -> str | None:
    """What a setting is for, as an order with no full stop."""
    return (found := _SETTING.search(summary)) and found[1][0].upper() + found[1][1:]


def without_on_pending(summary: str) -> str:
    return _ON_PENDING.sub("", summary)


def without_code(summary: str) -> str:
    """For a reader who chooses with a button: a summary less its setting and its arguments."""
    return _SETTING.sub("", _REFRESH_ARGUMENTS.sub("", without_on_pending(summary))).strip()


def _sentence(first: str, action: str) -> str:
    return f"{first}, then {action}." if first else f"{action[0].upper()}{action[1:]}."
