"""PostgreSQL, through psycopg2."""

from collections.abc import Collection

from airflow_dlt_lineage.model.schema import Abilities
from airflow_dlt_lineage.warehouses.dbapi import LOCK_TIMEOUT_MS, DbApiWarehouse


class Postgres(DbApiWarehouse):
    abilities = Abilities(transactional_ddl=True, adds_required_to_empty=True)
    begin_sql = ("BEGIN", f"SET LOCAL lock_timeout = {LOCK_TIMEOUT_MS}")
    placeholder = "%s"

    def fold(self, name: str) -> str:
        return name

    def literal(self, text: str) -> str:
        return "E" + super().literal(text.replace("\\", "\\\\"))

    def is_unfilled(self, column: str) -> str:
        # A new column has no statistics. For IS NULL the server then expects 0.5% of the rows, and hashes this table.
        return f"num_nulls({column}) <> 0"

    def columns_sql(self, dataset: str, tables: Collection[str]) -> str:
        return f"""
            SELECT c.relname,
                   CASE c.relkind WHEN 'v' THEN 'view' WHEN 'm' THEN 'materialized view'
                                  WHEN 'f' THEN 'foreign table' ELSE 'table' END,
                   c.size,
                   a.attname, format_type(a.atttypid, a.atttypmod), NOT a.attnotnull,
                   a.atthasdef OR a.attidentity <> ''
            FROM (SELECT oid, relname, relkind, pg_relation_size(oid) AS size FROM pg_class
                  WHERE relnamespace = (SELECT oid FROM pg_namespace WHERE nspname = {self.literal(dataset)})
                    AND relname IN ({", ".join(map(self.literal, tables))})
                    AND relkind IN ('r', 'p', 'v', 'm', 'f') OFFSET 0) c
            JOIN pg_attribute a ON a.attrelid = c.oid AND a.attnum > 0 AND NOT a.attisdropped
            ORDER BY c.relname, a.attnum"""

    def cancel(self) -> None:
        super().cancel()
        self.connection.cancel()
