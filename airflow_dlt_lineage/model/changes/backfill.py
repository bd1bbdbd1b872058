"""Fills the NULLs of a nested table's root key."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Self

from airflow_dlt_lineage.model.changes.base import ColumnChange, Stage
from airflow_dlt_lineage.model.dialect import Dialect
from airflow_dlt_lineage.model.schema import Abilities, LiveTable, TableRef


@dataclass(frozen=True)
class Lookup:
    """Where a nested row finds its root: ``value`` in the row of ``table`` whose ``key`` is its parent key."""

    table: TableRef
    key: str
    value: str


@dataclass(frozen=True)
class Backfill(ColumnChange):
    """From ``lookup``, or with the parent key itself when there is none."""

    kind = "backfill"
    shows_in_catalog = False
    before = "NULL"
    after = "the root row's id"

    parent_key: str
    depth: int
    lookup: Lookup | None = None
    #: The column reads as unfinished, and must stop doing so afterwards.
    unfinished: bool = False
    #: The column's, for a warehouse that restates it to mark the column finished.
    sql_type: str = field(default="", compare=False)

    @property
    def stage(self) -> int:
        return Stage.ROOT_KEYS + self.depth

    def bytes_processed(self, size: Callable[[TableRef], int], abilities: Abilities) -> int:
        """An UPDATE is billed for its whole table, and at most the whole of the parent that it reads."""
        return size(self.table) + (size(self.lookup.table) if self.lookup else 0)

    def rows_filled(self, affected: Sequence[int]) -> int:
        return sum(affected)

    @classmethod
    def statements(cls, changes: Sequence[Self], dialect: Dialect) -> list[str]:
        [fill] = changes
        if parent := fill.lookup:
            sql = dialect.look_up_nulls(
                fill.table, fill.column, fill.parent_key, parent.table, parent.key, parent.value
            )
        else:
            sql = dialect.copy_into_nulls(fill.table, fill.column, fill.parent_key)
        return sql + (dialect.mark_finished(fill.table, fill.column, fill.sql_type) if fill.unfinished else [])

    def is_made(self, live: LiveTable | None) -> bool:
        return bool(live and (found := live.column(self.column)) and not (self.unfinished and found.unfinished))

    def __str__(self) -> str:
        return f"{self.table}: fill {self.column} from {self.lookup.table if self.lookup else self.parent_key}"
