"""Clears, signals and timeouts."""

import signal
from datetime import UTC, datetime

import pytest

from tests.provider.helpers import IDS, ended, events, extractions, fail_one_try


@pytest.mark.parametrize(
    ("options", "ids"),
    [
        ({"disposition": "append"}, [1, 2]),
        ({"disposition": "replace"}, [1, 2]),
        ({"disposition": "merge"}, [1, 2]),
        ({"incremental": True}, [1, 2]),
    ],
    ids=["append", "replace", "merge", "incremental"],
)
def test_clearing_a_successful_task_extracts_again(airflow, load, select, options, ids):
    run = airflow.clear(load("default", events(1, 2, **options)), "load")

    assert (ended(run), extractions(run)) == (("success", 2), 1), run.log
    assert [number for (number,) in select(IDS)] == ids


def test_clearing_a_failed_task_loads_its_rows_once(airflow, load, select, bq):
    fail_one_try(bq, "events")
    run = load("no_retries", events(1, 2))
    assert (ended(run), run.tasks["load"].report["outcome"]) == (("failed", 1), "failed")

    run = airflow.clear(run, "load")

    assert (ended(run), select(IDS)) == (("success", 2), [(1,), (2,)]), run.log


def test_a_later_run_finishes_the_pending_package_and_then_extracts(load, select, bq):
    fail_one_try(bq, "events")
    load("no_retries", events(1))

    run = load("no_retries", events(2))

    assert (ended(run), select(IDS)) == (("success", 1), [(1,), (2,)]), run.log


def test_another_worker_finishes_the_package_from_the_store(airflow, load, select, bq, new_worker, tmp_path):
    fail_one_try(bq, "events")
    run = load("stored_no_retries", events(1, 2), store=str(tmp_path / "store"))
    new_worker()

    run = airflow.clear(run, "load")

    assert (ended(run), extractions(run), select(IDS)) == (("success", 2), 0, [(1,), (2,)]), run.log


def test_sigterm_cancels_the_job_and_the_retry_finishes_the_package(airflow, select, bq, dataset):
    bq.hold("load", "_events$")
    airflow.begin("trigger", "default", {"dataset": dataset, "source": events(1, 2)})
    held = bq.held(wait=120)

    airflow.process.send_signal(signal.SIGTERM)
    run = airflow.finish()

    assert held
    assert bq.cancelled() == held
    assert "The task was told to stop" in run.log
    assert (ended(run), extractions(run), select(IDS)) == (("success", 2), 1, [(1,), (2,)]), run.log


def test_execution_timeout_cancels_the_job_and_keeps_the_package(load, select, bq):
    load("default", events(1))
    bq.hold("load", "_events$")

    run = load("timeout", events(2))

    assert ended(run) == ("failed", 1)
    assert "AirflowTaskTimeout" in run.tasks["load"].report["error"]
    assert (len(bq.cancelled()), bq.held(), select(IDS)) == (1, [], [(1,)])
    assert ended(load("default", events(3))) == ("success", 1)
    assert select(IDS) == [(1,), (2,), (3,)]


def test_one_resource_is_reloaded_from_the_runs_conf(load, select):
    load("reloadable", {"function": "two", "number": 1})

    run = load("reloadable", {"function": "two", "number": 2}, reload="orders")

    assert ended(run) == ("success", 1), run.log
    assert (select("SELECT id FROM {0}.events"), select("SELECT id FROM {0}.orders")) == ([(1,)], [(2,)])


def test_reloading_one_data_interval_into_an_emptied_table_is_refused(load, select):
    source, day = {"function": "by_interval"}, datetime(2024, 5, 3, tzinfo=UTC)
    first = load("interval_reload", source, logical_date=day)
    before = select("SELECT COUNT(*) FROM {0}.visits")

    run = load("interval_reload", source, logical_date=day.replace(day=4))

    assert (ended(first), ended(run)) == (("success", 1), ("failed", 1))
    assert "only this run's data interval" in run.tasks["load"].report["refusals"][0]["cause"]
    assert select("SELECT COUNT(*) FROM {0}.visits") == before


def test_a_run_whose_conf_loads_another_intervals_batch_also_reads_its_own(load, select):
    def run(day, zip_type, **conf):
        source = {"function": "by_interval", "zip_type": zip_type}
        return ended(load("interval_remedy", source, logical_date=datetime(2024, 5, day, tzinfo=UTC), **conf))[0]

    assert (run(2, "bigint"), run(3, "text")) == ("success", "failed")
    assert run(4, "text", dlt_remedy={"name": "convert", "column": "visits.zip"}) == "success"
    assert sorted(at.day for (at,) in select("SELECT `at` FROM {0}.visits")) == [1, 2, 3]


def test_saving_the_load_info_does_not_refresh_what_was_just_loaded(load, select):
    run = load("refreshed_with_records", events(1, 2))

    assert (ended(run), select(IDS)) == (("success", 1), [(1,), (2,)]), run.log


def test_a_damaged_state_file_does_not_block_the_task(load, select, home):
    load("default", events(1, incremental=True))
    newest = max(home.rglob("*/state.json"), key=lambda path: (".restore" not in path.parts, path.stat().st_mtime))
    newest.write_bytes(newest.read_bytes()[:10])

    run = load("default", events(1, 2, incremental=True))

    assert (ended(run), select(IDS)) == (("success", 1), [(1,), (2,)]), run.log
    assert "The destination's copy is used instead" in run.log
