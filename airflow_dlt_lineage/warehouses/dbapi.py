"""What warehouses behind a DB-API connection have in common."""

from abc import abstractmethod
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from datetime import datetime
from itertools import groupby
from typing import Any, ClassVar

from airflow_dlt_lineage.model.schema import LiveColumn, LiveTable, TableRef
from airflow_dlt_lineage.warehouses.base import FEW_TABLES, Cancelled, Outcome, Warehouse
from airflow_dlt_lineage.warehouses.stages import SchemaStages, Stages
from airflow_dlt_lineage.warehouses.transaction import GuardFailed, Transaction

#: An ALTER that waits for its lock makes every later reader wait too, so it gives up soon and tries again.
LOCK_TIMEOUT_MS = 2000

_PROBES_A_QUERY = 200


class DbApiWarehouse(Warehouse):
    """The connection must be in autocommit mode."""

    begin_sql: ClassVar[tuple[str, ...]] = ("BEGIN",)
    sql_types: ClassVar[Mapping[type, str]] = {str: "TEXT", int: "BIGINT", datetime: "TIMESTAMP WITH TIME ZONE"}
    placeholder: ClassVar[str] = "?"
    schemas_sql: ClassVar[str]

    def __init__(self, connection: Any, max_bytes: int | None = None) -> None:
        super().__init__(connection)
        self.cursor = self.open_cursor()

    def open_cursor(self) -> Any:
        return self.connection.cursor()

    @abstractmethod
    def columns_sql(self, dataset: str, tables: Collection[str]) -> str:
        """Rows of (table, kind, bytes, column, type, nullable, has default), ordered by table and position.

        Rows of other tables than those named are ignored.
        """

    def quote(self, name: str) -> str:
        return '"' + name.replace('"', '""') + '"'

    def literal(self, text: str) -> str:
        return "'" + text.replace("'", "''") + "'"

    def fold(self, name: str) -> str:
        """Two table names are the same if they fold alike."""
        return name.casefold()

    def query(self, sql: str) -> list[Sequence[Any]]:
        self._send(sql)
        return list(self.cursor.fetchall())

    def execute(self, sql: str) -> Outcome:
        self._send(sql)
        return Outcome(rows=max(self.cursor.rowcount, 0))

    def _send(self, sql: str) -> None:
        if self.cancelled.is_set():
            raise Cancelled
        self.cursor.execute(sql)

    @contextmanager
    def transaction(self) -> Iterator[None]:
        try:
            for sql in self.begin_sql:
                self._send(sql)
            yield
            self._send("COMMIT")
        except BaseException:
            with suppress(Exception):  # the server may have rolled back already
                self.cursor.execute("ROLLBACK")
            raise

    def commit(self, transaction: Transaction) -> Outcome:
        with self.transaction():
            if transaction.guard and self.execute(transaction.guard).rows != 1:
                raise GuardFailed
            for ref in sorted(transaction.locks):  # in one order, so that two writers never wait for each other
                self.lock(ref)
            for sql, transaction.failed_table in transaction.statements:  # noqa: B020
                self._send(sql)
            transaction.failed_table = None
        return Outcome()

    def stages(self, beside: TableRef, staging_dataset: str, owner: str) -> Stages:
        return SchemaStages(self, beside, owner)

    def create_private_schema(self, name: str) -> list[str]:
        return [f"CREATE SCHEMA {self.quote(name)}"]

    def create_private_table(self, ref: TableRef, definitions: str) -> list[str]:
        return [self.create_sql(ref, definitions)]

    def stage_column(self, column: LiveColumn) -> str:
        return f"{self.quote(column.name)} {column.type.sql} NULL"

    def drop_schema(self, name: str) -> list[str]:
        return [f"DROP SCHEMA IF EXISTS {self.quote(name)} CASCADE"]

    def create_own_table(
        self, ref: TableRef, columns: Mapping[str, type], indexes: Sequence[Sequence[str]] = (), *, unique: bool = False
    ) -> None:
        keys = {name for index in indexes for name in index if columns[name] is str}
        definitions = [
            f"{self.quote(n)} {self.key_type if n in keys else self.sql_types[t]}" for n, t in columns.items()
        ]
        listed = [", ".join(map(self.quote, index)) for index in indexes]
        definitions += [f"PRIMARY KEY ({listed.pop(0)})"] if unique else []
        try:
            with self.transaction():
                self.execute(f"CREATE TABLE {self.table(ref)} ({', '.join(definitions)})")
                for number, names in enumerate(listed if self.abilities.needs_indexes else (), 1):
                    self.execute(f"CREATE INDEX {self.quote(f'{ref.name}_{number}')} ON {self.table(ref)} ({names})")
        except Exception:
            if not self.describe([ref]):  # otherwise another run was making it too
                raise

    def inspect(self, refs: Iterable[TableRef]) -> dict[TableRef, LiveTable]:
        return self._read(set(refs), is_outline=False)

    def describe(self, refs: Iterable[TableRef]) -> dict[TableRef, LiveTable]:
        return self._read(set(refs), is_outline=True)

    def outline(self, refs: Iterable[TableRef]) -> dict[TableRef, LiveTable]:
        unique = set(refs)
        return self._read(unique, is_outline=len(unique) > FEW_TABLES)

    def _read(self, refs: set[TableRef], *, is_outline: bool) -> dict[TableRef, LiveTable]:
        found: dict[TableRef, list[Sequence[Any]]] = {}
        for dataset, group in groupby(sorted(refs), lambda ref: ref.dataset):
            wanted = {self.fold(ref.name): ref for ref in group}
            for row in self.query(self.columns_sql(dataset, [ref.name for ref in wanted.values()])):
                if ref := wanted.get(self.fold(row[0])):
                    found.setdefault(ref, []).append(row)
        tables = [ref for ref, rows in found.items() if rows[0][1] == "table"]
        filled = set(tables) if is_outline else self._with_rows(tables)
        return {
            ref: LiveTable(
                ref,
                tuple(map(self.column_of, rows)),
                has_rows=ref in filled,
                size_bytes=int(rows[0][2] or 0),
                kind=rows[0][1],
                is_outline=is_outline,
            )
            for ref, rows in found.items()
        }

    def column_of(self, row: Sequence[Any]) -> LiveColumn:
        """From a row of ``columns_sql``."""
        return LiveColumn(row[3], self.parse_type(row[4]), bool(row[5]), has_default=bool(row[6]))

    def _with_rows(self, refs: list[TableRef]) -> set[TableRef]:
        probes = [f"SELECT {i} WHERE EXISTS (SELECT 1 FROM {self.table(ref)})" for i, ref in enumerate(refs)]
        batches = (probes[i : i + _PROBES_A_QUERY] for i in range(0, len(probes), _PROBES_A_QUERY))
        return {refs[row[0]] for batch in batches for row in self.query(" UNION ALL ".join(batch))}

    def append_rows(self, ref: TableRef, columns: Mapping[str, type], rows: Sequence[Mapping[str, Any]]) -> None:
        self.execute(self.create_table(ref, columns))
        names, slots = ", ".join(map(self.quote, columns)), ", ".join([self.placeholder] * len(columns))
        insert = f"INSERT INTO {self.table(ref)} ({names}) VALUES ({slots})"
        self.cursor.executemany(insert, [[row[name] for name in columns] for row in rows])
