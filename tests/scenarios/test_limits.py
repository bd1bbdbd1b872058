"""Loads at and past the limits on size."""

import dlt
import pytest

from airflow_dlt_lineage import UnhealableError
from airflow_dlt_lineage.loading.extract import limits
from tests.support.shop import TABLES, orders, shop
from tests.support.sites import only


def nested(depth, **hints):
    row = {"n": 0}
    for level in range(depth):
        row = {"n": level, "a": [row]}
    return dlt.resource([row], name="t", **hints)


@only("duckdb")
def test_the_deepest_nesting_that_is_allowed_loads(site):
    site.heal(nested(limits.MAX_DEPTH))
    assert site.counts("t" + "__a" * limits.MAX_DEPTH) == [1]


@only("duckdb")
def test_deeper_nesting_is_refused_and_the_way_out_works(site):
    with pytest.raises(UnhealableError, match=r"table t: .* 65 levels deep, above the limit of 64"):
        site.heal(nested(limits.MAX_DEPTH + 1))
    site.heal(nested(limits.MAX_DEPTH + 1, max_table_nesting=1), on_pending="set_aside")
    assert site.counts("t", "t__a") == [1, 1]


@only("bigquery")
def test_too_many_tables_are_refused_before_any_is_looked_at(site, bq, monkeypatch):
    monkeypatch.setattr(limits, "MAX_TABLES", len(TABLES) - 1)
    with pytest.raises(UnhealableError, match="writes 4 tables, above the limit of 3"):
        site.heal(shop(orders([1])))
    assert not [r for r in bq.requests() if "orders" in f"{r.table}{r.sql}"]

    monkeypatch.setattr(limits, "MAX_TABLES", len(TABLES))
    site.heal(None)
    assert site.counts(*TABLES) == [1, 2, 4, 8]
