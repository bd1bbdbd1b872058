"""A multi-statement transaction: what it reads, what it blocks, and its commit."""

from dataclasses import replace
from datetime import UTC, datetime

import pyarrow as pa

from .. import rows
from ..catalog import Catalog, Ref, Table, new_version
from ..errors import ApiError, invalid_query
from ..fields import by_name


class Queued(Exception):
    """DML outside a transaction has to wait for one that updated or deleted rows of its table."""


class Transaction:
    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog
        self.started = datetime.now(UTC)
        self._snapshot = {key: dict(dataset.tables) for key, dataset in catalog.datasets.items()}
        #: The tables as this transaction has made them. No other client sees them.
        self._changed: dict[Ref, Table] = {}

    def find(self, ref: Ref, location: str | None) -> Table | None:
        self._catalog.dataset(ref.project, ref.dataset, location)
        table = self._at_start(ref)
        return table and self._changed.get(table.ref, table)

    def _at_start(self, ref: Ref) -> Table | None:
        key = self._catalog.dataset(ref.project, ref.dataset).key(ref.table)
        return self._snapshot.get((ref.project, ref.dataset), {}).get(key)

    def check_rivals(self, table: Table) -> None:
        """Fails if another writer has updated or deleted rows of the table since the start, committed or not."""
        start = self._at_start(table.ref)
        rival = self._catalog.mutating.get(table.ref, self) is not self
        if rival or start is None or start.version != self._catalog.get(table.ref).version:
            raise _aborted(table.ref)

    def save(self, table: Table) -> None:
        limit = self._catalog.switches.max_tables_per_transaction
        if table.ref not in self._changed and len(self._changed) >= limit:
            raise ApiError(
                400,
                "resourcesExceeded",
                f"Resources exceeded during query execution: A transaction can modify at most {limit} tables",
            )
        self._changed[table.ref] = table
        if (start := self._at_start(table.ref)) and start.version != table.version:
            self._catalog.mutating[table.ref] = self

    def commit(self) -> None:
        for table in [self._on_top_of_others(table) for table in self._changed.values()]:
            self._catalog.put(table, dml=True)

    def _on_top_of_others(self, mine: Table) -> Table:
        """The live table with this transaction's rows. Within one version a table only grows at its end."""
        start, live = self._at_start(mine.ref), self._catalog.get(mine.ref)
        assert start is not None
        columns = by_name(live.fields)
        if any(columns.get(name, {}).get("type") != field["type"] for name, field in by_name(mine.fields).items()):
            raise _aborted(mine.ref)
        data, known = rows.conform(mine.data, live.fields), len(start.data)
        if mine.version == start.version:
            return replace(live, data=pa.concat_tables([live.data, data.slice(known)]))
        self.check_rivals(mine)
        return replace(live, data=pa.concat_tables([data, live.data.slice(known)]), version=new_version())

    def end(self) -> None:
        self._catalog.mutating = {ref: other for ref, other in self._catalog.mutating.items() if other is not self}


def _aborted(ref: Ref) -> ApiError:
    return invalid_query(f"Transaction is aborted due to concurrent update against table {ref}")
