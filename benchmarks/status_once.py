"""Fills an empty Airflow database with runs, and times the status view: ``RESULT_FILE ROUNDS``."""

import gc
import json
import sys
import uuid
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

from airflow.api_fastapi.app import create_app, get_auth_manager
from airflow.api_fastapi.auth.managers.simple.user import SimpleAuthManagerUser
from airflow.models import DagModel, DagRun, TaskInstance
from airflow.models.dagbundle import DagBundleModel
from airflow.models.task_state_store import TaskStateStoreModel
from airflow.utils.db import initdb
from airflow.utils.session import create_session
from fastapi.testclient import TestClient
from sqlalchemy import delete, insert, select, text

from airflow_dlt_lineage.provider.reporting import run_record
from airflow_dlt_lineage.provider.reporting.model import Report
from airflow_dlt_lineage.provider.reporting.run_record import Result, RunRecord
from airflow_dlt_lineage.provider.task_state import EVENT_PREFIX
from benchmarks.measure import Reading, require, stopwatch

PIPELINES, BLOCKED = 500, 50
NOW = datetime.now(UTC)
EVENT = Report(outcome="loaded", remarks=["Something to tell. " * 20]).model_dump_json()


def add_runs(hours_ago: range) -> None:
    """One run an hour. A tenth of the pipelines have been blocked for 15 hours, and a third of loads bring no rows."""
    runs, tasks, state = [], [], []
    for hours in hours_ago:
        at = NOW - timedelta(hours=hours)
        run_id, cursor = f"scheduled__{at.isoformat()}", f"updated_at from {at:%F %R} to {at:%F %R}"
        for number in range(PIPELINES):
            is_blocked, name = number < BLOCKED and hours < 15, f"pipeline_{number}"
            result = Result.BLOCKED if is_blocked else Result.ROWS if (hours + number) % 3 else Result.NO_ROWS
            ids: dict[str, Any] = {"dag_id": name, "run_id": run_id}
            ended, run = "failed" if is_blocked else "success", 10**6 - hours * PIPELINES - number
            runs.append(ids | {"id": run, "state": ended, "run_type": "scheduled", "run_after": at, "end_date": at})
            ids["task_id"] = "load"
            tasks.append(ids | {"id": uuid.uuid4(), "state": ended, "pool": "default_pool", "pool_slots": 1})
            rows = 1000 + hours if result is Result.ROWS else 0
            record = RunRecord(pipeline=name, dataset="raw", rows=rows, cursor=cursor, cause="A new key." * is_blocked)
            key = run_record.key(run_record.pipeline_id(name), result)
            for kept, value in ((key, record.model_dump_json()), (f"{EVENT_PREFIX}{hours}", EVENT)):
                state.append(ids | {"dag_run_id": run, "key": kept, "value": value, "updated_at": at})
    with create_session() as session:
        for model, values in ((DagRun, runs), (TaskInstance, tasks), (TaskStateStoreModel, state)):
            session.execute(insert(model.__table__), values)
        session.execute(text("ANALYZE"))


def delete_a_record() -> None:
    """The next view can then use no cache, like the first after a restart."""
    state = TaskStateStoreModel
    oldest = select(state.id).where(state.key.endswith(f".{Result.ROWS}")).order_by(state.updated_at).limit(1)
    with create_session() as session:
        session.execute(delete(state).where(state.id == session.scalar(oldest)))


def main(result: Path, rounds: int) -> None:
    initdb()
    with create_session() as session:
        session.merge(DagBundleModel(name="dags-folder"))
        session.flush()
        for number in range(PIPELINES):
            session.add(DagModel(dag_id=f"pipeline_{number}", bundle_name="dags-folder", is_stale=False))
    client = TestClient(create_app("core"))
    token = get_auth_manager().generate_jwt(SimpleAuthManagerUser(username="viewer", role="viewer"))

    def view() -> Reading:
        with stopwatch() as reading:
            page = client.get("/schema-heals/", headers={"Authorization": f"Bearer {token}"}).text
        require(f"{BLOCKED} blocked" in page and f"{PIPELINES - BLOCKED} healthy" in page, "every pipeline")
        return reading

    series = []
    for hours_ago in (range(20), range(20, 200)):
        gc.disable()  # it would go through all the rows again and again
        add_runs(hours_ago)
        gc.enable()
        view()  # the first imports the page
        first, again = [], []
        for _ in range(rounds):
            delete_a_record()
            first.append(view()["seconds"])
            again.append(view()["seconds"])
        series.append({"first": first, "again": again})
    result.write_text(json.dumps(series))


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]))
