"""Each batch is loaded once, whichever try or worker gets to it."""

import shutil

import dlt
import pyarrow as pa
import pytest

from airflow_dlt_lineage import HealPolicy, UnhealableError, run_with_heal
from tests.support.faults import NESTED, load_fails_at, publish_fails
from tests.support.shop import TABLES, events, orders, shop
from tests.support.sites import only

TWO = TABLES[:2]


@pytest.fixture
def store(tmp_path):
    return tmp_path / "store"


def batch(*ids, write="append", version="a"):
    return shop(orders(ids, version, 1), write)


def ids(site):
    return sorted(row["id"] for row in site.table("orders"))


def never():
    raise AssertionError("extracted again")
    yield


def counting(upto):
    def rows(cursor=dlt.sources.incremental("id")):  # noqa: B008
        yield orders(range(1, upto + 1), depth=1)

    return shop(rows)


def files_in(folder):
    return sorted(str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file())


@pytest.mark.parametrize("write", ["append", "replace", "delete-insert"])
def test_a_retry_on_another_worker_finishes_its_own_package(site, store, write):
    site.heal(batch(1, write=write), package_store=store)
    with load_fails_at(NESTED):
        site.heal(batch(1, 2, write=write, version="b"), package_store=store, run_id="monday")

    site.heal(shop(never, write), worker="second", package_store=store, run_id="monday")
    site.heal(batch(3, write="append" if write == "replace" else write), package_store=store, run_id="tuesday")

    third = batch(3, write="append" if write == "replace" else write)
    twin = site.twin().plain(batch(1, write=write), batch(1, 2, write=write, version="b"), third)
    assert site.rows(*TWO) == twin.rows(*TWO)
    assert files_in(store) == []


@pytest.mark.parametrize("shared", [True, False], ids=["store", "same-worker"])
def test_a_later_run_finishes_the_package_and_the_late_retry_adds_nothing(site, store, shared):
    kwargs = {"package_store": store} if shared else {}
    with load_fails_at(NESTED):
        site.heal(counting(2), run_id="monday", **kwargs)

    later = site.heal(counting(3), worker="second" if shared else "first", run_id="tuesday", **kwargs)
    retry = site.heal(shop(never), run_id="monday", **kwargs)

    assert len(later.earlier_loads) == 1
    assert retry.load_ids == tuple(later.earlier_loads[0].loads_ids)
    site.heal(counting(4), run_id="wednesday", **kwargs)
    assert (ids(site), site.counts(TWO[1])) == ([1, 2, 3, 4], [8])


@pytest.mark.parametrize("write", ["append", "replace", "delete-insert", "keyless"])
@pytest.mark.parametrize("completed", [False, True], ids=["half", "whole"])
def test_a_copy_from_before_the_jobs_ran_doubles_and_loses_nothing(site, write, completed):
    def data():
        return shop(
            orders([1, 2], depth=1),
            "delete-insert" if write == "keyless" else write,
            primary_key=None if write == "keyless" else "id",
        )

    pipeline = site.pipeline()
    pipeline.extract(data())
    pipeline.normalize()
    shutil.copytree(site.folder / site.dataset / "first", site.folder / site.dataset / "second")
    pipeline.load()
    if not completed:
        site.sql("DELETE FROM {_dlt_loads} WHERE TRUE")

    site.heal(None, worker="second")

    assert site.counts(*TWO, "_dlt_loads") == [2, 4, 1]


def test_rows_with_no_ids_are_loaded_once_too(site, store):
    def tables(n):
        return [dlt.resource([pa.table({"id": list(range(n))})], name=name) for name in ("left", "right")]

    site.heal(tables(1), package_store=store)
    with load_fails_at(r"^right\."):
        site.heal(tables(3), package_store=store)
    site.heal(None, worker="second", package_store=store)
    assert site.counts("left", "right") == [4, 4]


@pytest.mark.parametrize("at", [r"^orders__items__parts\.", NESTED], ids=["two-levels", "roots"])
def test_with_no_store_half_a_stage_leaves_no_trace_in_the_tables(site, at):
    def deep(*ids):
        return shop(orders(ids, depth=2))

    site.plain(deep(1))
    site.sql("DELETE FROM {orders} WHERE TRUE")  # which leaves orphans that are not ours
    with load_fails_at(at):
        site.heal(deep(2, 3), run_id="monday")

    site.heal(deep(2, 3), worker="second", run_id="monday")
    site.heal(deep(4), run_id="tuesday")

    assert (ids(site), site.counts(*TABLES[1:3])) == ([2, 3, 4], [8, 16])


@pytest.mark.parametrize("write", ["delete-insert", "upsert", "replace"])
def test_a_batch_that_a_later_load_has_passed_ends_as_if_it_had_come_first(site, write):
    first, second = (lambda: batch(1, 2, write=write)), (lambda: batch(2, 3, write=write, version="b"))
    with load_fails_at(NESTED):
        site.heal(first())
    site.heal(second(), worker="second")
    site.heal(second() if write == "replace" else None)  # a replace that was passed gives way to a new one
    assert site.rows(*TWO) == site.twin().plain(first(), second()).rows(*TWO)


@only("duckdb")
def test_a_batch_whose_cursor_another_has_moved_is_not_published(site):
    with load_fails_at("^orders"):
        site.heal(counting(2))
    site.heal(counting(2), worker="second")
    with pytest.raises(UnhealableError, match=r"was waiting, load \S+ loaded `orders`"):
        site.heal(None)
    site.heal(counting(3))
    assert (ids(site), site.counts(TWO[1])) == ([1, 2, 3], [6])


@pytest.mark.parametrize("shared", [True, False], ids=["store", "same-worker"])
def test_setting_aside_leaves_the_cursor_where_it_was(site, store, shared):
    kwargs = {"package_store": store} if shared else {}
    site.heal(counting(1), **kwargs)
    with publish_fails():
        site.heal(counting(3), **kwargs)

    site.heal(counting(2), on_pending="set_aside", worker="second" if shared else "first", **kwargs)
    assert ids(site) == [1, 2]
    site.heal(counting(4), **kwargs)

    assert (ids(site), site.counts(TWO[1])) == ([1, 2, 3, 4], [8])
    assert len(list((store if shared else site.folder).rglob("aside/until-*/batch-*.zip"))) == 1


@only("duckdb")
def test_a_batch_waits_for_its_own_dataset(site):
    elsewhere = site.twin()
    with load_fails_at("^orders"):
        site.heal(batch(1))
    site.heal(batch(2), dataset_name=elsewhere.dataset)
    site.heal(None)
    assert (ids(site), ids(elsewhere)) == ([1], [2])


@only("duckdb")
def test_plain_dlt_does_not_load_a_batch_of_ours(site):
    with publish_fails("after"):
        site.heal(batch(1))
    site.plain(batch(2))
    site.heal(None)
    assert ids(site) == [1, 2]


@only("duckdb")
def test_what_was_set_aside_goes_when_it_expires(site, store):
    with load_fails_at("^orders"):
        site.heal(batch(1), package_store=store)
    site.heal(batch(1), package_store=store, on_pending="set_aside")
    [kept] = store.rglob("until-*")
    shutil.copytree(kept, kept.with_name("until-20200101T000000Z_old"))
    site.heal(batch(2), package_store=store)
    assert list(store.rglob("until-*")) == [kept]


@only("duckdb")
def test_a_damaged_stored_package_is_kept_aside_and_its_run_extracts_again(site, store):
    with load_fails_at(NESTED):
        site.heal(batch(1), package_store=store, run_id="monday")
    [path] = store.rglob("batch-*.zip")
    path.write_bytes(damaged := path.read_bytes()[:-700] + b"x" * 700)

    with pytest.raises(UnhealableError, match="damaged or not on this worker"):
        site.heal(None, worker="second", package_store=store)
    site.heal(batch(1), worker="second", package_store=store, run_id="monday")

    assert site.counts(*TWO) == [1, 2]
    assert [kept.read_bytes() for kept in store.rglob("aside/*/*.zip")] == [damaged]


@only("postgres")
def test_a_stored_package_holds_no_secret(site, store):
    with load_fails_at("^orders"):
        site.heal(batch(1), package_store=store)
    stored = b"".join((store / name).read_bytes() for name in files_in(store))
    assert b"orders__items" in stored
    assert b"unused" not in stored  # the password


@pytest.mark.parametrize("refresh", [None, "drop_resources"])
def test_a_worker_learns_of_the_tables_that_another_added_or_dropped(site, refresh):
    depths = (3, 1, 1) if refresh else (1, 3, 1)
    twin = site.twin()
    for depth, worker, mode in zip(depths, ("first", "second", "first"), (None, refresh, None), strict=True):
        site.heal(shop(orders([1, depth + 1], worker, depth), "delete-insert"), worker=worker, refresh=mode)
        twin.plain(shop(orders([1, depth + 1], worker, depth), "delete-insert"), refresh=mode)
    tables = TWO if refresh else TABLES
    assert site.rows(*tables) == twin.rows(*tables)


@only("bigquery")
def test_orphans_that_no_load_left_do_not_stop_an_append(site):
    site.plain(batch(1))
    site.sql("UPDATE {orders__items} SET _dlt_parent_id = 'gone' WHERE TRUE")
    site.heal(batch(2), worker="second")
    assert ids(site) == [1, 2]


@only("duckdb")
def test_a_worker_learns_of_a_resource_that_only_another_has_run(site):
    def run(worker, *resources):
        site.heal(dlt.source(lambda: resources, name="shop")(), worker=worker)

    def merged(depth):
        return dlt.resource(orders([1], depth=depth), name="orders", primary_key="id", write_disposition="merge")

    run("first", events([1]))
    run("second", merged(2))
    run("first", events([2]))
    run("first", merged(1))
    assert site.counts(*TABLES[:3]) == [1, 2, 0]


@only("duckdb")
def test_a_worker_that_has_never_completed_a_load_catches_up_too(site):
    def broken():
        raise ConnectionError("the source is down")
        yield

    site.heal(shop(orders([1], depth=1), "delete-insert"))
    with pytest.raises(Exception, match="source is down"):
        site.heal(shop(broken), worker="second")
    site.heal(shop(orders([1], depth=2), "delete-insert"))
    site.heal(shop(orders([1], depth=1), "delete-insert"), worker="second")
    assert site.counts(*TABLES[:3]) == [1, 2, 0]


@only("duckdb")
def test_a_schema_that_this_worker_knows_is_checked_again_after_another_loaded_a_different_one(site):
    site.heal(batch(1, write="upsert"))
    site.heal(batch(1, write="delete-insert"), worker="second")
    with pytest.raises(UnhealableError, match="delete-insert to upsert"):
        site.heal(batch(1, write="upsert"))


@only("duckdb")
def test_with_a_store_a_long_lived_pipeline_object_sees_the_cursor_that_another_worker_moved(site, store):
    pipeline = site.pipeline()
    run_with_heal(pipeline, counting(1), package_store=store)
    site.heal(counting(2), worker="second", package_store=store)
    run_with_heal(pipeline, counting(3), package_store=store)
    assert ids(site) == [1, 2, 3]


@only("duckdb")
def test_one_pipeline_object_loads_each_dataset_that_it_is_told_to_and_checks_each(site):
    north, south, pipeline = site.twin(), site.twin().plain(batch(2)), site.pipeline()
    run_with_heal(pipeline, batch(1, write="upsert"), dataset_name=north.dataset)
    with pytest.raises(UnhealableError, match="append to upsert"):
        run_with_heal(pipeline, batch(2, write="upsert"), dataset_name=south.dataset)
    run_with_heal(pipeline, batch(3, write="replace"), dataset_name=south.dataset, on_pending="set_aside")
    assert (ids(north), ids(south)) == ([1], [3])


@only("duckdb")
def test_refreshing_part_of_a_refused_package_says_to_set_it_aside(site):
    def upsert():
        return shop(orders([1], "b", 1), "upsert", also=[events([2])])

    whole = HealPolicy(isolate_tables=False)

    site.plain(shop(orders([1], depth=1), also=[events([1])]))
    with pytest.raises(UnhealableError):
        site.heal(upsert(), whole)
    with pytest.raises(UnhealableError, match=r"also holds rows of `events`.*\n.*Keep the refresh, and also extract"):
        site.heal(upsert().with_resources("orders"), whole, refresh="drop_resources")
    site.heal(upsert().with_resources("orders"), refresh="drop_resources", on_pending="set_aside")
    assert site.counts(*TWO, "events") == [1, 2, 1]


@only("duckdb")
@pytest.mark.parametrize("refresh", ["drop_resources", "drop_data"])
def test_refreshing_a_transformer_never_empties_its_parents_table(site, refresh):
    def details(item):
        yield [{"id": row["id"]} for row in (item if isinstance(item, list) else [item])]

    def source(*selected):
        parent = events([1, 2])
        child = dlt.transformer(details, data_from=parent)
        return dlt.source(lambda: [parent, child], name="shop")().with_resources(*selected)

    site.plain(source("events", "details"))
    with pytest.raises(UnhealableError, match="Select the resource `events` too"):
        site.heal(source("details"), refresh=refresh)
    assert site.counts("events", "details") == [2, 2]
    site.heal(source("events", "details"), refresh=refresh)
    assert site.counts("events", "details") == [2, 2]


@only("duckdb")
@pytest.mark.parametrize("worker", ["first", "second"])
@pytest.mark.parametrize("refresh", ["drop_sources", "drop_resources", "drop_data"])
def test_a_refresh_that_starts_again_empties_the_nested_tables_that_it_made(site, refresh, worker):
    site.heal(shop(orders([1], depth=0), "append"))
    with load_fails_at(r"^orders__items__parts\."):
        site.heal(shop(orders([2], depth=2), "append"), refresh=refresh, run_id="monday")

    site.heal(shop(orders([2], depth=2), "append"), refresh=refresh, run_id="monday", worker=worker)

    assert (ids(site), site.counts(*TWO)) == ([2], [1, 2])
