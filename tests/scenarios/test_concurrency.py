"""Several runs at once, and runs that are told to stop."""

import os
import signal
import tempfile

import pytest

from airflow_dlt_lineage import run_with_heal
from tests.support.doomed import processes
from tests.support.shop import TABLES, orders, shop
from tests.support.sites import only

THREE = TABLES[:3]


def merge(i):
    return shop(orders([i], "b", 2), "delete-insert")


def load(site, i, name, store, barrier):
    os.environ["TMPDIR"] = str(site.folder / f"tmp{i}")  # another machine: no file lock is shared
    os.mkdir(os.environ["TMPDIR"])
    tempfile.tempdir = None
    barrier.wait()
    run_with_heal(site.pipeline(f"worker{i}", name), merge(i), package_store=store)


@only("bigquery", "postgres")
@pytest.mark.parametrize("names", [["shop"] * 3, ["shop", "north", "south"]], ids=["one-pipeline", "three-pipelines"])
def test_runs_that_heal_and_merge_one_table_at_once_all_succeed(site, tmp_path, names):
    site.plain(shop(orders([0, 1, 2, 3], depth=2)))
    barrier = processes.Barrier(len(names))
    runs = [
        processes.Process(target=load, args=(site, i, name, tmp_path / "store", barrier))
        for i, name in enumerate(names)
    ]
    for run in runs:
        run.start()
    for run in runs:
        run.join()

    assert [run.exitcode for run in runs] == [0, 0, 0]
    twin = site.twin().plain(shop(orders([0, 1, 2, 3], depth=2), root_key=True), *map(merge, range(3)))
    assert site.rows(*THREE) == twin.rows(*THREE)


def load_until_terminated(site):
    signal.signal(signal.SIGTERM, lambda *_: (_ for _ in ()).throw(SystemExit(7)))
    site.heal(merge(1))


@only("bigquery")
@pytest.mark.parametrize(
    ("kind", "match"),
    [("query", "^UPDATE"), ("load", "_orders$")],
    ids=["backfill", "load"],
)
def test_sigterm_cancels_the_running_job_and_keeps_the_package(site, bq, kind, match):
    site.plain(shop(orders([1, 2], depth=2)))
    bq.hold(kind, match)
    run = processes.Process(target=load_until_terminated, args=(site,))
    run.start()
    held = bq.held(wait=120)
    run.terminate()
    run.join()

    assert (run.exitcode, bq.cancelled()) == (7, held)
    site.heal(None)
    assert site.rows(*THREE) == site.twin().plain(shop(orders([1, 2], depth=2), root_key=True), merge(1)).rows(*THREE)


@only("bigquery")
def test_sigterm_in_the_middle_of_a_merge_leaves_the_old_rows_or_the_new(site, bq):
    before = site.plain(shop(orders([1, 2], depth=2), root_key=True)).rows(*THREE)
    bq.hold("query", "BEGIN TRANSACTION", statements=8)
    run = processes.Process(target=load_until_terminated, args=(site,))
    run.start()
    held = bq.held(wait=120)
    run.terminate()
    run.join()

    assert (run.exitcode, bq.cancelled(), site.rows(*THREE)) == (7, held, before)
    site.heal(None, worker="second")
    assert site.rows(*THREE) == site.twin().plain(shop(orders([1, 2], depth=2), root_key=True), merge(1)).rows(*THREE)


def merge_as(site, name):
    run_with_heal(site.pipeline(name, name), merge(7))


@only("bigquery")
def test_two_pipelines_that_merge_one_new_key_at_once_leave_it_once(site, bq):
    site.plain(merge(1))
    bq.hold("query", "BEGIN TRANSACTION", statements=12)
    first, second = (processes.Process(target=merge_as, args=(site, name)) for name in ("north", "south"))
    first.start()
    assert bq.held(wait=120)
    second.start()
    while second.is_alive() and not any("concurrent update" in (request.error or "") for request in bq.requests()):
        second.join(0.2)
    bq.release()
    for run in (first, second):
        run.join()

    assert ((first.exitcode, second.exitcode), site.counts(*THREE)) == ((0, 0), [2, 4, 8])
