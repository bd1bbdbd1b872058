"""A daily load of two resources that read the interval. Their rows are in a file, which a test corrects."""

import json
import os
from datetime import UTC, datetime
from pathlib import Path

from airflow.timetables.interval import CronDataIntervalTimetable

from tests.compat.any_airflow import ARGUMENTS, DAG, task

FOLDER = Path(ARGUMENTS["folder"])


def destination():
    import dlt

    return dlt.destinations.duckdb(os.fspath(FOLDER / "warehouse.duckdb"))


with DAG(
    "days",
    schedule=CronDataIntervalTimetable("@daily", timezone="UTC"),
    start_date=datetime(2024, 1, 1, tzinfo=UTC),
    catchup=False,
    is_paused_upon_creation=False,
) as dag:

    @task.dlt_heal(pipeline_name="shop", dataset_name=ARGUMENTS["dataset"], destination=destination)
    def load():
        import dlt

        source = json.loads((FOLDER / "source.json").read_text())

        def resource(name, write):
            rows = [
                {"id": i, "at": datetime.fromisoformat(f"{at}T12:00Z"), "note": note} for i, at, note in source[name]
            ]
            cursor = dlt.sources.incremental[datetime]("at", allow_external_schedulers=True)
            hints = {"primary_key": "id", "write_disposition": write, "columns": source.get(f"{name} columns")}
            return dlt.resource(lambda: (yield rows), name=name, incremental=cursor, **hints)

        return [resource("events", "append"), resource("customers", "merge")]

    load()
