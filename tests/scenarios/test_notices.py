"""Drift that breaks no load is told once, and stops the load where the policy says so."""

import dlt
import pyarrow as pa
import pytest

from airflow_dlt_lineage import HealPolicy, UnhealableError
from tests.support.sites import only

SHOP_REQUIRED = {"columns": {"shop": {"data_type": "text", "nullable": False}}}
SCD2 = {"write_disposition": {"disposition": "merge", "strategy": "scd2"}, "primary_key": "id"}
#: By kind: the column, then the first row and the drifted one, each with its hints.
DRIFTS = {
    "variant_column": ("amount", ({"amount": 7}, {}), ({"amount": "n/a"}, {})),
    "possible_rename": ("mail", ({"mail": "a"}, {}), ({"email": "b"}, {})),
    "null_in_old_rows": ("shop", ({}, {}), ({"shop": "north"}, SHOP_REQUIRED)),
    "extra_versions": (None, ({}, {}), ({}, SCD2)),
}


def orders(number, row=None, hints=None):
    return dlt.resource([{"id": number, **(row or {})}], name="orders", **(hints or {}))


def told(run):
    return [(notice.kind, notice.column) for notice in run.notices]


@only("duckdb")
@pytest.mark.parametrize("kind", DRIFTS)
def test_a_notice_stops_every_try_under_fail_on_and_is_otherwise_told_once(site, kind):
    column, first, drifted = DRIFTS[kind]
    assert told(site.heal(orders(1, *first))) == []
    before = site.table("orders")

    for _ in range(2):
        with pytest.raises(UnhealableError, match=kind) as refused:
            site.heal(orders(2, *drifted), HealPolicy(fail_on=[kind]), run_id="second")
        assert (refused.value.column, site.table("orders")) == (column, before)

    assert told(site.heal(orders(2, *drifted), run_id="second")) == [(kind, column)]
    later = HealPolicy(fail_on=[] if kind == "variant_column" else [kind])  # which refuses later values too
    assert told(site.heal(orders(3, *drifted), later)) == []
    (row,) = [row for row in site.history() if row["outcome"] == "notice"]
    assert (row["table_name"], row["column_name"]) == (f"{site.dataset}.orders", column)
    assert row["detail"].startswith(kind)


@only("duckdb")
def test_fail_on_judges_the_rows_and_not_dlts_memory_of_a_refused_load(site):
    strict = HealPolicy(fail_on=["variant_column"])
    site.heal(orders(1, {"amount": 7}))
    for _ in range(2):
        with pytest.raises(UnhealableError, match="amount__v_text"):
            site.heal(orders(2, {"amount": "n/a"}), strict, on_pending="set_aside")

    assert told(site.heal(orders(2, {"amount": 8}), strict, on_pending="set_aside")) == []
    assert site.sql("SELECT amount FROM {orders} ORDER BY id") == [(7,), (8,)]


@only("duckdb")
@pytest.mark.parametrize("file_format", ["insert_values", "jsonl", "parquet"])
def test_only_a_column_that_has_just_stopped_may_have_been_renamed(site, file_format):
    rows = [
        {"note": "it's, (a)\n", "fax": "1", "mail": "a"},
        {"note": "NULL", "mail": "a", "city": "x"},
        {"note": "),NULL,(", "city": "x", "email": "b"},
    ]
    runs = [site.heal(orders(n, row), loader_file_format=file_format) for n, row in enumerate(rows)]
    later = site.heal(orders(9, rows[-1] | {"street": "y"}), loader_file_format=file_format, worker="second")

    assert list(map(told, [*runs, later])) == [[], [("possible_rename", "fax")], [("possible_rename", "mail")], []]


@only("duckdb")
def test_a_rename_in_arrow_data_is_told_once(site):
    batches = [{"mail": ["a"]}, {"email": ["b"]}, {"email": ["c"], "city": ["x"]}]
    runs = [site.heal(pa.table(batch), table_name="orders") for batch in batches]
    assert list(map(told, runs)) == [[], [("possible_rename", "mail")], []]


@only("duckdb")
def test_a_new_required_column_that_no_old_row_lacks_is_no_notice(site):
    site.heal(orders(1))
    site.sql("ALTER TABLE {orders} ADD COLUMN shop VARCHAR DEFAULT 'south'")
    assert told(site.heal(orders(2, {"shop": "north"}, SHOP_REQUIRED))) == []


@only("duckdb")
@pytest.mark.parametrize(
    "setting", [{"fill_columns": {"orders.shop": "south"}}, {"rename_columns": {"orders.store": "shop"}}]
)
def test_the_setting_that_a_notice_names_lets_the_load_through(site, setting):
    kind = "possible_rename" if "rename_columns" in setting else "null_in_old_rows"
    site.heal(orders(1, {"store": "south"}))

    site.heal(orders(2, {"shop": "north"}, SHOP_REQUIRED), HealPolicy(fail_on=[kind, "null_in_old_rows"], **setting))

    assert site.sql("SELECT shop FROM {orders} ORDER BY id") == [("south",), ("north",)]


@only("bigquery")
def test_layout_hints_are_told_for_a_table_that_exists_and_cost_later_runs_nothing(site, bq):
    first = {"columns": {"shop": {"cluster": True}}}
    later = {"columns": {"shop": {"cluster": True}, "id": {"partition": True}}}
    assert told(site.heal(orders(1, {"shop": "a"}, first))) == []
    assert told(site.heal(orders(2, {"shop": "a"}, later))) == [("hint_ignored", "id")]
    bq.reset()

    assert told(site.heal(orders(3, {"shop": "a"}, later))) == []
    assert not [sql for sql in bq.statements() if "latest" in sql or "orders" in sql]


@pytest.mark.parametrize("fail_on", ["variant_column", ["variant"], None])
def test_fail_on_takes_a_list_of_kinds(fail_on):
    with pytest.raises(ValueError, match="possible_rename"):
        HealPolicy(fail_on=fail_on)
