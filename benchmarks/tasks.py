"""A healthy load into PostgreSQL as a task of a whole Airflow, beside PipelineTasksGroup."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from airflow_dlt_lineage.testing import local_bigquery
from benchmarks.airflow_api import AirflowApi
from benchmarks.measure import Effort, Series, require
from benchmarks.places import POSTGRES, Place, open_place
from benchmarks.rows import Row, compared, limited
from benchmarks.shop import LARGE, NESTED_TABLES
from demo.local_airflow import ROOT
from demo.servers import airflow_servers
from tests.support.servers import free_port

_DATASETS = {
    "ours": "ours",
    "tasks_group": "theirs",
    "ours_with_store": "ours_with_store",
    "tasks_group_variables_off": "quiet",
}
_OFF, _ON = "Variables off", "Variables on"


def run(scratch: Path, effort: Effort) -> Iterator[Row]:
    home = scratch / "airflow"
    home.mkdir(exist_ok=True)
    with open_place(POSTGRES, scratch) as place, local_bigquery() as bq:
        settings = {
            "AIRFLOW__CORE__DAGS_FOLDER": str(ROOT / "benchmarks" / "dags" / "run"),
            "AIRFLOW__CORE__SIMPLE_AUTH_MANAGER_ALL_ADMINS": "true",
            "AIRFLOW__DAG_PROCESSOR__MIN_FILE_PROCESS_INTERVAL": "86400",
            "AIRFLOW__DAG_PROCESSOR__REFRESH_INTERVAL": "86400",
            "DESTINATION__POSTGRES__CREDENTIALS": place.address,
            "PYTHONPATH": str(ROOT),
            "TMPDIR": str(scratch),
        }
        with airflow_servers(home, bq, free_port(), settings) as servers:
            api = AirflowApi(servers)
            api.wait_for_dags(len(_DATASETS))
            for dag_id in [*_DATASETS, "ours", "ours_with_store"]:  # the tables, and Python's compiled files
                api.run(dag_id, {"orders": 2})
            yield from _small(partial(_compare, api, place, effort, 2))
            yield from _large(partial(_compare, api, place, effort, LARGE))


def _small(compare: Callable[..., list[Series]]) -> Iterator[Row]:
    ours, theirs, stored = compare(["ours", "tasks_group_variables_off", "ours_with_store"], 80)
    yield compared("Small task", _OFF, ours, theirs, 1.1)
    yield compared("By Airflow's duration", _OFF, ours, theirs, None, "duration")._replace(cpu="")
    yield compared("With a package store", _OFF, stored, theirs, 1.1)
    again, asking = compare(["ours", "tasks_group"], 0)
    yield compared("Small task", _ON, again, asking, 0.25)
    yield limited("Its API calls", f"{_ON}: {max(asking['calls'])}", [*ours["calls"], *stored["calls"]], 10)


def _large(compare: Callable[..., list[Series]]) -> Iterator[Row]:
    ours, theirs = compare(["ours", "tasks_group_variables_off"], 70)
    yield compared("Large task", _OFF, ours, theirs, 0.9)
    again, asking = compare(["ours", "tasks_group"], 0, least=2)
    yield compared("Large task", _ON, again, asking, 1.0)


def _compare(
    api: AirflowApi, place: Place, effort: Effort, orders: int, dag_ids: list[str], seconds: float, least: int = 3
) -> list[Series]:
    sides = {dag_id: partial(api.run, dag_id, {"orders": orders}) for dag_id in dag_ids}
    results = effort.interleave(sides, seconds, least)
    counts = {place.count(_DATASETS[dag_id], NESTED_TABLES[-1]) for dag_id in dag_ids}
    require(counts == {8 * orders}, "every side to load every row")
    return list(results.values())
