"""Healing 200 nested tables with 200 ms added to each request, beside one statement after another."""

import uuid
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from airflow_dlt_lineage import HealPolicy
from airflow_dlt_lineage.healing.healer import Healer
from airflow_dlt_lineage.model.plan import Plan
from airflow_dlt_lineage.model.schema import Chain, Role, TableRef, WantedColumn, WantedTable, Write
from airflow_dlt_lineage.planning.planner import make_plan
from airflow_dlt_lineage.planning.situation import Situation
from airflow_dlt_lineage.testing import LocalBigQuery, local_bigquery
from airflow_dlt_lineage.warehouses.bigquery import BigQuery
from benchmarks.measure import Effort, Reading, require, stopwatch
from benchmarks.rows import Row, compared

_LATENCY = 0.2
#: Each branch is two nested tables, one below the other.
_BRANCHES = 100
#: One after another, all the statements take minutes and their times simply add up. So that side does a twentieth.
_SAMPLED_BRANCHES = 5


def run(scratch: Path, effort: Effort) -> Iterator[Row]:
    with local_bigquery() as bq:
        sides = {"ours": partial(_at_once, bq), "in turn": partial(_in_turn, bq, _SAMPLED_BRANCHES)}
        ours, in_turn = effort.interleave(sides, 0, least=1).values()
    scaled = {"seconds": [_BRANCHES // _SAMPLED_BRANCHES * seconds for seconds in in_turn["seconds"]]}
    yield compared("Healing 200 tables, BigQuery", "one by one", {"seconds": ours["seconds"]}, scaled, 0.2)


def _at_once(bq: LocalBigQuery) -> Reading:
    warehouse, plan = _prepare(bq, _BRANCHES)
    with stopwatch() as reading:
        heal = Healer(warehouse, HealPolicy()).apply(plan)
    requests = bq.requests()
    require((heal.rows_backfilled, heal.orphans) == (2 * _BRANCHES, 0), "the row of every table to be filled")
    require(not any(request.failed for request in requests), "no request to meet the limit on table updates")
    return reading


def _in_turn(bq: LocalBigQuery, branches: int) -> Reading:
    warehouse, plan = _prepare(bq, branches)
    with stopwatch() as reading:
        filled = sum(warehouse.execute(sql).rows for sql in plan.sql)
    require(filled == 2 * branches, "the row of every table to be filled")
    return reading


def _prepare(bq: LocalBigQuery, branches: int) -> tuple[BigQuery, Plan]:
    bq.reset()
    warehouse, dataset = BigQuery(bq.client()), f"shop_{uuid.uuid4().hex[:8]}"
    warehouse.client.create_dataset(dataset)
    chain = _chain(bq.project, dataset, branches)
    for table in chain.tables:
        parent = f", '{table.parent.name}' AS _dlt_parent_id" if table.parent else ""
        warehouse.execute(f"CREATE TABLE {warehouse.table(table.ref)} AS SELECT '{table.ref.name}' AS _dlt_id{parent}")
    situation = Situation(
        chains=(chain,),
        live=warehouse.inspect(chain.refs),
        abilities=warehouse.abilities,
        holding_both=warehouse.types.holding_both,
    )
    plan = warehouse.render(make_plan(HealPolicy(), situation).plan)
    bq.reset()
    bq.configure(table_update_rate_limit=True)
    bq.latency(_LATENCY)
    return warehouse, plan


def _chain(project: str, dataset: str, branches: int) -> Chain:
    text = BigQuery.parse_type("STRING")
    roles = {"_dlt_id": Role.ROW_KEY, "_dlt_parent_id": Role.PARENT_KEY, "_dlt_root_id": Role.ROOT_KEY}
    columns = tuple(WantedColumn(name, text, False, frozenset({role})) for name, role in roles.items())
    root = TableRef(dataset, "orders", project)
    tables = [WantedTable(root, columns[:1])]
    for number in range(branches):
        child, grandchild = (TableRef(dataset, f"orders__list{number}{end}", project) for end in ("", "__parts"))
        tables += [WantedTable(child, columns, root), WantedTable(grandchild, columns, child)]
    return Chain(tuple(tables), Write.APPEND)
