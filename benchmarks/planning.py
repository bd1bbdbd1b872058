"""Planning one change among 100 and among 1,000 tables of 200 columns."""

import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from unittest.mock import patch

from airflow_dlt_lineage import HealPolicy
from airflow_dlt_lineage.loading.heal import survey
from airflow_dlt_lineage.loading.packages import Package
from airflow_dlt_lineage.loading.target import Target
from airflow_dlt_lineage.warehouses.bigquery.catalog import SETTLING_SECONDS
from benchmarks.measure import Effort, Reading, require, stopwatch
from benchmarks.places import BIGQUERY, POSTGRES, Place, open_place
from benchmarks.rows import LINEAR, Row, compared, counted
from benchmarks.wide import WideLoad, wide_load

_SIZES = (100, 1000)


def run(scratch: Path, effort: Effort) -> Iterator[Row]:
    with open_place(BIGQUERY, scratch) as bigquery, open_place(POSTGRES, scratch) as postgres:
        on_bigquery = [wide_load(bigquery, tables) for tables in _SIZES]
        yield from _compare(postgres, [wide_load(postgres, tables) for tables in _SIZES], effort)
        # A table that has only just changed is always read by itself.
        time.sleep(max(0, on_bigquery[-1].made_at + SETTLING_SECONDS + 1 - time.monotonic()))
        yield from _compare(bigquery, on_bigquery, effort)


def _compare(place: Place, loads: list[WideLoad], effort: Effort) -> Iterator[Row]:
    sides = {load.pipeline.dataset_name: partial(_plan, place, load) for load in loads}
    _plan(place, loads[0])  # imports and caches, which would flatter the ratio
    few, many = effort.interleave(sides, 0).values()
    yield compared(f"Planning 1,000 tables, {place.name}", "100", many, few, LINEAR)
    yield counted("Its requests", "100", many["requests"], few["requests"])


def _plan(place: Place, load: WideLoad) -> Reading:
    """All of preflight: reading the package, the stored schema and the catalog, then planning and rendering."""
    pipeline, policy = load.pipeline, HealPolicy()
    pipeline.activate()
    if place.name == BIGQUERY:
        place.bq.reset()
    with Target(pipeline, policy) as target:
        warehouse = target.warehouse
        with patch.object(warehouse, "query", wraps=warehouse.query) as query, stopwatch() as reading:
            plan = survey.survey(pipeline, warehouse, policy, [Package(pipeline, target, load.load_id)]).plan
    require([c.column for c in plan.changes] == ["added"] and not plan.refusals, f"one column to add, not: {plan}")
    return reading | {"requests": len(place.bq.requests()) if place.name == BIGQUERY else query.call_count}
