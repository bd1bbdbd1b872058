"""Backfilling the root key of 1 and 10 million nested rows, three deep, beside SQL written by hand."""

import tracemalloc
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from statistics import median

import psutil

from airflow_dlt_lineage import HealPolicy
from airflow_dlt_lineage.healing.healer import Healer
from airflow_dlt_lineage.loading.heal import survey
from airflow_dlt_lineage.loading.packages import Package
from airflow_dlt_lineage.loading.target import Target
from airflow_dlt_lineage.model.plan import Plan
from airflow_dlt_lineage.warehouses.base import Warehouse
from benchmarks.measure import LINEAR, Line, Reading, at_most, figure, interleave, ratios, require, stopwatch
from benchmarks.places import DUCKDB, POSTGRES, Place, open_place
from benchmarks.shop import NESTED_ROWS_AN_ORDER, NESTED_TABLES, shop

_SMALL, _LARGE = 1_000_000, 10_000_000
_ROUNDS = {DUCKDB: {_SMALL: 4, _LARGE: 2}, POSTGRES: {_SMALL: 2}}
_ITEMS, _PARTS, _TAGS = (f"shop.{table}" for table in NESTED_TABLES)

#: One pass over each table, in one transaction, with no check of any kind. The first level needs no join.
_BY_HAND = (
    "BEGIN",
    *(f"ALTER TABLE {table} ADD COLUMN _dlt_root_id VARCHAR" for table in (_ITEMS, _PARTS, _TAGS)),
    f"UPDATE {_ITEMS} SET _dlt_root_id = _dlt_parent_id",
    f"UPDATE {_PARTS} AS t SET _dlt_root_id = p._dlt_root_id FROM {_ITEMS} AS p WHERE t._dlt_parent_id = p._dlt_id",
    f"UPDATE {_TAGS} AS t SET _dlt_root_id = p._dlt_root_id FROM {_PARTS} AS p WHERE t._dlt_parent_id = p._dlt_id",
    "COMMIT",
)


def run(scratch: Path, repeat: int) -> Iterator[Line]:
    for name, sizes in _ROUNDS.items():
        with open_place(name, scratch) as place:
            yield from _compare(place, {rows: rounds * repeat for rows, rounds in sizes.items()})


def run_long(scratch: Path, repeat: int) -> Iterator[Line]:
    with open_place(POSTGRES, scratch) as place:
        yield from _compare(place, {_SMALL: 2 * repeat, _LARGE: repeat})


def _compare(place: Place, sizes: dict[int, int]) -> Iterator[Line]:
    pipeline = place.pipeline("shop")
    pipeline.run(shop(1, "append"))
    pipeline.extract(shop(1, "merge"))
    [load_id] = pipeline.normalize().loads_ids
    seconds, memory = {}, {}
    with Target(pipeline, HealPolicy()) as target:
        warehouse, packages = target.warehouse, [Package(pipeline, target, load_id)]

        def plan() -> Plan:
            return survey.survey(pipeline, warehouse, HealPolicy(), packages).plan

        plan()  # imports and caches, which are no part of the heal
        for rows, rounds in sizes.items():
            ours, by_hand = interleave(
                {
                    "ours": partial(_timed, warehouse, rows, partial(_heal, warehouse, plan)),
                    "by hand": partial(_timed, warehouse, rows, partial(_by_hand, warehouse)),
                },
                rounds,
            ).values()
            seconds[rows], memory[rows] = median(ours["seconds"]), max(ours["KiB"])
            yield figure(f"{place.name}, {rows:,} rows: by hand", by_hand["seconds"], " s")
            yield at_most("  ours / by hand", ratios(ours["seconds"], by_hand["seconds"]), 1.1)
            yield figure("  the same in CPU time, the database's included", ratios(ours["cpu"], by_hand["cpu"]), "x")
            yield figure("  our peak of Python memory", ours["KiB"], " KiB")
    if _LARGE not in sizes:
        return
    yield at_most(f"{place.name}: our time, 10 million / 1 million", [seconds[_LARGE] / seconds[_SMALL]], LINEAR)
    yield at_most(f"{place.name}: our memory, 10 million / 1 million", [memory[_LARGE] / memory[_SMALL]], 1.2)


def _timed(warehouse: Warehouse, rows: int, fill: Callable[[], Reading]) -> Reading:
    orders = rows // NESTED_ROWS_AN_ORDER
    _make_tables(warehouse, orders)
    before = _engine_cpu(warehouse)
    with stopwatch() as reading:
        reading |= fill()
    reading["cpu"] += _engine_cpu(warehouse) - before
    right = f"_dlt_root_id = {_id(0, 'amount // 8' if _is_duckdb(warehouse) else 'amount / 8')}"
    require(warehouse.query(f"SELECT COUNT(*) FROM {_TAGS} WHERE {right}")[0][0] == 8 * orders, "the right root keys")
    return reading


def _heal(warehouse: Warehouse, plan: Callable[[], Plan]) -> Reading:
    rendered = plan()
    tracemalloc.start()
    try:
        Healer(warehouse, HealPolicy()).apply(rendered)
        return {"KiB": tracemalloc.get_traced_memory()[1] / 1024}
    finally:
        tracemalloc.stop()


def _by_hand(warehouse: Warehouse) -> Reading:
    for sql in _BY_HAND:
        warehouse.execute(sql)
    return {}


def _make_tables(warehouse: Warehouse, orders: int) -> None:
    """New tables for each side, with the constraints that dlt gives them."""
    divide = "//" if _is_duckdb(warehouse) else "/"
    for depth, table in enumerate((_ITEMS, _PARTS, _TAGS), 1):
        warehouse.execute(f"DROP TABLE {table}")
        warehouse.execute(
            f"CREATE TABLE {table} (label VARCHAR, amount BIGINT, _dlt_parent_id VARCHAR NOT NULL, "
            "_dlt_list_idx BIGINT NOT NULL, _dlt_id VARCHAR NOT NULL)"
        )
        warehouse.execute(
            f"INSERT INTO {table} SELECT 'label', n, {_id(depth - 1, f'n {divide} 2')}, n % 2, {_id(depth, 'n')} "
            f"FROM generate_series(0, {orders * 2**depth - 1}) AS numbers (n)"
        )
        if not _is_duckdb(warehouse):
            warehouse.execute(f"ALTER TABLE {table} ADD UNIQUE (_dlt_id)")
            warehouse.execute(f"VACUUM ANALYZE {table}")
    warehouse.execute("CHECKPOINT")


def _id(depth: int, number: str) -> str:
    """As long as dlt's ids and as scattered, and quick to make."""
    return f"CAST({depth + 1}0000000000000 + CAST({number} AS BIGINT) * 618033988749 % 999999999989 AS VARCHAR)"


def _engine_cpu(warehouse: Warehouse) -> float:
    """DuckDB runs in this process, so its time is counted already."""
    return 0 if _is_duckdb(warehouse) else sum(psutil.Process(warehouse.connection.get_backend_pid()).cpu_times()[:2])


def _is_duckdb(warehouse: Warehouse) -> bool:
    return type(warehouse).__name__ == "DuckDb"
