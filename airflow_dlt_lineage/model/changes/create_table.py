"""Creates a dropped table again, with the loader's own SQL."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from airflow_dlt_lineage.model.changes.base import Change
from airflow_dlt_lineage.model.dialect import Dialect
from airflow_dlt_lineage.model.schema import LiveTable


@dataclass(frozen=True)
class CreateTable(Change):
    kind = "create_table"
    before = "missing"
    after = "empty table"

    sql: tuple[str, ...]
    column: None = None

    @classmethod
    def statements(cls, changes: Sequence[Self], dialect: Dialect) -> list[str]:
        return list(changes[0].sql)

    def is_made(self, live: LiveTable | None) -> bool:
        return live is not None

    def __str__(self) -> str:
        return f"{self.table}: create the table again, empty"
