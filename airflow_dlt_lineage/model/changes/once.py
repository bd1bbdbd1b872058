"""What a fill and a rename share: they give values to a column's NULLs, once in the life of a dataset."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Self

from airflow_dlt_lineage.model import marks
from airflow_dlt_lineage.model.changes.base import ColumnChange, Stage
from airflow_dlt_lineage.model.dialect import Dialect
from airflow_dlt_lineage.model.schema import Abilities, LiveTable, TableRef


@dataclass(frozen=True)
class OnceOnly(ColumnChange):
    shows_in_catalog = False
    before = "NULL"

    @property
    @abstractmethod
    def mark(self) -> marks.Mark: ...

    @abstractmethod
    def value_sql(self, dialect: Dialect) -> str: ...

    def given_sql(self, dialect: Dialect) -> str:
        """The value before any cast, which could fail in a row that is not to be filled."""
        return self.value_sql(dialect)

    @property
    def stage(self) -> int:
        return Stage.VALUES

    def bytes_processed(self, size: Callable[[TableRef], int], abilities: Abilities) -> int:
        return size(self.table)

    @classmethod
    def statements(cls, changes: Sequence[Self], dialect: Dialect) -> list[str]:
        """The UPDATE looks for the mark itself, so it changes nothing if it runs late or twice."""
        [change], quote = changes, dialect.quote
        record, value = marks.marks_beside(change.table), change.value_sql(dialect)
        mark = {quote(name): dialect.literal(text) for name, text in vars(change.mark).items()}
        is_marked = " AND ".join(f"m.{name} = {text}" for name, text in mark.items())
        unmarked = f"NOT EXISTS (SELECT 1 FROM {dialect.table(record)} AS m WHERE {is_marked})"
        row = {quote("format_version"): str(marks.FORMAT_VERSION), **mark}
        return [
            dialect.create_table(record, marks.COLUMNS),
            *dialect.set_nulls(
                change.table, change.column, value, f"{change.given_sql(dialect)} IS NOT NULL AND {unmarked}"
            ),
            f"INSERT INTO {dialect.table(record)} ({', '.join(row)}) VALUES ({', '.join(row.values())})",
        ]

    def rows_filled(self, affected: Sequence[int]) -> int:
        return sum(affected[1:-1])

    def is_made(self, live: LiveTable | None) -> bool:
        return bool(live and live.column(self.column))
