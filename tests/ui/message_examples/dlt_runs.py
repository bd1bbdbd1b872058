"""Real runs on DuckDB: bad rows, reruns, shared tables, batches that wait, and drift."""

from datetime import datetime
from decimal import Decimal

import dlt
import pyarrow as pa
import pytest

from airflow_dlt_lineage import HealPolicy, UnhealableError, run_with_heal
from airflow_dlt_lineage.loading import waiting_refusals
from airflow_dlt_lineage.loading.extract.refused_batches import partial_refresh
from airflow_dlt_lineage.loading.heal.survey import shared_table
from airflow_dlt_lineage.loading.publish.partial_rows import cannot_tell
from airflow_dlt_lineage.model.schema import TableRef
from airflow_dlt_lineage.runs.batch import Batch, Load, Owner
from tests.support.faults import load_fails_at
from tests.support.orders import orders, typed
from tests.support.tasks import Task, day, events, source
from tests.ui.message_examples.dlt_loads import loaded, priced


def refusal(run, *arguments, **options):
    with pytest.raises(UnhealableError) as refused:
        run(*arguments, **options)
    return refused.value


def since(*rows):
    return dlt.resource([list(rows)], name="orders", incremental=dlt.sources.incremental("at"))


def examples(request):
    for part in (bad_rows, settings, drift, reruns, shared_tables, waiting_batches):
        yield from part(lambda *batches: loaded(request, *batches))


def bad_rows(new):
    site = new(priced("1.25", 10, 2))
    yield "A value would be rounded", refusal(site.heal, priced("1.256", 10, 2))
    yield "A bad row is left out", *site.heal(None, HealPolicy(bad_rows="quarantine")).notices
    replacing = orders([{"id": 1, "price": Decimal("1.256")}], typed("decimal", 10, 2, name="price"), write="replace")
    yield "A bad row cannot be left out", refusal(site.heal, replacing)
    yield (
        "A NULL in a NOT NULL column",
        refusal(new().heal, orders([{"id": 1}], typed("text", name="sku", nullable=False))),
    )
    yield "A key comes twice", refusal(new().heal, orders([{"id": 7}, {"id": 7}], write="upsert"))
    site = new(orders([{"id": 7, "items": [1]}], write="upsert"))
    yield "A key is written another way", refusal(site.heal, orders([{"id": "7", "items": [2]}], write="upsert"))
    arrow = orders([pa.table({"id": [1], "v": [1.5]})], typed("bigint", name="v"), write="append")
    yield "An Arrow value does not fit its declared type", refusal(new().heal, arrow)
    site = new(orders([{"id": 1, "v": 1}]))
    site.sql("DROP TABLE {orders}")
    site.sql("CREATE TABLE {orders} (id BIGINT, v BIGINT CHECK (v > 0), _dlt_load_id VARCHAR, _dlt_id VARCHAR)")
    yield "A constraint is broken", refusal(site.heal, orders([{"id": 2, "v": -1}]))
    yield "A time in the future", refusal(new().heal, since({"at": datetime(2200, 1, 1).date()}))


def settings(new):
    site = new(source(orders([{"id": 1}])))
    yield "A key was removed", refusal(site.heal, source(orders([{"id": 1}], key=None)))
    row = {}
    for _ in range(66):
        row = {"a": [row], "n": 1}
    yield "Lists are nested too deep", refusal(new().heal, [row], table_name="orders")
    task = Task(new())
    task("monday", source(events([1], reads="interval")), on=1)
    refreshing = source(events([2], reads="interval"))
    yield "A refresh of one interval", refusal(task, "tuesday", refreshing, on=2, refresh="drop_data")
    as_text = source(events([2], reads="interval", columns={"id": {"data_type": "text"}}))
    yield "A type changes in a table that is loaded by interval", refusal(task, "wednesday", as_text, on=2)
    next_day = source(events([3], reads="interval"))
    yield "Another interval's batch is set aside", *task("thursday", next_day, on=3, on_pending="set_aside").notices

    def whole_range():
        dlt.current.interval.set((day(1), day(9)))
        return source(events([1, 5, 6], reads="interval"))

    task("reload", whole_range, on=9, refresh="drop_data")
    yield "A refresh has loaded a day already", *task("friday", source(events([5], reads="interval")), on=5).notices
    more = source(events([6, (7, 6, "a")], reads="interval"))
    yield "A refresh has loaded part of a day", refusal(task, "saturday", more, on=6)
    yield "A run has no data interval", refusal(Task(new()), "manual", events([1], reads="interval"))


def drift(new):
    def notices(before, after, **options):
        (site := new()).heal(before)
        return site.heal(after, **options).notices

    yield "A value of another type", notices(orders([{"id": 1, "n": 1}]), orders([{"id": 2, "n": "n/a"}]))[0]
    yield "Perhaps a rename", notices(orders([{"id": 1, "mail": "a"}]), orders([{"id": 2, "email": "b"}]))[0]
    yield "A column stops arriving", *notices(orders([{"id": 1, "mail": "a"}]), orders([{"id": 2}]))
    required = orders([{"id": 2, "sku": "a"}], typed("text", name="sku", nullable=False))
    yield "A new NOT NULL column", *notices(orders([{"id": 1}]), required)
    yield "A new column in an incremental table", *notices(since({"at": 1}), since({"at": 2, "coupon": "a"}))
    yield "Two fields get one name", *new().heal(orders([{"id": 1, "FarmCode": 1, "Farm_Code": 2}])).notices
    before, after = (orders([{"id": n} for n in range(count)], write="replace") for count in (1204, 3))
    yield "A replace leaves few rows", *notices(before, after)


def reruns(new):
    task = Task(new())
    task("monday", events([1, 2]))
    yield "A rerun gives other rows", refusal(task, "monday", events([1, 3]))
    task = Task(new())
    task("monday", events([1, 2]))
    yield "A rerun gives corrected rows", refusal(task, "monday", events([1, (2, 2, "b")]))
    task = Task(new())
    task("monday", events([1, (2, 1, "a")], reads="interval"), on=1)
    yield "A rerun lacks rows", refusal(task, "monday", events([1], reads="interval"), on=1)
    task = Task(site := new())
    task("monday", events([1], "all"))
    site.sql("UPDATE {_dlt_runs} SET has_load_id = 0")
    yield "A rerun cannot find its rows", refusal(task, "monday", events([1, 2]))
    task = Task(new())
    task("monday", events([1], reads="cursor"))
    task("tuesday", events([1, 2], reads="cursor"))
    yield "A rerun reads only new rows", *task("monday", events([1, 2, 3], reads="cursor")).notices
    task = Task(new())
    task("tuesday", events([2], reads="interval", write="replace"), on=2)
    yield "An older interval", *task("monday", events([1], reads="interval", write="replace"), on=1).notices
    task, hints = (
        Task(new()),
        {"write": "delete-insert", "columns": {"gone": {"data_type": "bool", "hard_delete": True}}},
    )
    task("tuesday", events([2], reads="interval", **hints), on=2)
    yield "An older interval, with deletions", refusal(task, "monday", events([1], reads="interval", **hints), on=1)


def shared_tables(new):
    site = new()
    run_with_heal(site.pipeline("other", "returns"), orders([{"id": 1}, {"id": 2}], write="append"))
    yield "A replace of another pipeline's rows", refusal(site.heal, orders([{"id": 3}], write="replace"))
    task = Task(new())
    task("monday", events([1], reads="cursor"), who={"map_index": 0})
    yield "Mapped tasks share a cursor", refusal(task, "monday", events([2], reads="cursor"), who={"map_index": 1})
    task = Task(new())
    task("monday", events([1], write="delete-insert"), who={"map_index": 0, "tenant": "eu"})
    run = task("monday", events([1], write="delete-insert"), who={"map_index": 1, "tenant": "us"})
    yield "Tenants have the same key", *run.notices
    task, rows = Task(new()), [{"id": 1, "_dlt_id": "a", "items": [1]}]
    eu, us = ({"map_index": index, "tenant": name} for index, name in enumerate(("eu", "us")))
    for who in (eu, us):
        task("monday", orders(rows, write="append"), who=who)
    yield "Tenants have the same row ids", refusal(task, "tuesday", orders(rows, write="replace"), who=eu)
    yield "Another source has no root key", shared_table(TableRef("raw", "orders__items"), "crm")
    task = Task(new(events([1], reads="cursor")))
    run = task("monday", events([1, 2], reads="cursor"), who={"map_index": 0, "tenant": "eu"})
    yield "A tenant gets its own cursor", *run.notices


def waiting_batches(new):
    load_id = "1772323200.000000"
    batch = Batch(load_id, [Load(load_id, "shop")], [], Owner(task_id="load", run_id="scheduled__2026-03-01"))
    task = Task(site := new())
    with load_fails_at("^events"):
        task("monday", events([1], reads="cursor"))
    task("tuesday", events([1, 2], reads="cursor"), worker="second")
    yield "A later run has passed a batch", refusal(site.heal, None)
    task = Task(site := new())
    task("sunday", events([1], reads="cursor"))
    with load_fails_at("^events"):
        task("monday", events([1, 2], reads="cursor"))
    site.plain(events([1, 2, 3], reads="cursor"), worker="plain")
    yield "Something else has moved a batch's cursor", refusal(site.heal, None)
    site, half = new(orders([{"id": 1, "lines": [1]}], write="append")), [{"id": 2, "lines": [1]}]
    with load_fails_at("^orders__lines"):
        site.plain(orders(half, write="append"))
    site.heal(None, on_pending="set_aside")
    yield "Rows of an unfinished load", refusal(site.heal, orders(half, write="append"))
    yield "A refresh of part of a batch", partial_refresh(["refunds"])
    yield "A batch's files are gone", waiting_refusals.gone(batch)
    yield "An unfinished load of plain dlt", cannot_tell("raw.orders", [load_id])
