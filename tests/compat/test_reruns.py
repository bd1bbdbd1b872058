"""Clears and backfills, on a real scheduler and on each other release of Airflow."""

import json
import shutil
from datetime import UTC, datetime, timedelta
from pathlib import Path

import httpx

from demo.local_airflow import ROOT
from demo.servers import airflow_servers
from demo.ui import usable_port
from tests.support.servers import wait_for
from tests.support.sites import only

pytestmark = only("duckdb")
MARCH_1, MARCH_2 = "2024-03-01", "2024-03-02"


def source(note, last_day=MARCH_2, **more):
    """Customer 1 changes on both days."""
    events, customers = [[1, MARCH_1, note], [2, last_day, note]], [[1, MARCH_1, "old"], [1, last_day, "new"]]
    return {"events": events, "customers": [*customers, [2, MARCH_1, note]], **more}


def stored(site):
    return [sorted(f"{row['id']}{row['note']}" for row in site.table(name)) for name in ("events", "customers")]


def test_days_are_run_again_and_out_of_order(site, on_airflow):
    days = [[MARCH_2, source("a")], [MARCH_1, source("a")], [MARCH_1, source("b")]]
    states, log = on_airflow.run("days", "run_days", dataset=site.dataset, folder=str(site.folder), days=days)
    assert (states, stored(site)) == (["success"] * 3, [["1b", "2a"], ["1new", "2b"]]), log


def test_clears_and_backfills_beside_the_daily_run_on_a_scheduler(site, bq, tmp_path):
    yesterday = f"{datetime.now(UTC) - timedelta(days=1):%Y-%m-%d}"
    (dags := tmp_path / "dags").mkdir()
    shutil.copy(Path(__file__).with_name("dags") / "days.py", dags)
    arguments = json.dumps({"dataset": site.dataset, "folder": str(tmp_path)})
    settings = {"AIRFLOW__CORE__DAGS_FOLDER": str(dags), "COMPAT_ARGUMENTS": arguments, "PYTHONPATH": str(ROOT)}

    def correct(note, **more):
        (tmp_path / "source.json").write_text(json.dumps(source(note, yesterday, **more)))

    def tasks():
        found = api.get("/api/v2/dags/days/dagRuns/~/taskInstances").json().get("task_instances", [])
        return {ti["dag_run_id"].partition("__")[0]: ti for ti in found}

    def state_after(kind, tries):
        def ended():
            ti = tasks().get(kind, {})
            return ti.get("try_number") == tries and ti["state"] in ("success", "failed") and ti["state"]

        return wait_for(f"try {tries} of the {kind} run", ended)

    def backfill():
        body = {"dag_id": "days", "from_date": f"{MARCH_1}T00:00Z", "to_date": f"{MARCH_1}T00:00Z"}
        wait_for(
            "a backfill",
            lambda: api.post("/api/v2/backfills", json=body | {"reprocess_behavior": "completed"}).is_success,
        )

    def clear(kind):
        body = {
            "dry_run": False,
            "only_failed": False,
            "dag_run_id": tasks()[kind]["dag_run_id"],
            "reset_dag_runs": True,
        }
        api.post("/api/v2/dags/days/clearTaskInstances", json=body).raise_for_status()

    correct("a")
    with (
        airflow_servers(tmp_path, bq, usable_port(0), settings) as servers,
        httpx.Client(base_url=servers.url, headers={"Connection": "close"}, timeout=120, trust_env=False) as api,
    ):
        login = api.post("/auth/token", json={"username": "admin", "password": servers.passwords["admin"]})
        api.headers["Authorization"] = f"Bearer {login.json()['access_token']}"
        assert state_after("scheduled", 1) == "success"
        backfill()
        assert (state_after("backfill", 1), stored(site)) == ("success", [["1a", "2a"], ["1new", "2a"]])

        correct("b", **{"events columns": {"id": {"data_type": "text"}}})
        clear("scheduled")
        assert (state_after("scheduled", 2), stored(site)[0]) == ("failed", ["1a", "2a"])

        correct("c")
        backfill()
        clear("scheduled")
        assert (state_after("scheduled", 3), state_after("backfill", 2)) == ("success", "success")
        assert stored(site) == [["1c", "2c"], ["1new", "2c"]]
