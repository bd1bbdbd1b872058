"""DuckDB."""

import threading
from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING

from airflow_dlt_lineage.model.changes import Backfill, Change, Convert, Widen
from airflow_dlt_lineage.model.plan import Step
from airflow_dlt_lineage.model.schema import Abilities, DataType, LiveColumn, TableRef
from airflow_dlt_lineage.warehouses.alter_using import AltersUsing
from airflow_dlt_lineage.warehouses.base import Outcome
from airflow_dlt_lineage.warehouses.transaction import Transaction
from airflow_dlt_lineage.warehouses.types import Types

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

_TIMESTAMPS = {0: "timestamp_s", 3: "timestamp_ms", 6: "timestamp", 9: "timestamp_ns"}
#: DuckDB has no table locks, and lets two transactions insert one key. Only one process can have its file open.
_COMMITTING = threading.Lock()


class _Types(Types):
    def timestamp(self, like: DataType) -> str | None:
        return None if like.zoned else _TIMESTAMPS[like.scale or 0].upper()


class DuckDb(AltersUsing, destination="duckdb"):
    abilities = Abilities(
        transactional_ddl=True,
        adds_required_to_empty=False,
        has_one_process=True,
        needs_indexes=False,
        bulk_format="parquet",
    )
    schemas_sql = "SELECT schema_name FROM duckdb_schemas() WHERE database_name = current_database()"
    types = _Types(
        bare={
            **dict.fromkeys(("decimal", "numeric"), (15, 3)),
            **{name: (None, digits) for digits, name in _TIMESTAMPS.items()},
            "float": (32, None),
        },
        enforces_length=False,
    )

    def open_cursor(self) -> "DuckDBPyConnection":
        return self.connection  # a DuckDB cursor is another connection, without this one's settings

    def stage_column(self, column: LiveColumn) -> str:
        """Choosing a compression takes a third of the time of a load into the stage, which is read only once."""
        return f"{super().stage_column(column)} USING COMPRESSION uncompressed"

    def columns_sql(self, dataset: str, tables: Collection[str]) -> str:
        names = ", ".join(f"lower({self.literal(name)})" for name in tables)
        # DuckDB keeps no size in bytes for a table: take 16 for each value.
        return f"""
            SELECT c.table_name, CASE WHEN t.table_oid IS NULL THEN 'view' ELSE 'table' END,
                   t.estimated_size * t.column_count * 16,
                   c.column_name, c.data_type, c.is_nullable, c.column_default IS NOT NULL
            FROM duckdb_columns() c
            LEFT JOIN duckdb_tables() t USING (database_oid, table_oid)
            WHERE c.database_name = current_database() AND lower(c.schema_name) = lower({self.literal(dataset)})
              AND lower(c.table_name) IN ({names})
            ORDER BY c.table_name, c.column_index"""

    def commit(self, transaction: Transaction) -> Outcome:
        with _COMMITTING:
            return super().commit(transaction)

    def empty(self, refs: Sequence[TableRef]) -> list[str]:
        return [f"DELETE FROM {self.table(ref)}" for ref in refs]

    def binary(self, hexadecimal: str) -> str:
        return f"unhex('{hexadecimal}')"

    def operand(self, value: str, old: DataType, new: DataType) -> str:
        return f"CAST({value} AS VARCHAR)" if {old.family, new.family} == {"float", "decimal"} else value

    def obstacles(self, change: Change) -> list[str]:
        if not isinstance(change, Widen | Convert):
            return []
        here = (
            f"database_name = current_database() AND lower(schema_name) = lower({self.literal(change.table.dataset)}) "
            f"AND lower(table_name) = lower({self.literal(change.table.name)})"
        )
        rows = self.query(
            f"SELECT 'index ' || index_name FROM duckdb_indexes() WHERE {here} UNION ALL "
            f"SELECT 'constraint ' || constraint_text FROM duckdb_constraints() WHERE {here} "
            "AND constraint_type <> 'NOT NULL' "
            f"AND list_contains(constraint_column_names, {self.literal(change.column)})"
        )
        return sorted(row[0] for row in rows)

    def check_constraints(self, ref: TableRef) -> list[tuple[str, str, list[str]]]:
        rows = self.query(
            "SELECT constraint_name, expression, list_distinct(constraint_column_names) FROM duckdb_constraints() "
            f"WHERE database_name = current_database() AND lower(schema_name) = lower({self.literal(ref.dataset)}) "
            f"AND lower(table_name) = lower({self.literal(ref.name)}) AND constraint_type = 'CHECK' ORDER BY 1"
        )
        return [(name, expression, columns) for name, expression, columns in rows]

    def run(self, step: Step) -> list[Outcome]:
        fill = step.changes[0]
        if not isinstance(fill, Backfill) or not fill.lookup:
            return super().run(step)
        # DuckDB counts a row once for each parent row that it joins.
        is_null = f"{self.quote(fill.column)} IS NULL"
        before = self.count(fill.table, is_null)
        super().run(step)
        after = self.count(fill.table, is_null)
        return [Outcome(rows=before - after, left_null=after)]

    def execute(self, sql: str) -> Outcome:
        rows = self.query(sql)
        return Outcome(rows=rows[0][0] if rows else 0)

    def cancel(self) -> None:
        super().cancel()
        self.connection.interrupt()
