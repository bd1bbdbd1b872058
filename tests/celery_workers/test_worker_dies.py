"""Airflow's CeleryExecutor on Redis and PostgreSQL, with two workers that share only a package store."""

import subprocess
import sys
from contextlib import ExitStack, closing
from pathlib import Path

import psycopg2

from demo.local_airflow import ROOT, environment
from tests.support.servers import free_port, kill_tree, postgres_server, redis_server, running, wait_for
from tests.support.shop import TABLES, orders, shop
from tests.support.sites import only

AIRFLOW = [sys.executable, "-m", "airflow"]
WORKER = ["celery", "worker", "--skip-serve-logs", "--without-mingle", "--without-gossip", "--concurrency", "1"]


@only("bigquery")
def test_a_load_that_dies_on_one_worker_is_finished_on_the_other(site, bq, tmp_path):
    site.plain(shop(orders([1], depth=2)))
    bq.hold("load", f"_{TABLES[2]}$")
    port = free_port()
    with ExitStack() as stack:
        database = stack.enter_context(postgres_server())
        environ = environment(tmp_path / "home", bq) | {
            "AIRFLOW__CORE__DAGS_FOLDER": str(Path(__file__).parent / "dags"),
            "AIRFLOW__CORE__EXECUTOR": "CeleryExecutor",
            "AIRFLOW__CORE__EXECUTION_API_SERVER_URL": f"http://127.0.0.1:{port}/execution/",
            "AIRFLOW__DATABASE__SQL_ALCHEMY_CONN": database.replace("postgresql", "postgresql+psycopg2"),
            "AIRFLOW__CELERY__BROKER_URL": stack.enter_context(redis_server(tmp_path)),
            "AIRFLOW__CELERY__SYNC_PARALLELISM": "1",
            "AIRFLOW__CELERY__OPERATION_TIMEOUT": "60",
            "AIRFLOW__API_AUTH__JWT_SECRET": "a-secret-that-only-this-test-knows-" * 2,
            "AIRFLOW__SCHEDULER__TASK_INSTANCE_HEARTBEAT_TIMEOUT": "30",
            "AIRFLOW__SCHEDULER__TASK_INSTANCE_HEARTBEAT_TIMEOUT_DETECTION_INTERVAL": "2",
            "AIRFLOW__DLT_LINEAGE__PACKAGE_STORE": str(tmp_path / "store"),
            "C_FORCE_ROOT": "1",
            "DATASET": site.dataset,
            "EXTRACTIONS": str(tmp_path / "extractions"),
            "PYTHONPATH": str(ROOT),
        }

        def start(name, *arguments):
            own = environ | {"DLT_DATA_DIR": str(tmp_path / name)}
            return stack.enter_context(running([*AIRFLOW, *arguments], tmp_path / f"{name}.log", env=own))

        def start_worker(name):
            return start(name, *WORKER, "--celery-hostname", name, "--pid", str(tmp_path / f"{name}.pid"))

        def ended():
            with closing(psycopg2.connect(database)) as connection, connection.cursor() as cursor:
                cursor.execute("SELECT state, try_number FROM task_instance WHERE state IN ('success', 'failed')")
                return cursor.fetchone()

        for command in (["db", "migrate"], ["dags", "reserialize"]):
            subprocess.run([*AIRFLOW, *command], env=environ, check=True, capture_output=True)
        start("api", "api-server", "--apps", "execution", "--host", "127.0.0.1", "--port", str(port))
        wait_for("the API server", lambda: "Uvicorn running" in (tmp_path / "api.log").read_text())
        first = start_worker("first")
        start("scheduler", "scheduler", "--skip-serve-logs")

        wait_for("half a stage", bq.held)
        assert site.counts(*TABLES[:2]) == [1, 2]
        kill_tree(first)
        bq.client().cancel_job(bq.held()[0])
        start_worker("second")
        assert wait_for("the task's end", ended) == ("success", 2)

    assert (tmp_path / "extractions").read_text().split() == [str(tmp_path / "first")]
    assert list((tmp_path / "second").rglob("package_completed.json"))
    twin = site.twin().plain(*(shop(orders(ids, depth=2), root_key=True) for ids in ([1], [2, 3])))
    assert site.rows(*TABLES[:3]) == twin.rows(*TABLES[:3])
