"""classify on 10 MB of log, and of text built to make patterns backtrack, beside 1 MB."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

from airflow_dlt_lineage import classify
from benchmarks.measure import Effort, Reading, require, stopwatch
from benchmarks.rows import LINEAR, Row, compared, estimate

_ERROR = " . 400 Cannot add required fields to an existing schema. (field: _dlt_root_id)"
_UNITS = {
    "a task log": "[2026-01-05T10:00:00.123+0000] {load.py:412} INFO - Job for orders.5f1c.jsonl completed\n",
    "unclosed quotes": "could not parse 'column 'value \"field `",
    "escapes and line prefixes": "\\\\\\n\n[base] # | ",
    "half-made secrets and SQL": "://a:eyJ password [SQL: /* where a = '",
}


def run(scratch: Path, effort: Effort) -> Iterator[Row]:
    results = []
    for unit in _UNITS.values():
        sides = {f"{size} MB": partial(_classify, unit * (size * 10**6 // len(unit)) + _ERROR) for size in (10, 1)}
        _classify(unit + _ERROR)  # compiles the patterns
        results.append([*effort.interleave(sides, 0).values()])
    large, small = max(results, key=lambda sizes: estimate(sizes[0]["seconds"], sizes[1]["seconds"]))
    yield compared("`classify`, 10 MB, worst text", "1 MB", large, small, LINEAR)


def _classify(text: str) -> Reading:
    with stopwatch() as reading:
        diagnosis = classify(text)
    require(diagnosis.column == "_dlt_root_id", "the error at the end of the text to be found")
    return reading
