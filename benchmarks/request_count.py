"""Requests to BigQuery that a healthy merge sends above plain dlt's, for 5 tables and for 200."""

import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from unittest.mock import patch

import dlt

from benchmarks.healthy import RUNNERS
from benchmarks.measure import Effort
from benchmarks.places import BIGQUERY, Place, open_place
from benchmarks.rows import Row, counted, limited


def run(scratch: Path, effort: Effort) -> Iterator[Row]:
    # Nothing is timed here, and dlt sleeps a second before it first looks at a load job.
    briefly = patch("dlt.destinations.impl.bigquery.bigquery.sleep", lambda _: time.sleep(0.01))
    # A run also renews its turn every 15 seconds, which depends on its length and not on its tables.
    without_renewals = patch("airflow_dlt_lineage.runs.turn.TIME_TO_LIVE", 86400)
    with open_place(BIGQUERY, scratch) as place, briefly, without_renewals:
        few, many = (_extra(place, tables) for tables in (5, 200))
    yield counted("Extra BigQuery requests, 200 tables", "5", [many.total()], [few.total()])
    yield limited("Extra queries among them", "", [few["query"], many["query"]], 0)


def _extra(place: Place, tables: int) -> Counter[str]:
    """Both sides load into one dataset, whose tables are slow to create. Our third run is the one that counts."""
    full, kinds = {"id": 1, **{f"list{number}": [1] for number in range(tables - 1)}}, {}
    for side, row in (("ours", full), ("ours", {"id": 2}), ("ours", full), ("plain", full)):
        place.bq.reset()
        data = dlt.resource([row], name="orders", primary_key="id", write_disposition="merge")
        RUNNERS[side](place.pipeline(f"tables_{tables}"), data)
        # How often a job is polled depends on timing, so each counts once.
        requests = place.bq.requests()
        polled = {request.path for request in requests if request.kind == "job"}
        kinds[side] = Counter(request.kind for request in requests if request.kind != "job") + Counter(job=len(polled))
    kinds["ours"].subtract(kinds["plain"])
    return kinds["ours"]
