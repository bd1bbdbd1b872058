"""Adds a column, always as nullable."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from airflow_dlt_lineage.model.changes.base import ColumnChange
from airflow_dlt_lineage.model.dialect import Dialect
from airflow_dlt_lineage.model.schema import LiveTable


@dataclass(frozen=True)
class AddColumn(ColumnChange):
    kind = "add_column"
    together = True
    before = "missing"

    sql_type: str
    #: A backfill follows, so the column must read as unfinished until then.
    unfinished: bool = False

    @classmethod
    def statements(cls, changes: Sequence[Self], dialect: Dialect) -> list[str]:
        types = {change.column: change.sql_type for change in changes}
        return dialect.add_columns(changes[0].table, types, {c.column for c in changes if c.unfinished})

    def is_made(self, live: LiveTable | None) -> bool:
        return bool(live and live.column(self.column))

    @property
    def after(self) -> str:
        return f"{self.sql_type} NULLABLE"

    def __str__(self) -> str:
        return f"{self.table}: add {self.column} {self.sql_type} as nullable"
