"""Widening and converting a column of 1 and 10 million rows on DuckDB, beside SQL written by hand."""

import tracemalloc
from collections.abc import Callable, Iterator, Sequence
from decimal import Decimal
from functools import partial
from pathlib import Path
from typing import Any

import dlt

from airflow_dlt_lineage import HealPolicy
from airflow_dlt_lineage.healing.healer import Healer
from airflow_dlt_lineage.loading.heal.survey import survey
from airflow_dlt_lineage.loading.packages import Package
from airflow_dlt_lineage.loading.target import Target
from airflow_dlt_lineage.warehouses.base import Warehouse
from benchmarks.measure import Line, Reading, at_most, figure, interleave, ratios, require, stopwatch
from benchmarks.places import DUCKDB, open_place

_POLICY = HealPolicy(convert_columns=["orders.v"])
_CENTS = {"data_type": "decimal", "precision": 10, "scale": 2}
#: The hints before and after, and the same types in SQL.
_CHANGES: dict[str, tuple[Any, Any, str, str]] = {
    "widen": (_CENTS, _CENTS | {"precision": 14, "scale": 4}, "DECIMAL(10,2)", "DECIMAL(14,4)"),
    "convert": ({"data_type": "bigint"}, {"data_type": "double"}, "BIGINT", "DOUBLE"),
}


def run(scratch: Path, repeat: int, sizes: Sequence[int] = (1_000_000, 10_000_000)) -> Iterator[Line]:
    with open_place(DUCKDB, scratch) as place:
        for name, (before, after, old, new) in _CHANGES.items():
            pipeline, memory = place.pipeline(name), []
            pipeline.run(dlt.resource([{"v": Decimal(1)}], name="orders", columns={"v": before}))
            pipeline.extract(dlt.resource([{"v": Decimal(1)}], name="orders", columns={"v": after}))
            [load_id] = pipeline.normalize().loads_ids
            with Target(pipeline, _POLICY) as target:
                warehouse, table = target.warehouse, f'"{pipeline.dataset_name}".orders'
                heal = partial(_heal, pipeline, warehouse, Package(pipeline, target, load_id))
                by_hand = partial(warehouse.execute, f"ALTER TABLE {table} ALTER COLUMN v TYPE {new}")
                timed = partial(_timed, warehouse, table, old, new)
                timed(1, heal)  # imports and caches, which are no part of the heal
                for rows in sizes:
                    sides = {"ours": partial(timed, rows, heal), "by hand": partial(timed, rows, by_hand)}
                    ours, theirs = interleave(sides, 2 * repeat).values()
                    memory.append(timed(rows, partial(_traced, heal))["KiB"])
                    what, ratio = "  ours / by hand", ratios(ours["seconds"], theirs["seconds"])
                    yield figure(f"{name}, {rows:,} rows: by hand", theirs["seconds"], " s")
                    yield at_most(what, ratio, 1.2) if rows >= 10_000_000 else figure(what, ratio, "x")
            yield at_most(f"{name}: our Python memory, largest / smallest", [memory[-1] / memory[0]], 1.2)


def _heal(pipeline: dlt.Pipeline, warehouse: Warehouse, package: Package) -> None:
    """Planning and the proof are part of what is timed."""
    Healer(warehouse, _POLICY).apply(survey(pipeline, warehouse, _POLICY, [package]).plan)


def _traced(action: Callable[[], object]) -> Reading:
    tracemalloc.start()
    try:
        action()
        return {"KiB": tracemalloc.get_traced_memory()[1] / 1024}
    finally:
        tracemalloc.stop()


def _timed(warehouse: Warehouse, table: str, old: str, new: str, rows: int, action: Callable[[], object]) -> Reading:
    warehouse.execute(
        f"CREATE OR REPLACE TABLE {table} AS SELECT CAST(hash(n) % 10000000 AS {old}) AS v, "
        f"'1' AS _dlt_load_id, CAST(n AS VARCHAR) AS _dlt_id FROM range({rows}) AS numbers (n)"
    )
    warehouse.execute("CHECKPOINT")
    with stopwatch() as reading:
        result = action()
        warehouse.execute("CHECKPOINT")
    require(warehouse.query(f"SELECT typeof(v) FROM {table} LIMIT 1")[0][0] == new, f"a column of type {new}")
    return reading | (result if isinstance(result, dict) else {})
