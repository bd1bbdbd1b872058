"""The planner of dlt loads, with no warehouse."""

from dataclasses import replace
from datetime import date
from decimal import Decimal

import pytest

from airflow_dlt_lineage import HealPolicy, Sql
from airflow_dlt_lineage.model.changes import Widen
from airflow_dlt_lineage.model.marks import Mark
from airflow_dlt_lineage.model.schema import (
    Chain,
    LiveColumn,
    LiveTable,
    Role,
    TableRef,
    WantedColumn,
    WantedTable,
    Write,
)
from airflow_dlt_lineage.model.values import as_text
from airflow_dlt_lineage.planning.planner import make_plan
from airflow_dlt_lineage.planning.situation import Situation
from airflow_dlt_lineage.warehouses.base import warehouse_for

ORDERS, LINES = TableRef("shop", "orders"), TableRef("shop", "orders__lines")
KEY = frozenset({Role.PRIMARY_KEY})


def situation(live, wanted, on="postgres", write=Write.DELETE_INSERT, **known):
    """Columns are (name, type), then whether they are nullable, then the wanted ones' roles."""
    warehouse = warehouse_for(on)
    table = WantedTable(ORDERS, tuple(WantedColumn(n, warehouse.parse_type(t), *more) for n, t, *more in wanted))
    columns = tuple(LiveColumn(n, warehouse.parse_type(t), *more) for n, t, *more in live)
    return Situation(
        chains=(Chain((table,), write),),
        live={ORDERS: LiveTable(ORDERS, columns, size_bytes=100)},
        abilities=warehouse.abilities,
        holding_both=warehouse.types.holding_both,
        **known,
    )


def planned(given, **policy):
    plan = make_plan(HealPolicy(**policy), given).plan
    return [refusal.code for refusal in plan.refusals] or [f"{change.kind} {change.after}" for change in plan.changes]


@pytest.mark.parametrize(
    ("on", "live", "wanted", "outcome"),
    [
        ("postgres", "character varying(4)", "varchar(16)", "widen varchar(16)"),
        ("postgres", "character varying(4)", "varchar", "widen varchar"),
        ("postgres", "text", "varchar(4)", None),
        ("postgres", "numeric(10,2)", "numeric(10,4)", "widen DECIMAL(12,4)"),
        ("postgres", "numeric", "numeric(156,78)", None),
        ("postgres", "numeric(38,9)", "bigint", None),
        ("postgres", "integer", "bigint", "widen bigint"),
        ("postgres", "real", "double precision", "widen double precision"),
        ("postgres", "time(0) without time zone", "time without time zone", "widen time without time zone"),
        (
            "postgres",
            "timestamp(3) without time zone",
            "timestamp with time zone",
            "widen TIMESTAMP(6) WITHOUT TIME ZONE",
        ),
        ("postgres", "jsonb", "bigint", "type_changed"),
        ("duckdb", "VARCHAR(4)", "VARCHAR", None),
        ("duckdb", "DECIMAL(38,2)", "DECIMAL(38,4)", "type_too_wide"),
        ("duckdb", "TIMESTAMP_MS", "TIMESTAMP WITH TIME ZONE", "widen TIMESTAMP"),
        ("mssql", "nvarchar(4) COLLATE Latin1_General_CS_AS", "nvarchar(max)", "widen nvarchar(max)"),
        ("mssql", "decimal(38,2)", "decimal(38,4)", "type_too_wide"),
        ("bigquery", "NUMERIC(20, 2)", "NUMERIC(38,2)", "widen BIGNUMERIC(38,2)"),
        ("bigquery", "NUMERIC", "BIGNUMERIC(20,12)", "widen BIGNUMERIC(41,12)"),
        ("bigquery", "BIGNUMERIC(10, 2)", "NUMERIC(14,4)", "widen BIGNUMERIC(14,4)"),
        ("bigquery", "BYTES(4)", "BYTES(8)", "widen BYTES(8)"),
        ("bigquery", "INTEGER", "INT64", None),
    ],
)
def test_a_type_is_widened_to_hold_both_and_never_narrowed(on, live, wanted, outcome):
    assert planned(situation([("v", live)], [("v", wanted)], on)) == [outcome] * bool(outcome)


@pytest.mark.parametrize(("on", "kinds"), [("postgres", ["convert"]), ("bigquery", ["backup", "convert"])])
def test_a_conversion_is_proved_and_without_a_transaction_backed_up(on, kinds):
    draft = make_plan(
        HealPolicy(convert_columns=["shop.orders.*"]), situation([("v", "int64")], [("v", "float64")], on)
    )
    assert ([change.kind for change in draft.plan.changes], len(draft.proofs), draft.plan.refusals) == (kinds, 1, ())


def test_a_key_is_not_converted_to_text_that_the_source_may_spell_otherwise():
    given = situation([("v", "double precision")], [("v", "text", False, KEY)])
    assert planned(given, convert_columns=["v"]) == ["type_changed"]


def test_not_null_is_dropped_with_the_type_that_the_column_has_by_then():
    given = situation([("v", "nvarchar(4)", False)], [("v", "nvarchar(9)")], "mssql", null_failed=True)
    assert planned(given) == ["drop_not_null nvarchar(9) NULLABLE", "widen nvarchar(9)"]


@pytest.mark.parametrize(
    "settings",
    [{"convert_columns": ["w"]}, {"fill_columns": {"v": "x"}}, {"rename_columns": {"old": "v"}}],
    ids=lambda settings: next(iter(settings)),
)
def test_the_policys_limits_hold_for_every_change_of_values(settings):
    live = [("old", "text"), ("v", "text"), ("w", "bigint" if "convert_columns" in settings else "text")]
    given = situation(live, [("v", "text"), ("w", "text")])
    assert planned(given, **settings, protect_columns=["orders.*"]) == ["protected"]
    assert planned(given, **settings, max_backfill_bytes=99) == ["too_costly"]


def test_a_fill_that_is_marked_is_neither_repeated_nor_offered():
    given = situation([("id", "bigint")], [("v", "text", False, KEY)], marks=frozenset({Mark("orders", "v", "filled")}))
    [refusal] = make_plan(HealPolicy(fill_columns={"v": "x"}), given).plan.refusals
    assert (refusal.code, "fill" in {remedy.name for remedy in refusal.remedies}) == ("new_key", False)


def test_a_blocked_widening_is_refused_only_when_a_value_is_at_risk():
    given = situation([("v", "varchar(4)")], [("v", "varchar")])
    [change] = make_plan(HealPolicy(), given).plan.changes
    blocked = replace(given, obstacles={change: ("view report",)})
    assert isinstance(change, Widen)
    assert (planned(blocked), planned(replace(blocked, value_failed=True))) == ([], ["blocked"])


def test_a_root_key_is_added_and_then_filled():
    given, text = situation([("_dlt_id", "text")], [("_dlt_id", "text", False, frozenset({Role.ROW_KEY}))]), "text"
    kind, [chain] = given.live[ORDERS].columns[0].type, given.chains
    links = (("_dlt_parent_id", Role.PARENT_KEY), ("_dlt_root_id", Role.ROOT_KEY))
    lines = WantedTable(LINES, tuple(WantedColumn(n, kind, False, frozenset({role})) for n, role in links), ORDERS)
    live = {**given.live, LINES: LiveTable(LINES, (LiveColumn("_dlt_parent_id", kind),))}
    given = replace(given, chains=(replace(chain, tables=(*chain.tables, lines)),), live=live)
    assert planned(given) == [f"add_column {text} NULLABLE", "backfill the root row's id"]


@pytest.mark.parametrize(
    ("value", "sql", "text"),
    [
        ("7", "bigint", "7"),
        (1.5, "bigint", None),
        (True, "bigint", None),
        (40000, "smallint", None),
        ("1); DROP TABLE t", "bigint", None),
        (Decimal("1.250"), "numeric(4,2)", "1.250"),
        ("1.255", "numeric(4,2)", None),
        (100, "numeric(4,2)", None),
        (2**53 + 1, "double precision", None),
        ("abcde", "varchar(4)", None),
        ("2026-03-01T09:00+09:00", "timestamptz", "2026-03-01 00:00:00+00:00"),
        (date(2026, 3, 1), "timestamp", "2026-03-01 00:00:00"),
        ("2026-03-01 09:00:00.5", "timestamp(0)", None),
        ("2026-03-01 09:00", "date", None),
        ({"a": 1}, "jsonb", '{"a":1}'),
    ],
)
def test_a_fill_value_must_fit_exactly(value, sql, text):
    assert as_text(value, warehouse_for("postgres").parse_type(sql)) == text


@pytest.mark.parametrize(
    "bad",
    [
        {"fill_columns": {"orders.v": None}},
        {"fill_columns": {"orders.*": 1}},
        {"fill_columns": ["orders.v"]},
        {"rename_columns": {"t.a": "b", "t.b": "a"}},
        {"rename_columns": {"t.a": Sql("b")}},
        {"keep_backups_days": 0},
        {"widen_types": "no"},
    ],
    ids=str,
)
def test_a_bad_setting_is_named(bad):
    with pytest.raises(ValueError, match=next(iter(bad))):
        HealPolicy(**bad)


def test_a_destination_with_no_warehouse_has_none():
    assert [warehouse_for(name) for name in ("snowflake", "base", "a.b")] == [None] * 3


def test_values_are_not_passed_through_two_renames_into_a_narrower_column():
    given = situation([("a", "numeric(9,4)")], [("b", "numeric(9,4)"), ("c", "numeric(9,2)")])
    assert planned(given, rename_columns={"a": "b", "b": "c"}) == ["bad_rename"]
