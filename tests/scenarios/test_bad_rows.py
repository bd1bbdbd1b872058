"""A bad row refuses its table, or is kept in _dlt_rejected_rows until a replay can load it."""

import json
from datetime import UTC, datetime
from decimal import Decimal

import dlt
import pandas as pd
import pyarrow as pa
import pytest

from airflow_dlt_lineage import HealPolicy
from airflow_dlt_lineage.cli.app import main
from airflow_dlt_lineage.loading import waiting
from tests.scenarios.test_checks import SCD2, UPSERT, column, orders, refusal, since, told
from tests.support.orders import typed
from tests.support.sites import make_destination, only
from tests.support.tasks import Task

KEEP = HealPolicy(bad_rows="quarantine")
GOOD, BAD = Decimal("1.25"), Decimal("1.256")
MERGE = {"write_disposition": "merge", "primary_key": "id"}
#: For the command line, which takes a destination by name.
DESTINATION = None


def priced(rows, scale=2, **hints):
    return orders(rows, columns={"v": {"data_type": "decimal", "precision": 8 + scale, "scale": scale}}, **hints)


def order(number, value, *labels):
    return {"id": number, "v": value, "items": [{"id": number, "label": label, "tags": ["t"]} for label in labels]}


def rejected(site):
    return sorted(site.table("_dlt_rejected_rows"), key=lambda row: (row["load_id"], row["row_data"]))


def rejected_ids(site):
    return [json.loads(row["row_data"]).get("id") for row in rejected(site)]


@pytest.fixture
def replay(site, capsys, monkeypatch):
    monkeypatch.setitem(globals(), "DESTINATION", make_destination(site.kind, site.address))

    def run():
        capsys.readouterr()
        assert main(["replay", site.dataset, "--destination", f"{__name__}:DESTINATION", "--json"]) == 0
        return [row["kept_because"] for row in json.loads(capsys.readouterr().out)["rows"]]

    return run


def test_the_remedy_keeps_a_bad_row_whole_and_a_replay_loads_it_once(site, replay):
    site.heal(priced([order(1, GOOD, "old"), order(2, GOOD, "old")], **MERGE))
    more = {"note": "it's \\ 100%\n", "at": datetime(2026, 1, 1, tzinfo=UTC), "ok": True, "raw": b"\x00\xff", "f": 0.1}
    found = refusal(site, priced([order(1, BAD, "a", "b") | more, order(2, GOOD, "new")], **MERGE), run_id="night")
    [remedy] = (remedy for remedy in found.remedies if remedy.name == "quarantine")
    assert remedy.loses is None

    run = site.heal(None, HealPolicy(**remedy.policy), run_id="night")

    assert told(run) == [("rejected_rows", None)]
    assert column(site, "label", "orders__items") == ["old", "new"]
    [row] = rejected(site)
    assert (row["run_id"], row["table_name"], row["reason_code"]) == ("night", "orders", "bad_value")
    assert [len(rows) for rows in json.loads(row["nested_rows"]).values()] == [2, 2]
    assert "still does not fit" in replay()[0]

    site.heal(priced([order(3, GOOD)], scale=4, **MERGE))
    assert (replay(), replay()) == ([None], [])
    assert column(site, "v") == [BAD, GOOD, GOOD]
    assert {name: column(site, name)[0] for name in more if name != "raw"} | {
        "raw": bytes(column(site, "raw")[0])
    } == more
    assert sorted(column(site, "label", "orders__items")) == ["a", "b", "new"]
    assert site.counts("orders__items__tags") == [3]


@only("duckdb")
def test_a_replay_chooses_among_one_loads_versions_by_dedup_sort(site, replay):
    def versions(rows, scale):
        data = priced([{"id": i, "n": n, "v": value} for i, n, value in rows], scale, **MERGE)
        return data.apply_hints(columns={"n": {"dedup_sort": "desc"}})

    site.heal(versions([(1, 1, GOOD), (1, 2, BAD), (2, 1, BAD), (2, 2, BAD), (3, 1, BAD), (3, 2, GOOD)], 2), KEEP)
    site.heal(versions([(4, 2, GOOD)], 3))
    replay()
    assert column(site, "n") == [2, 2, 2, 2]


@only("duckdb")
def test_a_replay_never_goes_over_a_newer_version(site, replay):
    site.heal(priced([order(1, BAD), order(2, BAD)], **MERGE), KEEP)
    site.heal(priced([order(2, Decimal("2.256"))], **MERGE), KEEP)
    site.heal(priced([order(1, GOOD)], scale=4, **MERGE))

    assert sorted(map(str, replay())) == ["None", *["the table has a newer version of it"] * 2]
    assert column(site, "v") == [GOOD, Decimal("2.256")]


@only("duckdb")
def test_a_replay_keeps_the_rows_of_a_table_that_is_now_written_another_way(site, replay):
    site.heal(priced([{"id": 1, "v": BAD}]), KEEP)
    site.heal(priced([{"id": 1, "v": BAD}], scale=4, **MERGE))
    assert (replay(), column(site, "id")) == (["the table has been loaded by delete-insert since"], [1])


@only("duckdb", "bigquery")
def test_a_bad_nested_row_takes_its_root_and_keeps_every_digit(site):
    exact = Decimal("0.123456789012")
    rows = [{"id": n, "items": [{"id": n, "v": GOOD}, {"id": n, "v": v}]} for n, v in ((1, GOOD), (2, exact))]

    site.heal(orders(rows), KEEP)

    assert (column(site, "id"), column(site, "id", "orders__items")) == ([1], [1, 1])
    items = json.loads(rejected(site)[0]["nested_rows"])["orders__items"]
    assert sorted(Decimal(item["v"]) for item in items) == [exact, GOOD]


@pytest.mark.parametrize("bad", ["NaN", "-Infinity", "1E+200", "9" * 90])
def test_a_decimal_that_would_fail_the_whole_load_is_one_bad_row(site, replay, bad):
    rows = [order(1, GOOD, "it's (a), b"), order(2, Decimal(bad), "b"), order(3, None, "c")]
    found = refusal(site, priced(rows, **MERGE))
    assert (found.code, found.column, found.cause[:9]) == ("bad_value", "v", "1 row has")

    site.heal(None, KEEP)

    assert (column(site, "v"), column(site, "label", "orders__items")) == ([GOOD, None], ["it's (a), b", "c"])
    assert [f"{Decimal(json.loads(row['row_data'])['v']):f}" for row in rejected(site)] == [f"{Decimal(bad):f}"]
    assert "still does not fit" in replay()[0]


def test_a_decimal_is_stored_exactly_however_it_is_written(site):
    values = [Decimal(text) for text in ("1.5E+15", "1E+23", "-1.23E-7", "0E-9", "1" * 28 + ".1" + "0" * 12)]
    site.heal(orders([{"id": n, "note": "a,(b)\n'E+'", "v": value} for n, value in enumerate(values)]))
    assert (column(site, "v"), set(column(site, "note"))) == (values, {"a,(b)\n'E+'"})


@only("duckdb", "bigquery")
@pytest.mark.parametrize("bad", [BAD, Decimal(10**12), Decimal("NaN")])
def test_a_value_that_parquet_cannot_write_is_a_bad_row_of_its_table_alone(site, bad):
    def source():
        healthy = dlt.resource([{"id": 1}], name="tickets", file_format="parquet")
        return [priced([order(1, GOOD, "a"), order(2, bad, "b")], file_format="parquet"), healthy]

    found = refusal(site, source())
    assert (found.cause[:9], found.column, site.counts("tickets")) == ("1 row has", "v", [1])

    site.heal(None, KEEP)
    assert (column(site, "v"), rejected_ids(site), site.counts("tickets")) == ([GOOD], [2], [1])


@only("duckdb")
def test_so_is_an_integer_that_parquet_cannot_write_in_another_process(site, monkeypatch):
    monkeypatch.setenv("NORMALIZE__WORKERS", "2")
    columns = {"v": {"data_type": "bigint", "precision": 16}}
    site.heal(orders([{"id": 1, "v": 1}, {"id": 2, "v": 70_000}], columns=columns, file_format="parquet"), KEEP)
    assert (column(site, "v"), rejected_ids(site)) == ([1], [2])


@only("duckdb")
def test_more_bad_rows_than_the_limit_refuse_the_table(site):
    found = refusal(site, priced([order(n, BAD) for n in range(3)]), HealPolicy(bad_rows="quarantine", max_bad_rows=2))
    assert "3 bad rows, more than max_bad_rows=2" in found.cause
    assert found.remedies[0].policy == {"bad_rows": "quarantine", "max_bad_rows": 3}


@only("duckdb")
@pytest.mark.parametrize(
    "hints",
    [{"write_disposition": SCD2}, {"write_disposition": "merge", "merge_key": "id"}, {"write_disposition": "replace"}],
)
def test_no_row_is_left_out_where_its_stored_version_would_go(site, hints):
    site.heal(priced([order(1, GOOD), order(2, GOOD)], **hints))
    before = site.table("orders")

    found = refusal(site, priced([order(1, BAD), order(2, GOOD)], **hints), KEEP)

    assert "cannot be loaded without these rows" in found.cause
    assert "quarantine" not in [remedy.name for remedy in found.remedies]
    assert site.table("orders") == before


@only("bigquery")
def test_no_row_is_left_out_of_a_table_with_a_policy_tag(site):
    site.heal(priced([order(1, GOOD)]))
    with site.pipeline().sql_client() as sql:
        table = sql.native_connection.get_table(f"{site.dataset}.orders")
        tag = {"policyTags": {"names": ["projects/p/locations/us/taxonomies/1/policyTags/2"]}}
        table.schema = [field.to_api_repr() | (tag if field.name == "id" else {}) for field in table.schema]
        sql.native_connection.update_table(table, ["schema"])

    assert "hides rows or columns" in refusal(site, priced([order(2, BAD)]), KEEP).cause


@only("postgres")
def test_only_its_owner_reads_the_rejected_rows_on_postgres(site):
    site.heal(priced([order(1, BAD)]), KEEP)
    site.sql(f"CREATE ROLE {site.dataset} IN ROLE pg_read_all_data")
    as_reader = site.sql(f"SET ROLE {site.dataset}; SELECT COUNT(*) FROM {{_dlt_rejected_rows}}")
    assert (as_reader, rejected_ids(site)) == ([(0,)], [1])


REQUIRED = {"columns": {"v": {"nullable": False}}}
NULLS = [
    ("duckdb", {"id": None, "v": 1}, MERGE),
    ("duckdb", {"v": 1}, MERGE),
    ("duckdb", {"id": None, "v": 1}, MERGE | {"write_disposition": UPSERT}),
    ("duckdb", {"id": 3, "v": None}, REQUIRED),
    ("duckdb", {"id": 3}, REQUIRED),
    ("postgres", {"id": 3}, REQUIRED),
    ("bigquery", {"id": None, "v": 1}, MERGE),
    ("bigquery", {"id": 3}, REQUIRED),
]


@pytest.mark.parametrize(("site", "bad", "hints"), NULLS, indirect=["site"])
def test_a_null_in_a_key_or_a_required_column_is_a_bad_row(site, bad, hints):
    site.heal(orders([{"id": 1, "v": 1}], **hints))

    def rows():
        return orders([bad, {"id": 2, "v": 2}, bad], **hints)

    assert "2 rows have NULL" in refusal(site, rows(), run_id="night").cause
    site.heal(rows(), KEEP, run_id="night")

    assert (column(site, "id"), len(rejected(site))) == ([1, 2], 2)
    assert not site.columns("orders")["v" if hints is REQUIRED else "id"]
    assert "2 rows have NULL" in refusal(site, rows()).cause


@only("duckdb", "postgres")
def test_a_broken_check_is_a_bad_row(site, replay):
    site.heal(orders([{"id": 1, "v": 1}]))
    site.sql("DROP TABLE {orders}")
    site.sql("CREATE TABLE {orders} (id BIGINT, v BIGINT CHECK (v > 0), _dlt_load_id VARCHAR, _dlt_id VARCHAR)")

    assert refusal(site, orders([{"id": 2, "v": -1}, {"id": 3, "v": None}, {"id": 4, "v": 1}])).code == "broken_check"
    site.heal(None, KEEP)

    assert (column(site, "id"), rejected_ids(site)) == ([3, 4], [2])
    assert "the warehouse rejects it" in replay()[0]


@pytest.mark.parametrize(
    ("site", "make", "spell"),
    [
        ("duckdb", list, datetime.isoformat),
        ("duckdb", list, datetime.date),
        ("duckdb", list, datetime.timestamp),
        ("duckdb", list, lambda moment: Decimal(moment.timestamp())),
        ("duckdb", list, lambda moment: f"{moment.timestamp():.0f}"),
        ("duckdb", list, lambda moment: int(f"{moment:%Y%m%d%H}")),
        ("duckdb", list, lambda moment: int(f"{moment:%Y%m%d%H%M%S}")),
        ("duckdb", pa.Table.from_pylist, lambda moment: int(moment.timestamp() * 1000)),
        ("duckdb", pa.Table.from_pylist, datetime.astimezone),
        ("bigquery", list, datetime.astimezone),
    ],
    indirect=["site"],
)
def test_a_future_row_is_kept_once_and_does_not_move_the_cursor(site, make, spell):
    rows = [{"id": n, "at": spell(datetime(y, 1, 1, tzinfo=UTC))} for n, y in enumerate([2020, 2200, 2021, 2022])]
    for count in (3, 4, 4):
        site.heal(since([make(rows[:count])], primary_key="id"), KEEP)
    assert (column(site, "id"), rejected_ids(site)) == ([0, 2, 3], [1])


@only("duckdb")
def test_milliseconds_in_a_cursor_of_seconds_are_in_the_future_and_a_large_id_is_not(site):
    site.heal(since([[{"id": 1, "at": 1_600_000_000}]]))
    assert refusal(site, since([[{"id": 2, "at": 1_600_000_001_000}]])).code == "future_cursor"

    rows = [{"id": 1_600_000_000}, {"id": 9_000_000_000}]
    (twin := site.twin()).heal(dlt.resource([rows], name="large", incremental=dlt.sources.incremental("id")))
    assert twin.counts("large") == [2]


@only("duckdb")
@pytest.mark.parametrize(
    ("make", "spell", "options"),
    [
        (list, int, {}),
        (list, int, {"initial_value": 0, "lag": 1}),
        (pa.Table.from_pylist, int, {}),
        (pd.DataFrame, float, {}),
    ],
)
@pytest.mark.parametrize("page_size", [1, 3])
def test_a_first_row_in_milliseconds_does_not_decide_the_unit(site, make, spell, options, page_size):
    def source(count):
        times = [1_600_000_100_000, 1_600_000_001, 1_600_000_002, 1_600_000_009][:count]
        rows = [{"id": n, "at": spell(at)} for n, at in enumerate(times)]
        pages = [make(rows[first : first + page_size]) for first in range(0, count, page_size)]
        return orders(pages, incremental=dlt.sources.incremental("at", **options), **MERGE)

    assert refusal(site.twin(), source(3)).code == "future_cursor"
    for count in (3, 4):
        site.heal(source(count), KEEP)
    assert (column(site, "id"), rejected_ids(site)) == ([1, 2, 3], [0])


@only("duckdb", "postgres", "bigquery")
def test_no_row_is_left_out_by_comparing_numbers_as_text(site):
    rows = [{"id": n, "at": at} for n, at in enumerate(["1600000300000", "1600000001", "1700000000", "1700000300000"])]
    site.heal(since([rows]), KEEP)
    assert (column(site, "id"), rejected_ids(site)) == ([1, 2], [0, 3])


@only("duckdb")
@pytest.mark.parametrize("path", ["at", "meta.at"])
def test_a_future_row_is_found_among_rows_that_lack_the_cursor(site, path):
    rows = [{"id": n, "at": at, "meta": {"at": at}} for n, at in enumerate([None, "2200-01-01", "2020-01-01"])]
    cursor = dlt.sources.incremental(path, on_cursor_value_missing="include")
    assert refusal(site, orders([rows], incremental=cursor)).code == "future_cursor"


@only("duckdb")
def test_rows_that_a_transformer_made_from_a_future_row_are_refused(site):
    @dlt.resource
    def parents(at=dlt.sources.incremental("at")):  # noqa: B008
        yield {"at": datetime(2200, 1, 1)}

    @dlt.transformer
    def children(parent):
        yield {"id": 1}

    assert refusal(site, parents | children, KEEP).code == "future_cursor"


@only("duckdb")
def test_a_rerun_replaces_its_rejected_rows_and_a_refresh_removes_all(site):
    def run(run_id, *rows, **options):
        policy = HealPolicy(bad_rows="quarantine", **({"on_rerun": "replace"} if run_id == "a" else {}))
        site.heal(priced(list(rows)), policy, run_id=run_id, **options)
        return column(site, "id"), rejected_ids(site)

    run("a", order(1, GOOD), order(2, BAD))
    run("b", order(3, BAD))
    assert run("a", order(1, GOOD), order(2, GOOD), order(4, BAD)) == ([1, 2], [3, 4])
    assert run("c", order(5, GOOD), refresh="drop_data") == ([5], [])


@only("duckdb")
def test_an_undo_removes_its_runs_rejected_rows_and_those_that_were_replayed(site, replay):
    site.heal(priced([order(1, GOOD), order(2, Decimal("1.23456789"))]), KEEP, run_id="monday")
    site.heal(priced([order(3, BAD), order(4, Decimal("1.23456789"))]), KEEP, run_id="tuesday")
    site.heal(priced([order(5, GOOD)], scale=4))
    assert (replay().count(None), column(site, "id")) == (1, [1, 3, 5])

    place = [site.dataset, "--destination", f"{__name__}:DESTINATION", "--pipeline", "shop"]
    assert main(["undo", *place, "--run-id", "tuesday", "--yes"]) == 0
    assert (column(site, "id"), rejected_ids(site)) == ([1, 5], [2])


@only("duckdb")
def test_a_cleared_run_with_the_same_rows_keeps_its_bad_row_once(site):
    task = Task(site)
    for _ in range(2):
        task("monday", priced([order(1, GOOD, "a"), order(2, BAD, "b")]), policy=KEEP)
    assert (column(site, "id", "orders__items"), rejected_ids(site)) == ([1], [2])


@pytest.mark.parametrize("setting", [{"bad_rows": "skip"}, {"max_bad_rows": -1}, {"allow_future_cursors": 1}])
def test_the_settings_are_checked(setting):
    with pytest.raises(ValueError, match=next(iter(setting))):
        HealPolicy(**setting)


@only("duckdb", "bigquery")
def test_a_bad_row_is_kept_again_if_a_restore_has_undone_its_publish(site, monkeypatch):
    """The publish takes the row out of the stage, and the worker dies before it drops that stage."""
    site.heal(priced([order(1, GOOD)]))
    names = ["orders", "_dlt_loads", "_dlt_runs", "_dlt_pipeline_state"]
    for name in names:
        site.sql(f"CREATE TABLE {{old_{name}}} AS SELECT * FROM {{{name}}}")
    with monkeypatch.context() as patch:
        patch.setattr(waiting, "remove", lambda *_: None)
        site.heal(priced([order(2, GOOD), order(3, BAD)]), KEEP, run_id="night")
    for name in names:
        site.sql(f"DELETE FROM {{{name}}} WHERE 1 = 1")
        site.sql(f"INSERT INTO {{{name}}} SELECT * FROM {{old_{name}}}")
    site.sql("DROP TABLE {_dlt_rejected_rows}")

    site.heal(priced([order(2, GOOD), order(3, BAD)]), KEEP, run_id="night")

    assert (column(site, "id"), rejected_ids(site)) == ([1, 2], [3])


def _timed(*rows, **hints):
    """Each row is an id, a cursor value and a price."""
    full = [{"id": number, "at": at, "v": price} for number, at, price in rows]
    return since([full], columns=typed("decimal", 10, 2), **hints)


@only("duckdb")
def test_a_refused_batch_with_no_key_stays_until_each_of_its_rows_has_come_again(site):
    site.heal(_timed((1, 1, GOOD)))
    refusal(site, _timed((2, 2, GOOD), (3, 3, BAD)))
    assert refusal(site, _timed((3, 3, GOOD), (4, 4, GOOD), (5, 5, GOOD))).code == "bad_value"
    site.heal(_timed((2, 2, GOOD), (4, 4, GOOD), (3, 6, GOOD)))  # the correction has moved its cursor value
    assert column(site, "id") == [1, 2, 3, 4]


@only("duckdb")
def test_a_replay_follows_a_rename_and_keeps_a_row_that_a_fill_has_missed(site, replay):
    def load(row, **settings):
        site.heal(orders([row], columns=typed("decimal", 10, 2)), HealPolicy(bad_rows="quarantine", **settings))

    load({"id": 1, "v": GOOD, "mail": "a"})
    load({"id": 2, "v": BAD, "mail": "b", "region": "us"})
    load({"id": 3, "v": BAD, "mail": "c"})
    changes = {"rename_columns": {"orders.mail": "email"}, "fill_columns": {"orders.region": "eu"}}
    load({"id": 4, "v": GOOD, "email": "d", "region": "us"}, **changes)
    load({"id": 5, "v": BAD, "email": "e"}, **changes)
    site.sql("ALTER TABLE {orders} ALTER COLUMN v TYPE DECIMAL(12, 4)")

    assert ["`region`" in why for why in replay() if why] == [True]
    rows = site.sql("SELECT id, email, region FROM {orders} ORDER BY id")
    assert rows == [(1, "a", "eu"), (2, "b", "us"), (4, "d", "us"), (5, "e", None)]


@only("duckdb")
def test_of_two_versions_in_one_load_a_replay_keeps_the_one_with_the_later_cursor(site, replay):
    site.heal(_timed((1, 1, GOOD), (1, 2, BAD), primary_key="id", write_disposition="merge"), KEEP)
    site.sql("ALTER TABLE {orders} ALTER COLUMN v TYPE DECIMAL(12, 4)")
    assert (replay(), column(site, "at")) == ([None], [2])


@only("duckdb")
@pytest.mark.parametrize(
    ("name", "good", "bad", "options"),
    [
        ("updated_at", 20260301, 99991231, {}),
        ("updated_at", "2026-03-01 00:00:00 UTC", "2099-01-01 00:00:00 UTC", {}),
        ("lastmodified", 1_600_000_000, 1_600_000_001_000, {}),
        ("mtime", 1_600_000_000, 1_600_000_001_000, {}),
        ("at", "2020-01-01", "2200-01-01", {"last_value_func": lambda values: max(values)}),
    ],
)
def test_a_future_cursor_is_found_however_it_is_written(site, name, good, bad, options):
    rows = [{"id": 1, name: good}, {"id": 2, name: bad}]
    assert refusal(site, orders([rows], incremental=dlt.sources.incremental(name, **options))).code == "future_cursor"


@only("duckdb")
def test_an_update_id_is_no_time(site):
    site.heal(orders([{"update_id": 9_000_000_000}], incremental=dlt.sources.incremental("update_id")))
    assert site.counts("orders") == [1]


@only("duckdb", "postgres")
@pytest.mark.parametrize(
    ("declared", "good", "bad"),
    [
        ("bigint", 1.0, 1.5),
        ("bigint", Decimal("20.00"), Decimal("19.99")),
        ("double", 2**53, 2**53 + 1),
        ("date", datetime(2026, 3, 1), datetime(2026, 3, 1, 12)),
    ],
)
def test_an_arrow_value_is_not_rounded_to_its_declared_type(site, declared, good, bad):
    def source(*values):
        return orders([pa.table({"id": range(len(values)), "v": values})], columns={"v": {"data_type": declared}})

    if site.kind == "duckdb":  # PostgreSQL takes no 20.00 for an integer
        site.twin().heal(source(good, None))
    found = refusal(site, source(good, bad, bad), KEEP)
    assert (found.code, found.column) == ("bad_value", "v")
    assert site.kind == "postgres" or found.cause.startswith("2 rows have an Arrow value")


@only("duckdb")
def test_rows_are_not_bad_because_dlt_gave_them_no_ids(site):
    site.heal(orders([{"id": 1}]))
    found = refusal(site, orders([pa.table({"id": [2]})]), KEEP)
    assert "quarantine" not in [remedy.name for remedy in found.remedies]


@only("duckdb")
def test_a_time_is_not_cut_because_its_table_names_parquet(site):
    columns = {"at": {"data_type": "timestamp", "precision": 0, "timezone": False}}
    rows = [{"id": n, "at": datetime(2026, 3, 1, microsecond=n)} for n in (0, 5)]
    site.heal(orders(rows, columns=columns, file_format="parquet"), KEEP)
    assert (column(site, "id"), rejected_ids(site)) == ([0], [5])


@only("duckdb")
def test_a_replay_gives_nested_rows_the_root_key_that_a_heal_has_added(site, replay):
    site.heal(priced([order(1, GOOD, "x"), order(2, BAD, "old")]), KEEP)
    site.heal(dlt.source(lambda: priced([order(3, GOOD)], scale=4), name="shop", root_key=True)())
    assert replay() == [None]

    site.heal(priced([order(2, GOOD, "new")], scale=4, **MERGE))
    assert column(site, "label", "orders__items") == ["x", "new"]


@only("duckdb")
def test_a_replay_keeps_a_row_whose_table_has_another_key_now(site, replay):
    site.heal(priced([{"id": 1, "k": 1, "v": GOOD}, {"id": 2, "k": 2, "v": BAD}], **MERGE), KEEP)
    site.heal(priced([{"id": 9, "k": 2, "v": GOOD}], scale=4, **MERGE | {"primary_key": "k"}))
    assert (replay(), column(site, "k")) == (["the table's primary key has become k since"], [1, 2])
