"""Reads what the status view is made from: the latest run records of each task, and its DAG's schedule."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from datetime import UTC, datetime, timedelta
from itertools import chain
from operator import attrgetter
from typing import Any, NamedTuple

from pydantic import ValidationError
from sqlalchemy import ColumnElement, SQLColumnExpression, and_, case, func, inspect, or_, select
from sqlalchemy.orm import Session

from airflow_dlt_lineage.provider import compat
from airflow_dlt_lineage.provider.reporting import run_record
from airflow_dlt_lineage.provider.reporting.run_record import PREFIX, SUCCESSES, Result, RunRecord
from airflow_dlt_lineage.provider.ui import airflow_db
from airflow_dlt_lineage.provider.ui.airflow_db import DagModel, DagRun, TaskInstance, Values
from airflow_dlt_lineage.provider.ui.status import RECENT, Key, Schedule, Try

_RESULTS = {str(result): result for result in Result}
#: A record that takes longer to be committed only costs the cache.
_COMMITTED_WITHIN = timedelta(minutes=1)
_ID_LENGTH = len(run_record.pipeline_id())
#: For each DAG. Those that run most often, and so have most of the records, need no older ones.
_NEWEST_RUNS = RECENT * 3 // 2


class _Cache(NamedTuple):
    """The successes up to a time. Nearly all records are such, and sorting them takes most of a view's time."""

    until: datetime
    #: How many the table had. If it still has as many, they are the same, since a write moves a record's time.
    records: int
    #: The latest of them.
    tries: list[Try]


_EMPTY = _Cache(datetime.fromtimestamp(0, UTC), 0, [])
#: For the task state store, and for XComs. Each has all DAGs, whoever asked.
_caches: dict[bool, _Cache] = {}


def active_dags() -> list[str]:
    with airflow_db.session() as db:
        return list(db.scalars(select(DagModel.dag_id).where(~DagModel.is_stale)))


def tries(dag_ids: Collection[str]) -> list[Try]:
    """For each task and pipeline at least: the latest few, the latest few that failed, and the latest with rows.

    Tasks that their DAG no longer has are left out.
    """
    values, until = _records(), datetime.now(UTC) - _COMMITTED_WITHIN
    cached, is_success = _caches.get(values.is_state, _EMPTY), _succeeded(values.model.key)
    counts = select(func.count(case((values.at <= cached.until, 1))), func.count(case((values.at <= until, 1))))
    with airflow_db.session() as db:
        airflow_db.turn_jit_off(db)
        count_then, count = db.execute(counts.where(_is_record(values), is_success)).one()
        if count_then and count_then == cached.records:
            known, unknown = cached.tries, values.at > cached.until
        else:  # there is no cache, or one of its records has been deleted or written again
            known, unknown = _of_newest_runs(db, values)
        found = [*known, *_latest_tries(db, values, or_(~is_success, unknown))]
        present = _tasks_of_latest_runs(db, dag_ids)
    successes = _latest_successes(one for one in found if one.result in SUCCESSES and one.at <= until)
    _caches[values.is_state] = _Cache(until, count, list(chain.from_iterable(successes.values())))
    return [one for one in found if (one.dag_id, one.task_id) in present]


def first_times(dag_ids: Collection[str]) -> dict[tuple[str, str, str], tuple[datetime, datetime | None]]:
    """By DAG, task and pipeline id: its first try, and its first since it last succeeded."""
    values = _records()
    model, at = values.model, values.at
    pipeline = _pipeline_id(model.key)
    last = func.max(case((_succeeded(model.key), at))).over(partition_by=(model.dag_id, model.task_id, pipeline))
    every = select(model.dag_id, model.task_id, pipeline.label("pipeline"), at.label("at"), last.label("success"))
    t = every.where(_is_record(values), model.dag_id.in_(dag_ids)).subquery().c
    since = func.min(case((or_(t.success.is_(None), t.at > t.success), t.at)))
    query = select(t.dag_id, t.task_id, t.pipeline, func.min(t.at), since).group_by(t.dag_id, t.task_id, t.pipeline)
    with airflow_db.session() as db:
        return {(dag, task, name): (first, since) for dag, task, name, first, since in db.execute(query)}


def schedules(dag_ids: Collection[str]) -> dict[str, Schedule]:
    is_open = DagRun.state.in_(("queued", "running"))
    runs = (
        select(
            DagRun.dag_id,
            func.max(case((DagRun.state == "failed", DagRun.run_after))).label("failed"),
            func.min(case((is_open, DagRun.run_after))).label("first_open"),
            func.max(case((is_open, DagRun.run_after))).label("last_open"),
        )
        .where(DagRun.run_type == "scheduled", DagRun.state.in_(("failed", "queued", "running")))
        .group_by(DagRun.dag_id)
        .subquery()
    )
    times = (DagModel.next_dagrun_create_after, runs.c.failed, runs.c.first_open, runs.c.last_open)
    query = select(DagModel.dag_id, DagModel.is_paused, *times).outerjoin(runs, runs.c.dag_id == DagModel.dag_id)
    with airflow_db.session() as db:
        return {row[0]: Schedule(*row[1:]) for row in db.execute(query.where(DagModel.dag_id.in_(dag_ids)))}


def later_success(task: dict[str, Any], pipeline_id: str, after: datetime) -> tuple[str, datetime] | None:
    """The first other run in which the task has loaded that pipeline since, with this run's batch dealt with."""
    values = _records()
    model, keys = values.model, [run_record.key(pipeline_id, result) for result in SUCCESSES]
    query = select(model.run_id, values.at, model.value).where(
        model.dag_id == task["dag_id"], model.task_id == task["task_id"]
    )
    query = query.where(model.key.in_(keys), values.at > after, model.run_id != task["run_id"])
    with airflow_db.session() as db:
        later = db.execute(query.order_by(values.at).execution_options(yield_per=RECENT))
        return next(((run, at) for run, at, value in later if task["run_id"] not in _record(value).still_waiting), None)


def _records() -> Values:
    return airflow_db.task_state() if compat.keeps_state_after_success() else airflow_db.xcoms()


def _of_newest_runs(db: Session, values: Values) -> tuple[list[Try], ColumnElement[bool]]:
    """Their successes, which an index finds, and a condition for the few older ones that may still be needed."""
    model, runs = values.model, _NEWEST_RUNS * (db.scalar(select(func.count(DagModel.dag_id))) or 0)
    last_old = db.scalar(select(DagRun.id).order_by(DagRun.id.desc()).offset(runs).limit(1)) or 0
    found = _latest_tries(db, values, and_(model.dag_run_id > last_old, _succeeded(model.key)))
    complete = {
        "/".join(key): own[-1].at
        for key, own in _latest_successes(found).items()
        if len(own) >= RECENT and any(one.result is Result.ROWS for one in own)
    }
    is_old = model.dag_run_id <= last_old
    if not complete:
        return found, is_old
    # An old run that was cleared has a new record.
    name = model.dag_id.concat("/").concat(model.task_id).concat("/").concat(_pipeline_id(model.key))
    return found, and_(is_old, or_(values.at >= min(complete.values()), name.not_in(complete)))


def _latest_tries(db: Session, values: Values, condition: ColumnElement[bool]) -> list[Try]:
    """Of the records that meet the condition, for each task and pipeline: the latest few of each result."""
    model, at, ids = values.model, values.at, inspect(values.model).primary_key
    # Only what orders the records is sorted. The rest is read by subqueries, which use an index: for a join,
    # PostgreSQL expects too many rows and reads both tables whole.
    place = func.row_number().over(partition_by=(model.key, model.dag_id, model.task_id), order_by=at.desc())
    ranked = (
        select(*(column.label(f"id_{column.name}") for column in ids), model.dag_id, model.task_id, model.key)
        .add_columns(at.label("at"), place.label("place"))
        .where(_is_record(values), condition)
        .subquery()
    )
    of_pipeline = (_pipeline_id(ranked.c.key), ranked.c.dag_id, ranked.c.task_id)
    overall = func.row_number().over(partition_by=of_pipeline, order_by=ranked.c.at.desc()).label("overall")
    recent = select(ranked, overall).where(ranked.c.place <= RECENT).subquery()
    record = select().where(*(column == recent.c[f"id_{column.name}"] for column in ids)).correlate(recent)
    wanted = (model.run_id, values.map_index, model.value)
    run_id, map_index, value = (record.add_columns(column).scalar_subquery() for column in wanted)
    state = record.add_columns(TaskInstance.state).where(airflow_db.is_instance_of(values.scope)).limit(1)
    query = (
        select(recent.c.dag_id, run_id, recent.c.task_id, map_index, recent.c.key, value, recent.c.at)
        .add_columns(case((~_succeeded(recent.c.key), state.scalar_subquery())))
        .where(or_(recent.c.overall <= RECENT, recent.c.place == 1, ~_succeeded(recent.c.key)))
    )
    return [found for row in db.connection().execute(query).all() if (found := _read(*row))]


def _latest_successes(found: Iterable[Try]) -> dict[Key, list[Try]]:
    """For each task and pipeline, newest first: the latest few, and the latest with rows."""
    kept: dict[Key, list[Try]] = defaultdict(list)
    for one in sorted(found, key=attrgetter("at"), reverse=True):
        own = kept[one.dag_id, one.task_id, one.pipeline_id]
        if len(own) < RECENT or (one.result is Result.ROWS and all(later.result is not Result.ROWS for later in own)):
            own.append(one)
    return kept


def _is_record(values: Values) -> ColumnElement[bool]:
    return values.model.key.like(f"{PREFIX}%")


def _pipeline_id(key: SQLColumnExpression[str]) -> ColumnElement[str]:
    return func.substr(key, len(PREFIX) + 1, _ID_LENGTH)


def _succeeded(key: SQLColumnExpression[str]) -> ColumnElement[bool]:
    return func.substr(key, len(PREFIX) + _ID_LENGTH + 2).in_([str(result) for result in SUCCESSES])


def _tasks_of_latest_runs(db: Session, dag_ids: Collection[str]) -> set[tuple[str, str]]:
    latest = select(func.max(DagRun.id)).where(DagRun.dag_id.in_(dag_ids)).group_by(DagRun.dag_id)
    of_run = and_(TaskInstance.dag_id == DagRun.dag_id, TaskInstance.run_id == DagRun.run_id)
    query = select(TaskInstance.dag_id, TaskInstance.task_id, TaskInstance.state).select_from(DagRun)
    rows = db.execute(query.join(TaskInstance, of_run).where(DagRun.id.in_(latest)).distinct())
    return {(dag_id, task_id) for dag_id, task_id, state in rows if state != "removed"}


def _read(
    dag_id: str, run_id: str, task_id: str, map_index: int, key: str, value: object, at: datetime, state: str | None
) -> Try | None:
    """The key alone says how the try ended, so a value in a custom backend costs only the details."""
    pipeline_id, _, result = key.removeprefix(PREFIX).partition(".")
    known = _RESULTS.get(result)
    return Try(dag_id, run_id, task_id, map_index, pipeline_id, known, at, state, _record(value)) if known else None


def _record(value: object) -> RunRecord:
    try:
        return RunRecord.model_validate_json(value) if isinstance(value, str) else RunRecord.model_validate(value)
    except ValidationError:
        return RunRecord()
