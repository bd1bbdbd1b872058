"""Query jobs that a healthy load sends to BigQuery above plain dlt's."""

import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from unittest.mock import patch

import dlt

from benchmarks.healthy import RUNNERS
from benchmarks.measure import Effort
from benchmarks.places import BIGQUERY, Place, open_place
from benchmarks.rows import Row, limited


def run(scratch: Path, effort: Effort) -> Iterator[Row]:
    # Nothing is timed here, and dlt sleeps a second before it first looks at a load job.
    briefly = patch("dlt.destinations.impl.bigquery.bigquery.sleep", lambda _: time.sleep(0.01))
    with open_place(BIGQUERY, scratch) as place, briefly:
        for write, limit in (("append", 1), ("merge", 1), ("nothing new", 0)):
            ours, plain = (_queries(place, side, write) for side in RUNNERS)
            yield limited(f"Extra query jobs, {write}", f"`pipeline.run`: {plain}", [ours - plain], limit)


def _queries(place: Place, side: str, write: str) -> int:
    """The third run is the one that counts."""
    for number in range(3):
        place.bq.reset()
        rows = [] if number and write == "nothing new" else [{"id": number, "items": [1]}]
        hints: dict[str, Any] = {"write_disposition": "merge" if write == "merge" else "append", "primary_key": "id"}
        data = dlt.resource(rows, name="orders", **hints)
        options = {"run_id": str(number)} if side == "ours" else {}
        RUNNERS[side](place.pipeline(f"{side}_{write[:3]}"), data, **options)
    return sum(request.kind == "query" for request in place.bq.requests())
