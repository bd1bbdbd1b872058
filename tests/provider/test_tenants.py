"""Mapped tasks and task groups that would share a cursor."""

import json
from pathlib import Path

import pytest

from tests.support.sites import Site

DAGS = Path(__file__).with_name("dags")


@pytest.fixture
def site(airflow, home, tmp_path):
    airflow.call("parse", str(DAGS / "tenants.py"))
    return Site("duckdb", str(home / "warehouse.duckdb"), tmp_path)


def ids(site):
    return sorted(row["id"] for row in site.table("orders"))


def test_map_key_gives_each_tenant_its_cursor(airflow, site):
    run = airflow.trigger("keyed", {"dataset": site.dataset})
    assert (run.state, ids(site)) == ("success", [1, 2, 8, 9]), run.log
    assert {row["tenant"] for row in site.table("_dlt_runs")} == {"north", "south"}


def test_without_it_the_second_task_is_refused_and_told_the_line(airflow, site):
    run = airflow.trigger("unkeyed", {"dataset": site.dataset})
    assert ([task.state for task in run.tasks.values()], ids(site)) == (["success", "failed"], [8, 9])
    assert "map_key=" in json.dumps(run.tasks["load[1]"].xcom)


def test_two_isolated_groups_do_not_share_a_cursor(airflow, site):
    for _ in range(2):
        run = airflow.trigger("isolated", {"dataset": site.dataset})
    assert (run.state, ids(site)) == ("success", [1, 2, 8, 9]), run.log
