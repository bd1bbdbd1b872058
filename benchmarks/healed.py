"""A load of 100,000 nested rows that needs its root keys healed, beside the same load when healthy."""

import uuid
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

from airflow_dlt_lineage import HealPolicy, run_with_heal
from benchmarks.measure import Effort, Reading, require, stopwatch
from benchmarks.places import POSTGRES, Place, open_place
from benchmarks.rows import Row, compared
from benchmarks.shop import LARGE, NESTED_ROWS_AN_ORDER, NESTED_TABLES, shop


def run(scratch: Path, effort: Effort) -> Iterator[Row]:
    with open_place(POSTGRES, scratch) as place:
        sides = {
            "healthy": partial(_load, place, HealPolicy(), has_root_key=True),
            "found by preflight": partial(_load, place, HealPolicy(), has_root_key=False),
            "found by the error": partial(_load, place, HealPolicy(preflight=False), has_root_key=False),
        }
        healthy, early, late = effort.interleave(sides, 0).values()
    yield compared("Large heal by preflight", "healthy", early, healthy, 1.25)
    yield compared("After an error", "healthy", late, healthy, 1.25)


def _load(place: Place, policy: HealPolicy, *, has_root_key: bool) -> Reading:
    dataset, extracted = f"shop_{uuid.uuid4().hex[:8]}", list[None]()
    _fill(place, dataset, has_root_key=has_root_key)

    def count(order: Any) -> Any:
        extracted.append(None)
        return order

    source = shop(LARGE, "merge", first=1)
    source.resources["orders"].add_map(count)
    with stopwatch() as reading:
        result = run_with_heal(place.pipeline(dataset), source, policy)
    filled = sum(heal.rows_backfilled for heal in result.heals)
    require(filled == (0 if has_root_key else LARGE * NESTED_ROWS_AN_ORDER), "a backfill of every old row, or none")
    rooted = place.count(dataset, NESTED_TABLES[-1], "_dlt_root_id IS NOT NULL")
    require(rooted == 2 * LARGE * 8, "every row loaded once, with its root key")
    require(len(extracted) == LARGE, "one extraction")
    return reading


def _fill(place: Place, dataset: str, *, has_root_key: bool) -> None:
    """dlt loads one order, and SQL copies it, which is quicker than loading them all."""
    pipeline = place.pipeline(dataset)
    pipeline.run(shop(1, "merge" if has_root_key else "append", root_key=has_root_key))
    with pipeline.sql_client() as client:
        for table in ("orders", *NESTED_TABLES):
            columns = list(pipeline.default_schema.get_table_columns(table))
            values = (f"{c} || n" if c.endswith(("_dlt_id", "parent_id", "root_id")) else c for c in columns)
            listed = ", ".join("-n" if value == "id" else value for value in values)
            client.execute_sql(
                f"INSERT INTO {dataset}.{table} ({', '.join(columns)}) "
                f"SELECT {listed} FROM {dataset}.{table}, generate_series(1, {LARGE - 1}) AS n; "
                f"ANALYZE {dataset}.{table}"
            )
