"""With transactions: the journal is rows of one table, and a step's row commits with what the step wrote.

A permit is a row too. Each step reads it under a shared lock, so deleting it waits for a commit that is under way
and fails every later one.
"""

import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, replace
from typing import Any

from airflow_dlt_lineage.diagnosis import Kind, classify
from airflow_dlt_lineage.model.schema import TableRef
from airflow_dlt_lineage.recovery.batch import OWN_STEP
from airflow_dlt_lineage.recovery.journal import Journal, Permit
from airflow_dlt_lineage.recovery.keepers.base import ABSENT, Keeper, Steps, key_of
from airflow_dlt_lineage.warehouses.dbapi import DbApiWarehouse

#: By destination. DuckDB has no row locks, and only one process can open its file.
SHARED_LOCKS = {
    "postgres": "SELECT version FROM {table} WHERE {where} FOR SHARE",
    "mssql": "SELECT version FROM {table} WITH (HOLDLOCK) WHERE {where}",
    "duckdb": "SELECT version FROM {table} WHERE {where}",
}


@dataclass
class SqlKeeper(Keeper):
    warehouse: DbApiWarehouse
    ref: TableRef
    place: str
    create_dataset: Callable[[], None]
    connect: Callable[[], AbstractContextManager[Any]]
    patiently: Callable[[Callable[[], Any]], Any]
    shared_lock: str

    def record_sql(self, permit: Permit, step: int, *, finishes: bool) -> str:
        """For the end of a step's transaction. It fails if the permit is gone, or the step was done already."""
        name = f"{_of(permit)} {step}" + ("" if finishes else f" {uuid.uuid4().hex[:8]}")
        table, literal = self._table, self.warehouse.literal
        held = self.shared_lock.format(table=table, where=f"name = {literal(_of(permit))}")
        return f"INSERT INTO {table} (name, version) SELECT {literal(name)}, ({held})"

    def done_sql(self, permit: Permit, step: int) -> str:
        return f"SELECT 1 FROM {self._table} WHERE name = {self.warehouse.literal(f'{_of(permit)} {step}')}"

    def is_revoked(self, permit: Permit) -> bool:
        return not self.warehouse.exists(f"{self._table} WHERE name = {self.warehouse.literal(_of(permit))}")

    def execute(self, permit: Permit, statements: Sequence[str]) -> None:
        with self.warehouse.transaction():
            for sql in (*statements, self.record_sql(permit, OWN_STEP, finishes=False)):
                self.warehouse.execute(sql)

    def revoke(self, permit: Permit) -> Steps:
        warehouse = self.warehouse

        def delete() -> None:
            with warehouse.transaction():  # which gives up on a lock that a frozen writer holds
                warehouse.execute(f"DELETE FROM {self._table} WHERE name = {warehouse.literal(_of(permit))}")

        self.patiently(delete)
        steps = Steps(set(), set())
        for (name,) in warehouse.query(f"SELECT name FROM {self._table} WHERE {self._rows_of(permit)}"):
            step, _, part = name.removeprefix(f"{_of(permit)} ").partition(" ")
            (steps.begun if part else steps.done).add(int(step))
        return steps

    def write_journal(self, pipeline_name: str, old: Journal, new: Journal, version: Any) -> Any:
        if old.permit == new.permit:
            return super().write_journal(pipeline_name, old, new, version)
        warehouse, table = self.warehouse, self._table
        with warehouse.transaction():
            written = super().write_journal(pipeline_name, old, new, version)
            if written and old.permit:
                warehouse.execute(f"DELETE FROM {table} WHERE {self._rows_of(old.permit)}")
            if written and new.permit:
                warehouse.execute(
                    f"INSERT INTO {table} (name, version) VALUES ({warehouse.literal(_of(new.permit))}, 1)"
                )
        return written

    @contextmanager
    def for_another_thread(self) -> Iterator["SqlKeeper"]:
        with self.connect() as warehouse:
            yield replace(self, warehouse=warehouse)

    def _read(self, pipeline_name: str | None) -> tuple[str | None, Any]:
        select = f"SELECT document, version FROM {self._table} WHERE name = {self._key(pipeline_name)}"
        try:
            rows = self.warehouse.query(select)
        except Exception as error:
            if classify(error).kind is not Kind.NOT_FOUND and self.warehouse.inspect([self.ref]):
                raise
            self._create()
            rows = self.warehouse.query(select)
        return (rows[0][0], rows[0][1]) if rows else (None, ABSENT)

    def _write(self, pipeline_name: str | None, text: str, version: Any) -> Any:
        warehouse, table, key = self.warehouse, self._table, self._key(pipeline_name)
        document = warehouse.literal(text)
        if version != ABSENT:
            where = f"name = {key} AND version = {version}"
            changed = warehouse.execute(
                f"UPDATE {table} SET document = {document}, version = {version + 1} WHERE {where}"
            )
            return version + 1 if changed.rows else None
        try:
            warehouse.execute(f"INSERT INTO {table} (name, version, document) VALUES ({key}, 1, {document})")
        except Exception:
            if self._read(pipeline_name)[1] == ABSENT:
                raise
            return None
        return 1

    def _create(self) -> None:
        warehouse = self.warehouse
        columns = (
            f"name VARCHAR(200) NOT NULL PRIMARY KEY, version BIGINT NOT NULL, document {warehouse.sql_types[str]}"
        )
        self.create_dataset()
        try:
            warehouse.execute(warehouse.create_sql(self.ref, columns))
        except Exception:
            if not warehouse.inspect([self.ref]):  # otherwise another run was making it too
                raise

    def _where(self, pipeline_name: str | None) -> str:
        return f"The row {_name(pipeline_name)!r} of {self.ref}"

    def _key(self, pipeline_name: str | None) -> str:
        return self.warehouse.literal(_name(pipeline_name))

    def _rows_of(self, permit: Permit) -> str:
        return f"name LIKE {self.warehouse.literal(f'{_of(permit)}%')}"

    @property
    def _table(self) -> str:
        return self.warehouse.table(self.ref)


def _name(pipeline_name: str | None) -> str:
    return "tables" if pipeline_name is None else f"pipeline {key_of(pipeline_name)}"


def _of(permit: Permit) -> str:
    return f"permit {permit.id}"
