"""What the page makes of a report, with no Airflow running."""

import json
import os
import subprocess
import sys
from datetime import UTC, datetime
from html.parser import HTMLParser
from unittest.mock import MagicMock

import pytest

from airflow_dlt_lineage.cli.logged_refusals import refusals_in
from airflow_dlt_lineage.model.changes import Fill
from airflow_dlt_lineage.model.plan import Plan
from airflow_dlt_lineage.model.schema import DataType, TableRef
from airflow_dlt_lineage.provider.reporting.log_text import refusal_text
from airflow_dlt_lineage.provider.reporting.model import Report
from airflow_dlt_lineage.provider.reporting.report import describe_refusal
from airflow_dlt_lineage.provider.ui.cards import without_bookkeeping
from airflow_dlt_lineage.provider.ui.choosing import picked
from airflow_dlt_lineage.provider.ui.entries import Entry
from airflow_dlt_lineage.provider.ui.pages import render
from airflow_dlt_lineage.warehouses.duckdb import DuckDb
from airflow_dlt_lineage.warehouses.mssql import SqlServer
from airflow_dlt_lineage.warehouses.postgres import Postgres
from tests.support.orders import orders, refused, typed
from tests.support.sites import Site

KEY = {"query": "dag_id=d"}
HOSTILE = "\"'><img src=x onerror=alert(1)>{{ 7 * 7 }}"


class Parsed(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.attributes, self.words = set(), [], []
        self.feed(html)
        self.text = " ".join(self.words)

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        self.attributes += attrs

    def handle_data(self, data):
        self.words += data.split()


def entry(value, **task):
    place = {"dag_id": "d", "run_id": "r", "task_id": "t", "map_index": -1, "task_state": "success"}
    return Entry.read(value, **place | task, at=datetime(2026, 1, 5, tzinfo=UTC))


def shown(value, **task):
    values = {"key": KEY, "state": "failed", "denial": None, "ticket": None, "form": {}, "problem": ""}
    return Parsed(render("task", entries=[entry(value, **task)], **values))


def fill(table, parent):
    names = {"dataset": "shop", "table": table, "parent": parent, "column": "_dlt_root_id"}
    return {"kind": "backfill", **names, "before": "NULL", "after": "the root row's id"}


def test_every_text_of_a_report_stays_text():
    names = dict.fromkeys(("dataset", "table", "column", "before", "after"), HOSTILE)
    plan = {"changes": [{"kind": "add_column", **names}, fill(HOSTILE, f"{HOSTILE}!")], "sql": [HOSTILE]}
    backup = {"days": 7, **dict.fromkeys(("name", "table", "restore_sql"), HOSTILE)}
    report = {
        **dict.fromkeys(("pipeline", "dataset", "error"), HOSTILE),
        "outcome": "awaiting_approval",
        "approval": {"by": HOSTILE},
        "incomplete_tables": [HOSTILE],
        "plan": plan | {"warnings": [HOSTILE]},
        "heals": [plan | {"trigger": HOSTILE, "backups": [backup]}],
        "refusals": [dict.fromkeys(("cause", "way_out", "table", "column"), HOSTILE)],
    }

    page = shown(report, run_id=f"../{HOSTILE}", map_index=2, task_state="awaiting_input")

    assert "img" not in page.tags | shown({"outcome": HOSTILE}).tags
    assert "onerror" not in dict(page.attributes)
    assert f"By hand {HOSTILE}" in page.text
    assert "for 7 days" in page.text
    link = dict(page.attributes)["href"]
    assert link.startswith("../dags/d/runs/..%2F%22%27%3E")
    assert link.endswith("/tasks/t/mapped/2/required_actions")


def test_choices_are_numbered_and_a_green_run_with_a_notice_is_listed():
    remedies = [{"summary": "Fill it.", "sql": [HOSTILE]}, {"summary": HOSTILE, "loses": "old rows"}]
    refused = shown({"outcome": "refused", "refusals": [{"cause": "New.", "way_out": "Unused.", "remedies": remedies}]})
    notice = {"kind": "variant_column", "table": "shop.orders", "column": "amount", "text": HOSTILE}
    green = {"outcome": "loaded", "notices": [notice]}

    assert {"ol", "img"} & (refused.tags | shown(green).tags) == {"ol"}
    assert refused.text.index("Fill it.") < refused.text.index("This loses old rows.")
    assert HOSTILE in shown(green).text
    assert entry(green).matches("notice", "orders.amount")


def refused_with_an_offer(**facts):
    takes = {"type": {"sql": "INT64", "family": "integer"}, "escapes": {}}
    remedy = {
        "name": "fill",
        "summary": HOSTILE,
        "sql": ["SET n = '<value>'"],
        "policy": {"fill_columns": {"t.n": None}},
    }
    refusal = {"cause": HOSTILE, "way_out": "", "table": "d.t", "column": "n", "remedies": [remedy | {"takes": takes}]}
    offer = {"refusal": 0, "remedy": 0, "conf": {"name": "fill", "column": "t.n", "refusal": HOSTILE}}
    return {"outcome": "refused", "try_number": 2, "refusals": [refusal], "offers": [offer], **facts}


def test_only_a_whole_refusal_of_the_latest_try_of_a_failed_task_can_be_remedied():
    stands, report = {"task_state": "failed", "task_try": 2, "is_lasting": True}, refused_with_an_offer()
    two = report | {"refusals": [*report["refusals"], {"cause": "No remedy.", "way_out": ""}]}

    assert {"form", "img"} & shown(report, **stands).tags == {"form"}
    assert "form" in shown(two | {"after_remedy": [1]}, **stands).tags
    for value, task in [
        (two, {}),
        (report | {"truncated": True}, {}),
        (report, {"task_try": 3}),
        (report, {"task_state": None}),
    ]:
        assert "form" not in shown(value, **stands | task).tags
    assert '{"dlt_remedy": {"name": "fill", "column": "t.n"' in shown(report, task_state="failed").text


def test_a_typed_value_must_fit_its_column():
    report, form = entry(refused_with_an_offer()).report, {"remedy-0": HOSTILE}

    assert picked(report, form | {f"value-{HOSTILE}": "07"}).described[0].sql == ["SET n = '7'"]
    with pytest.raises(ValueError, match="Type a whole number"):
        picked(report, form | {f"value-{HOSTILE}": "1 OR 1"})


def test_a_timeout_is_told_apart_and_a_heal_with_no_error_says_what_changed():
    late = entry(
        {"outcome": "rejected", "refusals": [{"cause": "Late.", "way_out": "", "code": "timed_out"}]}, dag_id="billing"
    )
    healed = {"outcome": "healed", "heals": [{"changes": [fill("a__b", "a")], "sql": []}]}

    assert (late.outcome, late.matches("rejected", "BILL")) == ("timed_out", True)
    assert "the source now links nested rows to their root row" in shown(healed).text


def test_coverage_reaches_100_only_with_no_orphan():
    results = [("a__b", 0, 0), ("a__b__c", 9999, 1), ("a__d", 0, 3)]
    heal = {
        "changes": [fill("a__b", "a"), fill("a__b__c", "a__b"), fill("a__d", "a")],
        "sql": [],
        "backfills": [{"dataset": "shop", "table": t, "rows_backfilled": n, "orphans": o} for t, n, o in results],
    }

    assert (
        "a not changed a__b 0 of 0 rows linked 100% a__b__c 9,999 of 10,000 rows linked, 1 with no parent row 99% "
        "a__d 0 of 3 rows linked, 3 with no parent row 0%"
    ) in shown(json.dumps({"outcome": "healed", "heals": [heal]})).text


def test_the_harmless_part_of_a_refused_plan_is_not_shown_as_a_plan():
    report = {
        "outcome": "refused",
        "plan": {"changes": [fill("a__b", "a")], "sql": []},
        "refusals": [{"cause": "a new key.", "way_out": "Fill it."}],
    }

    assert "a__b" not in shown(report).text
    assert "a__b to be linked" in shown(report | {"refusals": []}).text


@pytest.mark.parametrize(
    ("value", "words"),
    [
        ({"format_version": 2, "outcome": "healed"}, "format version 2. Upgrade"),
        ("gs://bucket/xcom/1234", "custom XCom backend"),
        ({"outcome": "healed", "heals": "many"}, "not have the form of a report"),
        (None, "not have the form of a report"),
    ],
)
def test_an_xcom_that_cannot_be_read_is_listed_with_the_reason(value, words):
    assert words in shown(value).text
    assert entry(value).matches("", "")


def test_a_failure_is_listed_only_on_request_or_after_a_heal():
    heals = [{"changes": [], "sql": []}]

    assert not entry({"outcome": "failed"}).matches("", "")
    assert entry({"outcome": "failed"}).matches("failed", "")
    assert entry({"outcome": "failed", "heals": heals}).matches("", "")
    assert entry({"outcome": "loaded", "heals": heals}).matches("healed", "")


def test_search_finds_old_and_variant_names_kinds_and_errors_and_the_notice_filter_a_heals_notice():
    rename = {"kind": "rename", "dataset": "shop", "table": "t", "column": "email", "before": "NULL"}
    notice = {"kind": "variant_column", "table": "shop.t", "column": "n", "text": "Values go to n__v_text."}
    heal = {"changes": [rename | {"after": "the value of mail_to"}], "sql": [], "trigger": "400 Cannot add"}
    healed = entry({"outcome": "healed", "heals": [heal], "notices": [notice]})
    approved = entry({"outcome": "approved", "plan": {"changes": [], "sql": ["ALTER TABLE `p`.`shop`.`t` ADD x INT"]}})

    for text in ("MAIL_TO", "n__v_text", "variant_column", "rename", "cannot add", "shop.t"):
        assert healed.matches("notice", text), text
    assert (approved.matches("", "shop.t"), approved.matches("", "shop.u")) == (True, False)
    assert not entry({"outcome": "healed", "heals": [heal]}).matches("notice", "")
    assert entry({"outcome": "failed", "error": "Connection reset"}).matches("", "reset")


def test_a_comment_is_not_listed_as_sql_that_ran():
    heal = {"changes": [], "sql": ["-- the job for t: send a as NULLABLE"]}

    assert "SQL that ran" not in shown({"outcome": "healed", "heals": [heal]}).text


def test_the_query_for_bad_rows_is_shown_and_is_not_among_the_choices(tmp_path):
    site = Site("duckdb", str(tmp_path / "warehouse.duckdb"), tmp_path)
    site.plain(orders([{"id": 1, "v": "a"}], typed("text", nullable=False)))
    [refusal] = refused(site, orders([{"id": 2}], typed("text", nullable=False))).refusals
    report, [query] = Report(outcome="refused", refusals=[describe_refusal(refusal)]), refusal.sql

    log, tab = refusal_text(report), shown(report.model_dump(mode="json"), task_state="failed").text

    assert [remedy for remedy in refusal.remedies if "see the rows" in remedy.summary or query in remedy.sql] == []
    assert f"\nTo see the rows, run this in the warehouse:\n       {query};" in log
    assert str(refusal).endswith(f"To see the rows, run this in the warehouse:\n  {query};")
    assert f"SQL that shows these rows {query};" in tab
    assert refusals_in(log, [])[0].query == [query]


@pytest.mark.parametrize("warehouse", [DuckDb, SqlServer, Postgres])
def test_a_card_leaves_out_the_sql_that_only_records_a_fill(warehouse):
    change = Fill(TableRef("shop", "orders"), "region", DataType("TEXT", "text"), "eu")

    [statement] = without_bookkeeping(warehouse(MagicMock()).render(Plan((change,))).sql)

    assert (statement.startswith("UPDATE"), "_dlt_" in statement) == (True, False)


def test_an_airflow_that_lacks_what_the_page_reads_is_told_what_is_missing(tmp_path):
    script = """
from airflow.models.task_state_store import TaskStateStoreModel
from starlette.testclient import TestClient
from airflow_dlt_lineage.provider.ui import plugin
import airflow.models.task_state_store as module
module.TaskStateStoreModel = type("Renamed", (), {"updated_at": TaskStateStoreModel.updated_at})
answer = TestClient(plugin._app).get("/")
assert (answer.status_code, "map_index" in answer.text, "Loads go on" in answer.text) == (501, True, True), answer.text
"""
    environment = os.environ | {"AIRFLOW_HOME": str(tmp_path)}
    done = subprocess.run([sys.executable, "-c", script], env=environment, capture_output=True, text=True, check=False)

    assert done.returncode == 0, done.stderr


def test_the_page_reads_what_the_operators_write_and_imports_neither_dlt_nor_google(tmp_path):
    script = """
import sys
import airflow_dlt_lineage.provider.ui.plugin
assert "airflow_dlt_lineage.provider.ui.app" not in sys.modules
import airflow.api_fastapi.core_api.security
before = set(sys.modules)
from airflow_dlt_lineage.provider.ui import app, entries, store
assert not [name for name in set(sys.modules) - before if name.partition(".")[0] == "google"]
assert not {"dlt", "google.cloud.bigquery"} & set(sys.modules)

from airflow_dlt_lineage.provider import links
from airflow_dlt_lineage.provider.reporting import model
from airflow_dlt_lineage.provider.operators.jobs import reporting
assert set(store.XCOM_KEYS) == {links.XCOM_KEY, reporting.XCOM_KEY}
assert entries.FORMAT_VERSION == model.FORMAT_VERSION
"""
    environment = os.environ | {"AIRFLOW_HOME": str(tmp_path)}
    done = subprocess.run([sys.executable, "-c", script], env=environment, capture_output=True, text=True, check=False)

    assert done.returncode == 0, done.stderr
