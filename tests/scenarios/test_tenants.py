"""Tenants and pipelines that share a table keep their own cursors and their own rows."""

import pytest

from airflow_dlt_lineage import HealPolicy, UnhealableError
from tests.scenarios.test_reruns import WRONG, by_cursor, queue, refusal
from tests.support.sites import only
from tests.support.tasks import Task, stored

NORTH, SOUTH = {"tenant": "north", "map_index": 0}, {"tenant": "south'; --", "map_index": 1}


@pytest.fixture
def task(site):
    return Task(site)


def test_each_tenant_has_its_own_cursor(site, task):
    task("monday", by_cursor((1, 5, "n")), who=NORTH)
    task("monday", by_cursor((2, 1, "s")), who=SOUTH)
    task("tuesday", by_cursor((2, 1, "s"), (3, 2, "s")), who=SOUTH | {"map_index": 0}, worker="second")
    assert stored(site) == "1n 2s 3s"


@only("duckdb")
@pytest.mark.parametrize("data", [by_cursor, lambda row: queue(row, write="replace")], ids=["cursor", "replace"])
def test_mapped_tasks_with_no_key_are_refused_with_the_line_to_add(site, task, data):
    task("monday", data((1, 5, "n")), who={"map_index": 0})
    with pytest.raises(UnhealableError, match="map_key="):
        task("monday", data((2, 1, "s")), who={"map_index": 1})
    assert stored(site) == "1n"

    options = {"policy": HealPolicy(replace_scope="mine")}
    task("monday", data((2, 1, "s")), who=SOUTH, **options)
    assert stored(site) == "1n 2s"


@only("duckdb")
def test_only_the_tenants_of_the_first_run_start_from_the_cursor_that_they_shared(site, task):
    site.plain(by_cursor((1, 5, "n")))
    run = task("monday", by_cursor((1, 5, "n"), (2, 6, "n")), who=NORTH)
    task("tuesday", by_cursor((3, 1, "s")), who=SOUTH)
    assert (stored(site), [notice.kind for notice in run.notices]) == ("1n 2n 3s", ["shared_cursor"])


@only("duckdb")
def test_a_tenant_that_is_refused_holds_up_no_other(site, task):
    task("monday", queue(1), who=NORTH)
    refusal(task, "tuesday", queue(2, **WRONG), who=NORTH)
    task("tuesday", queue(3), who=SOUTH)
    assert stored(site) == "1a 3a"


@pytest.mark.parametrize("refresh", [None, "drop_resources", "drop_data"])
def test_a_tenants_replace_or_refresh_removes_only_its_own_rows(site, task, refresh):
    write = "append" if refresh else "replace"
    task("monday", queue(1, write=write), who=NORTH)
    task("monday", queue(2, write=write), who=SOUTH)
    task("tuesday", queue(3, write=write), who=NORTH, refresh=refresh)
    assert stored(site) == "2a 3a"


@only("duckdb")
@pytest.mark.parametrize(("scope", "rows"), [("mine", "2a 3a"), ("all", "3a")])
def test_a_replace_asks_before_it_removes_another_pipelines_rows(site, task, scope, rows):
    task("monday", queue(1))
    Task(site, pipeline="other")("monday", queue(2))
    assert refusal(task, "tuesday", queue(3, write="replace")) == ("rows_of_others", ["only_mine", "all_rows"])
    assert stored(site) == "1a 2a"
    task("tuesday", queue(3, write="replace"), policy=HealPolicy(replace_scope=scope))
    assert stored(site) == rows


@only("duckdb")
def test_a_merge_over_another_tenants_rows_gets_a_notice(task):
    task("monday", queue(1, write="delete-insert"), who=NORTH)
    run = task("monday", queue(1, 2, write="delete-insert"), who=SOUTH)
    assert [notice.kind for notice in run.notices] == ["tenant_overwritten"]
