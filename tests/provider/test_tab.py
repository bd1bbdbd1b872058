"""The page over HTTP, on the reports of real task runs: who can make a choice take effect, and what entries say."""

import json
import re
import time

import pytest

from tests.provider.helpers import alterations, ended, extractions
from tests.provider.page_support import half_loaded, key_of, text_of
from tests.support.orders import typed, values

NEW_KEY = {"key": ["id", "v"]}


@pytest.fixture
def new_key(shop):
    shop.loaded({"id": 1}, {"id": 2})
    shop.sends({"id": 3, "v": "us"}, **NEW_KEY)
    return shop


def tab(client, run):
    return text_of(client.get("task", params=key_of(run)))


def ticket_in(answer):
    return {"ticket": re.search('name="ticket" value="(.*?)"', answer.text)[1]}


def review(client, run, name="fill", value="eu"):
    [offer] = [
        offer["conf"]["refusal"] for offer in run.tasks["load"].report["offers"] if offer["conf"]["name"] == name
    ]
    form = {"try": run.tasks["load"].tries, "remedy-0": offer, f"value-{offer}": value}
    return client.post("review", params=key_of(run), data=form)


def choose(client, run, *choice):
    assert client.post("confirm", data=ticket_in(review(client, run, *choice))).status_code == 303


def state_url(server, run, key=""):
    return f"{server.url}/api/v2/dags/{run.dag_id}/dagRuns/{run.run_id}/taskInstances/load/state-store{key}"


def write_state(server, run, key, value):
    """As a user who may edit task instances, and is no approver."""
    server.client("bob").put(state_url(server, run, f"/{key}"), json={"value": value}).raise_for_status()


def read_state(server, run):
    found = server.client("bob").get(state_url(server, run)).json()["task_state_store"]
    return {row["key"]: row["value"] for row in found}


def status_of(server, shop):
    [row] = [p for p in server.client().get("api/status").json()["pipelines"] if p["dataset"] == shop.site.dataset]
    return row


def test_an_approvers_choice_takes_effect_and_cannot_be_copied_or_altered(server, new_key):
    first, second = new_key.run("guarded"), new_key.run("guarded")
    assert review(server.client("bob"), first).status_code == 403
    choose(server.client("ada"), first)
    signed = read_state(server, first)["dlt_heal.choice"]
    write_state(server, second, "dlt_heal.choice", signed)
    write_state(server, first, "dlt_heal.choice", signed | {"choices": [signed["choices"][0] | {"value": "bob's"}]})

    for run in (server.go_on(first), server.airflow.clear(second, "load")):
        assert (ended(run), values(new_key.site)) == (("awaiting_input", 2), [(1,), (2,)]), run.log
        assert "not signed" in run.tasks["load"].request["body"]
        assert "by ada" not in run.tasks["load"].request["body"]

    third = new_key.run("guarded")
    choose(server.client("ada"), third)
    assert ended(server.go_on(third)) == ("success", 2)
    assert values(new_key.site, "v") == [(1, "eu"), (2, "eu"), (3, "us")]


def test_an_entry_rewritten_to_have_no_approvers_does_not_let_others_choose(server, new_key):
    refused = new_key.run("guarded")
    [(key, event)] = [item for item in read_state(server, refused).items() if item[0].startswith("dlt_heal.event.")]
    write_state(server, refused, key, event | {"offers": [offer | {"approvers": []} for offer in event["offers"]]})
    choose(server.client("bob"), refused)

    run = server.go_on(refused)

    assert (ended(run), values(new_key.site)) == (("awaiting_input", 2), [(1,), (2,)]), run.log


def test_an_approval_that_was_written_into_the_tasks_state_approves_nothing(server, shop):
    shop.loaded({"id": 1, "v": "a"}, columns=typed("text", nullable=False))
    shop.sends({"id": 2, "v": None}, columns=typed("text", nullable=True))
    asked = shop.run("asking")
    rejected = server.airflow.answer(asked, "load", "Reject")
    granted = {"sql": asked.tasks["load"].report["plan"]["sql"], "fingerprints": [], "by": "ada", "at": "now"}
    write_state(server, asked, "dlt_heal.approval", {"epoch": 1, "granted": granted})

    run = server.airflow.clear(rejected, "load")

    assert (ended(run), shop.site.columns("orders")["v"]) == (("awaiting_input", 2), False), run.log
    assert (status_of(server, shop)["status"], status_of(server, shop)["run_id"]) == ("waiting", run.run_id)
    assert ended(server.airflow.answer(run, "load", run.tasks["load"].request["options"][0])) == ("success", 2)
    text = tab(server.client(), run)
    assert ("Settled. The task ran again, and try 2 succeeded." in text, "Clear the task" in text) == (True, False)
    assert "Settled. Approved by ada." in text
    found = server.client().get("api/heals", params={"q": f"{shop.site.dataset}.orders"}).json()["entries"]
    assert [entry["report"]["outcome"] for entry in found] == [e["outcome"] for e in read_events(server, run)]


def read_events(server, run):
    return server.go_on(run).tasks["load"].events[::-1]


def test_with_approvers_dlt_pending_only_asks_them(server, new_key):
    new_key.run("guarded")
    new_key.sends({"id": 3})

    asked = new_key.run("guarded", dlt_pending="set_aside")

    assert (ended(asked), extractions(asked)) == (("awaiting_input", 1), 0), asked.log
    assert asked.tasks["load"].request["assigned_users"] == [{"id": "ada", "name": "ada"}]
    rejected = server.airflow.answer(asked, "load", "Reject")
    assert (ended(rejected), values(new_key.site)) == (("failed", 1), [(1,), (2,)])
    asked = new_key.run("guarded", dlt_pending="set_aside")
    run = server.airflow.answer(asked, "load", asked.tasks["load"].request["options"][0])
    assert (ended(run), values(new_key.site)) == (("success", 1), [(1,), (2,), (3,)]), run.log


@pytest.mark.parametrize(
    "conf", [{"dlt_pending": "set_aside_and_delete"}, {"dlt_remedy": {"name": "set_aside_and_delete"}}]
)
def test_approvers_see_the_tables_and_row_counts_of_every_load_that_a_conf_would_delete(server, shop, conf):
    rows = [{"id": number, "lines": [{"sku": "a"}]} for number in (1, 2, 3)]
    shop.loaded(rows[0], write="append")
    for row in rows[1:]:
        half_loaded(shop.site, row)
    shop.sends(*rows[1:], write="append")

    asked = shop.run("guarded_and_lenient", **conf)

    request = asked.tasks["load"].request
    assert "This deletes 0 rows from `orders__lines`, 2 rows from `orders`." in request["body"], asked.log
    assert values(shop.site) == [(1,), (2,), (3,)]
    run = server.airflow.answer(asked, "load", request["options"][0])
    assert (ended(run), shop.site.counts("orders", "orders__lines")) == (("success", 1), [3, 3]), run.log


def test_with_approvers_a_conf_deletes_nothing_that_no_refusal_has_counted(server, new_key):
    new_key.run("guarded_and_lenient")

    run = new_key.run("guarded_and_lenient", dlt_pending="set_aside_and_delete")

    assert (ended(run), values(new_key.site)) == (("failed", 1), [(1,), (2,)]), run.log
    assert 'The dlt_pending "set_aside_and_delete" matches no refusal' in tab(server.client(), run)


@pytest.mark.parametrize("action", ["trust", "set_aside_and_delete"])
def test_a_conf_cannot_do_what_the_tab_does_not_allow_and_the_tab_says_so(server, new_key, action):
    new_key.run()
    new_key.sends({"id": 3})

    run = new_key.run(dlt_pending=action)

    assert (ended(run), values(new_key.site)) == (("failed", 1), [(1,), (2,)]), run.log
    assert f'allow_remedies does not list "{action}"' in tab(server.client(), run)


def test_a_conf_shows_on_its_runs_tab_and_settles_the_refusal_before_it(server, new_key):
    refused = new_key.run()
    blocked = status_of(server, new_key)
    assert (blocked["status"], blocked["run_id"], blocked["last_success"]) == ("blocked", refused.run_id, None)
    assert blocked["cause"].startswith("`v` was added to the primary key of `orders` (it was `id`).")
    assert "2 existing rows" in blocked["cause"]
    new_key.sends({"id": 3})

    run = new_key.run(dlt_pending="set_aside")

    client = server.client()
    assert re.search("Extract again from the source.* Chosen in the run's conf", tab(client, run))
    old = tab(client, refused)
    assert f"Settled. A later run of this task, {run.run_id}, succeeded." in old
    assert [order for order in ("Review", "run again", "rerun", "HealPolicy") if order in old] == []
    assert review(client, refused).status_code == 409
    healthy = status_of(server, new_key)
    assert (healthy["status"], [r["rows"] for r in healthy["recent_runs"]]) == ("healthy", [0, 1])


def test_a_later_success_does_not_settle_a_run_whose_batch_still_waits(server, new_key):
    refused = new_key.run()
    new_key.sends({"id": 3})
    later = new_key.run(dlt_pending="set_aside")
    [(key, record)] = [item for item in read_state(server, later).items() if item[0].startswith("dlt_heal.run.")]

    write_state(server, later, key, record | {"still_waiting": [refused.run_id]})

    row = status_of(server, new_key)
    assert (row["status"], row["run_id"]) == ("partly_blocked", refused.run_id)
    assert "Review this choice" in tab(server.client(), refused)


def test_a_run_whose_conf_loads_the_waiting_batch_does_not_read_the_source_again(shop):
    shop.loaded({"id": 1, "v": 7}, write="append")
    shop.sends({"id": 2, "v": 8}, columns=typed("text"), write="append")
    [conf] = re.findall(r'^  (\{"dlt_remedy".*)$', shop.run().log, re.MULTILINE)

    run = shop.run(**json.loads(conf))

    assert (ended(run), extractions(run), values(shop.site, "v")) == (("success", 1), 0, [(1, "7"), (2, "8")]), run.log
    assert "did not read the source" in run.log


def test_a_choice_on_a_later_runs_tab_loads_the_waiting_batch_and_that_runs_own(server, new_key):
    new_key.run()
    new_key.sends({"id": 4, "v": "ch"}, **NEW_KEY)
    later = new_key.run()
    choose(server.client(), later)

    assert ended(server.go_on(later)) == ("success", 2)
    assert values(new_key.site, "v") == [(1, "eu"), (2, "eu"), (3, "us"), (4, "ch")]


def test_a_setting_that_was_chosen_for_the_waiting_batch_does_not_reach_the_rows_after_it(server, shop):
    shop.loaded({"id": 1, "a": 1, "b": 1})
    shop.sends({"id": 2, "a": "text"})
    shop.run("strict")
    shop.sends({"id": 3, "b": "text"})
    later = shop.run("strict")
    choose(server.client(), later, "allow")

    run = server.go_on(later)

    assert (ended(run), values(shop.site)) == (("failed", 2), [(1,), (2,)]), run.log
    assert [refusal["column"] for refusal in run.tasks["load"].report["refusals"]] == ["b"]


def test_one_who_has_put_the_table_right_runs_the_task_again_from_its_tab(server, new_key):
    refused, client = new_key.run("guarded"), server.client("bob")
    assert "run again" not in tab(server.client("eve", "viewer"), refused)
    ticket = ticket_in(client.get("task", params=key_of(refused)))
    assert client.post("confirm", data=ticket).status_code == 403
    new_key.site.sql("ALTER TABLE {orders} ADD COLUMN v TEXT DEFAULT 'eu'")

    assert [client.post("rerun", data=ticket).status_code for _ in range(2)] == [303, 409]

    assert ended(server.go_on(refused)) == ("success", 2)
    assert values(new_key.site, "v") == [(1, "eu"), (2, "eu"), (3, "us")]


@pytest.mark.parametrize("shop", ["bigquery"], indirect=True)
def test_a_heal_that_failed_half_way_says_what_ran_and_a_clear_finishes_it_with_no_new_approval(server, shop, bq):
    shop.loaded({"id": 1, "v": "a", "w": "b"}, columns=typed("text", nullable=False) | typed("text", 1, name="w"))
    shop.sends({"id": 2, "v": None, "w": "bc"}, columns=typed("text", nullable=True) | typed("text", 2, name="w"))
    asked = shop.run("asking")
    planned = asked.tasks["load"].report["plan"]["sql"]
    denied = "Access Denied: Table t: Permission bigquery.tables.update denied on table t"
    bq.fail("query", "DROP NOT NULL", message=denied, reason="accessDenied", status=403)

    failed = server.airflow.answer(asked, "load", asked.tasks["load"].request["options"][0])

    [ran] = failed.tasks["load"].report["sql_that_ran"]
    assert (ended(failed), ran in alterations(bq), planned[0], len(planned)) == (("failed", 1), True, ran, 2), (
        failed.log
    )
    assert f"SQL that ran before the change failed {ran};" in tab(server.client(), failed)
    run = server.airflow.clear(failed, "load")
    assert (ended(run), values(shop.site, "v")) == (("success", 2), [(1, "a"), (2, None)]), run.log


def test_a_pipeline_that_loads_no_rows_for_its_stale_after_is_stale(server, shop):
    shop.sends({"id": 1})
    run = shop.run("impatient")
    assert "Merged 1 row into `orders`." in run.log
    time.sleep(1)
    shop.sends()

    assert "== Loaded no new rows" in shop.run("impatient").log

    row = status_of(server, shop)
    assert (row["status"], row["cause"]) == ("stale", "No new rows for more than 1 second (stale_after).")
    assert row["last_load_with_rows"] < row["since"]


def test_the_status_follows_old_runs_that_are_written_again_or_deleted(server, shop):
    runs = []
    for rows in ([{"id": 1}], [{"id": 2}, {"id": 3}]):
        shop.sends(*rows)
        runs.append(shop.run())
        server.airflow.call("evaluate", "tests.provider.api_server:age_records", runs[-1].run_id, 10 - len(runs))

    def chart():
        return [run["rows"] for run in status_of(server, shop)["recent_runs"]]

    assert [chart(), chart()] == [[1, 2], [1, 2]]
    [(key, record)] = [item for item in read_state(server, runs[0]).items() if item[0].startswith("dlt_heal.run.")]
    write_state(server, runs[0], key, record | {"rows": 7})
    assert chart() == [2, 7]
    server.airflow.call("forget_task_state", runs[1].run_id)
    assert chart() == [7]


def test_a_long_outage_is_dated_from_its_first_run_also_where_state_is_cleared_on_success(server, shop):
    server.airflow.call("setenv", AIRFLOW__STATE_STORE__CLEAR_ON_SUCCESS="true")
    try:
        shop.sends({"id": 1})
        shop.run()
        shop.sends({"id": 3, "v": "us"}, **NEW_KEY)
        shop.run()
        began = status_of(server, shop)
        for _ in range(13):
            last = shop.run(dlt_pending="misspelt")
        row = status_of(server, shop)
    finally:
        server.airflow.call("setenv", AIRFLOW__STATE_STORE__CLEAR_ON_SUCCESS=None)

    assert began["last_success"] < began["since"]
    assert (row["status"], row["since"], row["run_id"]) == ("blocked", began["since"], last.run_id)
