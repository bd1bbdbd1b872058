"""Copies a renamed column's values to its new name. The old column stays, so what reads it goes on working."""

from dataclasses import dataclass

from airflow_dlt_lineage.model.changes.once import OnceOnly
from airflow_dlt_lineage.model.dialect import Dialect
from airflow_dlt_lineage.model.marks import Mark
from airflow_dlt_lineage.model.schema import DataType


@dataclass(frozen=True)
class Rename(OnceOnly):
    kind = "rename"

    source: str
    old: DataType
    new: DataType

    @property
    def mark(self) -> Mark:
        return Mark(self.table.name, self.column.casefold(), "renamed", self.source.casefold())

    def value_sql(self, dialect: Dialect) -> str:
        return self.carried(dialect.quote(self.source), dialect)

    def carried(self, value: str, dialect: Dialect) -> str:
        """A value of the old column as one of the new."""
        return value if self.old.sql == self.new.sql else dialect.cast(value, self.old, self.new)

    @property
    def after(self) -> str:
        return f"the value of {self.source}"

    def __str__(self) -> str:
        return f"{self.table}: copy {self.source} to {self.column} where that is NULL"
