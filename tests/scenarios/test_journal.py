"""The journal's own rules: whose turn it is, what it costs, and what becomes of damage."""

import json
import os
import signal
import tempfile

import dlt
import pyarrow as pa
import pytest
from dlt.common.destination.client import RunnableLoadJob
from dlt.destinations.adapters import bigquery_adapter
from dlt.pipeline.exceptions import PipelineStepFailed
from google.api_core import retry

from airflow_dlt_lineage import HealPolicy, UnhealableError, run_with_heal
from airflow_dlt_lineage.errors import BusyError
from airflow_dlt_lineage.runs import turn
from tests.scenarios.test_job_retries import connection_breaks
from tests.scenarios.test_retries import NESTED, TWO, batch, counting, ids
from tests.support.doomed import processes
from tests.support.faults import load_fails_at
from tests.support.shop import orders, shop
from tests.support.sites import only


def arrow(*numbers, **hints):
    return dlt.resource([pa.table({"id": numbers})], name="orders", **hints)


def freeze_before_the_job(site, frozen, time_to_live):
    tempfile.tempdir = tempfile.mkdtemp(dir=site.folder)  # another machine
    turn.TIME_TO_LIVE, original = time_to_live, RunnableLoadJob.run_managed

    def run_managed(job, *args):
        if job.job_file_info().table_name == "orders" and not frozen.is_set():
            frozen.set()
            os.kill(os.getpid(), signal.SIGSTOP)
        original(job, *args)

    RunnableLoadJob.run_managed = run_managed
    with pytest.raises(BusyError, match="taken over"):
        site.heal(arrow(2, 3), run_id="monday")


@pytest.fixture
def frozen(site):
    started = []

    def start(time_to_live):
        is_frozen = processes.Event()
        started.append(processes.Process(target=freeze_before_the_job, args=(site, is_frozen, time_to_live)))
        started[0].start()
        assert is_frozen.wait(120)
        return started[0]

    yield start
    for process in started:
        process.kill()


@only("postgres", "bigquery")
def test_a_writer_that_lost_its_turn_cannot_write_however_late_it_wakes(site, frozen):
    site.heal(arrow(1))
    first = frozen(1)

    site.heal(arrow(2, 3), worker="second", run_id="monday")
    while first.exitcode is None:
        os.kill(first.pid, signal.SIGCONT)
        first.join(0.5)

    assert (first.exitcode, ids(site)) == (0, [1, 2, 3])


@only("postgres")
@pytest.mark.parametrize(("name", "says"), [("shop", "is using pipeline shop"), ("other", "is loading table orders")])
def test_with_no_store_machines_take_turns_at_a_pipeline_and_at_a_table(site, frozen, name, says):
    frozen(600)
    with pytest.raises(BusyError, match=says):
        run_with_heal(site.pipeline("second", name), arrow(9), HealPolicy(max_wait_seconds=0))


@only("duckdb")
def test_half_a_load_that_another_pipeline_emptied_is_loaded_whole(site, caplog):
    with load_fails_at(NESTED):
        site.heal(batch(1, 2), run_id="monday")
    run_with_heal(site.pipeline("second", "other"), batch(9, write="replace"))

    site.heal(None)

    assert (ids(site), site.counts(TWO[1])) == ([1, 2, 9], [6])
    assert "Pipeline shop has an unfinished load in table orders" in caplog.text


@only("duckdb")
def test_rows_whose_ids_an_earlier_load_has_too_are_not_taken_back(site):
    def data():
        return shop([row | {"_dlt_id": "mine"} for row in orders([1], depth=1)])

    site.heal(data())
    with load_fails_at(NESTED):
        site.heal(data(), run_id="monday")

    with pytest.raises(UnhealableError, match="cannot be told from others"):
        site.heal(data(), worker="second", run_id="monday")
    site.heal(data(), run_id="monday")

    assert site.counts(*TWO) == [2, 4]


@only("duckdb")
def test_a_dataset_that_was_made_anew_gets_every_row_again(site):
    site.heal(counting(1))
    with load_fails_at(NESTED):
        site.heal(counting(2), run_id="monday")
    with site.pipeline("reader").sql_client() as client:
        client.drop_dataset()

    site.heal(counting(2), run_id="monday")

    assert ids(site) == [1, 2]


@only("duckdb")
@pytest.mark.parametrize(
    "name",
    [
        "schemas/*.json",
        "heal-stamp.json",
        "load/.version",
        "load/normalized/*/schema.json",
        "load/*/*/new_jobs/orders__*",
    ],
)
def test_a_damaged_file_in_the_workers_folder_costs_no_row(site, name):
    pipeline = site.pipeline()
    run_with_heal(pipeline, counting(1))
    with load_fails_at(NESTED):
        run_with_heal(pipeline, counting(3), run_id="monday")
    [path] = (site.folder / site.dataset / "first/shop").glob(name)
    path.write_bytes(path.read_bytes()[:3])

    run_with_heal(pipeline, counting(3), run_id="monday")

    assert (ids(site), site.counts(TWO[1])) == ([1, 2, 3], [6])


@only("duckdb")
def test_with_no_restoring_the_folders_cursor_goes_back_with_the_batch(site, monkeypatch):
    monkeypatch.setenv("RESTORE_FROM_DESTINATION", "false")
    site.heal(counting(1))
    with load_fails_at(NESTED):
        site.heal(counting(3))
    site.heal(counting(3), on_pending="set_aside_and_delete")
    site.heal(counting(4))
    assert ids(site) == [1, 2, 3, 4]


@only("duckdb")
def test_a_journal_in_a_newer_format_is_reported_and_left_alone(site):
    site.heal(batch(1))
    newer = json.dumps({"format_version": 3}).replace("{", "{{").replace("}", "}}").replace('"', "''")
    site.sql(f"UPDATE {{_dlt_journal}} SET document = replace('{newer}', '''', chr(34))")
    before = site.table("_dlt_journal")
    with pytest.raises(UnhealableError, match="Upgrade"):
        site.heal(batch(2))
    assert (site.table("_dlt_journal"), ids(site)) == (before, [1])


@only("postgres")
def test_parquet_on_a_connection_of_its_own_arrives_once(site):
    pytest.importorskip("adbc_driver_postgresql")
    site.heal(arrow(1), loader_file_format="parquet")
    with connection_breaks(r"^orders\..*parquet", after_the_work=True):
        site.heal(arrow(2), loader_file_format="parquet")
    assert ids(site) == [1, 2]


@only("bigquery")
@pytest.mark.parametrize(
    ("kind", "match"), [("load", r"\.orders$"), ("query", "INSERT INTO.*_dlt_loads"), ("patch", "_dlt_journal")]
)
def test_a_lost_answer_from_bigquery_doubles_nothing(site, bq, kind, match):
    site.heal(arrow(1))
    bq.fail(kind, match, answer_lost=True)
    site.heal(arrow(2), run_id="monday")
    assert (ids(site), site.counts("_dlt_loads")) == ([1, 2], [2])


@only("bigquery")
def test_streamed_rows_that_may_have_arrived_end_up_there_once(site, bq, monkeypatch):
    def data(number):
        return bigquery_adapter(dlt.resource([{"id": number}], name="orders"), insert_api="streaming")

    site.heal(data(1))
    bq.fail("stream", answer_lost=True)
    monkeypatch.setattr(retry.Retry, "__call__", lambda self, function, **options: function)  # the client gives up
    with pytest.raises(PipelineStepFailed):
        site.heal(data(2), run_id="monday")
    assert ids(site) == [1, 2]
    bq.streaming_buffer(f"{site.dataset}.orders", 0)
    site.heal(data(2), run_id="monday")

    assert ids(site) == [1, 2]


@only("bigquery")
def test_a_journal_grows_over_columns_and_shrinks_again(site, bq):
    def wide(count):
        return [dlt.resource([{"id": 1}], name=f"t{os.urandom(24).hex()}") for _ in range(count)]

    site.heal(wide(12))
    site.heal(wide(1))
    [journal] = (t for t in bq.client().list_tables(site.dataset) if t.table_id.startswith("_dlt_journal_shop"))
    descriptions = [bool(column.description) for column in bq.client().get_table(journal).schema]
    assert (descriptions[0], descriptions[-1], site.counts("_dlt_loads")) == (True, False, [2])


@only("bigquery")
def test_no_object_of_a_store_is_written_twice_and_one_that_stays_fails_no_run(site, bq, monkeypatch):
    from gcsfs import GCSFileSystem
    from google.oauth2.credentials import Credentials

    for name, value in bq.environ().items():
        monkeypatch.setenv(name, value)
    bq.configure(object_write_interval=600)
    monkeypatch.setattr("gcsfs.retry.is_retriable", lambda error: False)
    store = type(
        "Bucket", (), {"fs": GCSFileSystem(token=Credentials("stand-in"), endpoint_url=bq.url), "path": "store"}
    )
    with load_fails_at(NESTED):
        site.heal(batch(1), package_store=store, run_id="monday")
    site.heal(None, worker="second", package_store=store)
    assert (
        site.counts(*TWO),
        [r.error for r in bq.requests() if r.kind == "storage" and r.method not in ("GET", "DELETE") and r.failed],
    ) == ([1, 2], [])
