"""Every remedy, from a red task's tab in Chromium to the rows, on PostgreSQL and on the BigQuery stand-in."""

from dataclasses import dataclass, field
from decimal import Decimal as D
from urllib.parse import urlencode

import pytest
from playwright.sync_api import expect

from airflow_dlt_lineage import run_with_heal
from airflow_dlt_lineage.model.policy import REMEDIES
from tests.provider.helpers import ended
from tests.provider.page_support import half_loaded, key_of
from tests.support.orders import orders, typed, values
from tests.ui.conftest import browser, chromium  # noqa: F401

#: What Airflow leaves of a window of 1280 by 800 for a task's tab.
TAB = {"width": 936, "height": 534}
REQUIRED = {"columns": typed("text", nullable=False)}
CENTS, FINE = (D("1.25"), {"columns": typed("decimal", 10, 2)}), (D("3.1234"), {"columns": typed("decimal", 14, 4)})
LINES = {"lines": [{"k": 1}]}


@dataclass(frozen=True)
class Story:
    settings: str
    #: The value of ``v`` in the stored row and in the new one, each with the other arguments of ``orders``.
    stored: tuple
    sent: tuple
    label: str
    rows: list
    shows: str = ""
    columns: tuple = ("v",)
    new_fields: dict = field(default_factory=dict)


STORIES = {
    "fill": Story(
        "default",
        (7, {}),
        (8, {"key": ["id", "region"]}),
        "Set region in the 1 existing row of orders",
        [(1, "eu"), (2, "us")],
        columns=("region",),
        new_fields={"region": "us"},
    ),
    "rename": Story(
        "default",
        (7, {}),
        (8, {"key": "number"}),
        "id was renamed: copy its values into number",
        [(1, 1), (2, 2)],
        columns=("number",),
        new_fields={"number": 2},
    ),
    "convert": Story("default", (7, {}), (1.5, {"columns": typed("double")}), "Convert v", [(1, 7.0), (2, 1.5)]),
    "widen": Story("strict", CENTS, FINE, "Widen v", [(1, D("1.25")), (2, D("3.1234"))]),
    "raise_limit": Story("limited", CENTS, FINE, "Raise the limit", [(1, D("1.25")), (2, D("3.1234"))]),
    "relax": Story("default", ("a", REQUIRED), (None, REQUIRED), "Allow NULL in v", [(1, "a"), (2, None)]),
    "allow": Story("strict", (7, {}), ("x", {}), "Load the batch", [(1, None), (2, "x")], columns=("v__v_text",)),
    "quarantine": Story("default", ("a", REQUIRED), (None, REQUIRED), "Load the rest", [(1, "a"), (3, "c")]),
    "set_aside": Story("default", ("a", REQUIRED), (None, REQUIRED), "Extract again", [(1, "a"), (2, "corrected")]),
    "refresh": Story(
        "lenient",
        (7, {}),
        ("x", {"columns": typed("text")}),
        "Drop the tables",
        [(2, "x")],
        shows="This drops orders (1 row), orders__lines (1 row).",
    ),
    "recreate": Story("lenient", (7, {}), (8, {}), "Create orders again", [(2, 8)], shows="This loses its old rows."),
}


@pytest.fixture
def page(browser, server, tmp_path):  # noqa: F811
    with browser.new_context(base_url=f"{server.url}/schema-heals/", viewport=TAB) as context:
        context.add_cookies([{"name": "_token", "value": server.token(), "url": server.url}])
        page = context.new_page()
        yield page
        page.screenshot(path=tmp_path / "last.png")


def put_right(page, server, run, label, shows="", value=None):
    state, tries = ended(run)
    assert state == "failed", run.log
    page.goto(f"task?{urlencode(key_of(run))}")
    assert page.evaluate("document.documentElement.scrollHeight") <= TAB["height"], "the choices need scrolling"
    page.get_by_role("radio", name=label).check()
    if value:
        page.get_by_role("textbox").fill(value)
    page.get_by_role("button", name="Review this choice").click()
    page.get_by_role("button", name="Back").click()
    expect(page.get_by_role("radio", name=label)).to_be_checked(timeout=20_000)
    page.get_by_role("button", name="Review this choice").click()
    expect(page.locator(".chosen")).to_contain_text(shows or label, timeout=20_000)
    page.get_by_role("button", name="Confirm and run again").click()
    page.wait_for_url("**#confirmed")
    done = server.go_on(run)
    assert ended(done) == ("success", tries + 1), done.log


@pytest.mark.parametrize("shop", ["postgres", "bigquery"], indirect=True)
@pytest.mark.parametrize("name", STORIES)
def test_a_remedy_leads_to_the_rows_that_it_promises(page, server, shop, name):
    story = STORIES[name]
    nested = LINES if name == "refresh" else {}
    shop.loaded({"id": 1, "v": story.stored[0]} | nested, **story.stored[1])
    good = [{"id": 3, "v": "c"}] if name == "quarantine" else []
    shop.sends({"id": 2, "v": story.sent[0]} | nested | story.new_fields, *good, **story.sent[1])
    if name == "recreate":
        shop.site.sql("DROP TABLE {orders}")
    run = shop.run(story.settings)
    if name == "set_aside":
        shop.sends({"id": 2, "v": "corrected"}, **REQUIRED)

    put_right(page, server, run, story.label, story.shows, "eu" if name == "fill" else None)

    assert values(shop.site, *story.columns) == story.rows
    if name == "quarantine":
        assert shop.site.counts("_dlt_rejected_rows") == [1]


def test_every_remedy_has_a_test_here():
    others = {"set_aside_and_delete", "trust", "replace_rows", "add_rows", "only_mine", "all_rows"}

    assert STORIES.keys() | others == set(REMEDIES)


@pytest.mark.parametrize("shop", ["postgres", "bigquery"], indirect=True)
@pytest.mark.parametrize(
    ("label", "shows", "ids"),
    [
        ("Delete the half-loaded rows", "1 row from orders.", [1, 2]),
        ("Load anyway", "This may create duplicates.", [1, 2, 2]),
    ],
    ids=["set_aside_and_delete", "trust"],
)
def test_a_remedy_for_a_half_done_load_leads_to_the_rows_that_it_promises(page, server, shop, label, shows, ids):
    shop.loaded({"id": 1} | LINES, write="append")
    half_loaded(shop.site, {"id": 2} | LINES)
    shop.sends({"id": 2} | LINES, write="append")

    put_right(page, server, shop.run("lenient"), label, shows)

    assert ([number for (number,) in values(shop.site)], shop.site.counts("orders__lines")) == (ids, [2])


@pytest.mark.parametrize("shop", ["postgres", "bigquery"], indirect=True)
@pytest.mark.parametrize(
    ("label", "shows", "ids"),
    [("Replace the earlier rows", "This deletes 2 rows from orders.", [3]), ("Add to them", "", [1, 2, 3])],
    ids=["replace_rows", "add_rows"],
)
def test_a_remedy_for_a_rerun_leads_to_the_rows_that_it_promises(page, server, shop, label, shows, ids):
    shop.sends({"id": 1}, {"id": 2}, write="append", key=None)
    first = shop.run()
    shop.sends({"id": 3}, write="append", key=None)

    put_right(page, server, server.airflow.clear(first, "load"), label, shows)

    assert [number for (number,) in values(shop.site)] == ids


@pytest.mark.parametrize("shop", ["postgres", "bigquery"], indirect=True)
@pytest.mark.parametrize(
    ("label", "ids"), [("Remove only the rows of", [1, 2]), ("Remove all rows", [2])], ids=["only_mine", "all_rows"]
)
def test_a_remedy_for_a_shared_table_leads_to_the_rows_that_it_promises(page, server, shop, label, ids):
    run_with_heal(shop.site.pipeline(name="other"), orders([{"id": 1}], write="append"))
    shop.sends({"id": 2}, write="replace")

    put_right(page, server, shop.run(), label)

    assert [number for (number,) in values(shop.site)] == ids


@pytest.mark.parametrize("shop", ["postgres", "bigquery"], indirect=True)
def test_the_status_view_lists_what_is_blocked_first_and_refreshes_itself(page, shop):
    shop.sends({"id": 1})
    shop.run()
    page.clock.install()
    page.goto("./")
    row = page.get_by_role("row").filter(has_text=shop.site.dataset)
    expect(row).to_contain_text("Healthy", timeout=20_000)
    expect(row).to_contain_text("last: 1 row")
    shop.sends({"id": 2, "region": "eu"}, key=["id", "region"])
    refused = shop.run()

    page.clock.run_for(16_000)

    expect(row).to_contain_text("Blocked", timeout=20_000)
    link = row.get_by_role("link", name="Put it right").get_attribute("href")
    assert link.replace("%3A", ":").replace("%2B", "+").endswith(f"{refused.run_id}/tasks/load/plugin/task-heals")
    labels = page.locator("td > .badge").all_inner_texts()
    assert labels == sorted(labels, key=["Blocked", "Partly blocked", "Waiting for approval", "Stale", "Healthy"].index)
    page.set_viewport_size({"width": 390, "height": 800})
    assert page.evaluate("document.documentElement.scrollWidth") == 390
