"""What format version 1 stored opens and is finished. That release itself writes it, from the repository's history."""

import json
import os
import subprocess
import sys
import time

import pytest

from airflow_dlt_lineage import HealPolicy, UnhealableError
from airflow_dlt_lineage.errors import BusyError
from tests.support.shop import TABLES, orders, shop
from tests.support.sites import Site, only
from tests.upgrade import leavings
from tests.upgrade.leavings import arrows, counting
from tests.upgrade.releases import checkout

LEFT = [
    *(("parked", kind) for kind in ("duckdb", "postgres", "bigquery")),
    *((name, "duckdb") for name in ("parked-old-worker", "parked-damaged", "parked_arrow", "local", "receipt")),
    *((name, "duckdb") for name in ("lost_note", "cursors_note")),
    ("half_healed", "bigquery"),
]


@pytest.fixture(scope="module")
def _left(tmp_path_factory, _stand_in, postgres_url):
    release, sites = checkout(tmp_path_factory.mktemp("release")), {}
    for name, kind in LEFT:
        folder = tmp_path_factory.mktemp("site")
        address = {"bigquery": _stand_in.url, "postgres": postgres_url}.get(kind, str(folder / "warehouse.duckdb"))
        sites[name, kind] = Site(kind, address, folder)
    orders = [[n.partition("-")[0], s.kind, s.address, str(s.folder), s.dataset] for (n, _), s in sites.items()]
    environ = os.environ | {"PYTHONPATH": str(release)}
    subprocess.run([sys.executable, "-P", leavings.__file__, json.dumps(orders)], env=environ, cwd=release, check=True)
    return sites


@pytest.fixture
def left(_left, bq):
    def find(name, kind="duckdb"):
        return _left[name, kind], {"package_store": _left[name, kind].folder / "store"}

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
    assert list(store["package_store"].rglob("cursors.json"))
    site.heal([counting(4, "apples"), counting(4, "pears")], worker="second", **store)
    assert [ids(site, "apples"), ids(site, "pears")] == [[1, 2, 3, 4]] * 2


def test_a_half_made_heal_is_finished(left):
    site, store = left("half_healed", "bigquery")
    assert any(row["_dlt_root_id"] is None for row in site.table(TABLES[1]))
    site.heal(shop(never), HealPolicy(preflight=False), worker="second", run_id="monday", **store)
    twin = site.twin().plain(
        shop(orders([1, 2], depth=2), root_key=True), shop(orders([2, 3], "b", 2), "delete-insert")
    )
    assert site.rows(*TABLES[:3]) == twin.rows(*TABLES[:3])


@only("duckdb")
@pytest.mark.parametrize(
    ("version", "error", "says"), [(1, BusyError, "monday is using"), (9, UnhealableError, "Upgrade")]
)
def test_a_lease_is_respected_also_in_a_newer_format(site, tmp_path, version, error, says):
    lease = tmp_path / "store/duckdb" / site.dataset / "leases/afar.json"
    claim = {
        "names": [f"pipeline shop of {site.dataset} in duckdb"],
        "holder": "monday",
        "expires_at": time.time() + 600,
    }
    lease.parent.mkdir(parents=True)
    lease.write_text(json.dumps({"format_version": version, **claim}))
    with pytest.raises(error, match=says):
        site.heal(counting(1), HealPolicy(max_wait_seconds=0), package_store=tmp_path / "store")
    assert lease.exists()
