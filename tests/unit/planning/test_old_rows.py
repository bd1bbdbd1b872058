"""Which fill or rename counts, and what is told about it."""

import pytest

from airflow_dlt_lineage import HealPolicy, Sql
from airflow_dlt_lineage.model.values import as_text
from airflow_dlt_lineage.planning.planner import make_plan
from airflow_dlt_lineage.warehouses.base import warehouse_for
from tests.unit.planning.test_planner import planned, situation

parse = warehouse_for("postgres").parse_type


@pytest.mark.parametrize("wide", ["*.v", "v", "ord*.v", "shop.*.v"])
def test_the_most_specific_name_counts_in_either_order(wide):
    given = situation([("v", "text"), ("b", "text"), ("c", "text")], [("v", "text"), ("b", "text"), ("c", "text")])
    for names in ({wide: "b", "orders.v": "c"}, {"orders.v": "c", wide: "b"}):
        assert planned(given, fill_columns=names) == ["fill 'c'"]
        assert [change.column for change in make_plan(HealPolicy(rename_columns=names), given).plan.changes] == ["c"]


def test_expressions_that_read_each_other_are_refused():
    given = situation(*[[("a", "text"), ("b", "text")]] * 2)
    assert planned(given, fill_columns={"a": Sql("b"), "b": Sql('upper("A")')}) == ["bad_fill"]
    assert planned(given, fill_columns={"a": Sql("b"), "b": Sql("'a' -- a")}) == ["fill 'a' -- a", "fill b"]


@pytest.mark.parametrize(("text", "sql"), [("2024-01-01T00:00:00.{}Z", "timestamptz"), ("12:00:00.{}", "time")])
def test_a_fill_is_not_cut_to_microseconds(text, sql):
    assert as_text(text.format("123456789"), parse(sql)) is None
    assert "123456" in as_text(text.format("123456000"), parse(sql))


def told(given, **policy):
    return [(notice.kind, notice.column) for notice in make_plan(HealPolicy(**policy), given).plan.notices]


def test_a_variant_that_stays_behind_is_told_unless_it_is_copied_too():
    given = situation([("v", "bigint"), ("v__v_text", "text")], [("v", "text"), ("w", "text")])
    assert told(given, convert_columns=["v"]) == [("variant_left_behind", "v")]
    assert told(given, convert_columns=["v"], rename_columns={"v__v_text": "v"}) == []
    given = situation([("v", "bigint"), ("v__v_text", "text")], [("v", "bigint"), ("w", "bigint")])
    assert told(given, rename_columns={"v": "w"}) == [("variant_left_behind", "w")]


def test_a_rename_of_a_column_that_is_not_there_is_told():
    given = situation([("user_mail", "text")], [("email", "text")])
    [notice] = make_plan(HealPolicy(rename_columns={"orders.userMail": "email"}), given).plan.notices
    assert (notice.kind, "user_mail" in notice.text) == ("rename_ignored", True)
