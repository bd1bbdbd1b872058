"""SQL Server, through pyodbc."""

from collections.abc import Collection, Mapping
from datetime import datetime
from typing import ClassVar

from airflow_dlt_lineage.model.schema import Abilities, DataType, TableRef
from airflow_dlt_lineage.warehouses.dbapi import LOCK_TIMEOUT_MS, DbApiWarehouse


class SqlServer(DbApiWarehouse):
    abilities = Abilities(transactional_ddl=True, adds_required_to_empty=True)
    begin_sql = (f"SET LOCK_TIMEOUT {LOCK_TIMEOUT_MS}", "BEGIN TRANSACTION")
    exact_collation = " COLLATE Latin1_General_BIN2"
    default_scales: ClassVar[Mapping[str, int]] = {"decimal": 0, "numeric": 0}
    sql_types: ClassVar[Mapping[type, str]] = {str: "NVARCHAR(MAX)", int: "BIGINT", datetime: "DATETIME2"}

    def quote(self, name: str) -> str:
        return "[" + name.replace("]", "]]") + "]"

    def literal(self, text: str) -> str:
        return "N" + super().literal(text)

    @classmethod
    def parse_type(cls, sql: str) -> DataType:
        parsed = super().parse_type(sql)
        # Servers older than the json type keep JSON in nvarchar.
        return DataType(sql, "text") if parsed.family == "json" else parsed

    def columns_sql(self, dataset: str, tables: Collection[str]) -> str:
        # ALTER COLUMN resets whatever it does not restate, so the type is read with its length and collation.
        return f"""
            SELECT o.name, CASE o.type WHEN 'V' THEN 'view' ELSE 'table' END,
                   (SELECT SUM(a.used_pages) * 8192 FROM sys.partitions p
                    JOIN sys.allocation_units a ON a.container_id = p.partition_id WHERE p.object_id = o.object_id),
                   c.name,
                   CONCAT(t.name, CASE
                       WHEN t.name IN ('nvarchar', 'varchar', 'varbinary') AND c.max_length = -1 THEN '(max)'
                       WHEN t.name IN ('nvarchar', 'nchar') THEN CONCAT('(', c.max_length / 2, ')')
                       WHEN t.name IN ('varchar', 'char', 'varbinary', 'binary') THEN CONCAT('(', c.max_length, ')')
                       WHEN t.name IN ('decimal', 'numeric') THEN CONCAT('(', c.precision, ',', c.scale, ')')
                       WHEN t.name IN ('datetime2', 'datetimeoffset', 'time') THEN CONCAT('(', c.scale, ')')
                   END, ' COLLATE ' + c.collation_name),
                   c.is_nullable,
                   CASE WHEN c.default_object_id <> 0 OR c.is_identity = 1 OR c.is_computed = 1 THEN 1 ELSE 0 END
            FROM sys.objects o
            JOIN sys.columns c ON c.object_id = o.object_id
            JOIN sys.types t ON t.user_type_id = c.user_type_id
            WHERE o.schema_id = SCHEMA_ID({self.literal(dataset)}) AND o.type IN ('U', 'V')
            ORDER BY o.name, c.column_id"""

    def exists(self, source: str) -> bool:
        return bool(self.query(f"SELECT TOP 1 1 FROM {source}"))

    def add_columns(self, ref: TableRef, types: Mapping[str, str], unfinished: Collection[str] = ()) -> list[str]:
        columns = ", ".join(f"{self.quote(column)} {sql} NULL" for column, sql in types.items())
        return [f"ALTER TABLE {self.table(ref)} ADD {columns}"]

    def drop_not_null(self, ref: TableRef, types: Mapping[str, str]) -> list[str]:
        return [f"ALTER TABLE {self.table(ref)} ALTER COLUMN {self.quote(c)} {sql} NULL" for c, sql in types.items()]

    def look_up_nulls(self, ref: TableRef, column: str, link: str, other: TableRef, key: str, value: str) -> list[str]:
        column, link, key, value = map(self.quote, (column, link, key, value))
        # dlt's ids are case-sensitive, and the usual collations are not.
        return [
            f"UPDATE t SET {column} = p.{value} FROM {self.table(ref)} AS t JOIN {self.table(other)} AS p "
            f"ON t.{link} = p.{key}{self.exact_collation} WHERE t.{column} IS NULL AND p.{value} IS NOT NULL"
        ]

    def create_sql(self, ref: TableRef, definitions: str) -> str:
        return f"IF OBJECT_ID({self.literal(self.table(ref))}) IS NULL CREATE TABLE {self.table(ref)} ({definitions})"

    def cancel(self) -> None:
        super().cancel()
        self.cursor.cancel()
