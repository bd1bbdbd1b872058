"""Run as a script under an earlier release: leaves each dataset, store and folder as that release would."""

import json
import sys
from contextlib import suppress
from pathlib import Path

import dlt
import pyarrow as pa

from airflow_dlt_lineage.testing import LocalBigQuery
from tests.support.faults import load_fails_at
from tests.support.shop import orders, shop
from tests.support.sites import Site

NESTED = r"^orders__items\."


def counting(upto, name="orders"):
    def rows(cursor=dlt.sources.incremental("id")):  # noqa: B008
        yield orders(range(1, upto + 1), depth=1)

    return dlt.source(lambda: dlt.resource(rows, name=name), name=name)()


def arrows(*ids):
    return [dlt.resource([pa.table({"id": ids})], name=name) for name in ("left", "right")]


def parked(site, store):
    site.heal(counting(1), package_store=store)
    with load_fails_at(NESTED):
        site.heal(counting(3), package_store=store, run_id="monday")


def parked_arrow(site, store):
    site.heal(arrows(1), package_store=store)
    with load_fails_at(r"^right\."):
        site.heal(arrows(2, 3), package_store=store, run_id="monday")
    for manifest in store.rglob("manifest.json"):  # version 1 has one
        document = json.loads(manifest.read_text())
        document["pending"]["done"] = {}  # as if the worker had died before its checkpoint
        manifest.write_text(json.dumps(document))


def local(site, store):
    site.heal(counting(1))
    with load_fails_at(NESTED):
        site.heal(counting(3), run_id="monday")


def receipt(site, store):
    site.heal(arrows(1), package_store=store, run_id="monday")


def lost_note(site, store):
    parked(site, store)
    site.heal(None, package_store=store, on_pending="set_aside")


def cursors_note(site, store):
    with load_fails_at(r"^pears"):
        site.plain([counting(3, "apples"), counting(3, "pears")])
    site.heal(None, package_store=store, on_pending="set_aside")


def half_replaced(site, store):
    site.heal(shop(orders([1], depth=1), "replace"), package_store=store)
    with load_fails_at(NESTED):
        site.heal(shop(orders([2, 3], depth=1), "replace"), package_store=store, run_id="monday")


def half_merged(site, store):
    site.heal(shop(orders([1, 2], depth=1), "delete-insert"), package_store=store)
    with load_fails_at(r"\.sql$"):
        site.heal(shop(orders([2, 3], "b", 1), "delete-insert"), package_store=store, run_id="monday")


def half_refreshed(site, store):
    site.heal(counting(2))
    with load_fails_at(NESTED):
        site.heal(counting(3), refresh="drop_resources", run_id="monday")


def half_healed(site, store):
    site.plain(shop(orders([1, 2], depth=2)))
    LocalBigQuery(site.address).fail("query", f"^UPDATE.*{site.dataset}", reason="backendError", status=500)
    with suppress(Exception):
        site.heal(shop(orders([2, 3], "b", 2), "delete-insert"), package_store=store, run_id="monday")


if __name__ == "__main__":
    for name, kind, address, folder, dataset in json.loads(sys.argv[1]):
        globals()[name](Site(kind, address, Path(folder), dataset), Path(folder, "store"))
