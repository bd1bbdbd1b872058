"""Work that is repeated, here or on another worker, appends no row twice."""

import logging

import dlt
import pyarrow as pa
import pytest
from dlt.pipeline.exceptions import PipelineStepFailed

from airflow_dlt_lineage import UnhealableError, run_with_heal
from tests.support.tasks import Task, events, source
from tests.unstaged.conftest import on


def interrupted(lake, data, table, *, after_writing=False, **options):
    with lake.failing(table, after_writing=after_writing), pytest.raises(PipelineStepFailed):
        lake.load(data, **options)
    return lake.pipeline().list_normalized_load_packages()[0]


def test_a_repeated_run_id_loads_nothing_on_another_worker(lake, caplog):
    caplog.set_level(logging.INFO)
    first = lake.load(lake.orders([1, 2], nested=False), run_id="a")
    assert caplog.text.count("tables are not healed") == 1
    lake.load(lake.orders([3], nested=False), run_id="b", worker="second")
    again = lake.load(lake.orders([1, 2], nested=False), run_id="a", worker="third")
    lake.load(lake.orders([3], nested=False), run_id="b")
    assert (lake.count(), again.load_ids) == (3, first.load_ids)


@on("sqlite", "ducklake")
def test_a_cleared_task_does_not_append_again_on_another_worker(lake):
    task = Task(lake)
    task("monday", lake.orders([1, 2]))
    assert "has appended the rows of `orders`" in str(task("monday", lake.orders([1, 2]), worker="second").notices[0])
    task("tuesday", lake.orders([3]), worker="second")
    assert lake.counts() == [3, 6, 6]


@on("sqlite")
def test_a_refresh_does_not_empty_a_table_for_one_interval(lake):
    task = Task(lake)
    task("monday", source(events([1], "interval")), on=1, refresh="drop_resources")
    with pytest.raises(UnhealableError, match="only this run's data interval"):
        task("tuesday", source(events([2], "interval")), on=2, refresh="drop_resources")
    task("wednesday", source(events([3], "interval")), on=3)
    assert lake.count("events") == 2


def test_a_half_done_append_is_refused_on_another_worker_until_its_rows_are_deleted(lake):
    lake.load(lake.orders([1]), run_id="a")
    load_id = interrupted(lake, lake.orders([2, 3]), "orders__items", run_id="b")
    with pytest.raises(UnhealableError, match=f"load {load_id} .* appended 2 rows") as caught:
        lake.load(lake.orders([2, 3]), run_id="b", worker="second")
    assert lake.counts() == [3, 2, 2]
    if lake.kind == "delta":
        lake.delta("orders").delete(f"_dlt_load_id = '{load_id}'")
    else:
        lake.sql(*caught.value.refusals[0].sql)
    lake.load(lake.orders([2, 3]), run_id="b", worker="second")
    lake.load(lake.orders([4]), run_id="c")  # where the first try's package still waits
    assert lake.counts() == [4, 8, 8]


@on("sqlite", "ducklake", "delta")
def test_the_same_worker_finishes_a_half_done_append(lake):
    interrupted(lake, lake.orders([1, 2]), "orders__items", run_id="a")
    lake.load(lake.orders([1, 2]), run_id="a")
    assert lake.counts() == [2, 4, 4]


def test_an_append_whose_answer_was_lost_is_not_repeated(lake):
    losing = lake.failing("orders__items", after_writing=True, error=ConnectionError, times=1)
    with losing, pytest.raises(UnhealableError, match="may or may not have arrived") as caught:
        lake.load(lake.orders([1, 2]), run_id="a")
    assert lake.count("orders__items") == 4
    if lake.kind != "delta":
        lake.sql(*caught.value.refusals[0].sql)
        with pytest.raises(UnhealableError):  # going on would leave out the rows that were deleted
            lake.load(None)
        lake.load(lake.orders([1, 2]), run_id="a", on_pending="set_aside")
        assert lake.counts() == [2, 4, 4]


@on("sqlite", "ducklake")
@pytest.mark.parametrize("write", ["merge", "replace"])
def test_a_merge_or_replace_whose_answer_was_lost_starts_again(lake, write):
    with lake.failing("orders__items", after_writing=True, error=ConnectionError, times=1):
        lake.load([lake.orders([1, 2], write), lake.orders([1], name="log", nested=False)])
    assert [*lake.counts(), lake.count("log")] == [2, 4, 4, 1]


@on("sqlite", "ducklake")
def test_arrow_rows_of_a_half_done_append_are_left_to_a_person(lake):
    def rows():
        return dlt.resource([pa.table({"id": [1, 2]})], name="orders")

    load_id = interrupted(lake, rows(), "orders", run_id="a")
    with pytest.raises(UnhealableError, match=f"load {load_id} .* did not finish"):
        lake.load(rows(), run_id="a", worker="second")
    lake.load(rows(), run_id="a", worker="second", on_pending="trust")
    lake.load(rows(), run_id="b", worker="second")
    assert lake.count() == 4


@on("sqlite", "ducklake")
def test_a_waiting_load_whose_cursor_another_worker_has_passed_is_refused(lake):
    def orders(*ids):
        return lake.orders(ids, nested=False, incremental=dlt.sources.incremental("id"))

    lake.load(orders(1), run_id="a")
    interrupted(lake, orders(1, 2), "orders", run_id="b")
    lake.load(orders(1, 2, 3), run_id="c", worker="second")
    with pytest.raises(UnhealableError, match="another worker has since finished"):
        lake.load(orders(1, 2, 3, 4), run_id="d")
    lake.load(orders(1, 2, 3, 4), run_id="d", on_pending="set_aside")
    assert lake.count() == 4


@on("sqlite", "ducklake")
def test_a_source_that_was_loaded_before_another_failed_is_not_appended_again(lake):
    def sources():
        return [dlt.source(lambda n=n: lake.orders([1], name=n, nested=False), name=n)() for n in ("orders", "refunds")]

    interrupted(lake, sources(), "refunds", run_id="a")
    lake.load(sources(), run_id="a", worker="second")
    assert (lake.count(), lake.count("refunds")) == (1, 1)


def test_a_destination_with_no_tables_is_loaded(tmp_path):
    seen = []
    sink = dlt.destination(lambda items, table: seen.extend(items), name="sink", batch_size=10)
    run_with_heal(dlt.pipeline("shop", str(tmp_path), destination=sink), [{"id": 1}], table_name="orders", run_id="a")
    assert seen == [{"id": 1}]


def _since(*times):
    rows = [{"id": number, "at": at} for number, at in enumerate(times)]
    return dlt.resource([rows], name="events", incremental=dlt.sources.incremental("at"))


@pytest.fixture
def sqlite(tmp_path):
    destination = dlt.destinations.sqlalchemy(f"sqlite:///{tmp_path}/main.db")
    return dlt.pipeline("shop", str(tmp_path), destination=destination, dataset_name="main")


def test_a_rerun_that_is_to_replace_what_a_cursor_appended_is_refused(sqlite):
    run_with_heal(sqlite, _since(1), run_id="monday")
    with pytest.raises(UnhealableError, match="cannot be replaced"):
        run_with_heal(sqlite, _since(1, 2), run_id="monday", on_rerun="replace")


def test_a_time_in_the_future_is_refused_and_does_not_move_the_cursor(sqlite):
    with pytest.raises(UnhealableError, match="2200-01-01"):
        run_with_heal(sqlite, _since("2020-01-01", "2200-01-01"))
    run_with_heal(sqlite, _since("2020-01-01", "2021-01-01"))
    with sqlite.sql_client() as client:
        assert len(client.execute_sql("SELECT id FROM events")) == 2
