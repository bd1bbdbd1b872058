"""Backfilling the root key of 1 and 10 million nested rows, three deep, beside SQL written by hand."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import psutil

from airflow_dlt_lineage import HealPolicy
from airflow_dlt_lineage.healing.healer import Healer
from airflow_dlt_lineage.loading.heal import survey
from airflow_dlt_lineage.loading.packages import Package
from airflow_dlt_lineage.loading.target import Target
from airflow_dlt_lineage.model.plan import Plan
from airflow_dlt_lineage.warehouses.base import Warehouse
from benchmarks.measure import Effort, Reading, peak_memory, require, stopwatch
from benchmarks.places import DUCKDB, POSTGRES, Place, open_place
from benchmarks.rows import FLAT, LINEAR, Row, compared
from benchmarks.shop import NESTED_ROWS_AN_ORDER, NESTED_TABLES, shop

_SMALL, _LARGE = 1_000_000, 10_000_000
#: The seconds to spend on each size, beyond the fewest rounds.
_SECONDS = {DUCKDB: {_SMALL: 15, _LARGE: 0}, POSTGRES: {_SMALL: 0}}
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


def run(scratch: Path, effort: Effort) -> Iterator[Row]:
    for name, sizes in _SECONDS.items():
        with open_place(name, scratch) as place:
            yield from _compare(place, sizes, effort)


def run_long(scratch: Path, effort: Effort) -> Iterator[Row]:
    with open_place(POSTGRES, scratch) as place:
        yield from _compare(place, {_SMALL: 0, _LARGE: 0}, Effort(effort.factor / 3))


def _compare(place: Place, sizes: dict[int, int], effort: Effort) -> Iterator[Row]:
    pipeline = place.pipeline("shop")
    pipeline.run(shop(1, "append"))
    pipeline.extract(shop(1, "merge"))
    [load_id] = pipeline.normalize().loads_ids
    results, memory = {}, {}
    with Target(pipeline, HealPolicy()) as target:
        warehouse, packages = target.warehouse, [Package(pipeline, target, load_id)]

        def plan() -> Plan:
            return survey.survey(pipeline, warehouse, HealPolicy(), packages).plan

        plan()  # imports and caches, which are no part of the heal
        for rows, seconds in sizes.items():
            fills = {"ours": partial(_heal, warehouse, plan), "by hand": partial(_by_hand, warehouse)}
            sides = {name: partial(_timed, warehouse, rows, fill) for name, fill in fills.items()}
            results[rows], by_hand = effort.interleave(sides, seconds).values()
            yield compared(
                f"Backfill, {rows // 10**6} million rows, {place.name}", "by hand", results[rows], by_hand, 1.1
            )
            if _LARGE in sizes:
                memory[rows] = {"KiB": [_timed(warehouse, rows, partial(_traced, warehouse, plan))["KiB"]]}
    if _LARGE in sizes:
        pairs = len(results[_LARGE]["seconds"])
        small = {key: values[:pairs] for key, values in results[_SMALL].items()}
        yield compared("Its growth", "1 million", results[_LARGE], small, LINEAR)
        yield compared("Its memory", "1 million", memory[_LARGE], memory[_SMALL], FLAT, "KiB")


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
    Healer(warehouse, HealPolicy()).apply(plan())
    return {}


def _traced(warehouse: Warehouse, plan: Callable[[], Plan]) -> Reading:
    return peak_memory(partial(Healer(warehouse, HealPolicy()).apply, plan()))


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
