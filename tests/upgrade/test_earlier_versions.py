"""What format versions 1 and 2 stored opens and is finished. Those releases write it, from the repository's history."""

import json
import os
import subprocess
import sys

import pytest

from airflow_dlt_lineage import HealPolicy, UnhealableError
from tests.support.shop import TABLES, orders, shop
from tests.support.sites import Site
from tests.upgrade import leavings
from tests.upgrade.leavings import arrows, counting
from tests.upgrade.releases import VERSION_1, VERSION_2, checkout

KINDS = ("duckdb", "postgres", "bigquery")
ON_DUCKDB = ("parked-old-worker", "parked_arrow", "local", "receipt", "lost_note", "cursors_note", "half_replaced")
BOTH = [*(("parked", kind) for kind in KINDS), *((name, "duckdb") for name in ON_DUCKDB), ("half_healed", "bigquery")]
LEFT = {
    1: [*BOTH, ("parked-damaged", "duckdb"), ("half_merged", "duckdb")],
    2: [*BOTH, *(("half_merged", kind) for kind in KINDS), ("local-gone", "duckdb"), ("half_refreshed", "duckdb")],
}


def of_version(number):
    return pytest.mark.parametrize("version", [number], indirect=True, scope="module")


@pytest.fixture(scope="module", params=[1, 2], ids="version-{}".format)
def version(request):
    return request.param


@pytest.fixture(scope="module")
def _written():
    return {}


@pytest.fixture
def left(version, _written, tmp_path_factory, bq, postgres_url):
    if version not in _written:
        release, sites = checkout(tmp_path_factory.mktemp("release"), (VERSION_1, VERSION_2)[version - 1]), {}
        for name, kind in LEFT[version]:
            folder = tmp_path_factory.mktemp("site")
            address = {"bigquery": bq.url, "postgres": postgres_url}.get(kind, str(folder / "warehouse.duckdb"))
            sites[name, kind] = Site(kind, address, folder)
        orders = [[n.partition("-")[0], s.kind, s.address, str(s.folder), s.dataset] for (n, _), s in sites.items()]
        command = [sys.executable, "-P", leavings.__file__, json.dumps(orders)]
        subprocess.run(command, env=os.environ | {"PYTHONPATH": str(release)}, cwd=release, check=True)
        _written[version] = sites
        bq.reset()

    def find(name, kind="duckdb"):
        site = _written[version][name, kind]
        return site, {"package_store": site.folder / "store"}

    return find


def never():
    raise AssertionError("extracted again")
    yield


def ids(site, table="orders"):
    return sorted(row["id"] for row in site.table(table))


@pytest.mark.parametrize("kind", ["duckdb", "postgres", "bigquery"])
def test_a_parked_package_is_finished_on_a_new_worker_and_its_cursor_counts(left, kind):
    site, store = left("parked", kind)
    site.heal(shop(never), worker="second", run_id="monday", **store)
    site.heal(counting(4), run_id="tuesday", **store)
    assert (ids(site), site.counts(TABLES[1])) == ([1, 2, 3, 4], [8])
    assert not list(store["package_store"].rglob("*.tar"))


def test_a_later_run_finishes_it_on_its_own_worker_and_the_retry_adds_nothing(left):
    site, store = left("parked-old-worker")
    site.heal(counting(4), run_id="tuesday", **store)
    site.heal(shop(never), worker="second", run_id="monday", **store)
    assert (ids(site), site.counts(TABLES[1])) == ([1, 2, 3, 4], [8])


@of_version(1)
def test_a_parked_package_is_finished_without_its_manifest(left):
    site, store = left("parked-damaged")
    [manifest] = store["package_store"].rglob("manifest.json")
    manifest.write_bytes(manifest.read_bytes()[:10])
    site.heal(counting(3), worker="second", run_id="monday", **store)
    assert (ids(site), site.counts(TABLES[1])) == ([1, 2, 3], [6])


def test_parked_rows_with_no_ids_arrive_once(left):
    site, store = left("parked_arrow")
    site.heal(shop(never), worker="second", run_id="monday", **store)
    assert [ids(site, "left"), ids(site, "right")] == [[1, 2, 3]] * 2


def test_a_package_in_the_workers_folder_is_still_its_runs(left):
    site, _ = left("local")
    site.heal(shop(never), run_id="monday")
    assert (ids(site), site.counts(TABLES[1])) == ([1, 2, 3], [6])


def test_a_receipt_still_binds(left):
    site, store = left("receipt")
    assert len(site.heal(arrows(1), worker="second", run_id="monday", **store).load_ids) == 1
    assert ids(site, "left") == [1]


def test_rows_of_a_load_that_was_set_aside_are_remembered(left):
    site, store = left("lost_note")
    with pytest.raises(UnhealableError, match="never finished"):
        site.heal(counting(3), worker="second", **store)
    site.heal(counting(3), worker="second", on_pending="set_aside_and_delete", **store)
    assert (ids(site), site.counts(TABLES[1])) == ([1, 2, 3], [6])


def test_cursors_that_were_to_be_corrected_are(left):
    site, store = left("cursors_note")
    site.heal([counting(4, "apples"), counting(4, "pears")], worker="second", **store)
    assert [ids(site, "apples"), ids(site, "pears")] == [[1, 2, 3, 4]] * 2


def test_a_half_made_replace_is_finished(left):
    site, store = left("half_replaced")
    site.heal(shop(never), worker="second", run_id="monday", **store)
    assert (ids(site), site.counts(TABLES[1])) == ([2, 3], [4])


@pytest.mark.parametrize(("version", "kind"), [(1, "duckdb"), *((2, kind) for kind in KINDS)], indirect=["version"])
def test_a_merge_that_had_filled_its_staging_tables_is_finished(left, kind):
    site, store = left("half_merged", kind)
    site.heal(shop(never), worker="second", run_id="monday", **store)
    assert (sorted(row["label"] for row in site.table("orders")), site.counts(TABLES[1])) == (["a1", "b2", "b3"], [6])


@of_version(2)
@pytest.mark.parametrize("name", ["local-gone", "half_refreshed"])
def test_half_a_load_whose_worker_is_gone_is_taken_back(left, name):
    site, _ = left(name)
    site.heal(counting(4), worker="second", run_id="tuesday")
    site.heal(counting(5), run_id="monday")
    assert (ids(site), site.counts(TABLES[1])) == ([1, 2, 3, 4, 5], [10])
    assert not site.columns("_dlt_journal") or not site.table("_dlt_journal")


def test_a_half_made_heal_is_finished(left):
    site, store = left("half_healed", "bigquery")
    assert any(row["_dlt_root_id"] is None for row in site.table(TABLES[1]))
    site.heal(shop(never), HealPolicy(preflight=False), worker="second", run_id="monday", **store)
    twin = site.twin().plain(
        shop(orders([1, 2], depth=2), root_key=True), shop(orders([2, 3], "b", 2), "delete-insert")
    )
    assert site.rows(*TABLES[:3]) == twin.rows(*TABLES[:3])
