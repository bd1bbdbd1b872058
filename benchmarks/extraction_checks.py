"""What the checks that watch an extraction add to a healthy load with a cursor."""

import time
from collections.abc import Iterator
from contextlib import ExitStack, nullcontext, suppress
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path
from typing import Any
from unittest.mock import patch

import dlt

from airflow_dlt_lineage import run_with_heal
from airflow_dlt_lineage.loading import runner
from airflow_dlt_lineage.loading.checks.extraction import ExtractionChecks
from benchmarks.measure import Effort, Reading, require, stopwatch
from benchmarks.places import DUCKDB, Place, open_place
from benchmarks.rows import Row, compared

_ROWS = 50_000


class _Extracted(BaseException):
    """Ends a run once its extraction has been timed."""


def run(scratch: Path, effort: Effort) -> Iterator[Row]:
    """Whole runs vary by more than 2%. So only extractions are paired, and both get the other steps' time."""
    with open_place(DUCKDB, scratch) as place:
        whole = [_load(place, is_checked=False, is_whole=True) for _ in range(4)]
        sides = {name: partial(_load, place, is_checked=name == "on") for name in ("on", "off")}
        pairs = effort.interleave(sides, 60)
    rest = min(reading["seconds"] - reading["extracting"] for reading in whole)
    on, off = ({"seconds": [part + rest for part in side["extracting"]]} for side in pairs.values())
    yield compared("50,000 nested rows with a time cursor, DuckDB", "no checks in extraction", on, off, 1.02)


def _load(place: Place, *, is_checked: bool, is_whole: bool = False) -> Reading:
    extract, spent, dataset = vars(runner)["extract_batch"], [], f"run_{time.monotonic_ns()}"

    def timed(*arguments: Any) -> Any:
        with stopwatch() as reading:
            extracted = extract(*arguments)
        spent.append(reading["seconds"])
        if not is_whole:
            raise _Extracted
        return extracted

    start = datetime(2024, 1, 1, tzinfo=UTC)
    rows = [{"id": n, "updated_at": start + timedelta(seconds=n), "items": [{"n": n}]} for n in range(_ROWS)]
    pages = [rows[first : first + 500] for first in range(0, _ROWS, 500)]
    data = dlt.resource(pages, name="orders", primary_key="id", incremental=dlt.sources.incremental("updated_at"))
    with ExitStack() as patches:
        patches.enter_context(patch.object(runner, "extract_batch", timed))
        if not is_checked:
            patches.enter_context(patch.object(ExtractionChecks, "watching", lambda *_: nullcontext()))
            patches.enter_context(patch.object(ExtractionChecks, "findings", lambda *_: []))
        with stopwatch() as whole, suppress(_Extracted):
            run_with_heal(place.pipeline(dataset), data)
    require(not is_whole or place.count(dataset, "orders__items") == _ROWS, "every row to be loaded")
    return {"seconds": whole["seconds"], "extracting": spent[0]}
