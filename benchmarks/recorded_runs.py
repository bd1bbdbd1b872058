"""A small run of a pipeline that has 100,000 runs on record, beside one that has 10."""

import uuid
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from airflow_dlt_lineage import run_with_heal
from benchmarks.measure import Effort, Reading, require, stopwatch
from benchmarks.places import DUCKDB, POSTGRES, Place, open_place
from benchmarks.rows import Row, compared
from benchmarks.shop import shop

_RECORDS = {"many": 100_000, "few": 10}


def run(scratch: Path, effort: Effort) -> Iterator[Row]:
    for name in (POSTGRES, DUCKDB):
        with open_place(name, scratch) as place:
            for dataset, count in _RECORDS.items():
                _record(place, dataset, count)
            many, few = effort.interleave({d: partial(_load, place, d) for d in _RECORDS}, 20).values()
            require(place.count("many", "_dlt_runs") > _RECORDS["many"], "the records to be there")
            yield compared(f"Small append after 100,000 runs, {name}", "after 10", many, few, 1.1)


def _record(place: Place, dataset: str, count: int) -> None:
    """Two runs are real. The rest are copies of their rows in ``_dlt_runs`` and ``_dlt_loads``, with other ids."""
    for _ in range(2):
        _load(place, dataset)
    numbers = f"generate_series(1, {count - 2}) AS g(n)"
    with place.pipeline(dataset).sql_client() as client:
        runs, loads = map(client.make_qualified_table_name, ("_dlt_runs", "_dlt_loads"))
        same = "format_version, pipeline_name, tenant, recorded_at, event, source, resource, table_name, row_count"
        client.execute_sql(
            f"INSERT INTO {runs} ({same}, sequence, run_key, load_id) "
            f"SELECT {same}, -n, md5(CAST(n AS text)), CAST(n AS text) FROM {runs}, {numbers} WHERE sequence = 1"
        )
        client.execute_sql(
            f"INSERT INTO {loads} SELECT '0.' || CAST(n AS text), schema_name, status, inserted_at, "
            f"schema_version_hash FROM (SELECT * FROM {loads} LIMIT 1) AS l, {numbers}"
        )
        client.execute_sql(f"ANALYZE {runs}; ANALYZE {loads}")


def _load(place: Place, dataset: str) -> Reading:
    with stopwatch() as reading:
        run_with_heal(place.pipeline(dataset), shop(2, "append"), run_id=uuid.uuid4().hex)
    return reading
