"""Tells of heals and refusals in the task's log and in one XCom."""

import logging
from collections.abc import Mapping, Sequence
from typing import Any, NoReturn

from airflow_dlt_lineage.errors import UnhealableError
from airflow_dlt_lineage.model.results import Heal
from airflow_dlt_lineage.provider.reporting import prose, report, task_log
from airflow_dlt_lineage.provider.reporting.audience import Audience

log = logging.getLogger(__name__)

XCOM_KEY = "schema_heal"


def describe(heal: Heal, context: Mapping[str, Any], headline: str, *, applied: bool = True) -> dict[str, Any]:
    """Tells of a heal, or of one that a dry run would make, and returns it as JSON."""
    described = report.describe_heal(heal, {}, context["ti"].try_number)
    for line in (f"== {headline}", *(prose.heal_lines(described, applied=applied) if heal.plan.changes else ())):
        log.info("%s", report.scrubbed(line))
    for notice in heal.notices:
        log.warning("Notice (%s): %s", notice.kind, notice)
    if applied and heal.plan.changes:
        Audience(context.get("task"), context).healed(described)
    return report.bounded(described)


def summary(outcome: str, heals: Sequence[dict[str, Any]], **details: Any) -> dict[str, Any]:
    return report.bounded(report.build(outcome, heals, destination="bigquery", **details))


def push(context: Mapping[str, Any], value: dict[str, Any]) -> None:
    context["ti"].xcom_push(key=XCOM_KEY, value=value)


def stop(context: Mapping[str, Any], error: UnhealableError, heals: Sequence[dict[str, Any]] = ()) -> NoReturn:
    """Fails the task with no retry."""
    facts = {"try_number": context["ti"].try_number, "destination": "bigquery", **report.describe_error(error, {})}
    full = report.build("refused", heals, **facts)
    task_log.write(full | {"heals": []})  # each was logged as it was made
    push(context, stored := report.bounded(full))
    Audience(context.get("task"), context).ended(full, stored)
    task_log.fail(full)
