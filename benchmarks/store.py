"""Putting a package of 1 GB into a store in a local folder and fetching it, beside a plain copy."""

import os
import shutil
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from airflow_dlt_lineage.runs.package_store import PackageStore
from airflow_dlt_lineage.runs.store import Folder
from benchmarks.measure import Effort, Reading, peak_memory, require, stopwatch
from benchmarks.rows import FLAT, Row, compared

_FILES = 10


def run(scratch: Path, effort: Effort) -> Iterator[Row]:
    small, large = (_package(scratch / f"{size} MB", size) for size in (100, 1000))
    store, target = PackageStore(Folder.at(scratch / "store")), scratch / "target"

    def there_and_back(worker: Path) -> None:
        store.save(worker.name, worker)
        store.fetch(worker.name, target)

    def timed(action: Callable[[], object]) -> Reading:
        shutil.rmtree(target, ignore_errors=True)
        target.mkdir()
        os.sync()  # so that no side pays for the writes of the one before
        with stopwatch() as reading:
            action()
        return reading

    store.save("large", large)
    sides: dict[str, Callable[[], object]] = {
        "copy": partial(shutil.copytree, large / "package", target / "package"),
        "store": partial(PackageStore(Folder.at(target)).save, "large", large),
        "fetch": partial(store.fetch, "large", target),
    }
    copy, save, fetch = effort.interleave({name: partial(timed, side) for name, side in sides.items()}, 15).values()
    yield compared("Storing a 1 GB package", "plain copy", save, copy, 2)
    yield compared("Fetching it", "plain copy", fetch, copy, 2)
    less, more = ({"KiB": [peak_memory(partial(there_and_back, worker))["KiB"]]} for worker in (small, large))
    require(sum(path.stat().st_size for path in (target / "package").iterdir()) == 10**9, "all of the package back")
    yield compared("Memory for both", "100 MB", more, less, FLAT, "KiB")


def _package(worker: Path, megabytes: int) -> Path:
    (worker / "package").mkdir(parents=True)
    block = os.urandom(10**6)
    for number in range(_FILES):
        with (worker / "package" / f"orders.{number}.parquet").open("wb") as file:
            file.writelines([block] * (megabytes // _FILES))
    return worker
