"""What the healer needs from a warehouse, with the SQL that most of them share."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any, ClassVar

from airflow_dlt_lineage.model.changes import AddColumn, Backfill, Change, CreateTable, DropNotNull
from airflow_dlt_lineage.model.plan import Plan, Step
from airflow_dlt_lineage.model.schema import Abilities, DataType, LiveTable, TableRef
from airflow_dlt_lineage.warehouses import types

#: Up to this many tables of a dataset are inspected, even where an outline would do.
FEW_TABLES = 50


@dataclass(frozen=True)
class Outcome:
    rows: int = 0
    bytes_billed: int = 0
    job_id: str | None = None
    #: The rows that a backfill left NULL, if it had to count them anyway.
    left_null: int | None = None


class Cancelled(BaseException):
    """Ends a thread that was about to run a statement after ``cancel``."""


class Warehouse(ABC):
    abilities: ClassVar[Abilities]
    default_scales: ClassVar[Mapping[str, int]] = {}
    #: What to put after a text column so that comparing it heeds case, as dlt's ids need.
    exact_collation: ClassVar[str] = ""

    def __init__(self, connection: Any, max_bytes: int | None = None) -> None:
        """``max_bytes`` caps what one statement may be billed, where statements are billed."""
        self.connection = connection
        self.cancelled = threading.Event()

    @abstractmethod
    def quote(self, name: str) -> str:
        """An identifier as SQL. Raises ``UnhealableError`` for one that cannot be written safely."""

    @abstractmethod
    def literal(self, text: str) -> str: ...

    @classmethod
    def parse_type(cls, sql: str) -> DataType:
        return types.parse_type(sql, cls.default_scales)

    @abstractmethod
    def inspect(self, refs: Iterable[TableRef]) -> dict[TableRef, LiveTable]:
        """The tables that exist, of those named."""

    def outline(self, refs: Iterable[TableRef]) -> dict[TableRef, LiveTable]:
        """Like ``inspect``, in as many requests for any number of tables. Some may come with ``is_outline`` set."""
        return self.inspect(refs)

    @abstractmethod
    def query(self, sql: str) -> list[Sequence[Any]]: ...

    @abstractmethod
    def execute(self, sql: str) -> Outcome: ...

    @abstractmethod
    def append_rows(self, ref: TableRef, columns: Mapping[str, type], rows: Sequence[Mapping[str, Any]]) -> None:
        """Add rows to a table of ours, creating it first if need be. Types are ``str``, ``int`` and ``datetime``."""

    def read_table(self, ref: TableRef, columns: Sequence[str]) -> list[Sequence[Any]]:
        """All rows of a small table; none if it does not exist."""
        if not self.inspect([ref]):
            return []
        return self.query(f"SELECT {', '.join(map(self.quote, columns))} FROM {self.table(ref)}")

    def cancel(self) -> None:
        """Stop what another thread is running, and run nothing more."""
        self.cancelled.set()

    @contextmanager
    def transaction(self) -> Iterator[None]:
        yield

    def run(self, step: Step) -> list[Outcome]:
        return [self.execute(sql) for sql in step.sql]

    def is_visible(self, columns: Iterable[tuple[TableRef, str]]) -> bool:
        """Whether a loader that reads the catalog now would see these columns."""
        return True

    def written_since(self, refs: Iterable[TableRef], marker: TableRef) -> set[TableRef]:
        """Those of ``refs`` that may have changed after ``marker`` last did."""
        return set(refs)

    def changed_after(self, ref: TableRef, time: datetime) -> bool:
        """Whether the table may have changed since then."""
        return True

    def loaded_since(self, ref: TableRef, marker: TableRef) -> bool | None:
        """Whether a load job wrote ``ref`` after ``marker`` last changed; ``None`` if that cannot be known."""
        return None

    def load_job_succeeded(self, job_id: str) -> bool | None:
        """Wait for a load job and say how it ended; ``None`` if there is no such job."""
        return None

    def running_queries(self, since: datetime) -> dict[str, str]:
        """The SQL of queries that outlive their client, by job id."""
        return {}

    def cancel_jobs(self, job_ids: Iterable[str]) -> None:
        return None

    def table(self, ref: TableRef) -> str:
        return ".".join(self.quote(part) for part in (ref.catalog, ref.dataset, ref.name) if part)

    def all_rows(self, ref: TableRef, alias: str = "") -> str:
        """What to append to a WHERE clause so that it may read the whole table."""
        return ""

    def exists(self, source: str) -> bool:
        """Whether ``SELECT … FROM <source>`` has a row."""
        return bool(self.query(f"SELECT 1 FROM {source} LIMIT 1"))

    def render(self, plan: Plan) -> Plan:
        by_table: dict[TableRef, list[Change]] = {}
        for change in plan.changes:
            by_table.setdefault(change.table, []).append(change)
        steps = [step for ref, changes in by_table.items() for step in self._steps(ref, changes)]
        return replace(plan, steps=tuple(sorted(steps, key=lambda step: step.stage)))

    def _steps(self, ref: TableRef, changes: list[Change]) -> Iterator[Step]:
        for change in changes:
            if isinstance(change, CreateTable):
                yield Step(0, ref, (change,), change.sql)
            elif isinstance(change, Backfill):
                yield Step(change.depth, ref, (change,), tuple(self.backfill_sql(change)))
        if adds := [c for c in changes if isinstance(c, AddColumn)]:
            yield Step(0, ref, tuple(adds), tuple(self.add_sql(ref, adds)))
        if drops := [c for c in changes if isinstance(c, DropNotNull)]:
            yield Step(0, ref, tuple(drops), tuple(self.relax_sql(ref, drops)))

    def add_sql(self, ref: TableRef, adds: Sequence[AddColumn]) -> list[str]:
        return [
            f"ALTER TABLE {self.table(ref)} ADD COLUMN IF NOT EXISTS {self.quote(a.column)} {a.sql_type}" for a in adds
        ]

    def relax_sql(self, ref: TableRef, drops: Sequence[DropNotNull]) -> list[str]:
        return [f"ALTER TABLE {self.table(ref)} ALTER COLUMN {self.quote(d.column)} DROP NOT NULL" for d in drops]

    def backfill_sql(self, fill: Backfill) -> list[str]:
        table, column, parent_key = self.table(fill.table), self.quote(fill.column), self.quote(fill.parent_key)
        if fill.lookup is None:
            return [f"UPDATE {table} SET {column} = {parent_key} WHERE {column} IS NULL"]
        # Parent rows that share an id share a root too, so it does not matter which of them the join picks.
        key, value = self.quote(fill.lookup.key), self.quote(fill.lookup.value)
        return [
            f"UPDATE {table} AS t SET {column} = p.{value} FROM {self.table(fill.lookup.table)} AS p "
            f"WHERE t.{parent_key} = p.{key} AND {self.is_unfilled(f't.{column}')} AND p.{value} IS NOT NULL"
        ]

    def is_unfilled(self, column: str) -> str:
        return f"{column} IS NULL"

    def count(self, ref: TableRef, where: str = "1 = 1") -> int:
        return int(self.query(f"SELECT COUNT(*) FROM {self.table(ref)} WHERE {where}{self.all_rows(ref)}")[0][0])
