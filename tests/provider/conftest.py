"""One Airflow, in a child process, for the tests of this folder. Every task in them is a real task run."""

import json
import shutil
import sqlite3
import uuid
from contextlib import closing
from pathlib import Path

import pytest

from demo.connection import google_connection
from demo.local_airflow import local_airflow
from tests.provider.page_support import Server, Shop
from tests.support.sites import Site

DAGS = Path(__file__).parent / "dags"
SHOP = {"host": "shop.example", "login": "ann", "password": "p@ss/word-7Qx", "extra": {"token": "tok-91Zk-secret"}}


@pytest.fixture(scope="session")
def home(tmp_path_factory):
    return tmp_path_factory.mktemp("airflow")


@pytest.fixture(scope="session")
def _airflow(home, _stand_in):
    environ = {
        "AIRFLOW_CONN_OTHER": google_connection(_stand_in, "other"),
        "AIRFLOW_CONN_DUCK": json.dumps({"conn_type": "generic", "host": str(home / "warehouse.duckdb")}),
        "DESTINATION__FILESYSTEM__BUCKET_URL": str(home / "lake"),
        "PYTHONPATH": str(DAGS),
    }
    with local_airflow(home, _stand_in, **environ) as airflow:
        airflow.call("add_connection", "shop", conn_type="postgres", schema="sales", **SHOP)
        airflow.call("parse", str(DAGS / "cases.py"))
        with closing(sqlite3.connect(home / "airflow.db")) as database:
            database.execute("VACUUM INTO ?", [str(home / "migrated.db")])
        yield airflow


@pytest.fixture
def airflow(_airflow, bq):
    return _airflow


@pytest.fixture(scope="session")
def another_airflow(home, _airflow, _stand_in, tmp_path_factory):
    """Starts an Airflow with other settings, or for DAGs that change its process."""

    def start(**environ):
        other = tmp_path_factory.mktemp("airflow")
        shutil.copy(home / "migrated.db", other / "airflow.db")
        return local_airflow(other, _stand_in, PYTHONPATH=str(DAGS), **environ)

    return start


@pytest.fixture
def dataset():
    return f"d{uuid.uuid4().hex[:8]}"


@pytest.fixture
def load(airflow, dataset):
    """Runs a DAG of ``cases.py`` on the test's dataset."""

    def run(dag_id, source, *, logical_date=None, **conf):
        return airflow.trigger(dag_id, {"dataset": dataset, "source": source, **conf}, logical_date=logical_date)

    return run


@pytest.fixture
def select(bq, dataset):
    return lambda sql: [tuple(row.values()) for row in bq.client().query_and_wait(sql.format(dataset))]


@pytest.fixture
def new_worker(airflow, home, tmp_path):
    """Gives the next try an empty disk."""
    yield lambda: airflow.call("setenv", DLT_DATA_DIR=str(tmp_path / uuid.uuid4().hex))
    airflow.call("setenv", DLT_DATA_DIR=str(home / "dlt"))


@pytest.fixture(scope="session")
def _server(_airflow):
    _airflow.call("parse", str(DAGS / "page_cases.py"))
    return Server(_airflow, _airflow.call("evaluate", "tests.provider.api_server:start"))


@pytest.fixture
def server(_server, airflow):
    return _server


@pytest.fixture
def shop(server, request, home, tmp_path):
    """On DuckDB, unless the test names a warehouse."""
    kind = getattr(request, "param", "duckdb")
    address = str(home / "warehouse.duckdb") if kind == "duckdb" else request.getfixturevalue("bq").url
    if kind == "postgres":
        address = request.getfixturevalue("postgres_url")
        server.airflow.call("setenv", AIRFLOW_CONN_PAGE_PG=address)
    return Shop(server.airflow, Site(kind, address, tmp_path))
