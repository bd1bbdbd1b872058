"""A column's declared type grows, or moves to another family."""

from datetime import UTC, date, datetime
from decimal import Decimal as D

import pyarrow as pa
import pytest

from airflow_dlt_lineage import HealPolicy
from tests.support.orders import orders, refused, remedy, typed, values
from tests.support.sites import only

CONVERT = HealPolicy(convert_columns=["orders.v"])
NOON = datetime(2026, 3, 2, 12, 0, 0, 123456)


def row(number, value):
    return [{"id": number, "v": value}]


def test_more_scale_keeps_the_old_whole_digits_and_not_null(site):
    site.plain(orders(row(1, D("12345678.90")), typed("decimal", 10, 2, nullable=False)))
    [heal] = site.heal(orders(row(2, D("3.1234")), typed("decimal", 10, 4, nullable=False))).heals
    assert values(site, "v") == [(1, D("12345678.90")), (2, D("3.1234"))]
    assert (site.columns("orders")["v"], heal.backups) == (False, ())
    assert site.heal(orders(row(3, D("1.5")), typed("decimal", 6, 1, nullable=False))).heals == ()


@only("postgres", "duckdb")
@pytest.mark.parametrize(
    ("old", "first", "new", "second"),
    [
        (typed("bigint", 16), 7, typed("bigint", 64), 2**40),
        (
            typed("timestamp", 3, timezone=False),
            NOON.replace(microsecond=0),
            typed("timestamp", 6, timezone=False),
            NOON,
        ),
    ],
    ids=["integer", "timestamp"],
)
def test_a_size_grows_in_a_nested_table_too(site, old, first, new, second):
    def data(number, value, columns):
        resource = orders([{"id": number, "lines": row(number, value)}])
        return resource.apply_hints(nested_hints={"lines": {"columns": {"v": {"name": "v", **columns["v"]}}}})

    site.plain(data(1, first, old))
    site.heal(data(2, second, new))
    assert sorted((r["id"], r["v"]) for r in site.table("orders__lines")) == [(1, first), (2, second)]


@only("duckdb")
def test_a_hint_that_moved_in_a_run_without_rows_or_without_us_is_still_found(site):
    site.heal(orders(row(1, D("1.25")), typed("decimal", 10, 2)))
    site.plain(orders(row(2, D("2.50")), typed("decimal", 14, 4)))
    site.heal(orders(row(3, D("3.1234")), typed("decimal", 14, 4)))
    assert values(site, "v")[2] == (3, D("3.1234"))


@only("postgres", "bigquery")
def test_with_no_preflight_the_error_leads_to_the_widening(site):
    site.plain(orders(row(1, "ab"), typed("text", 2)))
    site.heal(orders(row(2, "abcdef"), typed("text", 6)), HealPolicy(preflight=False))
    assert values(site, "v") == [(1, "ab"), (2, "abcdef")]


@only("postgres")
def test_a_value_that_breaks_an_unchanged_declaration_is_bad_data(site):
    site.plain(orders(row(1, "ab"), typed("text", 2)))
    refused(site, orders(row(2, "abcdef"), typed("text", 2)))


@only("duckdb")
def test_what_the_warehouse_cannot_hold_is_refused(site):
    site.plain(orders(row(1, D("1.25")), typed("decimal", 38, 2)))
    assert refused(site, orders(row(2, D("3.1234")), typed("decimal", 38, 4))).refusals[0].code == "type_too_wide"


@only("duckdb", "bigquery")
def test_arrow_data_is_widened_and_a_narrower_batch_still_loads(site):
    for number, (value, precision, scale) in enumerate([("1.25", 10, 2), ("3.123456789012", 20, 12), ("2.5", 4, 1)]):
        site.heal(orders(pa.table({"id": [number], "v": pa.array([D(value)], pa.decimal128(precision, scale))})))
    assert values(site, "v") == [(0, D("1.25")), (1, D("3.123456789012")), (2, D("2.5"))]


@pytest.mark.parametrize(
    ("old", "first", "new", "second", "converted"),
    [
        ("bigint", 7, "double", 1.5, 7.0),
        ("bigint", 7, "text", "007", "7"),
        ("text", "-7", "bigint", 8, -7),
        ("date", date(2026, 3, 1), "timestamp", NOON.replace(tzinfo=UTC), datetime(2026, 3, 1, tzinfo=UTC)),
    ],
    ids=lambda value: value if value in ("bigint", "double", "text", "date", "timestamp") else "",
)
def test_another_family_needs_leave_and_the_remedy_shows_the_sql(site, monkeypatch, old, first, new, second, converted):
    monkeypatch.setenv("PGTZ", "Asia/Tokyo")
    site.plain(orders(row(1, first), typed(old, nullable=False)))
    offer = remedy(refused(site, orders(row(2, second), typed(new, nullable=False))), "convert")
    [heal] = site.heal(None, HealPolicy(**offer.policy)).heals
    assert values(site, "v") == [(1, converted), (2, second)]
    assert (offer.loses, site.columns("orders")["v"]) == (None, False)
    assert offer.sql == heal.sql


@pytest.mark.parametrize(
    ("old", "stored", "new", "value"),
    [
        (typed("bigint"), [2**53 + 1, 2**63 - 1, 7], typed("double"), 1.5),
        (typed("text"), ["007", "n/a", "7"], typed("bigint"), 8),
        (typed("double"), [1.255, 1e30, 1.5], typed("decimal", 10, 2), D("1.25")),
    ],
    ids=["large", "text", "digits"],
)
def test_a_conversion_that_loses_values_is_refused_with_their_count(site, old, stored, new, value):
    site.plain(orders([{"id": n, "v": v} for n, v in enumerate([*stored, None])], old))
    error = refused(site, orders(row(9, value), new), CONVERT)
    assert (error.refusals[0].code, "2 stored values" in str(error)) == ("lossy", True)


@only("duckdb")
def test_a_decimal_that_becomes_text_does_not_keep_its_precision_as_a_length(site):
    site.plain(orders(row(1, D("1.50")), typed("decimal", 4, 2)))
    site.heal(orders(row(2, "far too much"), typed("text")), CONVERT)
    assert values(site, "v") == [(1, "1.50"), (2, "far too much")]


@only("postgres", "duckdb")
def test_what_blocks_a_change_is_named_and_kept(site):
    kind = "VIEW" if site.kind == "postgres" else "INDEX"
    site.plain(orders(row(1, D("1.25")), typed("decimal", 10, 2)))
    site.sql(
        "CREATE VIEW {report} AS SELECT v FROM {orders}" if kind == "VIEW" else "CREATE INDEX report ON {orders} (id)"
    )
    error = refused(site, orders(row(2, D("3.1234")), typed("decimal", 14, 4)))
    assert (error.refusals[0].code, "report" in error.refusals[0].cause) == ("blocked", True)
    site.sql(f"DROP {kind} {{report}}")
    site.heal(None)
    assert values(site, "v") == [(1, D("1.25")), (2, D("3.1234"))]


@only("postgres")
def test_a_table_that_its_owner_made_narrower_goes_on_loading_behind_a_view(site):
    site.plain(orders(row(1, "ab"), write="append"))
    site.sql("ALTER TABLE {orders} ALTER COLUMN v TYPE varchar(4); CREATE VIEW {report} AS SELECT v FROM {orders}")
    assert site.heal(orders(row(2, "cd"), write="append")).heals == ()
    assert "report" in str(refused(site, orders(row(3, "too long"), write="append")))


@only("postgres")
def test_collation_default_and_comment_survive(site):
    site.plain(orders(row(1, "ab"), typed("text", 2)))
    site.sql("""ALTER TABLE {orders} ALTER v TYPE varchar(2) COLLATE "POSIX", ALTER v SET DEFAULT 'x'""")
    site.sql("COMMENT ON COLUMN {orders}.v IS 'mine'")
    site.heal(orders(row(2, "abcdef"), typed("text", 6)))
    [found] = site.sql(
        "SELECT collation_name, column_default, col_description('{orders}'::regclass, ordinal_position::int) "
        f"FROM information_schema.columns WHERE table_schema = '{site.dataset}' AND column_name = 'v'"
    )
    assert found == ("POSIX", "'x'::character varying", "mine")


@only("bigquery")
def test_a_rewrite_keeps_the_tables_settings_and_its_backup_puts_it_back(site, bq):
    columns = {"day": {"data_type": "date", "partition": True}, "id": {"data_type": "bigint", "cluster": True}}
    day, client = {"day": date(2026, 3, 1)}, bq.client()
    site.plain(orders([{"id": 1, "v": 7} | day], columns | typed("bigint", nullable=False)))
    site.sql("ALTER TABLE {orders} SET OPTIONS(description='It\\'s mine', labels=[('team', 'a')])")
    site.sql("ALTER TABLE {orders} ALTER COLUMN v SET OPTIONS(description='value')")
    site.sql("ALTER TABLE {orders} ALTER COLUMN v SET DEFAULT 5")

    def described():
        resource = client.get_table(f"{site.dataset}.orders").to_api_repr()
        keys = ("description", "labels", "timePartitioning", "clustering", "expirationTime")
        return {key: resource.get(key) for key in keys}, {f["name"]: f for f in resource["schema"]["fields"]}

    settings, fields = before = described()
    policy = HealPolicy(convert_columns=["v"], keep_backups_days=2)
    [heal] = site.heal(orders([{"id": 2, "v": "007"} | day], columns | typed("text", nullable=False)), policy).heals

    assert described() == (settings, fields | {"v": fields["v"] | {"type": "STRING", "defaultValueExpression": "'5'"}})
    [backup] = heal.backups
    assert (client.get_table(backup.name).expires - datetime.now(UTC)).days == 1
    assert any(backup.restore_sql in entry["detail"] for entry in site.history())
    client.query(backup.restore_sql).result()
    assert (described(), values(site, "v")) == (before, [(1, 7)])


@only("bigquery")
@pytest.mark.parametrize("guard", ["policy tag", "row access policy", "grant"])
def test_a_rewrite_that_would_lose_a_guard_is_refused(site, bq, guard):
    site.plain(orders(row(1, 7)))
    client = bq.client()
    table = client.get_table(f"{site.dataset}.orders")
    if guard == "policy tag":
        first, *others = table.to_api_repr()["schema"]["fields"]
        table.schema = [first | {"policyTags": {"names": ["secret"]}}, *others]
        client.update_table(table, ["schema"])
    elif guard == "grant":
        policy = client.get_iam_policy(table)
        policy.bindings = [{"role": "roles/bigquery.dataViewer", "members": {"user:ann@example.com"}}]
        client.set_iam_policy(table, policy)
    else:
        body = {"rowAccessPolicyReference": {"policyId": "eu"}, "filterPredicate": "TRUE"}
        client._connection.api_request("POST", f"{table.path}/rowAccessPolicies", data=body)
    assert guard in str(refused(site, orders(row(2, "x"), typed("text")), CONVERT))


@only("bigquery")
def test_a_required_column_that_bigquery_will_not_widen_is_refused_with_a_way_out(site, bq):
    site.plain(orders(row(1, "ab"), typed("text", 2, nullable=False), write="append"))
    bq.fail("query", "SET DATA TYPE.*NOT NULL", message="The updated data type cannot contain NOT NULL", times=None)
    assert "Drop NOT NULL" in str(
        refused(site, orders(row(2, "abc"), typed("text", 3, nullable=False), write="append"))
    )
    site.sql("ALTER TABLE {orders} ALTER COLUMN v DROP NOT NULL")
    site.heal(None)
    assert values(site, "v") == [(1, "ab"), (2, "abc")]
