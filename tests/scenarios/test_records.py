"""The lease, the head and the records of runs, and what becomes of damage to them or to a worker's folder."""

import os
import signal
import tempfile
from pathlib import Path

import dlt
import pyarrow as pa
import pytest
from dlt.common.destination.client import RunnableLoadJob

from airflow_dlt_lineage import HealPolicy, UnhealableError, run_with_heal
from airflow_dlt_lineage.errors import BusyError
from airflow_dlt_lineage.runs import lease
from tests.scenarios.test_retries import TWO, batch, counting, ids
from tests.support.doomed import processes
from tests.support.faults import NESTED, connection_breaks, load_fails_at, publish_fails
from tests.support.sites import only


def arrow(*numbers, **hints):
    return dlt.resource([pa.table({"id": numbers})], name="orders", **hints)


def freeze_before_the_job(site, frozen):
    tempfile.tempdir = tempfile.mkdtemp(dir=site.folder)  # another machine
    original = RunnableLoadJob.run_managed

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

    def start():
        is_frozen = processes.Event()
        started.append(processes.Process(target=freeze_before_the_job, args=(site, is_frozen)))
        started[0].start()
        assert is_frozen.wait(120)
        return started[0]

    yield start
    for process in started:
        process.kill()


@only("postgres", "bigquery")
def test_a_writer_that_lost_its_lease_cannot_publish_however_late_it_wakes(site, frozen, monkeypatch):
    site.heal(arrow(1))
    first = frozen()
    monkeypatch.setattr(lease, "TIME_TO_LIVE", 1)

    site.heal(arrow(2, 3), worker="second", run_id="monday")
    while first.exitcode is None:
        os.kill(first.pid, signal.SIGCONT)
        first.join(0.5)

    assert (first.exitcode, ids(site)) == (0, [1, 2, 3])


@only("postgres")
def test_machines_wait_for_each_other_at_a_pipeline_but_not_at_a_table(site, frozen):
    frozen()
    with pytest.raises(BusyError, match="is using pipeline shop"):
        run_with_heal(site.pipeline("second"), arrow(8), HealPolicy(max_wait_seconds=0))
    run_with_heal(site.pipeline("second", "other"), arrow(9), HealPolicy(max_wait_seconds=0))
    assert ids(site) == [9]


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
        "state.json",
        "heal-folder.json",
        "load/.version",
        "waiting-*/*/batch.json",
        "waiting-*/*/state.json",
        "waiting-*/*/load/normalized/*/schema.json",
        "waiting-*/*/load/*/*/new_jobs/orders__*",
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
    site.heal(counting(3), on_pending="set_aside")
    site.heal(counting(4))
    assert ids(site) == [1, 2, 3, 4]


@only("postgres")
def test_parquet_on_a_connection_of_its_own_arrives_once(site):
    pytest.importorskip("adbc_driver_postgresql")
    site.heal(arrow(1), loader_file_format="parquet")
    with connection_breaks(r"^orders\..*parquet", after_the_work=True):
        site.heal(arrow(2), loader_file_format="parquet")
    assert ids(site) == [1, 2]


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


def test_a_run_is_recorded_in_plain_rows(site):
    site.heal(counting(2), run_id="monday")
    site.heal(counting(5), run_id="tuesday")
    columns = '"run_id", "event", "table_name", "row_count", "cursor_column", "cursor_from", "cursor_to"'
    assert [tuple(row) for row in site.sql(f'SELECT {columns} FROM {{_dlt_runs}} ORDER BY "sequence"')] == [
        ("monday", "published", "orders", 2, "id", None, "2"),
        ("tuesday", "published", "orders", 3, "id", "2", "5"),
    ]


@only("duckdb")
def test_a_head_in_a_newer_format_is_reported_and_left_alone(site):
    site.heal(batch(1))
    site.sql("UPDATE {_dlt_heads} SET format_version = 99")
    before = site.table("_dlt_heads")
    with pytest.raises(UnhealableError, match="Upgrade"):
        site.heal(batch(2))
    assert (site.table("_dlt_heads"), ids(site)) == (before, [1])


@only("duckdb")
@pytest.mark.parametrize("tables", [["_dlt_runs"], ["_dlt_heads"], ["_dlt_runs", "_dlt_heads"]], ids="+".join)
@pytest.mark.parametrize("when", ["before", "after"])
def test_dropping_our_tables_doubles_and_loses_no_row(site, tables, when):
    site.heal(counting(1))
    with publish_fails(when):
        site.heal(counting(2), run_id="monday")
    for table in tables:
        site.sql(f"DROP TABLE {{{table}}}")
    site.heal(counting(3), run_id="tuesday")
    assert (ids(site), site.counts(TWO[1])) == ([1, 2, 3], [6])


@only("duckdb")
@pytest.mark.parametrize("on_pending", ["finish", "trust"])
def test_after_a_restore_the_cursor_is_the_datasets_and_not_the_workers(site, on_pending):
    site.heal(counting(1))
    backup = Path(site.address).read_bytes()
    site.heal(counting(2))
    with load_fails_at(NESTED):
        site.heal(counting(3))
    Path(site.address).write_bytes(backup)
    site.heal(counting(4), on_pending=on_pending)
    assert (ids(site), site.counts(TWO[1])) == ([1, 2, 3, 4], [8])


@only("bigquery")
def test_our_tables_outlast_the_datasets_default_expiry(site, bq):
    client = bq.client()
    dataset = client.create_dataset(site.dataset)
    dataset.default_table_expiration_ms = dataset.default_partition_expiration_ms = 3_600_000
    client.update_dataset(dataset, ["default_table_expiration_ms", "default_partition_expiration_ms"])
    site.heal(batch(1))
    tables = [client.get_table(table) for table in client.list_tables(site.dataset)]
    ours = [table for table in tables if table.table_id.startswith(("_dlt_runs", "_dlt_head", "_dlt_lease"))]
    assert [(table.expires, bool(table.num_rows and table.time_partitioning)) for table in ours] == [(None, False)] * 3
