"""The same work again replaces what it had loaded, and an older interval never overwrites a later one."""

from datetime import UTC, datetime

import dlt
import pyarrow as pa
import pytest

from airflow_dlt_lineage import HealPolicy, UnhealableError
from tests.support.faults import load_fails_at, publish_fails
from tests.support.sites import only
from tests.support.tasks import Task, day, events, source, stored


@pytest.fixture
def task(site):
    return Task(site)


def by_interval(*rows, **options):
    return source(events(rows, "interval", **options))


def by_cursor(*rows, **options):
    return source(events(rows, "cursor", **options))


def queue(*rows, **options):
    return source(events(rows, **options))


def refusal(run, *args, **options):
    with pytest.raises(UnhealableError) as raised:
        run(*args, **options)
    return raised.value.refusals[0].code, [remedy.name for remedy in raised.value.remedies]


@pytest.mark.parametrize("again", ["monday", "backfill"], ids=["cleared", "another run"])
def test_an_interval_replaces_its_own_rows(site, task, again):
    task("monday", by_interval(1, 2), on=1)
    task("tuesday", by_interval(1, 2), on=2)
    run = task(again, by_interval((1, 1, "b"), (3, 1, "b"), (2, 2, "b")), on=1, worker="second")
    assert stored(site) == "1b 2a 3b"
    assert [(t.table, t.rows, t.action, t.replaced) for t in run.summary] == [("events", 2, "replaced", 1)]


@only("duckdb")
def test_other_arguments_are_other_work(site, task):
    task("monday", by_interval(1), on=1, who={"arguments": "north"})
    task("manual", by_interval((7, 1, "a")), on=1, who={"arguments": "south"})
    assert stored(site) == "1a 7a"


@only("duckdb")
def test_a_retry_after_the_publish_reads_nothing(site, task):
    with publish_fails("after"):
        task("monday", by_interval(1), on=1)
    task("monday", by_interval((1, 1, "b")), on=1, retry=True)
    assert stored(site) == "1a"


@only("duckdb")
@pytest.mark.parametrize("rows", [[], [(3, 1, "b")]], ids=["none", "others"])
@pytest.mark.parametrize("choice", ["replace", "append"])
def test_rows_that_do_not_come_again_are_not_deleted_unasked(site, task, rows, choice):
    task("monday", by_interval(1), on=1)
    assert refusal(task, "monday", by_interval(*rows), on=1) == ("rows_missing", ["replace_rows", "add_rows"])
    task("tuesday", by_interval(2), on=2)
    assert stored(site) == "1a 2a"

    task("monday", by_interval(*rows), on=1, policy=HealPolicy(on_rerun=choice))

    assert stored(site).split() == ["1a"] * (choice == "append") + ["2a"] + ["3b"] * len(rows)


def test_the_latest_run_of_a_cursor_reads_again_from_where_it_started(site, task):
    task("monday", by_cursor(1))
    task("tuesday", by_cursor(1, 2))
    for note in "bc":
        task("tuesday", by_cursor((1, 1, note), (2, 2, note), (3, 3, note)), worker="second")
    task("wednesday", by_cursor(1, 2, 3, 4))
    assert stored(site) == "1a 2c 3c 4a"


@only("duckdb")
def test_an_older_run_of_a_cursor_appends_only_what_is_new_and_names_the_undo(site, task):
    task("monday", by_cursor(1))
    task("tuesday", by_cursor(1, 2))
    run = task("monday", by_cursor((1, 1, "b"), 2, 3))
    assert stored(site) == "1a 2a 3a"
    assert f"undo {site.dataset} --destination duckdb --pipeline shop --run-id monday" in run.notices[0].text


@only("duckdb")
def test_an_older_run_of_a_cursor_merges_all_since_its_start(site, task):
    for upto, run_id in enumerate(("monday", "tuesday", "wednesday"), 1):
        task(run_id, by_cursor(*range(1, upto + 1), write="delete-insert"))
    task("tuesday", by_cursor(*((i, i, "b") for i in (1, 2, 3)), write="delete-insert"))
    assert stored(site) == "1a 2b 3b"


def test_an_append_with_no_cursor_changes_nothing_or_asks(site, task):
    task("monday", queue(1, 2))
    task("tuesday", queue(3))
    assert [table.action for table in task("monday", queue(2, 1)).summary] == ["none"]
    assert refusal(task, "monday", queue(1, (2, 2, "b"))) == ("rows_differ", ["replace_rows", "add_rows"])
    assert stored(site) == "1a 2a 3a"

    task("monday", queue(), policy=HealPolicy(on_rerun="replace"))

    assert stored(site) == "1a 2b 3a"


@only("duckdb")
@pytest.mark.parametrize(("choice", "rows"), [(None, "1a"), ("skip", "1a"), ("replace", "2a"), ("append", "1a 2a")])
def test_a_repeated_run_id_loads_nothing_unless_told_to(site, choice, rows):
    site.heal(queue(1), run_id="monday")
    site.heal(queue(2), run_id="monday", on_rerun=choice)
    assert stored(site) == rows


def test_arrow_rows_are_replaced_too(site, task):
    def table(note):
        rows = pa.table({"id": [1], "at": [day(1, 12)], "note": [note]})
        cursor = dlt.sources.incremental("at", day(0), allow_external_schedulers=True)
        return source(dlt.resource(lambda: (yield rows), name="events", incremental=cursor))

    task("monday", table("a"), on=1)
    task("monday", table("b"), on=1)
    assert [row["note"] for row in site.table("events")] == ["b"]


@only("duckdb")
def test_a_run_from_before_the_last_refresh_loads_nothing(site, task):
    task("monday", by_cursor(1))
    task("tuesday", by_cursor(1, 2), refresh="drop_resources")
    run = task("monday", by_cursor(1, 2, 3))
    assert (stored(site), [notice.kind for notice in run.notices]) == ("1a 2a", ["not_reloaded"])


@only("duckdb")
def test_a_task_that_may_have_loaded_before_runs_were_recorded_asks(site, task):
    site.plain(queue(1))
    cleared = {"cleared_run_due_at": day(-40000)}
    assert refusal(task, "monday", queue(1), who=cleared) == ("earlier_rows_unknown", ["by_hand", "add_rows"])
    assert stored(site) == "1a"


@pytest.mark.parametrize("write", ["delete-insert", "upsert"])
def test_an_older_interval_leaves_out_the_keys_that_a_later_one_wrote(site, task, write, caplog):
    history = (1, 1, "old"), (2, 1, "old"), (1, 2, "new")
    task("tuesday", by_interval(*history, write=write), on=2)
    task("monday", by_interval(*history, write=write), on=1)
    assert stored(site) == "1new 2old"
    assert "left out 1 rows" in caplog.text


@only("duckdb")
def test_an_older_interval_leaves_out_a_whole_merge_key(site, task):
    hints = {"write": "delete-insert", "primary_key": None, "merge_key": "id"}
    history = (1, 1, "x"), (1, 1, "y"), (2, 1, "x"), (1, 2, "z")
    task("tuesday", by_interval(*history, **hints), on=2)
    task("monday", by_interval(*history, **hints), on=1)
    assert stored(site) == "1z 2x"


@only("duckdb")
@pytest.mark.parametrize("write", ["replace", "scd2"])
def test_an_older_snapshot_loads_nothing(site, task, write):
    dated = {"is_given_date": True}
    task("tuesday", queue(2, write=write), on=2, who=dated)
    run = task("monday", queue(1, write=write), on=1, who=dated)
    assert (stored(site), [notice.kind for notice in run.notices]) == ("2a", ["older_interval"])


@only("duckdb")
def test_an_older_interval_asks_before_it_may_bring_deleted_rows_back(site, task):
    hints = {"write": "delete-insert", "columns": {"gone": {"data_type": "bool", "hard_delete": True}}}
    task("tuesday", by_interval(1, 2, **hints), on=2)
    assert refusal(task, "monday", by_interval(1, 2, **hints), on=1)[0] == "older_hard_delete"
    assert stored(site) == "2a"


WRONG = {"columns": {"id": {"data_type": "text"}}}


@only("duckdb")
@pytest.mark.parametrize("run_id", ["tuesday", "wednesday"], ids=["cleared", "next run"])
def test_a_refused_batch_gives_way_once_the_source_is_corrected(site, task, run_id):
    task("monday", by_cursor(1))
    refusal(task, "tuesday", by_cursor(1, 2, **WRONG))
    task(run_id, by_cursor(1, 2, 3))
    assert stored(site) == "1a 2a 3a"


@only("duckdb")
def test_a_refused_batch_stays_if_its_rows_do_not_return(site, task):
    task("monday", by_cursor(1))
    refusal(task, "tuesday", by_cursor(1, 2, **WRONG))
    assert "set_aside" in refusal(task, "tuesday", by_cursor(1, 3))[1]
    task("tuesday", by_cursor(1, 3), on_pending="set_aside")
    assert stored(site) == "1a 3a"


@only("duckdb")
def test_a_refused_interval_blocks_no_other(site, task):
    task("monday", by_interval(1), on=1)
    refusal(task, "tuesday", by_interval(2, **WRONG), on=2)
    task("wednesday", by_interval(3), on=3)
    assert stored(site) == "1a 3a"
    task("tuesday", by_interval(2), on=2)
    assert stored(site) == "1a 2a 3a"


@only("duckdb")
def test_a_run_that_extracts_again_for_a_red_task_and_a_clear_of_that_task_load_once(site, task):
    task("monday", queue(1))
    refusal(task, "tuesday", queue(2, **WRONG))
    task("manual", queue(2), on_pending="set_aside", who={"is_remedy": True})
    task("tuesday", queue(2))
    assert stored(site) == "1a 2a"


@only("duckdb")
def test_clearing_a_red_task_whose_batch_another_run_published_adds_nothing(site, task):
    with load_fails_at("^events"):
        task("monday", queue(1))
    task("tuesday", queue(2))
    task("monday", queue(7))
    assert stored(site) == "1a 2a"


@only("duckdb")
def test_a_task_cannot_set_aside_the_batch_of_a_sibling_that_has_approvers(site, task):
    limits = {"task": "dag.load", "digest": "approvers", "fail_on": []}
    task("monday", queue(1))
    refusal(task, "tuesday", queue(2, **WRONG), who={"limits": limits})
    run = Task(site, "sibling")("tuesday", queue(7, name="other"), on_pending="set_aside")
    task("tuesday", queue(), policy=HealPolicy(convert_columns=["events.id"]), who={"limits": limits})
    assert (stored(site), run.still_waiting) == ("1a 2a", ("tuesday",))


@only("duckdb")
@pytest.mark.parametrize("then", ["the other has loaded", "the other is not selected"])
def test_a_rerun_leaves_the_rows_of_another_resource_in_the_same_table(site, task, then):
    def both(first, second):
        return source(
            *(events(rows, "cursor", name=n, table_name="events") for n, rows in (("a", first), ("b", second)))
        )

    task("monday", both([1], [5]))
    again = both([1], [5]).with_resources("a")
    if then == "the other has loaded":
        task("tuesday", both([1], [5, 6]))
        again = both([1], [5, 6])
    before = stored(site)
    run = task("monday", again, policy=HealPolicy(on_rerun="replace"))
    assert (stored(site), run.notices[0].kind) == (before, "not_reloaded")


def by_source_state(upto):
    def read():
        state = dlt.current.source_state()
        yield [{"id": i, "note": "a", "tags": ["a"]} for i in range(state.get("last", 0) + 1, upto + 1)]
        state["last"] = upto

    return source(dlt.resource(read, name="events"))


@only("duckdb")
def test_rows_behind_a_position_in_the_sources_state_are_never_replaced(site, task):
    task("monday", by_source_state(1))
    assert refusal(task, "monday", by_source_state(2), policy=HealPolicy(on_rerun="replace"))[1] == [
        "by_hand",
        "add_rows",
    ]
    task("monday", by_source_state(2), policy=HealPolicy(on_rerun="append"))
    assert stored(site) == "1a 2a"


@pytest.mark.parametrize("write", ["delete-insert", "replace"])
def test_a_batch_that_waited_does_not_undo_a_later_load_of_plain_dlt(site, task, write):
    with publish_fails():
        task("monday", queue((1, 1, "old"), (2, 1, "old"), write=write))
    site.plain(queue((1, 2, "new"), write=write), worker="second")
    task("monday", queue((1, 2, "new"), (2, 1, "old"), write=write), retry=True)
    assert stored(site) == "1new 2old"


@only("duckdb")
def test_without_airflow_an_older_interval_does_not_overwrite_a_later_one(site, monkeypatch):
    for n, keys in ((5, [1]), (1, [1, 2])):
        monkeypatch.setenv("DLT_INTERVAL_START", f"2026-03-0{n}T00:00:00Z")
        monkeypatch.setenv("DLT_INTERVAL_END", f"2026-03-0{n + 1}T00:00:00Z")
        rows = [{"id": key, "day": n, "at": datetime(2026, 3, n, 12, tzinfo=UTC)} for key in keys]
        cursor = dlt.sources.incremental("at", datetime(2026, 1, 1, tzinfo=UTC), allow_external_schedulers=True)
        site.heal(dlt.resource(rows, name="orders", write_disposition="merge", primary_key="id", incremental=cursor))
    assert sorted((row["id"], row["day"]) for row in site.table("orders")) == [(1, 5), (2, 1)]
