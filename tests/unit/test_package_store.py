"""A batch comes back from the store as it went in, or is called damaged."""

import random
import zipfile

import pytest

from airflow_dlt_lineage.runs.package_store import PackageStore
from airflow_dlt_lineage.runs.store import DamagedError, Folder

ROWS = random.Random(1).randbytes(3 * 2**20 + 1)


@pytest.fixture
def store(tmp_path):
    (tmp_path / "worker/load/failed_jobs").mkdir(parents=True)
    (tmp_path / "worker/load/orders.parquet").write_bytes(ROWS)
    (tmp_path / "worker/load/empty.jsonl").touch()
    store = PackageStore(Folder.at(tmp_path / "store"))
    store.save("1", tmp_path / "worker")
    return store


def contents(folder):
    return {str(path.relative_to(folder)): path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def test_large_and_empty_files_and_empty_folders_come_back(store, tmp_path):
    store.fetch("1", tmp_path / "other")
    expected = {"load": False, "load/failed_jobs": False, "load/orders.parquet": ROWS, "load/empty.jsonl": b""}
    assert contents(tmp_path / "other") == expected


def test_one_changed_bit_is_damage(store, tmp_path):
    path = tmp_path / "store/batch-1.zip"
    data = bytearray(path.read_bytes())
    data[len(data) // 2] ^= 1
    path.write_bytes(data)
    with pytest.raises(DamagedError, match=r"batch-1\.zip is damaged"):
        store.fetch("1", tmp_path / "other")


@pytest.mark.parametrize("name", ["../outside", "load/../../outside", "{folder}/outside"])
def test_a_name_that_leads_out_of_the_folder_is_damage(store, tmp_path, name):
    with zipfile.ZipFile(tmp_path / "store/batch-1.zip", "a") as archive:
        archive.writestr(name.format(folder=tmp_path), "text")
    with pytest.raises(DamagedError):
        store.fetch("1", tmp_path / "other")
    assert not (tmp_path / "outside").exists()
