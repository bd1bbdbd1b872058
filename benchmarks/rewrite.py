"""Widening and converting a column of 10 million rows on DuckDB, beside SQL written by hand."""

from collections.abc import Callable, Iterator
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
from benchmarks.measure import Effort, Reading, peak_memory, require, stopwatch
from benchmarks.places import DUCKDB, open_place
from benchmarks.rows import FLAT, Row, compared

_ROWS = 10_000_000
_POLICY = HealPolicy(convert_columns=["orders.v"])
_CENTS = {"data_type": "decimal", "precision": 10, "scale": 2}
#: The hints before and after, and the same types in SQL.
_CHANGES: dict[str, tuple[Any, Any, str, str]] = {
    "widen": (_CENTS, _CENTS | {"precision": 14, "scale": 4}, "DECIMAL(10,2)", "DECIMAL(14,4)"),
    "convert": ({"data_type": "bigint"}, {"data_type": "double"}, "BIGINT", "DOUBLE"),
}


def run(scratch: Path, effort: Effort) -> Iterator[Row]:
    memory = []
    with open_place(DUCKDB, scratch) as place:
        for name, (before, after, old, new) in _CHANGES.items():
            pipeline = place.pipeline(name)
            pipeline.run(dlt.resource([{"v": Decimal(1)}], name="orders", columns={"v": before}))
            pipeline.extract(dlt.resource([{"v": Decimal(1)}], name="orders", columns={"v": after}))
            [load_id] = pipeline.normalize().loads_ids
            with Target(pipeline, _POLICY) as target:
                warehouse, table = target.warehouse, f'"{pipeline.dataset_name}".orders'
                heal = partial(_heal, pipeline, warehouse, Package(pipeline, target, load_id))
                by_hand = partial(warehouse.execute, f"ALTER TABLE {table} ALTER COLUMN v TYPE {new}")
                timed = partial(_timed, warehouse, table, old, new)
                peaks = []
                for rows in (1, _ROWS // 10, _ROWS):  # the first for imports and caches, which are no part of the heal
                    _make_table(warehouse, table, old, rows)
                    peaks.append(timed(partial(peak_memory, heal))["KiB"])
                memory.append(peaks[1:])
                sides = {"ours": partial(timed, heal), "by hand": partial(timed, by_hand)}
                ours, theirs = effort.interleave(sides, 15).values()
                yield compared(f"{name.title()}, 10 million rows, DuckDB", "by hand", ours, theirs, 1.2)
    less, more = max(memory, key=lambda peaks: peaks[1] / peaks[0])
    yield compared("Their memory", "1 million", {"KiB": [more]}, {"KiB": [less]}, FLAT, "KiB")


def _heal(pipeline: dlt.Pipeline, warehouse: Warehouse, package: Package) -> None:
    """Planning and the proof are part of what is timed."""
    Healer(warehouse, _POLICY).apply(survey(pipeline, warehouse, _POLICY, [package]).plan)


def _make_table(warehouse: Warehouse, table: str, old: str, rows: int) -> None:
    warehouse.execute(
        f"CREATE OR REPLACE TABLE {table} AS SELECT CAST(hash(n) % 10000000 AS {old}) AS v, "
        f"'1' AS _dlt_load_id, CAST(n AS VARCHAR) AS _dlt_id FROM range({rows}) AS numbers (n)"
    )


def _timed(warehouse: Warehouse, table: str, old: str, new: str, action: Callable[[], object]) -> Reading:
    warehouse.execute(f"ALTER TABLE {table} ALTER COLUMN v TYPE {old}")
    warehouse.execute("CHECKPOINT")
    with stopwatch() as reading:
        result = action()
        warehouse.execute("CHECKPOINT")
    require(warehouse.query(f"SELECT typeof(v) FROM {table} LIMIT 1")[0][0] == new, f"a column of type {new}")
    return reading | (result if isinstance(result, dict) else {})
