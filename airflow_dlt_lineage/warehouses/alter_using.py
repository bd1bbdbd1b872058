"""Changes of type as PostgreSQL and DuckDB both write them."""

from collections.abc import Sequence

from airflow_dlt_lineage.model.schema import DataType, LiveColumn, TableRef
from airflow_dlt_lineage.warehouses.dbapi import DbApiWarehouse


class AltersUsing(DbApiWarehouse):
    def cast(self, value: str, old: DataType, new: DataType, function: str = "CAST") -> str:
        # A plain cast to or from an instant would use the session's time zone.
        if new.zoned and not old.zoned and old.family != "text":
            value = f"({function}({value} AS TIMESTAMP) AT TIME ZONE 'UTC')"
        elif old.zoned and not new.zoned and new.family != "text":
            value = f"({value} AT TIME ZONE 'UTC')"
        return super().cast(value, old, new, function)

    def set_type(self, ref: TableRef, column: str, new: DataType, *, nullable: bool) -> list[str]:
        return [
            f"ALTER TABLE {self.table(ref)} ALTER COLUMN {self.quote(column)} TYPE {self.restated(ref, column, new)}"
        ]

    def convert(self, ref: TableRef, columns: Sequence[tuple[LiveColumn, DataType]]) -> list[str]:
        return [
            f"{sql} USING {self.cast(self.quote(old.name), old.type, new)}"
            for old, new in columns
            for sql in self.set_type(ref, old.name, new, nullable=old.nullable)
        ]

    def restated(self, ref: TableRef, column: str, new: DataType) -> str:
        """The new type, with whatever the column would lose if that were left out."""
        return new.sql
