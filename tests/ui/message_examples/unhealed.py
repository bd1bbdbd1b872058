"""Destinations that are not healed: real loads into SQLite and into a folder of files."""

import re
from datetime import datetime

import dlt
import pyarrow as pa
import pytest

from airflow_dlt_lineage import HealPolicy
from airflow_dlt_lineage.loading.unstaged import new_keys
from tests.support.tasks import Task
from tests.ui.message_examples.dlt_runs import refusal, since
from tests.unstaged.conftest import Lake
from tests.unstaged.test_plain_files import Bucket
from tests.unstaged.test_reruns import interrupted


def examples(request):
    def folder():
        return request.getfixturevalue("tmp_path_factory").mktemp("messages")

    def new():
        return Lake("sqlite", f"sqlite:///{(place := folder())}/shop.db", place, "raw")

    yield from keys(new)
    yield from reruns(new)
    (bucket := Bucket(folder())).interrupted("monday")
    files = refusal(bucket.load, "monday", "second").refusals[0]
    yield (
        "Files of an unfinished load",
        files.edited(lambda text: re.sub(r"\.\w{10}\.jsonl", ".1a2b3c4d5e.jsonl", text)),
    )


def keys(new):
    (lake := new()).load(lake.orders([1, 2]))
    yield "Nested rows have no root key", refusal(lake.load, lake.orders([2], "merge")).refusals[0]
    (lake := new()).load(lake.orders([1, 2], "merge", nested=False))
    yield "A new key column", refusal(lake.load, lake.orders([2], "merge", ["id", "region"], nested=False, region="eu"))
    (lake := new()).load(lake.orders([1, 2], nested=False))
    priced = lake.orders([3], nested=False, price=5).apply_hints(columns={"price": {"nullable": False}})
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(new_keys, "_invents_values", lambda dialect: True)  # as ClickHouse does
        error = refusal(lake.load, priced)
    yield "A new NOT NULL column", error
    yield "A time in the future", refusal(new().load, since({"at": datetime(2200, 1, 1).date()}))
    yield "A tenant", refusal(Task(lake := new()), "monday", lake.orders([1]), who={"map_index": 0, "tenant": "eu"})


def reruns(new):
    task = Task(lake := new())
    task("monday", lake.orders([1]))
    yield "A rerun of an append", *task("monday", lake.orders([1])).notices
    yield "A rerun that is to replace", refusal(task, "monday", lake.orders([1]), policy=HealPolicy(on_rerun="replace"))

    (lake := new()).load(lake.orders([1]), run_id="sunday")
    interrupted(lake, lake.orders([2, 3]), "orders__items", run_id="monday")
    yield "Another worker's unfinished load", refusal(lake.load, lake.orders([2, 3]), "second", run_id="monday")
    with (lake := new()).failing("orders__items", after_writing=True, error=ConnectionError, times=1):
        error = refusal(lake.load, lake.orders([1, 2]), run_id="monday")
    yield "An answer was lost", error

    def arrow():
        return dlt.resource([pa.table({"id": [1, 2]})], name="orders")

    interrupted(lake := new(), arrow(), "orders", run_id="monday")
    yield "Unfinished rows have no load id", refusal(lake.load, arrow(), "second", run_id="monday")

    def counting(*ids):
        return lake.orders(ids, nested=False, incremental=dlt.sources.incremental("id"))

    (lake := new()).load(counting(1), run_id="sunday")
    interrupted(lake, counting(1, 2), "orders", run_id="monday")
    lake.load(counting(1, 2, 3), "second", run_id="tuesday")
    yield "Another worker has moved the cursor", refusal(lake.load, counting(4), run_id="wednesday")
