"""A run that deals with one data interval leaves no other interval missing unnoticed, with or without Airflow."""

from datetime import UTC, datetime

import dlt
import pytest

from airflow_dlt_lineage import HealPolicy, UnhealableError
from airflow_dlt_lineage.loading.target import Target
from airflow_dlt_lineage.model.schema import TableRef
from airflow_dlt_lineage.runs.overview import overview
from tests.support.sites import only
from tests.support.tasks import Task, day, events, source, stored

CONVERT = HealPolicy(convert_columns=["orders.zip"])


def orders(at, zip_code):
    """An order for each time, whose id is its day. A text is refused once the column holds numbers."""
    cursor = dlt.sources.incremental("at", datetime(2026, 1, 1, tzinfo=UTC), allow_external_schedulers=True)
    columns = {"zip": {"data_type": "text" if isinstance(zip_code, str) else "bigint"}}
    rows = [{"id": time.day, "at": time, "zip": zip_code} for time in (at if isinstance(at, list) else [at])]
    return dlt.resource(rows, name="orders", primary_key="id", columns=columns, incremental=cursor)


@pytest.fixture(params=["task", "script"])
def load(request, site, monkeypatch):
    """Loads a day under a run id of its own."""
    task, runs = Task(site), iter(range(100))

    def in_a_task(number, zip_code, **options):
        return task(f"run{next(runs)}", source(orders(day(number, 12), zip_code)), on=number, **options)

    def in_a_script(number, zip_code, **options):
        monkeypatch.setenv("DLT_INTERVAL_START", f"2026-03-0{number}T00:00:00Z")
        monkeypatch.setenv("DLT_INTERVAL_END", f"2026-03-0{number + 1}T00:00:00Z")
        return site.heal(source(orders(datetime(2026, 3, number, 12, tzinfo=UTC), zip_code)), **options)

    return in_a_task if request.param == "task" else in_a_script


def refused(run, *args, **options):
    with pytest.raises(UnhealableError) as raised:
        run(*args, **options)
    return raised.value


def ids(site):
    return sorted(row["id"] for row in site.table("orders"))


def status(site):
    with Target(site.pipeline("reader"), HealPolicy()) as target:
        warehouse = target.warehouse
        [found] = overview(warehouse, TableRef(target.dataset, "_dlt_runs"))
    return found


def test_each_refused_interval_is_kept_and_blocks_no_other(site, load):
    load(1, 1)
    refused(load, 2, "2"), refused(load, 3, "3")
    load(4, 4)
    assert ids(site) == [1, 4]
    load(5, "5", policy=CONVERT)
    assert (ids(site), status(site).refusals) == ([1, 2, 3, 4, 5], [])


@only("duckdb")
def test_a_corrected_interval_takes_the_place_of_its_refused_batch(site, load):
    load(1, 1)
    refused(load, 2, "2")
    load(2, 2)
    load(3, "3", policy=CONVERT)
    assert ids(site) == [1, 2, 3]


@only("duckdb")
def test_a_refresh_of_one_interval_is_neither_offered_nor_run(site, load):
    load(1, 1)
    error = refused(load, 2, "2")
    assert "refresh" not in [remedy.name for remedy in error.remedies]
    assert "with the whole range" in str(error)
    assert refused(load, 2, "2", refresh="drop_resources").refusals[0].code == "refresh_of_one_interval"
    assert ids(site) == [1]


@only("duckdb")
def test_a_refresh_of_a_range_that_the_source_sets_is_run(site, load):
    load(1, 1)
    dlt.current.interval.set((datetime(2026, 1, 1, tzinfo=UTC), datetime(2026, 4, 1, tzinfo=UTC)))
    try:
        site.heal(source(orders(datetime(2026, 3, 9, tzinfo=UTC), "9")), refresh="drop_resources")
    finally:
        dlt.current.interval.set(None)
    assert ids(site) == [9]


def whole_range(make_source):
    def reload():
        dlt.current.interval.set((day(1), day(4)))
        return make_source()

    return reload


@pytest.mark.parametrize("worker", ["first", "second"])
@pytest.mark.parametrize("is_cleared", [False, True], ids=["left red", "cleared"])
def test_a_refused_interval_is_not_added_to_a_reload_of_the_whole_range(site, worker, is_cleared):
    task, everything = Task(site), whole_range(lambda: source(orders([day(n, 12) for n in (1, 2, 3)], "a")))
    task("monday", source(orders(day(1, 12), 1)), on=1)
    refused(task, "tuesday", source(orders(day(2, 12), "a")), on=2)
    task("reload", everything, on=3, refresh="drop_resources", worker=worker)
    runs = [task("tuesday", source(orders(day(2, 12), "a")), on=2)] if is_cleared else []
    runs += [task("thursday", source(orders(day(4, 12), "a")), on=4)]
    told = [notice.kind for run in runs for notice in run.notices]
    assert (ids(site), told, status(site).refusals) == ([1, 2, 3, 4], ["not_reloaded"], [])


@only("duckdb")
@pytest.mark.parametrize(
    ("rows", "key", "expected"),
    [
        ([(2, 2, "b")], "id", "1a 2a"),
        ([(2, 2, "a")], None, "1a 2a"),
        ([(3, 3, "a")], "id", "1a 2a 3a"),
        ([(2, 2, "a"), (9, 2, "a")], "id", None),
        ([(9, 2, "a")], None, None),
    ],
    ids=["all there", "all there, no key", "none there", "some there", "cannot tell"],
)
def test_an_interval_inside_a_reloaded_range_doubles_no_row_and_loses_none(site, rows, key, expected):
    def read(*found):
        return source(events(found, "interval", primary_key=key))

    task = Task(site)
    task("monday", read(1), on=1)
    task("reload", whole_range(lambda: read(1, 2)), on=9, refresh="drop_resources")
    if expected:
        task("backfill", read(*rows), on=rows[0][1])
    else:
        assert "Adding them would duplicate those" in str(refused(task, "backfill", read(*rows), on=2))
    assert stored(site) == (expected or "1a 2a")


def test_an_interval_that_another_sets_aside_is_reported_until_it_is_loaded(site, load):
    load(1, 1)
    refused(load, 2, "2"), refused(load, 3, "3")

    [notice] = load(3, 3, on_pending="set_aside").notices
    load(4, 4)

    [missing] = status(site).refusals
    assert (ids(site), notice.kind, missing.interval_start.day) == ([1, 3, 4], "not_reloaded", 2)
    assert missing.detail == notice.text
    load(2, 2)
    assert (ids(site), status(site).refusals) == ([1, 2, 3, 4], [])


@only("duckdb")
def test_with_no_run_id_a_pipeline_whose_other_table_loads_is_partly_blocked(site):
    def night(zip_code):
        columns = {"zip": {"data_type": "text" if isinstance(zip_code, str) else "bigint"}}
        return site.heal(source(dlt.resource([{"zip": zip_code}], name="orders", columns=columns), events([1])))

    night(1)
    refused(night, "2")
    assert status(site).is_partly_blocked


def test_a_refused_rerun_is_settled_by_another_run_of_its_interval(site):
    task = Task(site)
    task("monday", source(events([(1, 1, "a"), (2, 1, "a")], "interval")), on=1)
    error = refused(task, "short", source(events([(1, 1, "b")], "interval")), on=1)
    assert "run `monday` had appended 2 rows" in str(error)
    task("tuesday", source(events([(3, 2, "a")], "interval")), on=2)
    assert len(status(site).refusals) == 1
    task("whole", source(events([(1, 1, "c"), (2, 1, "c")], "interval")), on=1)
    assert (stored(site), status(site).refusals) == ("1c 2c 3a", [])


@only("duckdb")
@pytest.mark.parametrize(("on", "is_unread"), [(1, False), (2, False), (3, True), (None, False)])
def test_a_run_that_only_finishes_a_batch_says_whether_its_own_interval_is_unread(site, on, is_unread):
    task = Task(site)
    task("first", source(orders(day(1, 12), 1)), on=1)
    refused(task, "second", source(orders(day(2, 12), "2")), on=2)
    run = task("remedy", source(orders(day(3, 12), "3")), on=on, policy=CONVERT, may_extract=lambda: False)
    assert (ids(site), run.is_interval_unread) == ([1, 2], is_unread)
