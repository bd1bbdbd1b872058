"""One broken resource does not stop the others, and catches up with each row once."""

import threading
from collections import Counter
from datetime import timedelta
from decimal import Decimal

import dlt
import pyarrow as pa
import pytest
from dlt.pipeline.exceptions import PipelineStepFailed

from airflow_dlt_lineage import HealPolicy, UnhealableError
from airflow_dlt_lineage.loading.api import run_load
from airflow_dlt_lineage.model.attempt import Attempt
from tests.support.sites import only
from tests.support.tasks import Task

#: Hints under which the row of night 2 is refused in each step.
BROKEN = {
    "extract": {"columns": {"note": {"data_type": "text"}}, "schema_contract": {"columns": "freeze"}},
    "normalize": {"schema_contract": {"data_type": "freeze"}},
    "heal": {"columns": {"size": {"data_type": "text"}}},
}


@pytest.fixture
def task(site):
    return Task(site)


@pytest.fixture
def reads():
    return Counter()


@pytest.fixture
def night(reads):
    """A queue that gives one new row whenever it is read, and a table with a cursor."""

    def make(number, broken_in=None, *, error=None, has_cursor=True):
        def queue():
            reads["queue"] += 1
            yield {"id": reads["queue"]}

        def orders():
            reads["orders"] += 1
            for i in range(1 if has_cursor else number, number + 1):
                yield {"id": i, "size": "large" if broken_in == "normalize" and i == 2 else i, "items": [i]}
            if error:
                raise error

        cursor = dlt.sources.incremental("id") if has_cursor else None
        resources = [dlt.resource(orders, incremental=cursor, **BROKEN.get(broken_in, {})), dlt.resource(queue)]
        return dlt.source(lambda: resources, name="shop")()

    return make


def ids(site, *tables):
    return [
        sorted(row.get("id", row.get("value")) for row in site.table(name)) for name in tables or ("orders", "queue")
    ]


@pytest.mark.parametrize("step", BROKEN)
def test_the_others_load_each_night_and_the_held_one_catches_up(site, task, night, step):
    task("1", night(1))
    for number in (2, 3):
        with pytest.raises(UnhealableError, match="orders") as refusal:
            task(str(number), night(number, step))
        assert ids(site) == [[1], list(range(1, number + 1))]
        assert [table.table for table in refusal.value.published.summary] == ["queue"]

    task("3", night(3))
    task("4", night(4))

    assert ids(site, "orders", "orders__items", "queue") == [[1, 2, 3, 4]] * 3


@only("duckdb")
@pytest.mark.parametrize("step", BROKEN)
def test_without_isolation_nothing_is_published(site, task, night, step):
    task("1", night(1))
    with pytest.raises(UnhealableError):
        task("2", night(2, step), policy=HealPolicy(isolate_tables=False))
    assert ids(site) == [[1], [1]]


@only("duckdb")
@pytest.mark.parametrize("step", ["normalize", "heal"])
def test_refused_rows_that_cannot_be_read_again_are_kept(site, task, night, reads, step):
    task("1", night(1, has_cursor=False))
    for number in (2, 3):
        with pytest.raises(UnhealableError):
            task(str(number), night(number, step, has_cursor=False))
    assert (ids(site), reads["orders"]) == ([[1], [1, 2, 3]], 2)
    task("4", night(4, has_cursor=False), on_pending="set_aside")
    assert (ids(site), len(list(site.folder.rglob("aside/*/*.zip")))) == ([[1, 4], [1, 2, 3, 4]], 1)


@only("duckdb")
def test_after_an_error_that_may_pass_the_retry_reads_only_the_resource_that_failed(site, task, night, reads):
    with pytest.raises(PipelineStepFailed, match="is down"):
        task("1", night(2, error=ConnectionError("the API is down")))
    assert ids(site, "queue") == [[1]]
    task("1", night(2), retry=True, worker="second")
    assert (ids(site), reads) == ([[1, 2], [1]], {"orders": 2, "queue": 1})


@only("duckdb")
def test_with_no_run_id_such_an_error_publishes_nothing(site, night):
    site.heal(night(1))
    with pytest.raises(PipelineStepFailed):
        site.heal(night(2, error=ConnectionError("the API is down")))
    assert ids(site) == [[1], [1]]


@only("duckdb")
@pytest.mark.parametrize("link", ["parent", "table", "state"])
def test_what_belongs_together_is_held_together(site, task, link):
    def source(*, is_broken):
        def first():
            if link == "state":
                dlt.current.source_state()["page"] = is_broken
            yield {"id": 1 + is_broken}

        def second(item=None):
            if is_broken:
                raise ConnectionError("the API is down")
            yield {"id": 7}

        parent = dlt.resource(first)
        other = dlt.transformer(second, data_from=parent) if link == "parent" else dlt.resource(second)
        other.apply_hints(table_name="first" if link == "table" else "second")
        return dlt.source(lambda: [parent, other], name="shop")()

    task("1", source(is_broken=False))
    with pytest.raises(PipelineStepFailed):
        task("2", source(is_broken=True))
    assert 2 not in ids(site, "first")[0]


@only("duckdb")
def test_resources_still_run_in_parallel(site, task):
    both = threading.Barrier(2, timeout=60)

    def read(is_broken):
        both.wait()
        yield {"id": 1}
        if is_broken:
            raise ConnectionError("the API is down")
        yield {"id": 2}

    resources = [dlt.resource(read, name=name, parallelized=True)(name == "bad") for name in ("good", "bad")]
    with pytest.raises(PipelineStepFailed, match="is down"):
        task("1", resources)
    assert (ids(site, "good"), site.columns("bad")) == ([[1, 2]], {})


def _failing(rows, fails):
    def read():
        if fails:
            raise ConnectionError("the API is down")
        yield from rows() if callable(rows) else rows

    return read


@only("duckdb")
def test_the_retry_of_a_refresh_of_the_source_keeps_the_tables_that_had_loaded(site, task, night):
    task("1", night(1))
    with pytest.raises(PipelineStepFailed):
        task("2", night(2, error=ConnectionError("the API is down")), refresh="drop_sources")
    task("2", night(2), refresh="drop_sources", retry=True)
    assert ids(site) == [[1, 2], [2]]


@only("duckdb")
@pytest.mark.parametrize("has_run", [True, False])
def test_two_resources_that_replace_a_table_named_by_its_rows_both_end_up_there(site, task, has_run):
    def data(first, *, fails=False):
        hints = {"table_name": lambda row: "shared", "write_disposition": "replace"}
        rows = {"a": _failing([{"id": first}], False), "b": _failing([{"id": first + 1}], fails)}
        return [dlt.resource(read, name=name, **hints) for name, read in rows.items()]

    if has_run:
        task("1", data(1))
    with pytest.raises(PipelineStepFailed):
        task("2", data(3, fails=True))
    assert ids(site, "shared") == [[1, 2] if has_run else [3]]
    task("2", data(3), retry=True)
    assert ids(site, "shared") == [[3, 4]]


@only("duckdb")
@pytest.mark.parametrize("has_run", [True, False])
def test_a_resource_that_reads_the_sources_state_waits_for_the_one_that_moves_it(site, task, has_run):
    def data(upto, *, fails=False):
        def new_rows():
            return [{"id": i} for i in range(dlt.current.source_state().get("last", 0) + 1, upto + 1)]

        def move():
            dlt.current.source_state()["last"] = upto
            return [{"id": upto}]

        resources = [dlt.resource(_failing(new_rows, False), name="a"), dlt.resource(_failing(move, fails), name="b")]
        return dlt.source(lambda: resources, name="shop")()

    if has_run:
        task("1", data(1))
    with pytest.raises(PipelineStepFailed):
        task("2", data(2, fails=True))
    task("3", data(3))
    assert ids(site, "a") == [[1, 2, 3]]


@only("duckdb")
def test_so_does_one_that_its_source_function_has_told_what_the_state_lacked(site):
    @dlt.source
    def shop(upto, *, fails=False):
        rows = [{"id": i} for i in range(dlt.current.source_state().get("last", 0) + 1, upto + 1)]

        def move():
            dlt.current.source_state()["last"] = upto
            return [{"id": upto}]

        return dlt.resource(_failing(lambda: rows, False), name="a"), dlt.resource(_failing(move, fails), name="b")

    with pytest.raises(PipelineStepFailed):
        run_load(site.pipeline(), lambda: shop(2, fails=True), policy=HealPolicy(), attempt=Attempt(run_id="1"))
    run_load(site.pipeline(), lambda: shop(3), policy=HealPolicy(), attempt=Attempt(run_id="2"))
    assert ids(site, "a") == [[1, 2, 3]]


UNWRITABLE = {
    "a huge integer": ([{"v": 10**25}], {}),
    "a duration": ([{"v": timedelta(1)}], {}),
    "nanoseconds": ([pa.table({"v": pa.array([1], pa.timestamp("ns", "UTC"))})], {}),
    "nanoseconds beside a column that fits": (
        [pa.table({"id": [1, 2], "v": pa.array([1, 10**18 + 999], pa.timestamp("ns", "Europe/Berlin"))})],
        {},
    ),
    "pages that differ": ([pa.table({"v": [1]}), pa.table({"v": [1.5]})], {}),
    "a type that the warehouse lacks": ([pa.table({"v": pa.array([1], pa.decimal256(50, 2))})], {}),
    "an integer beyond Parquet": ([{"v": 2**63}], {"file_format": "parquet"}),
    "a decimal beyond Parquet": ([{"v": Decimal("1.5" + "0" * 45)}], {"file_format": "parquet"}),
}


@only("duckdb")
@pytest.mark.parametrize("case", UNWRITABLE)
def test_a_value_that_cannot_be_written_holds_back_only_its_table(site, case):
    items, hints = UNWRITABLE[case]
    first, last = (dlt.resource(iter([{"id": 1}]), name=name) for name in ("a_queue", "z_queue"))
    resources = [first, dlt.resource(iter(items), name="orders", **hints), last]

    with pytest.raises(UnhealableError) as refused:
        site.heal(dlt.source(lambda: resources, name="shop")())

    assert refused.value.refusals[0].table.endswith("orders")
    assert ids(site, "a_queue", "z_queue") == [[1], [1]]


@only("duckdb")
def test_a_resource_waits_if_another_has_spoilt_the_file_of_their_table(site):
    def source(value):
        cursor = dlt.sources.incremental("id")
        good = dlt.resource([{"id": 1}], name="good", table_name="orders", incremental=cursor)
        bad = dlt.resource([{"id": 2, "v": value}], name="bad", table_name="orders")
        return dlt.source(lambda: [good, bad, dlt.resource([{"id": 1}], name="queue")], name="shop")()

    with pytest.raises(UnhealableError):
        site.heal(source(10**25))
    assert ids(site, "queue") == [[1]]

    site.heal(source(1))
    assert ids(site, "orders") == [[1, 2]]
