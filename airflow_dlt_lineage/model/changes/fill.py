"""Gives the NULLs of a column the value that the policy names."""

from dataclasses import dataclass

from airflow_dlt_lineage.model.changes.once import OnceOnly
from airflow_dlt_lineage.model.dialect import Dialect
from airflow_dlt_lineage.model.marks import Mark
from airflow_dlt_lineage.model.schema import DataType


@dataclass(frozen=True)
class Fill(OnceOnly):
    kind = "fill"

    type: DataType
    #: As ``values.as_text`` writes it, or the SQL of an expression.
    value: str
    is_sql: bool = False

    @property
    def mark(self) -> Mark:
        return Mark(self.table.name, self.column.casefold(), "filled")

    def value_sql(self, dialect: Dialect) -> str:
        return dialect.stored(self.given_sql(dialect), self.type) if self.is_sql else self.given_sql(dialect)

    def given_sql(self, dialect: Dialect) -> str:
        if self.is_sql:
            return f"({self.value}\n)" if "--" in self.value or "#" in self.value else f"({self.value})"
        return dialect.constant(self.value, self.type)

    @property
    def after(self) -> str:
        return self.value if self.is_sql else repr(self.value)

    def __str__(self) -> str:
        return f"{self.table}: fill the NULLs of {self.column} with {self.after}"
