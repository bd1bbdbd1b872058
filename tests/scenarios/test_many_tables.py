"""Planning from an outline of many tables. The threshold is lowered, so that a few tables count as many."""

import time
from dataclasses import replace

import dlt
import pytest

from airflow_dlt_lineage import HealPolicy, UnhealableError
from airflow_dlt_lineage.loading.target import Target, table_ref
from airflow_dlt_lineage.warehouses import dbapi
from airflow_dlt_lineage.warehouses.bigquery import catalog, warehouse
from airflow_dlt_lineage.warehouses.bigquery.tables import UNFINISHED
from tests.support.shop import TABLES, orders, shop
from tests.support.sites import only

THREE = TABLES[:3]


@pytest.fixture(autouse=True)
def _few_are_many(monkeypatch):
    for module in (warehouse, dbapi):
        monkeypatch.setattr(module, "FEW_TABLES", 1)
    monkeypatch.setattr(catalog, "SETTLING_SECONDS", 0)


def others(count, **values):
    rows = [{"id": 1, **values}]
    return [dlt.resource(rows, name=f"other{i}", write_disposition="replace") for i in range(count)]


def old(root_key=None, count=2):
    return shop(orders([1, 2], depth=2), "append", root_key, also=others(count))


def new(root_key=None, count=2):
    return shop(orders([2, 3], "b", 2), "delete-insert", root_key, also=others(count))


def test_a_heal_found_in_an_outline_gives_the_twins_rows(site):
    [heal] = site.plain(old()).heal(new()).heals
    assert heal.trigger is None
    assert heal.plan.estimated_bytes > 0
    assert site.rows(*THREE) == site.twin().plain(old(True), new(True)).rows(*THREE)


def test_an_empty_table_is_not_refused_for_the_rows_that_its_outline_assumes(site):
    site.plain(shop([{"id": 1}], also=others(2)))
    site.sql("DELETE FROM {orders} WHERE 1 = 1")
    site.heal(shop([{"id": 1, "code": "x"}], primary_key="code", also=others(2)))
    assert site.counts("orders") == [1]


@only("bigquery")
def test_queries_do_not_grow_with_the_tables_that_need_nothing(site, bq):
    def requests(site, count):
        site.plain(old(count=count))
        bq.reset()
        site.heal(new(count=count))
        return sum(r.kind == "query" for r in bq.requests())

    assert requests(site, 2) == requests(site.twin(), 8)


@only("bigquery")
def test_a_healthy_run_asks_for_no_outline(site, bq):
    site.heal(old(True))
    bq.reset()
    site.heal(old(True))
    assert not [r.sql for r in bq.requests() if (r.sql or "").startswith("SELECT") and "`_dlt_" not in r.sql]


@only("bigquery")
def test_an_outline_agrees_with_tables_get(site):
    site.plain(old())
    site.sql(
        "CREATE TABLE {odd} (a INT64 NOT NULL, b NUMERIC(10, 2), c ARRAY<STRING>, d STRUCT<x INT64 NOT NULL>, "
        f"e STRING DEFAULT 'x', f BIGNUMERIC, `größe` STRING OPTIONS(description='{UNFINISHED}'))"
    )
    site.sql("CREATE VIEW {seen} AS SELECT a FROM {odd}")

    def columns(table):
        return [replace(c, type=(c.type.family, c.type.scale)) for c in table.columns]

    with Target(site.pipeline(), HealPolicy()) as target:
        refs = [table_ref(target.client, name) for name in ("odd", "seen", "absent", *THREE)]
        outlined, inspected = target.warehouse.outline(refs), target.warehouse.inspect(refs)
    assert {ref.name for ref, table in outlined.items() if table.is_outline} == {"odd", *THREE}
    assert {r: (t.kind, columns(t)) for r, t in outlined.items()} == {
        r: (t.kind, columns(t)) for r, t in inspected.items()
    }


@only("bigquery")
def test_a_table_that_changed_lately_is_not_judged_by_a_lagging_catalog(site, bq, monkeypatch):
    site.plain(shop([{"id": 1, "total": 1.5}], also=others(2)))
    monkeypatch.setattr(catalog, "SETTLING_SECONDS", 3600)
    bq.configure(information_schema_lag=1)
    time.sleep(1)  # the catalog now shows the table as it was loaded
    site.sql("ALTER TABLE {orders} DROP COLUMN total; ALTER TABLE {orders} ADD COLUMN total INT64")
    with Target(site.pipeline(), HealPolicy()) as target:
        refs = [table_ref(target.client, name) for name in ("orders", "other0")]
        assert target.warehouse.outline(refs)[refs[0]].column("total").type.family == "integer"


@only("bigquery")
@pytest.mark.parametrize("view", ["COLUMN_FIELD_PATHS", "__TABLES__"])
def test_tables_are_read_one_by_one_when_the_catalog_is_denied(site, bq, view):
    site.plain(old())
    bq.fail("query", view, message="Access Denied: Table", status=403, times=None)
    [heal] = site.heal(new()).heals
    assert heal.trigger is None


def test_a_table_dropped_by_hand_is_still_refused(site):
    site.plain(old())
    site.sql("DROP TABLE {orders__items__parts}")
    with pytest.raises(UnhealableError, match="dropped outside the pipeline"):
        site.heal(new())
