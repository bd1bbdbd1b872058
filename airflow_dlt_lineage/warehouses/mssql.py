"""SQL Server, through pyodbc."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from datetime import datetime
from typing import Any, ClassVar

from airflow_dlt_lineage.model.changes import Change, Convert, Rename, Widen
from airflow_dlt_lineage.model.schema import Abilities, DataType, TableRef
from airflow_dlt_lineage.warehouses.base import in_utc
from airflow_dlt_lineage.warehouses.dbapi import LOCK_TIMEOUT_MS, DbApiWarehouse
from airflow_dlt_lineage.warehouses.transaction import Transaction
from airflow_dlt_lineage.warehouses.types import Types


class _Types(Types):
    def timestamp(self, like: DataType) -> str:
        return f"{'datetimeoffset' if like.zoned else 'datetime2'}({like.scale})"


class SqlServer(DbApiWarehouse, destination="mssql"):
    abilities = Abilities(transactional_ddl=True, adds_required_to_empty=True)
    exact_collation = " COLLATE Latin1_General_BIN2"
    #: Texts are written as N'…'. Compared with a VARCHAR key they would scan its index, and lock all of it.
    key_type = f"NVARCHAR(400){exact_collation}"
    now_sql = "SYSUTCDATETIME()"
    schemas_sql = "SELECT name FROM sys.schemas"
    types = _Types(
        bare={
            **dict.fromkeys(("decimal", "numeric"), (18, 0)),
            **dict.fromkeys(("datetime2", "datetimeoffset", "time"), (None, 7)),
            "datetime": (None, 2),
        },
        widest={"text": "nvarchar(max)", "float": "float", "decimal": "decimal(38,18)", "timestamp": "datetime2"},
    )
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

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """The driver's own: under MARS, the server rolls back one that SQL began, at the end of that batch."""
        self._send(f"SET LOCK_TIMEOUT {LOCK_TIMEOUT_MS}; SET XACT_ABORT ON")
        self.connection.autocommit = False
        try:
            yield
            self.connection.commit()
        except BaseException:
            with suppress(Exception):  # the connection may be gone
                self.connection.rollback()
            raise
        finally:
            with suppress(Exception):
                self.connection.autocommit = True

    def lock(self, ref: TableRef) -> None:
        self.query(f"SELECT TOP 1 1 FROM {self.table(ref)} WITH (TABLOCKX, HOLDLOCK)")

    def value(self, value: str | int | datetime | None, transaction: Transaction | None = None) -> str:
        if isinstance(value, datetime):
            return f"CAST('{in_utc(value):%Y-%m-%dT%H:%M:%S.%f}' AS DATETIME2)"
        return super().value(value)

    def create_private_schema(self, name: str) -> list[str]:
        """``db_datareader`` could read it. A denial does not bind the schema's owner."""
        return [*super().create_private_schema(name), f"DENY SELECT ON SCHEMA::{self.quote(name)} TO public"]

    def drop_schema(self, name: str) -> list[str]:
        tables = self.query(f"SELECT name FROM sys.tables WHERE schema_id = SCHEMA_ID({self.literal(name)})")
        drops = (f"DROP TABLE IF EXISTS {self.table(TableRef(name, table))}" for (table,) in tables)
        return [*drops, f"DROP SCHEMA IF EXISTS {self.quote(name)}"]

    def exists(self, source: str) -> bool:
        return bool(self.query(f"SELECT TOP 1 1 FROM {source}"))

    def first_row(self, select: str) -> list[Sequence[Any]]:
        return self.query(f"SELECT TOP 1 * FROM ({select}) AS q")

    def length(self, text: str) -> str:
        return f"DATALENGTH({text}) / 2"  # LEN leaves out trailing spaces

    def check_constraints(self, ref: TableRef) -> list[tuple[str, str, list[str]]]:
        table = f"OBJECT_ID({self.literal(self.table(ref))})"
        names = [name for (name,) in self.query(f"SELECT name FROM sys.columns WHERE object_id = {table}")]
        sql = f"SELECT name, definition FROM sys.check_constraints WHERE parent_object_id = {table} AND is_disabled = 0"
        return [(name, text, [n for n in names if self.quote(n) in text]) for name, text in self.query(sql)]

    def restricts_readers(self, ref: TableRef) -> bool:
        table = f"OBJECT_ID({self.literal(self.table(ref))})"
        sources = (
            f"sys.masked_columns WHERE object_id = {table} AND is_masked = 1",
            f"sys.security_predicates WHERE target_object_id = {table}",
            f"sys.database_permissions WHERE class = 1 AND major_id = {table} AND state = 'D'",
        )
        return any(map(self.exists, sources))

    def add_columns(self, ref: TableRef, types: Mapping[str, str], unfinished: Collection[str] = ()) -> list[str]:
        columns = ", ".join(f"{self.quote(column)} {sql} NULL" for column, sql in types.items())
        return [f"ALTER TABLE {self.table(ref)} ADD {columns}"]

    def drop_not_null(self, ref: TableRef, types: Mapping[str, str]) -> list[str]:
        return [s for name, sql in types.items() for s in self.set_type(ref, name, self.parse_type(sql), nullable=True)]

    def set_type(self, ref: TableRef, column: str, new: DataType, *, nullable: bool) -> list[str]:
        """ALTER COLUMN resets the collation, nullability and SPARSE that it does not restate, and may drop a mask."""
        collation, is_sparse, mask = self._extras(ref, column)
        alter = f"ALTER TABLE {self.table(ref)} ALTER COLUMN {self.quote(column)}"
        collate = f" COLLATE {collation}" if collation and new.family == "text" else ""
        nulls = "NULL" if nullable else "NOT NULL"
        statements = [f"{alter} {self.cast_type(new)}{collate} {nulls}{' SPARSE' * is_sparse}"]
        if mask:
            is_masked = f"SELECT 1 FROM sys.masked_columns c WHERE {self._is_column(ref, column)} AND c.is_masked = 1"
            function = super().literal(mask)
            statements.append(f"IF NOT EXISTS ({is_masked}) {alter} ADD MASKED WITH (FUNCTION = {function})")
        return statements

    def obstacles(self, change: Change) -> list[str]:
        """A user without UNMASK reads masked values, and would store or check those."""
        read = change.source if isinstance(change, Rename) else change.column if isinstance(change, Convert) else None
        found = [f"the mask on {read}"] if read and self._extras(change.table, read)[2] else []
        if isinstance(change, Widen | Convert):
            column = self._is_column(change.table, change.column)
            sql = (
                "SELECT CONCAT('schema-bound ', OBJECT_NAME(d.referencing_id)) FROM sys.columns c "
                "JOIN sys.sql_expression_dependencies d ON d.referenced_id = c.object_id "
                "AND d.referenced_minor_id = c.column_id "
                f"JOIN sys.views v ON v.object_id = d.referencing_id WHERE {column}"
            )
            only_longer = isinstance(change, Widen) and change.new.family in ("text", "binary") and change.new.size
            if not only_longer:
                sql += (
                    " UNION SELECT CONCAT('index ', i.name) FROM sys.columns c JOIN sys.index_columns k "
                    "ON k.object_id = c.object_id AND k.column_id = c.column_id JOIN sys.indexes i "
                    f"ON i.object_id = k.object_id AND i.index_id = k.index_id WHERE {column} AND i.type <> 5"
                )
            found += [row[0] for row in self.query(sql)]
        return found

    def _extras(self, ref: TableRef, column: str) -> tuple[str | None, bool, str | None]:
        rows = self.query(
            "SELECT c.collation_name, c.is_sparse, m.masking_function FROM sys.columns c "
            "LEFT JOIN sys.masked_columns m ON m.object_id = c.object_id AND m.column_id = c.column_id "
            f"WHERE {self._is_column(ref, column)}"
        )
        return (rows[0][0], bool(rows[0][1]), rows[0][2]) if rows else (None, False, None)

    def _is_column(self, ref: TableRef, column: str) -> str:
        return f"c.object_id = OBJECT_ID({self.literal(self.table(ref))}) AND c.name = {self.literal(column)}"

    def cast_type(self, kind: DataType) -> str:
        return kind.sql.partition(" COLLATE ")[0]

    def casts_as_loaded(self, value: str, old: DataType, new: DataType) -> list[str]:
        """ALTER COLUMN takes no expression, so a float is converted only where the plain cast is right."""
        if old.family != "float" or new.family not in ("decimal", "text"):
            return []
        text = f"CAST({self.try_cast(value, old, new)} AS varchar(50))"
        if new.family == "text":
            return [f"{text} LIKE '%.%'", f"{text} NOT LIKE '%e%'"]
        # No two numbers of so few digits are the same float, so one that survives is its shortest spelling.
        digits = f"LEN(LTRIM(REPLACE(REPLACE(REPLACE({text}, '-', ''), '.', ''), '0', ' ')))"
        return [f"{digits} <= {6 if old.size == 32 else 15}"]

    def fits(self, value: str, kind: DataType) -> list[str]:
        """As text, a float keeps six digits and a datetime its minutes. The comparison casts that text back."""
        return super().fits(value, kind) + [f"{self.stored(value, kind)} = {value}"] * (kind.family == "text")

    def binary(self, hexadecimal: str) -> str:
        return f"0x{hexadecimal}"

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
