"""A batch that would be stored wrongly is put right, refused or told of, before anyone can read it."""

from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

import dlt
import pyarrow as pa
import pytest

from airflow_dlt_lineage import HealPolicy, UnhealableError, preview
from tests.support.sites import only

NOON = datetime(2026, 1, 1, 12, tzinfo=UTC)
SCD2 = {"disposition": "merge", "strategy": "scd2"}
UPSERT = {"disposition": "merge", "strategy": "upsert"}


def orders(rows, **hints):
    return dlt.resource(rows, name="orders", **hints)


def since(rows, **hints):
    return orders(rows, incremental=dlt.sources.incremental("at"), **hints)


def refusal(site, data, *args, **options):
    with pytest.raises(UnhealableError) as refused:
        site.heal(data, *args, **options)
    return refused.value.refusals[0]


def told(run):
    return [(notice.kind, notice.column) for notice in run.notices]


def column(site, name, table="orders"):
    return [row[name] for row in sorted(site.table(table), key=lambda row: row["id"])]


NARROWED = [
    ("duckdb", "DECIMAL(10,2)", Decimal("1.25"), Decimal("1.256")),
    ("duckdb", "DECIMAL(4,0)", Decimal("1"), Decimal("70000")),
    ("duckdb", "SMALLINT", 1, 70000),
    ("duckdb", "REAL", 0.5, 1234567.891),
    ("duckdb", "INTEGER", 2.0, 2.5),
    ("duckdb", "DECIMAL(10,2)", 0.25, 0.125),
    ("postgres", "varchar(5)", "abc", "abcd    "),
    ("postgres", "timestamptz(0)", NOON, NOON.replace(microsecond=600000)),
    ("postgres", "date", NOON.replace(hour=0), NOON),
]


@pytest.mark.parametrize(("site", "narrow", "good", "bad"), NARROWED, indirect=["site"])
def test_a_value_that_a_narrowed_column_would_change_is_refused(site, narrow, good, bad):
    site.heal(orders([{"id": 1, "v": good}]))
    site.heal(orders([{"id": 2, "v": good}]))
    site.sql(f"ALTER TABLE {{orders}} ALTER v TYPE {narrow}")
    site.heal(orders([{"id": 3, "v": good}]))

    found = refusal(site, orders([{"id": 4, "v": good}, {"id": 5, "v": bad}]), HealPolicy(preflight=False))

    assert (found.code, found.column, column(site, "id")) == ("bad_value", "v", [1, 2, 3])
    assert found.cause.startswith("1 row has a value that does not fit")
    assert [row[0] for row in site.sql(found.sql[0])] == [5]


def test_a_declared_scale_refuses_a_finer_value_and_shows_it_unless_it_is_protected(site):
    hints = {"columns": {"v": {"data_type": "decimal", "precision": 10, "scale": 2}}}
    site.heal(orders([{"id": 1, "v": Decimal("1.250")}], **hints))

    assert "such as 1.256" in refusal(site, orders([{"id": 2, "v": Decimal("1.256")}], **hints)).cause
    assert "1.256" not in str(refusal(site, None, HealPolicy(protect_columns=["orders.v"])))
    assert column(site, "v") == [Decimal("1.25")]


@pytest.mark.parametrize("value", ["0.1234567891", "1E-12"])
@pytest.mark.parametrize("file_format", ["insert_values", "jsonl"])
@only("duckdb")
def test_digits_beyond_the_widest_decimal_are_found_in_the_files(site, file_format, value):
    rows = [{"id": 1, "f": 1 / 3, "v": Decimal("0.1234567890000")}]
    site.heal(orders(rows), loader_file_format=file_format)

    found = refusal(site, orders([*rows, {"id": 2, "v": Decimal(value)}]), loader_file_format=file_format)

    assert (found.column, found.cause[:9], site.counts("orders")) == ("v", "1 row has", [1])


@only("duckdb")
def test_arrow_values_finer_than_their_hint_are_refused(site):
    hints = {"columns": {"v": {"data_type": "decimal", "precision": 38, "scale": 9}}}
    site.heal(orders(pa.table({"v": pa.array([Decimal("1.5")], pa.decimal128(30, 12))}), **hints))
    data = orders(pa.table({"v": pa.array([Decimal("1.000000000001")], pa.decimal128(30, 12))}), **hints)
    assert refusal(site, data).column == "v"


@only("duckdb", "bigquery")
def test_a_precision_that_the_source_has_dropped_is_widened(site):
    for number, size in enumerate([{"precision": 10, "scale": 2}, {}]):
        rows = [{"id": number, "v": Decimal("1.23456" if number else "1.25")}]
        site.heal(orders(rows, columns={"v": {"data_type": "decimal", **size}}))
    assert column(site, "v") == [Decimal("1.25"), Decimal("1.23456")]


def test_a_key_twice_in_an_upsert_is_refused_and_shown(site):
    hints = {"primary_key": "id", "write_disposition": UPSERT}
    site.heal(orders([{"id": 1}], **hints))

    found = refusal(site, orders([{"id": 2, "v": 1}, {"id": 3}, {"id": 2, "v": 2}], **hints))

    assert (found.code, "such as id = 2" in found.cause, column(site, "id")) == ("duplicate_key_in_load", True, [1])


def test_scd2_compares_a_compound_key_column_by_column(site):
    for row in ({"a": 1, "b": 23, "v": 1}, {"a": 12, "b": 3, "v": 1}, {"a": 12, "b": 3, "v": 2}):
        site.heal(orders([row], write_disposition=SCD2, merge_key=["a", "b"]))
    active = [(row["a"], row["v"]) for row in site.table("orders") if row["_dlt_valid_to"] is None]
    assert sorted(active) == [(1, 1), (12, 2)]


@only("duckdb")
@pytest.mark.parametrize(
    ("before", "after", "expected"),
    [
        ({"primary_key": "id"}, {"merge_key": "week"}, [(1, 30), (1, 31), (2, 30)]),
        ({"primary_key": "id", "merge_key": "shop"}, {"primary_key": "id"}, [(1, 31), (2, 30)]),
        ({"primary_key": "id", "columns": {"gone": {"hard_delete": True}}}, {"primary_key": "id"}, [(1, 31), (2, 30)]),
        (
            {"primary_key": "id", "write_disposition": {"disposition": "merge", "strategy": "insert-only"}},
            {"primary_key": "id"},
            [(1, 31), (2, 30)],
        ),
    ],
)
def test_a_merge_follows_what_the_source_declares_now(site, before, after, expected):
    merge = {"write_disposition": "merge"}
    site.heal(orders([{"id": n, "week": 30, "shop": 1, "gone": False} for n in (1, 2)], **merge | before))
    site.heal(orders([{"id": 1, "week": 31, "shop": 1, "gone": True}], **merge | after), worker="second")
    assert site.sql("SELECT id, week FROM {orders} ORDER BY 1, 2") == expected


@only("duckdb")
def test_a_removed_scd2_boundary_no_longer_dates_new_versions(site):
    site.heal(orders([{"id": 1}], write_disposition=SCD2 | {"boundary_timestamp": "2019-06-01"}))
    site.heal(orders([{"id": 2}], write_disposition=SCD2))
    assert [moment.year > 2019 for moment in column(site, "_dlt_valid_from")] == [False, True]


@only("duckdb")
@pytest.mark.parametrize(
    ("before", "after"),
    [
        ({"write_disposition": "merge", "primary_key": "id"}, {"write_disposition": "merge"}),
        ({"write_disposition": SCD2}, {"write_disposition": "merge", "primary_key": "id"}),
        ({"write_disposition": SCD2 | {"row_version_column_name": "v"}}, {"write_disposition": SCD2}),
        ({"write_disposition": SCD2 | {"validity_column_names": ["since", "until"]}}, {"write_disposition": SCD2}),
    ],
)
def test_a_setting_that_cannot_be_forgotten_is_refused(site, before, after):
    site.heal(orders([{"id": 1, "v": 1}], **before))
    foretold = preview(site.pipeline(), orders([{"id": 1, "v": 2}], **after)).refusals
    found = refusal(site, orders([{"id": 1, "v": 2}], **after))
    assert (found.code, foretold) == ("remembered_hint", (found,))
    assert column(site, "v") == [1]


@only("duckdb")
def test_a_key_stays_while_another_resource_of_the_table_declares_it(site):
    def shop(keyed, other):
        hints = {"table_name": "orders", "write_disposition": "merge"}
        resources = [dlt.resource(keyed, name="a", primary_key="id", **hints), dlt.resource(other, name="b", **hints)]
        return dlt.source(lambda: resources, name="shop")()

    for batch in (([{"id": 1, "v": 1}], []), ([], [{"id": 1, "v": 2}]), ([], [{"id": 1, "v": 3}])):
        site.heal(shop(*batch))
    assert column(site, "v") == [3]


@only("duckdb")
def test_a_future_time_is_refused_until_it_is_corrected_or_allowed(site):
    first, far, soon = date(2020, 1, 1), date(2262, 1, 1), datetime.now(UTC).date() + timedelta(days=1)
    site.heal(since([{"id": 1, "at": first}]))

    found = refusal(site, since([{"id": 2, "at": far}]))
    assert (found.code, "such as 2262-01-01" in found.cause) == ("future_cursor", True)

    site.heal(since([{"id": 2, "at": soon}]))
    refusal(site, since([{"id": 3, "at": far}]))
    for _ in range(2):
        site.heal(since([{"id": 3, "at": far}]), HealPolicy(allow_future_cursors=True))
    assert column(site, "id") == [1, 2, 3]


@only("duckdb")
def test_only_fields_of_one_row_that_fold_alike_are_told(site):
    apart = [{"FarmCode": "a", "note": 'x":', "raw": {"aB": 1, "a_b": 2}}, {"Farm_Code": "b", "FarmCode": "b"}]
    assert told(site.heal(orders(apart, columns={"raw": {"data_type": "json"}}))) == []

    rows = [{"FarmCode": "c", "items": [{"size": {"inCm": 1, "in_cm": 2}}]}]
    assert refusal(site, orders(rows), HealPolicy(fail_on=["folded_names"])).table.endswith("orders__items")
    assert told(site.heal(None)) == [("folded_names", "size__in_cm")]


@only("duckdb", "bigquery")
def test_a_replace_that_leaves_under_half_of_the_rows_is_told(site):
    def replace(count, *policy):
        return site.heal(orders([{"id": n} for n in range(count)], write_disposition="replace"), *policy)

    assert [told(replace(count)) for count in (10, 5)] == [[], []]
    assert "replaces 5 rows of `orders` with 2" in replace(2).notices[0].text
    with pytest.raises(UnhealableError, match="rows of `orders` with 0"):
        replace(0, HealPolicy(fail_on=["table_shrank"]))
    assert site.counts("orders") == [2]


@only("duckdb")
def test_a_new_column_is_told_if_old_rows_are_not_read_again(site):
    runs = [site.heal(since([{"at": n, **({"region": "eu"} if n else {})}])) for n in range(3)]
    assert list(map(told, runs)) == [[], [("new_column", "region")], []]


@only("duckdb")
@pytest.mark.parametrize("make", [list, pa.Table.from_pylist])
def test_a_column_that_stops_arriving_is_told_once_unless_it_was_often_empty(site, make):
    site.heal(orders(make([{"id": 1, "fax": "a", "note": "x"}, {"id": 2, "fax": "b", "note": None}])))
    rows = [{"id": n} for n in range(100)]

    assert refusal(site, orders(make(rows)), HealPolicy(fail_on=["column_stopped"])).column == "fax"
    assert [told(site.heal(data)) for data in (None, orders(make(rows)))] == [[("column_stopped", "fax")], []]


@only("duckdb")
def test_fail_on_refuses_later_values_for_a_variant_column(site):
    strict = HealPolicy(fail_on=["variant_column"])
    for value in (5, "n/a"):
        site.heal(orders([{"v": value}]))
    site.heal(orders([{"v": 6}]), strict)
    assert refusal(site, orders([{"v": "12 EUR"}]), strict).code == "variant_column"


@only("bigquery")
@pytest.mark.parametrize(("hints", "jobs"), [({}, 0), ({"write_disposition": UPSERT, "primary_key": "id"}, 1)])
def test_the_checks_of_all_tables_take_one_job_or_none(site, bq, hints, jobs):
    sized = {"columns": {"name": {"data_type": "text", "precision": 5}}} if jobs else {}
    for number in range(2):
        bq.reset()
        rows = [{"id": number, "name": "a", "v": Decimal("1.5")}]
        site.heal([dlt.resource(rows, name=name, **hints, **sized) for name in ("orders", "shops")])
    assert len([sql for sql in bq.statements() if sql.startswith("SELECT") and "_dlt_stage_" in sql]) == jobs


@pytest.mark.parametrize(("first", "second"), [(7, "7"), (Decimal("1.5"), Decimal("1.50"))])
def test_an_upsert_never_leaves_the_nested_rows_of_a_key_that_is_written_another_way(site, first, second):
    def source(key, label, strategy="upsert"):
        merge = {"disposition": "merge", "strategy": strategy}
        return orders([{"id": key, "items": [{"id": 1, "label": label}]}], write_disposition=merge, primary_key="id")

    for label in ("older", "old"):
        site.heal(source(first, label))
    assert refusal(site, source(second, "new")).code == "row_id_changed"

    site.heal(source(second, "new", "delete-insert"), on_pending="set_aside")
    assert column(site, "label", "orders__items") == ["new"]
