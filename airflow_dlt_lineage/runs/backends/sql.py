"""Where rows can be locked, all pipelines of a dataset share one table of heads and one of leases."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any

from airflow_dlt_lineage.model.schema import TableRef
from airflow_dlt_lineage.runs import head
from airflow_dlt_lineage.runs.backends.base import Backend, LeaseRow
from airflow_dlt_lineage.warehouses.base import Warehouse, in_utc

_LEASE_COLUMNS: dict[str, type] = {"pipeline_name": str, "token": str, "holder": str, "renewed_at": datetime}


@dataclass
class SqlBackend(Backend):
    warehouse: Warehouse
    beside: TableRef
    name: str
    create_dataset: Callable[[], None]
    connect: Callable[[], AbstractContextManager[Warehouse]]

    def __post_init__(self) -> None:
        self.head_table = replace(self.beside, name="_dlt_heads")
        self._leases = replace(self.beside, name="_dlt_leases")

    def read_head(self) -> dict[str, Any] | None:
        if not (row := self._select(self.head_table, list(map(self.warehouse.quote, head.COLUMNS)))):
            return None
        found = dict(zip(head.COLUMNS, row, strict=True))
        return found | {"created_at": in_utc(found["created_at"])}

    def create_head(self, row: Mapping[str, Any]) -> None:
        self._insert(self.head_table, head.COLUMNS, list(row.values()))

    def read_lease(self) -> LeaseRow:
        columns = ["token", "holder", "renewed_at", self.warehouse.now_sql]
        if not (row := self._select(self._leases, columns)):
            self._insert(self._leases, _LEASE_COLUMNS, [self.name, "", "", self.warehouse.now()])
            return self.read_lease()
        token, holder, renewed_at, now = row
        self.warehouse.set_clock(now)
        return LeaseRow(token, holder, (in_utc(now) - in_utc(renewed_at)).total_seconds)

    def replace_lease(self, seen: LeaseRow, token: str, holder: str) -> LeaseRow | None:
        warehouse, literal = self.warehouse, self.warehouse.literal
        changed = warehouse.execute(
            f"UPDATE {warehouse.table(self._leases)} SET token = {literal(token)}, holder = {literal(holder)}, "
            f"renewed_at = {warehouse.now_sql} WHERE {self._ours} AND token = {literal(seen.token)}"
        )
        return LeaseRow(token, holder) if changed.rows else None

    @contextmanager
    def for_another_thread(self) -> Iterator["SqlBackend"]:
        with self.connect() as warehouse:
            yield replace(self, warehouse=warehouse)

    @property
    def _ours(self) -> str:
        return f"pipeline_name = {self.warehouse.literal(self.name)}"

    def _select(self, ref: TableRef, columns: Sequence[str]) -> Sequence[Any] | None:
        if not self.warehouse.describe([ref]):
            return None
        rows = self.warehouse.query(f"SELECT {', '.join(columns)} FROM {self.warehouse.table(ref)} WHERE {self._ours}")
        return rows[0] if rows else None

    def _insert(self, ref: TableRef, columns: Mapping[str, type], values: Sequence[Any]) -> None:
        warehouse = self.warehouse
        if not warehouse.describe([ref]):
            self.create_dataset()
            warehouse.create_own_table(ref, columns, [["pipeline_name"]], unique=True)
        names = ", ".join(map(warehouse.quote, columns))
        try:
            warehouse.execute(
                f"INSERT INTO {warehouse.table(ref)} ({names}) VALUES ({', '.join(map(warehouse.value, values))})"
            )
        except Exception:
            if not self._select(ref, ["1"]):  # otherwise another run was inserting it too
                raise
