"""Limits, damage, wrong settings and connections, and what only BigQuery has."""

from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import dlt
import pytest
from airflow.sdk import Connection
from sqlalchemy.exc import NoSuchTableError

from airflow_dlt_lineage import HealPolicy
from airflow_dlt_lineage.cli.saved_plan import SavedPlan
from airflow_dlt_lineage.diagnosis import Kind
from airflow_dlt_lineage.errors import BusyError, SetupError
from airflow_dlt_lineage.loading.adopt.upgrade import other_dataset
from airflow_dlt_lineage.loading.dlt_compat import check
from airflow_dlt_lineage.loading.extract import limits
from airflow_dlt_lineage.loading.worker_folder import damaged_state
from airflow_dlt_lineage.model.attempt import Attempt
from airflow_dlt_lineage.model.schema import TableRef
from airflow_dlt_lineage.offline.dataset import open_dataset
from airflow_dlt_lineage.offline.undo import undo_run
from airflow_dlt_lineage.provider import compat
from airflow_dlt_lineage.provider.operators import connections, remedied_load
from airflow_dlt_lineage.provider.operators.targets import Targets
from airflow_dlt_lineage.runs.locks import held_on_this_machine
from airflow_dlt_lineage.runs.migrations.m2_journal import damaged_journal
from airflow_dlt_lineage.runs.store import Folder, check_version
from airflow_dlt_lineage.warehouses.bigquery import missed_writes, stages
from tests.support.orders import orders
from tests.support.sites import Site
from tests.support.tasks import Task, source
from tests.ui.message_examples.dlt_loads import loaded
from tests.ui.message_examples.dlt_runs import refusal

ORDERS = TableRef("raw", "orders")
SERVER = {"host": "db", "schema": "shop", "login": "loader"}
CONNECTIONS = {
    "empty": Connection(conn_id="empty", conn_type="postgres"),
    "shop": Connection(conn_id="shop", conn_type="postgres", **SERVER),
    "strict": Connection(conn_id="strict", conn_type="mysql", **SERVER, extra='{"ssl_mode": "REQUIRED"}'),
}


def examples(request):
    yield from loads(lambda *batches: loaded(request, *batches))
    yield from sources(lambda *batches: loaded(request, *batches))
    yield from stored(loaded(request))
    yield from commands(request, loaded(request))
    yield from bigquery(request)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(compat.BaseHook, "get_connection", connection)
        found = list(credentials())
    yield from found
    yield "What to do, for each kind of error that a warehouse gives", (f"{kind}: {kind.advice}" for kind in Kind)


def with_patch(change, *load):
    with pytest.MonkeyPatch.context() as patch:
        change(patch)
        return refusal(*load)


def loads(new):
    rows = [{"id": 1, "items": [1], "tags": [1]}]
    yield "Too many tables", with_patch(lambda p: p.setattr(limits, "MAX_TABLES", 2), new().heal, orders(rows))
    lossy = "LOAD__RAISE_ON_FAILED_JOBS"
    yield "A setting that loses rows", with_patch(lambda p: p.setenv(lossy, "false"), new().heal, orders(rows))
    moved = with_patch(
        lambda p: p.setattr(check, "_SET_ON_A_PIPELINE", ["_state_cache"]), check.require_known_dlt.__wrapped__
    )
    yield "An unknown dlt", moved.refusals[0].edited(lambda text: text.replace(dlt.__version__, "9.0.0"))
    yield "A package store that cannot be opened", refusal(Folder.at, "")

    def shop():
        parent = dlt.resource([[{"id": 1}]], name="orders")
        lines = dlt.transformer(lambda rows: rows, data_from=parent, name="lines")
        return dlt.source(lambda: [parent, lines], name="shop")()

    (site := new()).heal(shop())
    yield "A refresh of a transformer", refusal(site.heal, shop().with_resources("lines"), refresh="drop_data")


def sources(new):
    def failing(error):
        def read():
            yield [{"id": 1}]
            raise error

        return dlt.resource(read, name="visits")

    yield "The source lacks a table", refusal(new().heal, failing(NoSuchTableError("visits")))
    both = source(orders([{"id": 7}, {"id": 7}], write="upsert"), failing(ConnectionError("Connection reset by peer")))
    yield "A resource fails beside a refusal", refusal(new().heal, both, run_id="monday").refusals[-1]
    site = new(orders([{"id": 1}], write="append"))
    site.sql("CREATE UNIQUE INDEX one_id ON {orders} (id)")
    yield "The warehouse rejects the rows", refusal(site.heal, orders([{"id": 1}], write="append"))
    rows = iter([{"id": 1}])
    yield "A choice needs a used iterator", refusal(remedied_load._check, rows, [rows], refreshes=False)
    yield "A refresh was chosen for one resource", refusal(remedied_load._check, both, [], refreshes=True)


def commands(request, site):
    plan = SavedPlan(pipeline="shop", target="duckdb/raw", load_ids=["17"], sql=["ALTER TABLE …"], policy={})
    yield "A saved plan is out of date", refusal(plan.require_same, replace(plan, sql=[]))
    Task(site)("monday", orders([{"id": 1}]))
    request.getfixturevalue("monkeypatch").setenv("DESTINATION__DUCKDB__CREDENTIALS", site.address)
    with open_dataset("raw", "duckdb", "shop", HealPolicy()) as dataset, pytest.raises(SetupError) as wrong:
        undo_run(dataset, Attempt(run_id="mondy"), is_confirmed=False)
    yield "A command is given a wrong name", wrong.value
    name = "working directory /var/dlt/shop"
    with held_on_this_machine(name, 0), pytest.raises(BusyError) as busy, held_on_this_machine(name, 0.1):
        pass
    yield "Another run is in the way", busy.value


def stored(site):
    site.heal(orders([{"id": 1}]))
    site.sql("UPDATE {_dlt_heads} SET notes = 'x'")
    yield "The head is damaged", refusal(site.heal, orders([{"id": 2}]))
    yield "dlt's state is damaged", damaged_state(Path("/var/dlt/shop"))
    yield "An old journal is damaged", damaged_journal(TableRef("raw", "_dlt_journal"), ValueError())
    yield "A newer release has stored a batch", refusal(check_version, {"format_version": 99}, "batch.json")
    yield "An old load is for another dataset", other_dataset("shop", "postgres/db/raw_eu", "postgres/db/raw_us")


def bigquery(request):
    site = Site("bigquery", request.getfixturevalue("bq").url, request.getfixturevalue("tmp_path"))
    site.heal(orders([{"id": 1}]))
    [notice] = site.heal(orders([{"id": 2}], {"id": {"cluster": True}})).notices
    yield "A new cluster hint", replace(notice, table=str(ORDERS))
    account = "serviceAccount:loader@shop.iam.gserviceaccount.com"
    yield "A stage cannot get a row access policy", stages.unguarded_stage(ORDERS, "raw", account)
    kept = TableRef("raw", f"{missed_writes.BACKUP_PREFIX}orders_before_1772323200000")
    yield "A conversion has missed a write", missed_writes.missed(ORDERS, kept, "")
    yield "A conversion cannot be checked", missed_writes.unchecked(ORDERS, "400 Invalid snapshot time.", "")


def connection(conn_id):
    if conn_id not in CONNECTIONS:
        raise compat.AirflowNotFoundException(conn_id)
    return CONNECTIONS[conn_id]


def credentials():
    for title, kind, conn_id in [
        ("There is no such connection", "postgres", "shpo"),
        ("A connection is incomplete", "postgres", "empty"),
        ("A connection names no file", "duckdb", "empty"),
        ("A connection is of another type", "sqlalchemy", "shop"),
        ("A connection has an option that the driver lacks", "sqlalchemy", "strict"),
        ("conn_id is set for BigQuery", "bigquery", "shop"),
    ]:
        yield title, refusal(connections.database, kind, conn_id)
    for title, field in (("A source's connection lacks a field", "password"), ("There is no such field", "pasword")):
        yield title, refusal(connections.source_arguments, {"token": f"shop:{field}"})
    unset = dict.fromkeys(("conn_id", "gcp_conn_id", "project_id", "location", "impersonation_chain"))
    for title, arguments in [
        ("Credentials are given twice", {"destination": dlt.destinations.duckdb("shop.duckdb"), "conn_id": "shop"}),
        ("Impersonation with no connection", {"destination": "bigquery", "impersonation_chain": "loader"}),
    ]:
        yield title, refusal(getattr, Targets(SimpleNamespace(**unset | arguments)), "destination")
