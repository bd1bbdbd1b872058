"""PostgreSQL, through psycopg2."""

from collections.abc import Collection, Mapping, Sequence

from airflow_dlt_lineage.model.changes import Change, Convert, Fill, Rename, Widen
from airflow_dlt_lineage.model.schema import Abilities, DataType, TableRef
from airflow_dlt_lineage.warehouses.alter_using import AltersUsing
from airflow_dlt_lineage.warehouses.dbapi import LOCK_TIMEOUT_MS
from airflow_dlt_lineage.warehouses.types import WHOLE_NUMBER, Types


class Postgres(AltersUsing, destination="postgres"):
    abilities = Abilities(transactional_ddl=True, adds_required_to_empty=True)
    types = Types(max_decimal_digits=1000)
    # The server ends the transaction of a frozen worker, which would otherwise hold its locks for good.
    begin_sql = (
        f"BEGIN; SET LOCAL lock_timeout = {LOCK_TIMEOUT_MS}; SET LOCAL idle_in_transaction_session_timeout = '2min'",
    )
    now_sql = "clock_timestamp()"
    schemas_sql = "SELECT nspname FROM pg_namespace"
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

    def create_private_table(self, ref: TableRef, definitions: str) -> list[str]:
        """With no policy, only its owner sees rows, whatever default privileges or ``pg_read_all_data`` grant."""
        return [f"{self.create_sql(ref, definitions)}; ALTER TABLE {self.table(ref)} ENABLE ROW LEVEL SECURITY"]

    def create_private(self, ref: TableRef, columns: Mapping[str, type]) -> None:
        if not self.describe([ref]):
            definitions = ", ".join(f"{self.quote(name)} {self.sql_types[kind]}" for name, kind in columns.items())
            self.alter_if(None, self.create_private_table(ref, definitions))

    def check_constraints(self, ref: TableRef) -> list[tuple[str, str, list[str]]]:
        rows = self.query(
            "SELECT conname, pg_get_expr(conbin, conrelid), ARRAY(SELECT CAST(attname AS text) FROM pg_attribute "
            "WHERE attrelid = conrelid AND attnum = ANY(conkey)) FROM pg_constraint "
            f"WHERE contype = 'c' AND conrelid = to_regclass({self.literal(self.table(ref))}) ORDER BY 1"
        )
        return [(name, expression, columns) for name, expression, columns in rows]

    def empty(self, refs: Sequence[TableRef]) -> list[str]:
        """TRUNCATE makes readers wait, and shows an older snapshot no rows at all.

        It is kept for tables where DELETE would do more or less: with a trigger, a foreign key or a row policy.
        """
        names = ", ".join(f"to_regclass({self.literal(self.table(ref))})" for ref in refs)
        if self.exists(f"pg_class WHERE oid IN ({names}) AND (relhastriggers OR relrowsecurity OR relhasrules)"):
            return [f"TRUNCATE TABLE {', '.join(map(self.table, refs))}"]
        return [f"DELETE FROM {self.table(ref)}" for ref in refs]

    def comparable(self, value: str, kind: DataType) -> str:
        return f"CAST({value} AS jsonb)" if kind.family == "json" else value

    def binary(self, hexadecimal: str) -> str:
        return f"decode('{hexadecimal}', 'hex')"

    def operand(self, value: str, old: DataType, new: DataType) -> str:
        if (old.family, new.family) == ("float", "text"):
            whole, with_point = map(self.literal, WHOLE_NUMBER)
            return f"regexp_replace(CAST({value} AS text), {whole}, {with_point})"
        if (old.family, new.family) != ("float", "decimal"):
            return value
        # A plain cast keeps 15 digits. Text has all of them, but not the fewest for some large numbers, such as 1e23.
        limit = 2 ** (24 if old.size == 32 else 53)
        return (
            f"CASE WHEN {value} BETWEEN -{limit} AND {limit} THEN CAST(CAST({value} AS text) AS numeric) "
            f"ELSE CAST({value} AS numeric) END"
        )

    def casts_as_loaded(self, value: str, old: DataType, new: DataType) -> list[str]:
        if (old.family, new.family) != ("float", "text"):
            return []
        return [f"abs({value}) < 1e{6 if old.size == 32 else 15}"]  # from there on it is written with an exponent

    def try_cast(self, value: str, old: DataType, new: DataType) -> str:
        """There is no such cast before version 16. Numbers are tested first; another bad value is an error."""
        cast = self.cast(value, old, new)
        if new.family in ("integer", "decimal") and new.size is not None:
            limit = 2 ** (new.size - 1) if new.family == "integer" else 10**new.size
            cast = f"CASE WHEN abs(round(CAST({value} AS numeric), {new.scale or 0})) < {limit} THEN {cast} END"
        if old.family == "text" and new.family in ("integer", "decimal", "float"):
            pattern = "^-?[0-9]+$" if new.family == "integer" else "^-?[0-9]+([.][0-9]+)?(e[-+]?[0-9]{1,2})?$"
            cast = f"CASE WHEN {value} ~ '{pattern}' THEN {cast} END"
        return cast

    def restated(self, ref: TableRef, column: str, new: DataType) -> str:
        if new.family != "text":
            return new.sql
        own = self.query(
            "SELECT CAST(CAST(a.attcollation AS regcollation) AS text) FROM pg_attribute a JOIN pg_type t "
            f"ON t.oid = a.atttypid WHERE {self._is_column(ref, column)} AND a.attcollation <> t.typcollation"
        )
        return f"{new.sql} COLLATE {own[0][0]}" if own else new.sql

    def obstacles(self, change: Change) -> list[str]:
        found = []
        if isinstance(change, Convert | Fill | Rename):  # rows that we cannot see would be left out
            sql = f"SELECT 'row-level security' WHERE row_security_active({self.literal(self.table(change.table))})"
            found += self.query(sql)
        if isinstance(change, Widen | Convert):
            found += self.query(f"""
                SELECT COALESCE(pg_describe_object(CAST('pg_class' AS regclass), r.ev_class, 0),
                                pg_describe_object(d.classid, d.objid, d.objsubid))
                FROM pg_attribute a
                JOIN pg_depend d ON d.refclassid = CAST('pg_class' AS regclass)
                 AND d.refobjid = a.attrelid AND d.refobjsubid = a.attnum
                LEFT JOIN pg_rewrite r ON d.classid = CAST('pg_rewrite' AS regclass) AND r.oid = d.objid
                WHERE {self._is_column(change.table, change.column)} AND d.deptype = 'n'
                  AND CAST(CAST(d.classid AS regclass) AS text) <> 'pg_constraint'""")
        return sorted({row[0] for row in found})

    def lock(self, ref: TableRef) -> None:
        self.execute(f"LOCK TABLE {self.table(ref)} IN SHARE ROW EXCLUSIVE MODE")

    def _is_column(self, ref: TableRef, column: str) -> str:
        return f"a.attrelid = to_regclass({self.literal(self.table(ref))}) AND a.attname = {self.literal(column)}"

    def cancel(self) -> None:
        super().cancel()
        self.connection.cancel()
