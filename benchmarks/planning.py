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
from benchmarks.measure import (
    LINEAR,
    Line,
    Reading,
    at_most,
    figure,
    interleave,
    ratios,
    require,
    same_count,
    stopwatch,
)
from benchmarks.places import BIGQUERY, POSTGRES, Place, open_place
from benchmarks.wide import WideLoad, wide_load

_SIZES = (100, 1000)


def run(scratch: Path, repeat: int) -> Iterator[Line]:
    with open_place(BIGQUERY, scratch) as bigquery, open_place(POSTGRES, scratch) as postgres:
        on_bigquery = [wide_load(bigquery, tables) for tables in _SIZES]
        yield from _compare(postgres, [wide_load(postgres, tables) for tables in _SIZES], 2 * repeat)
        # A table that has only just changed is always read by itself.
        time.sleep(max(0, on_bigquery[-1].made_at + SETTLING_SECONDS + 1 - time.monotonic()))
        yield from _compare(bigquery, on_bigquery, 2 * repeat)


def _compare(place: Place, loads: list[WideLoad], rounds: int) -> Iterator[Line]:
    few, many = interleave({load.pipeline.dataset_name: partial(_plan, place, load) for load in loads}, rounds).values()
    yield figure(f"{place.name}, 100 tables", few["seconds"], " s")
    yield at_most("  time, 1,000 / 100", ratios(many["seconds"], few["seconds"]), LINEAR)
    yield same_count("  queries, for 100 and 1,000", few["queries"], many["queries"])
    if place.name == BIGQUERY:
        yield same_count("  requests of all kinds, for 100 and 1,000", few["requests"], many["requests"])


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
    if place.name != BIGQUERY:
        return reading | {"queries": query.call_count}
    requests = place.bq.requests()
    return reading | {"queries": sum(request.kind == "query" for request in requests), "requests": len(requests)}
