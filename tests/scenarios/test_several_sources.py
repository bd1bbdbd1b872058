"""One extraction of several sources makes several packages, which are published together."""

import dlt
import pytest

from tests.support.faults import load_fails_at
from tests.support.sites import only


def counting(name, upto):
    @dlt.resource(name=name)
    def rows(cursor=dlt.sources.incremental("id")):  # noqa: B008
        yield [{"id": number} for number in range(1, upto + 1)]

    return dlt.source(lambda: rows, name=name)()


def ids(site):
    return [sorted(row["id"] for row in site.table(name)) for name in ("apples", "pears")]


@pytest.fixture(params=["same-worker", "store"])
def run(request, site, tmp_path):
    """With a store, the runs take turns on two workers."""
    workers = iter(["first", "second"] * 9)

    def run(names, upto, **kwargs):
        if request.param == "store":
            kwargs |= {"package_store": tmp_path / "store", "worker": next(workers)}
        return site.heal([counting(name, upto) for name in names] or None, **kwargs)

    return run


@only("duckdb")
@pytest.mark.parametrize("carrier", ["apples", "pears"])
def test_setting_one_source_aside_moves_only_its_own_cursor_back(site, run, carrier):
    run([carrier], 1)  # dlt would send every cursor in the packages of the pipeline's first schema
    with load_fails_at(r"^pears\."):
        run(["apples", "pears"], 3)

    run(["apples", "pears"], 3, on_pending="set_aside")
    assert ids(site) == [[1, 2, 3]] * 2
    run(["apples", "pears"], 4)
    run(["apples", "pears"], 5)
    assert ids(site) == [[1, 2, 3, 4, 5]] * 2


@only("duckdb")
def test_the_cursor_stays_back_until_its_rows_are_loaded(site, run):
    with load_fails_at(r"^pears\."):
        site.plain([counting("apples", 3), counting("pears", 3)])
    run([], 0, on_pending="set_aside")
    with load_fails_at(r"^pears\."):
        run(["pears"], 2)

    run(["apples"], 3, on_pending="set_aside")
    run(["apples", "pears"], 4)

    assert ids(site) == [[1, 2, 3, 4]] * 2


@only("duckdb")
def test_the_worker_that_staged_one_package_can_set_both_aside(site, tmp_path):
    def run(upto, **kwargs):
        site.heal([counting("apples", upto), counting("pears", upto)], package_store=tmp_path / "store", **kwargs)

    with load_fails_at(r"^pears\."):
        run(2)
    run(2, on_pending="set_aside")
    run(3)
    assert ids(site) == [[1, 2, 3]] * 2


@only("duckdb")
@pytest.mark.parametrize("carrier", ["apples", "pears"])
def test_with_no_store_another_worker_reads_both_sources_again(site, carrier):
    site.heal(counting(carrier, 1))
    with load_fails_at(r"^pears\."):
        site.heal([counting("apples", 3), counting("pears", 3)])
    site.heal([counting("apples", 4), counting("pears", 4)], worker="second")
    assert ids(site) == [[1, 2, 3, 4]] * 2


@only("duckdb")
@pytest.mark.parametrize("carrier", ["apples", "pears"])
@pytest.mark.parametrize("on_pending", ["finish", "set_aside"])
def test_the_same_holds_for_what_plain_dlt_left(site, carrier, on_pending):
    site.plain(counting(carrier, 1))
    with load_fails_at(r"^pears\."):
        site.plain([counting("apples", 3), counting("pears", 3)])
    site.heal(None, on_pending=on_pending)
    site.heal([counting("apples", 4), counting("pears", 4)])
    assert ids(site) == [[1, 2, 3, 4]] * 2


@pytest.mark.parametrize("write", ["append", "replace"])
def test_a_retry_on_the_same_worker_publishes_both_sources_once(site, tmp_path, write):
    def run(upto):
        sources = [counting("apples", upto), counting("pears", upto)]
        site.heal(sources, package_store=tmp_path / "store", run_id=str(upto), write_disposition=write)

    run(1)
    for _ in range(2):
        with load_fails_at(r"^pears\."):
            run(3)
    run(3)

    assert ids(site) == [[1, 2, 3]] * 2
    assert site.counts("_dlt_loads") == [4]
