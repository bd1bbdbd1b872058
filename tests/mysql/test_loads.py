"""What is MySQL's own: DDL that commits, invented values, lax modes and collations that ignore case."""

from dataclasses import replace
from datetime import UTC, datetime, time
from decimal import Decimal

import dlt
import pyarrow as pa
import pytest
import sqlalchemy as sa

from airflow_dlt_lineage import HealPolicy, UnhealableError, preview, run_with_heal
from airflow_dlt_lineage.cli import main
from airflow_dlt_lineage.loading.target import Target, table_ref
from airflow_dlt_lineage.provider.operators import connections
from airflow_dlt_lineage.warehouses.mysql import MySql
from tests.support import orders as flat
from tests.support.faults import ROOT, load_fails_at
from tests.support.shop import TABLES, orders, shop
from tests.support.sites import MYSQLS, only
from tests.support.tasks import Task, events, stored

pytestmark = only(*MYSQLS)
NESTED, MERGE = TABLES[:3], "delete-insert"


def test_a_decimal_that_is_no_number_is_one_bad_row(site):
    values = [Decimal("1.5E+15"), Decimal("NaN"), Decimal("1E+90")]
    rows = [{"id": n, "v": value, "raw": b"\x00"} for n, value in enumerate(values)]
    site.heal(dlt.resource(rows, name="orders"), HealPolicy(bad_rows="quarantine"))
    assert [(row["v"], row["raw"]) for row in site.table("orders")] == [(values[0], b"\x00")]
    assert site.counts("_dlt_rejected_rows") == [2]


@pytest.mark.parametrize("preflight", [True, False])
def test_append_becomes_merge(site, preflight):
    site.plain(shop(orders([1, 2], depth=2)))
    of_other_tests = site.stages()
    run = site.heal(shop(orders([2, 3], "b", 2), MERGE), HealPolicy(preflight=preflight))
    twin = site.twin().plain(shop(orders([1, 2], depth=2), root_key=True), shop(orders([2, 3], "b", 2), MERGE))
    assert (site.counts(*NESTED), len(run.heals), site.stages()) == ([3, 6, 12], 1, of_other_tests)
    assert site.rows(*NESTED) == twin.rows(*NESTED)
    assert not site.heal(shop(orders([3], "c", 2), MERGE)).heals
    site.plain(shop(orders([1], "d", 2), MERGE), worker="plain")
    assert site.counts(*NESTED) == [3, 6, 12]


@pytest.mark.parametrize("by", ["load", "check"])
def test_root_keys_that_plain_dlt_left_empty_are_filled(site, by, monkeypatch):
    site.plain(shop(orders([1, 2], depth=2)), shop(orders([3], depth=2), MERGE))
    if by == "check":
        monkeypatch.setenv("DESTINATION__SQLALCHEMY__CREDENTIALS", site.address)
        check = ["check", site.dataset, "--destination", "sqlalchemy"]
        assert [main(check), main([*check, "--fix"]), main(check)] == [1, 0, 0]
    assert bool(site.heal(shop(orders([2], "b", 2), MERGE)).heals) == (by == "load")
    assert site.counts(*NESTED) == [3, 6, 12]
    assert "" not in {row["_dlt_root_id"] for table in NESTED[1:] for row in site.table(table)}


@pytest.mark.parametrize("write", ["scd2", "replace"])
def test_rows_equal_plain_dlts(site, write):
    twin = site.twin()
    for ids, version in (([1, 2], "a"), ([2, 3], "b")):
        site.heal(shop(orders(ids, version, 1), write))
        twin.plain(shop(orders(ids, version, 1), write))
    assert site.rows(*TABLES[:2]) == twin.rows(*TABLES[:2])


def test_a_publish_that_fails_at_its_end_changes_no_row(site, monkeypatch):
    site.heal(shop(orders([1, 2], depth=1), MERGE))
    before, send = site.rows(*TABLES[:2]), MySql._send

    def failing(self, sql):
        if sql.startswith(f"INSERT INTO `{site.dataset}`.`_dlt_loads`"):
            raise ConnectionResetError
        send(self, sql)

    with monkeypatch.context() as patch:
        patch.setattr(MySql, "_send", failing)
        with pytest.raises(Exception, match="ConnectionResetError"):
            site.heal(shop(orders([2, 3], "b", 1), MERGE))
    assert site.rows(*TABLES[:2]) == before
    site.heal(None, worker="second")
    assert site.counts(*TABLES[:2]) == [3, 6]


@pytest.mark.parametrize("nested", [{}, {"tags": ["x"]}])
def test_keys_that_differ_in_case_or_spaces_are_different_keys(site, nested):
    site.plain(flat.orders([{"id": "a", "v": 1, **nested}]))
    site.heal(flat.orders([{"id": key, "v": 2, **nested} for key in ("A", "a ", "b", "B")]))
    site.heal(flat.orders([{"id": "b", "v": 3, **nested}]))
    assert dict(flat.values(site, "v")) == {"a": 1, "A": 2, "a ": 2, "b": 3, "B": 2}


def test_a_lax_server_does_not_cut_a_value(site):
    site.sql("SET GLOBAL sql_mode = 'NO_BACKSLASH_ESCAPES'")
    try:
        site.heal(flat.orders([{"id": 1, "v": "a\\"}], flat.typed("text", 2)))
        assert "does not fit" in str(flat.refused(site, flat.orders([{"id": 2, "v": "abc"}], flat.typed("text", 2))))
        assert flat.values(site, "v") == [(1, "a\\")]
    finally:
        site.sql("SET GLOBAL sql_mode = DEFAULT")


def test_a_column_that_is_widened_and_relaxed_keeps_its_options(site):
    site.plain(flat.orders([{"id": 1, "v": "ab"}], flat.typed("text", 2, nullable=False)))
    site.sql("ALTER TABLE {orders} MODIFY v VARCHAR(2) COLLATE utf8mb4_bin NOT NULL DEFAULT 'x' COMMENT 'NOT NULL, ok'")
    site.heal(flat.orders([{"id": 2, "v": "abcd"}, {"id": 3}], flat.typed("text", 4, nullable=True)))
    assert flat.values(site, "v") == [(1, "ab"), (2, "abcd"), (3, None)]
    definition = site.sql("SHOW CREATE TABLE {orders}")[0][1]
    assert "varchar(4) CHARACTER SET utf8mb4 COLLATE utf8mb4_bin DEFAULT 'x' COMMENT 'NOT NULL, ok'" in definition


def test_constants_are_filled(site):
    site.plain(flat.orders([{"id": 1, "v": 7}]))
    fills = {"b": True, "d": Decimal("1.5"), "f": 0.1, "i": 2**60 + 1, "t": datetime(2026, 3, 1, 10, tzinfo=UTC)}
    site.heal(flat.orders([{"id": 2, "v": 8, **fills}]), HealPolicy(fill_columns=fills))
    first, second = flat.values(site, *fills)
    assert first[1:] == second[1:]


def test_a_row_that_lacks_a_key_is_refused_though_the_column_is_nullable(site):
    policy, key = HealPolicy(fill_columns={"region": "eu"}), ["id", "region"]
    site.plain(flat.orders([{"id": 1}]))
    site.heal(flat.orders([{"id": 1, "region": "us"}], key=key), policy)
    assert flat.refused(site, flat.orders([{"id": 2}], key=key), policy).refusals[0].code == "null_in_key"


def test_runs_from_before_the_server_was_healed_are_not_loaded_again(site, monkeypatch):
    def load(run_id, number, worker="first"):
        site.heal(flat.orders([{"id": number}], write="append"), run_id=run_id, worker=worker)

    with monkeypatch.context() as patch:
        patch.setattr("airflow_dlt_lineage.warehouses.mysql.name_of_server", lambda connection: None)
        load("a", 1)
        with load_fails_at(ROOT):
            load("b", 2)
    load("b", 2)
    load("a", 1, "second")
    load("b", 2, "second")
    assert (flat.values(site), "run_key" in site.columns("_dlt_runs")) == ([(1,), (2,)], True)


def test_a_broken_check_is_a_bad_row_as_the_table_judges_it(site):
    site.heal(flat.orders([{"id": 1, "v": 1, "s": "ok"}]))
    site.sql("ALTER TABLE {orders} MODIFY v BIGINT COMMENT ' CHECK (0)' CHECK (v > 0), ADD CHECK (s IN ('ok', '`v`'))")
    rows = [{"id": 2, "v": -1, "s": "ok"}, {"id": 3, "v": 1, "s": "no"}, {"id": 4, "s": "OK"}]
    assert {refusal.code for refusal in flat.refused(site, flat.orders(rows)).refusals} == {"broken_check"}
    site.heal(None, HealPolicy(bad_rows="quarantine"))
    assert (flat.values(site), site.counts("_dlt_rejected_rows")) == ([(1,), (4,)], [2])


def test_tables_in_latin1_are_rerun_converted_and_checked(site, monkeypatch):
    site.sql(f"CREATE SCHEMA {site.dataset} CHARACTER SET latin1")
    task = Task(site)
    task("a", events([(1, 1, "é")], "interval"), on=1)
    task("a", events([(1, 1, "É")], "interval"), on=1)
    assert stored(site) == "1É"
    site.heal(flat.orders([{"id": 1, "v": "7", "tags": [1]}]))
    site.heal(flat.orders([{"id": 2, "v": 8}], flat.typed("bigint")), HealPolicy(convert_columns=["v"]))
    monkeypatch.setenv("DESTINATION__SQLALCHEMY__CREDENTIALS", site.address)
    assert (flat.values(site, "v"), main(["check", site.dataset, "--destination", "sqlalchemy"])) == (
        [(1, 7), (2, 8)],
        0,
    )


def test_digits_beyond_what_a_stage_holds_are_not_rounded(site):
    site.heal(flat.orders([{"id": 1, "v": Decimal(1)}]))
    for value in (Decimal("1E-25"), Decimal(f"1.{'0' * 24}1")):
        assert "does not fit" in str(flat.refused(site, flat.orders([{"id": 2, "v": value}]), on_pending="set_aside"))


def test_a_refresh_that_changes_a_type_makes_the_table_again(site):
    site.heal(flat.orders([{"id": 1, "v": 7}]))
    site.heal(flat.orders([{"id": 2, "v": "x"}]), refresh="drop_resources")
    site.heal(flat.orders([{"id": 3, "v": "y"}]), refresh="drop_resources")
    assert flat.values(site, "v") == [(3, "y")]


def test_a_rerun_replaces_its_rows_and_an_older_interval_keeps_newer_ones(site):
    task = Task(site)
    task("a", events([1], "interval"), on=1)
    task("A", events([2], "interval"), on=2, worker="second")
    task("a", events([(1, 1, "b")], "interval"), on=1)
    assert stored(site) == "1b 2a"
    task("late", events([(1, 4, "n")], "interval", "delete-insert"), on=4)
    task("early", events([(1, 3, "o"), (3, 3, "o")], "interval", "delete-insert"), on=3)
    assert stored(site) == "1n 2a 3o"


def test_a_rerun_that_differs_only_in_case_is_not_taken_for_the_same_rows(site):
    task = Task(site)
    task("a", events([(1, 1, "a")]))
    with pytest.raises(UnhealableError, match="not the same rows"):
        task("a", events([(1, 1, "A")]))


def test_an_engine_of_the_users_keeps_its_settings(site, monkeypatch):
    engine = sa.create_engine(site.address)
    monkeypatch.setattr("tests.support.sites.make_destination", lambda *_: dlt.destinations.sqlalchemy(engine))
    site.heal(flat.orders([{"id": 1}]))
    for connection in [engine.connect() for _ in range(5)]:
        with connection:
            mode, autocommit = connection.exec_driver_sql("SELECT @@sql_mode, @@autocommit").one()
            assert ("STRICT_ALL_TABLES" in mode, autocommit) == (False, 0)
    engine.dispose()


def test_a_merge_waits_for_another_publish_of_its_table(site):
    site.heal(flat.orders([{"id": 1, "v": 1}]))
    with Target(site.pipeline("rival", "rival"), HealPolicy()) as rival, rival.warehouse.transaction():
        rival.warehouse.lock(table_ref(rival.client, "orders"))
        with pytest.raises(Exception, match="Lock wait timeout"):
            site.heal(flat.orders([{"id": 1, "v": 2}]), HealPolicy(max_wait_seconds=0))
    site.heal(None)
    assert flat.values(site, "v") == [(1, 2)]


def test_airflows_connection_gives_credentials(site, monkeypatch):
    monkeypatch.setenv("AIRFLOW_CONN_SHOP", site.address.replace("+pymysql", ""))
    destination = dlt.destinations.sqlalchemy(connections.database("sqlalchemy", "shop"))
    pipeline = dlt.pipeline("shop", str(site.folder), destination=destination, dataset_name=site.dataset)
    run_with_heal(pipeline, flat.orders([{"id": 1}]), run_id="a")
    assert site.counts("orders", "_dlt_runs") == [1, 1]


def test_the_server_and_not_the_url_says_which_of_the_two_it_is(site):
    site = replace(site, address=site.address.replace("mysql+", f"{site.kind}+"))
    site.plain(shop(orders([1, 2], depth=1)))
    assert (len(site.heal(shop(orders([2], "b", 1), MERGE)).heals), site.counts(*TABLES[:2])) == (1, [2, 4])
    assert Target(site.pipeline(), HealPolicy()).kind == site.kind


def test_arrow_rows_are_previewed_merged_and_undone(site, monkeypatch):
    def rows(*ids, write="merge"):
        table = pa.table({"id": ids, "v": [write] * len(ids)})
        return dlt.resource([table], name="orders", primary_key="id", write_disposition=write)

    site.heal(rows(1, 2), run_id="a")
    assert preview(site.pipeline(), rows(2, 3)).outcome == "loaded"
    site.heal(rows(2, 3), run_id="b")
    site.heal(rows(4, write="append"), run_id="c")
    assert site.counts("orders") == [4]
    monkeypatch.setenv("DESTINATION__SQLALCHEMY__CREDENTIALS", site.address)
    assert main(["status", site.dataset, "--destination", "sqlalchemy"]) == 0
    assert (
        main(["undo", site.dataset, "--destination", "sqlalchemy", "--pipeline", "shop", "--run-id", "c", "--yes"]) == 0
    )
    assert [row[0] for row in flat.values(site)] == [1, 2, 3]


def test_scd2_compares_a_compound_key_column_by_column(site):
    def versions(*keys):
        write = {"disposition": "merge", "strategy": "scd2"}
        rows = [{"a": a, "b": b} for a, b in keys]
        return dlt.resource([rows], name="orders", write_disposition=write, merge_key=["a", "b"])

    site.heal(versions((1, "23"), (2, "x")))
    site.heal(versions((12, "3"), (2, "X")))
    assert [row["_dlt_valid_to"] for row in site.table("orders")] == [None] * 4


def test_a_row_that_would_be_rounded_is_kept_whole_and_replayed(site, monkeypatch):
    columns = flat.typed("decimal", 6, 2) | flat.typed("json", name="j") | flat.typed("timestamp", 0, name="t")
    more = {"j": {"k": 1}, "t": datetime(2026, 3, 1, tzinfo=UTC), "ok": True, "at": time(1, 2, 3), "tags": ["x"]}
    columns |= flat.typed("time", name="at")
    site.heal(flat.orders([{"id": "a", "v": Decimal("1.25"), **more}], columns))
    rows = [{"id": "A", "v": Decimal("1.255"), **more}, {"id": "b", "v": Decimal(2), **more}]
    run = site.heal(flat.orders(rows, columns), HealPolicy(bad_rows="quarantine"))
    assert f"replay {site.dataset} --destination sqlalchemy" in str(run.notices)
    assert dict(flat.values(site, "v")) == {"a": Decimal("1.25"), "b": 2}
    site.sql("ALTER TABLE {orders} MODIFY v DECIMAL(7,3)")
    monkeypatch.setenv("DESTINATION__SQLALCHEMY__CREDENTIALS", site.address)
    assert main(["replay", site.dataset, "--destination", "sqlalchemy"]) == 0
    assert dict(flat.values(site, "v")) == {"a": Decimal("1.25"), "A": Decimal("1.255"), "b": 2}
    assert len({row[1:] for row in flat.values(site, "ok", "at")}) == 1
    assert (site.counts("orders__tags"), {row["j"] for row in site.table("orders")}) == ([3], {'{"k": 1}'})
