"""The status view reads few of the records, and must find the same latest ones as if it read them all."""

import random
from datetime import UTC, datetime, timedelta

import pytest
from airflow.models import import_all_models
from airflow.models.task_state_store import TaskStateStoreModel as State
from sqlalchemy import create_engine, insert
from sqlalchemy.orm import Session

from airflow_dlt_lineage.provider.reporting import run_record
from airflow_dlt_lineage.provider.ui import airflow_db, run_store
from airflow_dlt_lineage.provider.ui.airflow_db import DagModel, DagRun, TaskInstance
from airflow_dlt_lineage.provider.ui.status import RECENT

START = datetime(2020, 1, 1, tzinfo=UTC)
#: For each task, its DAG and the hours between its runs. The last one had rows only at the start.
TASKS = {"hourly": ("a", 1), "beside": ("a", 50), "daily": ("b", 24), "dried_up": ("c", 1)}


def history(seed):
    """Each success as its run's number, DAG, task, result and time."""
    chance = random.Random(seed)
    for hour in range(400):
        for task, (dag, every) in TASKS.items():
            has_rows = hour < 3 if task == "dried_up" else chance.random() < 0.5
            was_cleared = chance.random() < 0.01
            at = START + timedelta(hours=400 if was_cleared else hour, seconds=chance.uniform(0, 3000))
            if hour % every == 0:
                yield hour * 3 + "abc".index(dag) + 1, dag, task, "rows" if has_rows else "no_rows", at


@pytest.mark.parametrize("seed", range(3))
def test_rare_tasks_cleared_runs_and_old_rows_are_found_with_and_without_the_cache(seed, monkeypatch):
    engine, successes = create_engine("sqlite://"), list(history(seed))
    runs = {number: {"dag_id": dag, "run_id": f"run{number}"} for number, dag, *_ in successes}
    latest = {dag: number for number, dag, *_ in successes}
    pipeline = run_record.pipeline_id("shop")
    rows = {
        DagRun: [run | {"id": number, "run_type": "scheduled", "run_after": START} for number, run in runs.items()],
        TaskInstance: [
            runs[latest[dag]] | {"task_id": task, "pool": "p", "pool_slots": 1} for task, (dag, _) in TASKS.items()
        ],
        State: [
            runs[number]
            | {"dag_run_id": number, "task_id": task, "key": run_record.key(pipeline, result)}
            | {"value": "{}", "updated_at": at}
            for number, _, task, result, at in successes
        ],
    }
    import_all_models()
    DagRun.metadata.create_all(engine)
    with Session(engine) as db, db.begin():
        db.add_all(DagModel(dag_id=dag, bundle_name="dags") for dag in latest)
        for model, values in rows.items():
            db.execute(insert(model.__table__), values)
    monkeypatch.setattr(airflow_db, "session", lambda: Session(engine))
    monkeypatch.setattr(run_store, "_caches", {})

    for found in (run_store.tries(list(latest)), run_store.tries(list(latest))):
        for task in TASKS:
            stored = sorted(((at, result) for *_, name, result, at in successes if name == task), reverse=True)
            read = sorted(((one.at, one.result) for one in found if one.task_id == task), reverse=True)
            assert read[:RECENT] == stored[:RECENT]
            assert max(one for one in read if one[1] == "rows") == max(one for one in stored if one[1] == "rows")
