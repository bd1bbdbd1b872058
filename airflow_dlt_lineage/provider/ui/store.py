"""Reads reports from Airflow's database: the timeline in the task state store, and XComs where a task has none."""

import heapq
from collections.abc import Collection, Generator
from contextlib import ExitStack, closing
from datetime import datetime
from typing import Any

from airflow.models.taskinstance import TaskInstance
from airflow.models.xcom import XComModel
from airflow.utils.session import create_session
from sqlalchemy import exists, literal, select

from airflow_dlt_lineage.provider import compat
from airflow_dlt_lineage.provider.operators.state import EVENT_PREFIX
from airflow_dlt_lineage.provider.ui.entries import Entry

#: Those of the dlt operator and of the operators for BigQuery jobs.
XCOM_KEYS = ("dlt_heal", "schema_heal")
_TASK = ("dag_id", "run_id", "task_id", "map_index")
_BATCH = 100


def dags_with_reports() -> list[str]:
    with create_session(scoped=False) as session:
        found = (session.scalars(select(table.dag_id).where(*ours).distinct()).all() for table, _, ours in _sources())
        return sorted({dag_id for dag_ids in found for dag_id in dag_ids})


def task_state(**task: Any) -> str | None:
    with create_session(scoped=False) as session:
        return session.scalar(select(TaskInstance.state).filter_by(**task))


def entries(dag_ids: Collection[str], *, since: datetime | None = None, **equal: Any) -> Generator[Entry, None, None]:
    """Newest first. ``equal`` gives values for ``run_id``, ``task_id`` or ``map_index``."""
    with ExitStack() as stack:
        streams = []
        for table, at, ours in _sources():
            task = [getattr(table, name) for name in _TASK]
            facts = (TaskInstance.state.label("task_state"), TaskInstance.try_number.label("task_try"))
            query = (
                select(table.value, *task, at.label("at"), *facts, literal(table is not XComModel).label("is_lasting"))
                .where(*_same_task(table, TaskInstance), *ours, table.dag_id.in_(dag_ids))
                .where(*(getattr(table, name) == value for name, value in equal.items()))
                .order_by(at.desc(), *task)
            )
            streams.append(stack.enter_context(closing(_read(query.where(at >= since) if since else query))))
        yield from heapq.merge(*streams, key=lambda entry: entry.at, reverse=True)


def _sources() -> list[tuple[Any, Any, list[Any]]]:
    """Each table, its column of time, and what picks our rows from it."""
    is_report = XComModel.key.in_(XCOM_KEYS)
    if not compat.CAN_KEEP_STATE:
        return [(XComModel, XComModel.timestamp, [is_report])]
    from airflow.models.task_state_store import TaskStateStoreModel as State

    is_event = State.key.startswith(EVENT_PREFIX, autoescape=True)
    has_timeline = exists().where(is_event, *_same_task(State, XComModel))
    return [(State, State.updated_at, [is_event]), (XComModel, XComModel.timestamp, [is_report, ~has_timeline])]


def _same_task(one: Any, other: Any) -> list[Any]:
    return [getattr(one, name) == getattr(other, name) for name in _TASK]


def _read(query: Any) -> Generator[Entry, None, None]:
    with create_session(scoped=False) as session:
        for row in session.execute(query.execution_options(yield_per=_BATCH)):
            yield Entry.read(**row._asdict())
