"""Runs loads as a scheduler's tasks do, with no scheduler: runs, tries, clears, intervals and tenants."""

from collections import Counter
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from inspect import isfunction

import dlt
import pytest

from airflow_dlt_lineage import HealPolicy
from airflow_dlt_lineage.loading.api import run_load
from airflow_dlt_lineage.loading.dlt_compat.interval import refusing_empty_intervals
from airflow_dlt_lineage.model.attempt import Attempt


def day(number, hour=0):
    """Later than any table of a test was made, as the intervals of a pipeline's own runs are."""
    return datetime(2100, 1, 1, hour, tzinfo=UTC) + timedelta(days=number - 1)


class Task:
    """Calling it again with the same run is a clear, unless it is a ``retry``."""

    def __init__(self, site, name="load", pipeline="shop"):
        self._site, self._name, self._pipeline = site, name, pipeline
        self._tries, self._clears = Counter(), Counter()

    def __call__(self, run_id, data, *, on=None, retry=False, worker="first", policy=None, who=None, **options):
        """``on`` is the day of its interval, and ``who`` has more fields of its ``Attempt``."""
        who = who or {}
        key = run_id, who.get("map_index")
        self._clears[key] += bool(self._tries[key]) and not retry
        self._tries[key] += 1
        interval = on and (day(on), day(on + 1))
        names = {"dag_id": "dag", "task_id": self._name, "run_id": run_id}
        attempt = Attempt(**names, try_number=self._tries[key], epoch=self._clears[key], interval=interval, **who)
        pipeline = self._site.pipeline(f"{worker}{who.get('tenant', '')}", self._pipeline)
        with pytest.MonkeyPatch.context() as patch, refusing_empty_intervals():
            for name, moment in zip(("START", "END"), interval or (), strict=False):
                patch.setenv(f"DLT_INTERVAL_{name}", moment.isoformat())
            policy = replace(policy or HealPolicy(), allow_future_cursors=True)  # for the times that ``day`` gives
            return run_load(
                pipeline, data if isfunction(data) else lambda: data, policy=policy, attempt=attempt, **options
            )


def events(rows, reads="all", write="append", name="events", **hints):
    """Each row is an id, or an id, a day and a note. Each has one nested row."""
    full = [row if isinstance(row, tuple) else (row, row, "a") for row in rows]
    items = [{"id": i, "at": day(at, 12), "note": note, "tags": [note]} for i, at, note in full]
    cursor = (
        None if reads == "all" else dlt.sources.incremental("at", day(0), allow_external_schedulers=reads == "interval")
    )
    disposition = write if write in ("append", "replace") else {"disposition": "merge", "strategy": write}

    def read():
        yield items

    hints.setdefault("primary_key", "id")
    return dlt.resource(read, name=name, incremental=cursor, write_disposition=disposition, **hints)


def source(*resources):
    return dlt.source(lambda: resources, name="shop")()


def stored(site, table="events"):
    """Each row as its id and note, such as "1a". Every row must have its one nested row, and no other may be left."""
    rows = [row for row in site.table(table) if not row.get("_dlt_valid_to")]
    tags = Counter((row["_dlt_parent_id"], row["value"]) for row in site.table(f"{table}__tags"))
    if "_dlt_valid_to" not in site.columns(table):
        assert tags == Counter((row["_dlt_id"], row["note"]) for row in rows)
    return " ".join(sorted(f"{row['id']}{row['note']}" for row in rows))
