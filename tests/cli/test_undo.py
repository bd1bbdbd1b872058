"""``undo`` and ``status``, on what tasks have loaded."""

import json

import pytest

from airflow_dlt_lineage.cli import main
from tests.scenarios.test_reruns import WRONG, by_cursor, by_interval, by_source_state, queue, refusal
from tests.support.sites import make_destination, only
from tests.support.tasks import Task, events, source, stored

_SITES = []


def destination():
    return make_destination(_SITES[-1].kind, _SITES[-1].address)


@pytest.fixture
def task(site):
    return Task(site)


@pytest.fixture
def command(site, capsys):
    _SITES.append(site)

    def run(name, *options):
        capsys.readouterr()
        code = main([name, site.dataset, "--destination", f"{__name__}:destination", "--pipeline", "shop", *options])
        return code, "".join(capsys.readouterr()[: 2 - ("--json" in options)])

    return run


def test_undo_takes_later_runs_along_and_the_next_run_reads_them_again(site, task, command):
    for upto, run_id in enumerate(("monday", "tuesday", "wednesday"), 1):
        task(run_id, by_cursor(*range(1, upto + 1)))

    code, text = command("undo", "--run-id", "tuesday")
    assert (code, stored(site)) == (1, "1a 2a 3a")
    assert all(words in text for words in ("1 later run", "wednesday", "delete 2 rows", "back to 2100-01-01 12:00"))
    assert (command("undo", "--run-id", "tuesday", "--yes")[0], stored(site)) == (0, "1a")
    task("wednesday", by_cursor(*((i, i, "b") for i in (1, 2, 3))))

    assert stored(site) == "1a 2b 3b"
    assert [row["outcome"] for row in site.history()] == ["undone"]


@only("duckdb")
def test_undo_of_an_interval_leaves_the_others(site, task, command):
    task("monday", by_interval(1, 2), on=1)
    task("tuesday", by_interval(1, 2), on=2)
    command("undo", "--run-id", "monday", "--yes")
    code, text = command("undo", "--run-id", "monday", "--yes")
    assert (stored(site), code, "undone already" in text) == ("2a", 2, True)


@only("duckdb")
def test_undo_says_that_merged_rows_stay(site, task, command):
    task("monday", by_cursor(1, write="upsert"))
    assert "merged or replaced rows stay" in command("undo", "--run-id", "monday", "--yes")[1]
    assert stored(site) == "1a"
    task("tuesday", by_cursor((1, 1, "b"), write="upsert"))
    assert stored(site) == "1b"


@only("duckdb")
@pytest.mark.parametrize("then", ["plain dlt", "plain dlt and a run", "a refresh"])
def test_undo_refuses_where_rows_would_come_twice(site, task, command, then):
    task("monday", by_cursor(1))
    if then == "a refresh":
        task("tuesday", by_cursor(1, 2), refresh="drop_resources")
    else:
        site.plain(by_cursor(1, 2))
    if then.endswith("a run"):
        task("tuesday", by_cursor(1, 2, 3))
    before = stored(site)
    assert (command("undo", "--run-id", "monday", "--yes")[0], stored(site)) == (3, before)


@only("duckdb")
def test_undo_is_for_one_tenant(site, task, command):
    for index, tenant in enumerate(("north", "south")):
        task("monday", by_cursor(index + 1), who={"tenant": tenant, "map_index": index})
    assert "--tenant with one of: north, south" in command("undo", "--run-id", "monday", "--yes")[1]
    command("undo", "--run-id", "monday", "--tenant", "south", "--yes")
    assert stored(site) == "1a"


@only("duckdb")
def test_undo_puts_the_sources_state_back(site, task, command):
    task("monday", by_source_state(1))
    task("tuesday", by_source_state(2))
    command("undo", "--run-id", "tuesday", "--yes")
    assert stored(site) == "1a"
    task("wednesday", by_source_state(3))
    assert stored(site) == "1a 2a 3a"


def test_status_exits_1_for_as_long_as_a_pipeline_is_blocked(task, command):
    def states():
        code, text = command("status", "--json")
        return code, [(pipeline["state"], len(pipeline["refusals"])) for pipeline in json.loads(text)["pipelines"]]

    task("monday", queue(1))
    assert states() == (0, [("ok", 0)])
    refusal(task, "tuesday", queue(2, **WRONG))
    assert states() == (1, [("blocked", 1)])
    assert "task load, run tuesday" in command("status")[1]
    assert "partly" not in command("status")[1]
    task("tuesday", queue(2), on_pending="set_aside")
    assert states() == (0, [("ok", 0)])


def test_status_takes_any_number_of_hours(task, command):
    task("monday", queue(1))
    states = (json.loads(command("status", "--json", "--stale-after", hours)[1]) for hours in ("0", "1", "9" * 15))
    assert [found["pipelines"][0]["state"] for found in states] == ["stale", "ok", "ok"]


def test_status_says_when_other_tables_go_on_loading_and_where_the_cursor_is(task, command):
    def night(number, **hints):
        return source(events(range(1, number + 1), reads="cursor", name="clicks"), events([number], **hints))

    task("monday", night(1))
    refusal(task, "tuesday", night(2, **WRONG))
    [found] = json.loads(command("status", "--json")[1])["pipelines"]
    assert (found["is_partly_blocked"], found["cursor"]) == (True, "clicks.at = 2100-01-02 12:00:00+00:00")
    assert found["last_success_at"] < found["last_rows_at"]
    assert "partly blocked" in command("status")[1]
