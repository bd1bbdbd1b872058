"""Tells of heals and refusals in the task's log and in one XCom."""

import logging
from collections.abc import Mapping, Sequence
from typing import Any, NoReturn

from airflow_dlt_lineage.errors import UnhealableError
from airflow_dlt_lineage.model.results import Heal
from airflow_dlt_lineage.provider import compat
from airflow_dlt_lineage.provider.reporting import report

log = logging.getLogger(__name__)

XCOM_KEY = "schema_heal"


def describe(heal: Heal, context: Mapping[str, Any], headline: str) -> dict[str, Any]:
    """Logs a heal, and returns it as JSON."""
    cause = [f"Cause: {heal.trigger}"] if heal.trigger else []
    for line in (f"== {headline}", *cause, *str(heal.plan).splitlines(), *(f"{sql};" for sql in heal.sql)):
        log.info("%s", report.scrubbed(line))
    return report.bounded(report.describe_heal(heal, {}, context["ti"].try_number))


def summary(outcome: str, heals: Sequence[dict[str, Any]], **details: Any) -> dict[str, Any]:
    full = {"format_version": report.FORMAT_VERSION, "outcome": outcome, "heals": list(heals)}
    return report.bounded(full | {"error": None, "plan": None, "refusals": [], "truncated": False} | details)


def push(context: Mapping[str, Any], value: dict[str, Any]) -> None:
    context["ti"].xcom_push(key=XCOM_KEY, value=value)


def stop(context: Mapping[str, Any], error: UnhealableError, heals: Sequence[dict[str, Any]] = ()) -> NoReturn:
    """Fails the task with no retry."""
    details = {
        "error": report.scrubbed(error.trigger),
        "plan": report.describe_plan(error.plan, {}) if error.plan else None,
        "refusals": [report.describe_refusal(refusal) for refusal in error.refusals],
    }
    push(context, summary("refused", heals, **details))
    raise compat.AirflowFailException(report.scrubbed(str(error))) from None
