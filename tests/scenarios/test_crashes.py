"""SIGKILL after every write of a heal and of its load, then a try in an empty folder, every other time with a store."""

from itertools import count

from airflow_dlt_lineage import HealPolicy
from tests.support.doomed import dies_after
from tests.support.shop import TABLES, events, orders, shop

COMPARED = (*TABLES[:3], "events", "events__notes")


def first(root_key=None):
    return shop(orders([1, 2], depth=2), "append", root_key, also=[events([1])])


def second(root_key=None):
    return shop(orders([2, 3], "b", 2), "delete-insert", root_key, also=[events([2])])


def load(site, worker, store):
    # With preflight off, only the warehouse can tell the second try that a heal was cut short.
    site.heal(second(), HealPolicy(preflight=False), worker=worker, package_store=store, run_id="monday")


def lineage_free(rows):
    """``events`` has a root key in the twin alone."""
    return {**rows, "events__notes": sorted(key[:2] for key in rows["events__notes"].elements())}


def test_the_next_try_ends_with_the_twins_rows(site, tmp_path):
    expected = lineage_free(site.twin().plain(first(True), second(True)).rows(*COMPARED))
    for writes in count(1):
        victim, store = site.twin().plain(first()), tmp_path / "store" if writes % 2 else None
        if not dies_after(writes, load, victim, "first", store):
            break
        load(victim, "second", store)
        assert lineage_free(victim.rows(*COMPARED)) == expected, f"killed after write {writes}"
    assert writes > 12
