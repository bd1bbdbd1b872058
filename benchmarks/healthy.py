"""A healthy run with no schema change, beside plain pipeline.run."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import dlt

from airflow_dlt_lineage import run_with_heal
from benchmarks.measure import Effort, Reading, require, stopwatch
from benchmarks.places import BIGQUERY, DUCKDB, POSTGRES, Place, open_place
from benchmarks.rows import Row, compared
from benchmarks.shop import LARGE, NESTED_TABLES, shop

RUNNERS: dict[str, Callable[..., Any]] = {"ours": run_with_heal, "plain": dlt.Pipeline.run}
#: By warehouse: orders, write disposition, target, and the seconds to spend.
_CASES = {
    DUCKDB: [(LARGE, "append", 0.4, 40), (LARGE, "merge", 0.4, 40)],
    POSTGRES: [(2, "merge", 1.1, 15), (LARGE, "append", 0.9, 60), (LARGE, "merge", 0.9, 60)],
    BIGQUERY: [(2, "append", 1.05, 15), (2, "merge", 1.05, 20)],
}


def run(scratch: Path, effort: Effort) -> Iterator[Row]:
    for name, cases in _CASES.items():
        with open_place(name, scratch) as place:
            for orders, write, target, seconds in cases:
                sides = {f"{side}_{write}_{orders}": runner for side, runner in RUNNERS.items()}
                loads = {dataset: partial(_load, place, dataset, runner, write) for dataset, runner in sides.items()}
                for load in [*loads.values()] * 2:  # the first creates the tables, and the second finds them sound
                    load(2)
                ours, plain = effort.interleave({d: partial(f, orders) for d, f in loads.items()}, seconds).values()
                counts = {place.count(dataset, NESTED_TABLES[-1]) for dataset in sides}
                require(len(counts) == 1 and min(counts) >= 8 * orders, "both sides to load every row")
                size = "Large" if orders == LARGE else "Small"
                yield compared(f"{size} {write}, {place.name}", "`pipeline.run`", ours, plain, target)


def _load(place: Place, dataset: str, runner: Callable[..., Any], write: str, orders: int) -> Reading:
    with stopwatch() as reading:
        runner(place.pipeline(dataset), shop(orders, write))
    return reading
