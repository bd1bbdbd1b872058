"""Writes a staged batch to the users' tables, with dlt's state, its ``_dlt_loads`` row and the records of the run."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import partial
from typing import Any

from airflow_dlt_lineage.errors import UnhealableError
from airflow_dlt_lineage.loading.context import RunContext
from airflow_dlt_lineage.loading.dlt_tables import DltTables
from airflow_dlt_lineage.loading.packages import Package
from airflow_dlt_lineage.loading.publish import dlt_rows, state
from airflow_dlt_lineage.loading.publish.ddl import Ddl
from airflow_dlt_lineage.loading.publish.refresh import keeps_its_shape, wait_for_drops
from airflow_dlt_lineage.loading.publish.writes import Writes
from airflow_dlt_lineage.loading.restore.state import PublishedState
from airflow_dlt_lineage.loading.target import create_dataset
from airflow_dlt_lineage.loading.waiting import WaitingBatch
from airflow_dlt_lineage.model.refusal import Refusal
from airflow_dlt_lineage.model.schema import TableRef
from airflow_dlt_lineage.runs import partial_rows
from airflow_dlt_lineage.runs.batch import Resource
from airflow_dlt_lineage.runs.run_record import (
    LATEST_INTERVAL,
    REFRESHES,
    RELOADED_RANGES,
    SKIPPED,
    Event,
    RunRecord,
    about_resource,
)
from airflow_dlt_lineage.warehouses.transaction import Transaction


@dataclass
class _TableStatements:
    """All that is done to one root table and its nested tables. No transaction has only some of it."""

    package: Package
    root: str
    sql: list[str]
    changed_tables: int
    locks: set[TableRef]


@dataclass
class Commit:
    """One attempt. Where a warehouse limits a transaction, whole tables go first and the records come with the last."""

    run: RunContext
    waiting: WaitingBatch
    packages: Sequence[Package]
    resources: list[Resource]
    published: PublishedState
    #: The run has nothing more to publish after this.
    completes_run: bool
    #: The one that was sent last.
    transaction: Transaction = field(default_factory=Transaction)
    records: list[RunRecord] = field(default_factory=list)
    bytes_billed: int = 0
    #: Tables that a refresh has emptied before the transaction that fills them.
    emptied: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        self._warehouse, self._batch = self.run.warehouse, self.waiting.batch
        for package in self.packages:  # with a dataset for each source; the checks may put rejected rows there
            is_elsewhere = package.ref("_").dataset != self.run.records.ref.dataset
            if is_elsewhere and not DltTables(self._warehouse, package.client).version_times():
                with package.client_of(package.schema) as client:
                    create_dataset(client)
        self.writes = Writes(self.run, self.waiting, self.packages, self.resources)
        self.ddl = Ddl(self._warehouse, self.writes.live)
        self._stored = {p.load_id: DltTables(self._warehouse, p.client).version_times() for p in self.packages}
        self._emptied_instead: dict[tuple[str, str], list[TableRef]] = {}
        for package in self.packages:
            self._plan_ddl(package)

    def send(self) -> PublishedState:
        """Raises ``GuardFailed`` if another run has moved the head."""
        warehouse = self._warehouse
        tables = [found for package in self.packages for found in self._tables_of(package)]
        *earlier, last = self._in_transactions(tables)
        if not warehouse.abilities.transactional_ddl and self.ddl.dropped:
            self._empty_before_dropping()
            self.emptied = tuple(map(str, self.ddl.dropped))
        ending = Transaction()
        stored = self._add_dlt_rows(ending)
        if not warehouse.abilities.transactional_ddl:
            self._alter_beforehand()
        for group in earlier:
            self._commit(self._transaction_of(group), [r for found in group for r in self._written(found)])
        transaction = self._transaction_of(last)
        if warehouse.abilities.transactional_ddl:
            transaction.statements[:0] = [(sql, None) for sql in self.ddl.statements]
        transaction.statements += ending.statements
        transaction.parameters = ending.parameters
        self.records = [record for resource in self.resources for record in self._records_of(resource)]
        event = Event.PUBLISHED if self.completes_run else Event.PUBLISHED_IN_PART
        self.records = [replace(record, event=event.value) for record in self.records] or [self._record(event)]
        self._commit(transaction, self.records, schemas=self._schemas(), notes=self._notes())
        return stored

    def unused_tables(self) -> list[TableRef]:
        """Those that a refresh has emptied in the transaction, and can only drop after it."""
        used = {ref for package in self.packages for chain in package.chains.values() for ref in chain.refs}
        return [ref for refs in self._emptied_instead.values() for ref in refs if ref not in used]

    def _plan_ddl(self, package: Package) -> None:
        warehouse, live = self._warehouse, self.writes.live
        for root, tables in package.dropped.items():
            refs = [package.ref(table["name"]) for table in reversed(tables)]
            refs += [ref for ref in (package.chains[root].refs if root in package.chains else ()) if ref not in refs]
            if warehouse.abilities.transactional_ddl:
                self.ddl.drop(refs)
                continue
            if self.writes.written or keeps_its_shape(warehouse, package, root, live):
                self._emptied_instead[package.load_id, root] = [ref for ref in refs if ref in live]
            else:
                self.ddl.drop(refs)
        is_refresh = package.dropped or package.truncated or package.emptied_in_part
        if is_refresh or package.schema.stored_version_hash not in self._stored[package.load_id]:
            self.ddl.update_package(package, package.with_files)
        for write in self.writes.of(package):
            if not write.chain.autodetected and (write.chain.root.has_jobs or write.chain.root.ref in live):
                self.ddl.add_load_id(write)

    def _tables_of(self, package: Package) -> Iterator[_TableStatements]:
        warehouse, live = self._warehouse, self.writes.live
        writes = {write.root: write for write in self.writes.of(package)}
        for root in sorted({*writes, *package.dropped, *package.truncated, *package.emptied_in_part}):
            write, ref = writes.get(root), package.ref(root)
            if ref.name in self.writes.written or (write and write.is_skipped):
                continue
            emptied = self._emptied_instead.get((package.load_id, root), [])
            if root in package.truncated:
                listed = [package.ref(table["name"]) for table in package.truncated[root]]
                emptied = [r for r in dict.fromkeys([*listed, *(write.chain.refs if write else ())]) if r in live][::-1]
            removing = warehouse.empty(emptied) if emptied else self.writes.removing_own_rows(package, root)
            sql = [*removing, *(write.statements() if write else ())]
            # Two merges that do not wait for each other both insert a new key.
            only_appends = write and write.resource.write == "append" and not write.first and not removing
            # A table that the transaction itself creates needs no lock.
            locks = set() if only_appends or (ref not in live and warehouse.abilities.transactional_ddl) else {ref}
            changed = len(removing) + len(locks) + (write.changed_tables if write else 0)
            yield _TableStatements(package, root, sql, changed, locks)

    def _in_transactions(self, tables: list[_TableStatements]) -> list[list[_TableStatements]]:
        abilities = self._warehouse.abilities
        if not (abilities.max_transaction_tables and abilities.max_transaction_length):
            return [tables]
        # The head, the records, and dlt's three tables in each dataset.
        room = (
            abilities.max_transaction_tables
            - 2
            - 3 * len({p.ref("_").dataset for p in self.packages} | {self.run.records.ref.dataset})
        )
        groups: list[list[_TableStatements]] = [[]]
        for table in tables:
            if table.changed_tables > room:
                raise UnhealableError(_too_many_nested(table, room))
            together = [*groups[-1], table]
            length = sum(len(sql) + 2 for each in together for sql in each.sql)
            is_full = (
                sum(each.changed_tables for each in together) > room or length > abilities.max_transaction_length // 2
            )
            groups += [[]] if is_full and groups[-1] else []
            groups[-1].append(table)
        return groups

    def _transaction_of(self, tables: Sequence[_TableStatements]) -> Transaction:
        transaction = Transaction(locks={ref for table in tables for ref in table.locks})
        for table in tables:
            transaction.add(table.sql, table.root)
        return transaction

    def _add_dlt_rows(self, transaction: Transaction) -> PublishedState:
        run, carrier = self.run, None
        for package in self.packages:
            if package.dropped or package.schema.stored_version_hash not in self._stored[package.load_id]:
                dlt_rows.add_schema(self._warehouse, transaction, package.client, as_only_one=bool(package.dropped))
            dlt_rows.add_load(
                self._warehouse, transaction, package.client, load_id := self.writes.load_ids[package.load_id]
            )
            if package.ref(package.schema.loads_table_name) == DltTables(self._warehouse, run.target.client).loads:
                carrier = max(carrier or "", load_id)
        after = state.state_after(self.waiting, self.resources, self.published)
        return state.store_state(run, transaction, after, self.published, self.ddl, carrier)

    def _empty_before_dropping(self) -> None:
        """Rows and cursors go together, so the dataset is sound if the tables are dropped and the rest never comes."""
        warehouse, names = self._warehouse, {ref.name for ref in self.ddl.dropped}
        resources = [r for r in self.resources if any(self._package_of(r).ref(t).name in names for t in r.tables)]
        records = [self._record(Event.EMPTIED, source=r.source, resource=r.name) for r in resources]
        limit = warehouse.abilities.max_transaction_tables
        room = limit - 5 if limit else len(self.ddl.dropped)
        for start in range(0, len(self.ddl.dropped), room):
            self.transaction = Transaction()
            self.transaction.add(warehouse.empty(self.ddl.dropped[start : start + room]))
            if start + room < len(self.ddl.dropped) or not self.published.state:
                self._commit(self.transaction, records)
            else:
                cleared = state.with_parts(self.published, dict.fromkeys(p for r in resources for p in r.cursor_parts))
                self.published = state.publish_state(self.run, cleared, self.published, records, self.transaction)

    def _alter_beforehand(self) -> None:
        warehouse, healer = self._warehouse, self.run.repairs.healer
        if self.ddl.dropped:
            wait_for_drops(self.run)
        guard = self.run.records.is_head_sql if self.ddl.dropped else None
        healer.interruptibly(partial(warehouse.alter_if, guard, self.ddl.statements))
        for write in (w for w in self.writes.all if w.chain.autodetected and not w.is_skipped):
            from airflow_dlt_lineage.loading.publish.bigquery_tables import extend_autodetected

            healer.with_retries(partial(extend_autodetected, warehouse, write))  # type: ignore[arg-type]

    def _commit(self, transaction: Transaction, records: Sequence[RunRecord], **head: Any) -> None:
        self.transaction = transaction
        self.bytes_billed += self.run.records.commit(
            transaction, records, self.run.repairs.healer.interruptibly, **head
        ).bytes_billed

    def _package_of(self, resource: Resource) -> Package:
        return next((package for package in self.packages if package.schema.name == resource.source), self.packages[0])

    def _record(self, event: Event, **values: Any) -> RunRecord:
        return RunRecord.of(event, self._batch.owner, self.run.attempt, batch_id=self._batch.id, **values)

    def _written(self, table: _TableStatements) -> Iterator[RunRecord]:
        resource = next(r for r in self.resources if table.root in r.tables and self._package_of(r) is table.package)
        name = table.package.ref(table.root).name
        return (replace(r, event=Event.WRITTEN.value) for r in self._records_of(resource) if r.table_name == name)

    def _records_of(self, resource: Resource) -> Iterator[RunRecord]:
        batch, package = self._batch, self._package_of(resource)
        [load] = (load for load in batch.loads if load.id == package.load_id)
        writes = {write.root: write for write in self.writes.of(package)}
        about = about_resource(resource, batch.state_start, batch.state_after)
        about |= {
            "load_id": self.writes.load_ids[load.id],
            "write_disposition": resource.write,
            "refresh": batch.refresh,
        }
        if not resource.tables:
            yield self._record(Event.PUBLISHED, row_count=0, **about)
        for root in resource.tables:
            write = writes.get(root)
            is_unmarked = write and not write.stamped_column and not write.is_marked_by_dlt
            yield self._record(
                Event.PUBLISHED,
                table_name=package.ref(root).name,
                row_count=(0 if write.is_skipped else write.rows) if write else load.rows.get(root, 0),
                replaced_rows=write.replaced_rows if write else 0,
                detail=SKIPPED if write and write.is_skipped else None,
                has_load_id=int(not is_unmarked),
                **about,
            )

    def _schemas(self) -> dict[str, dict[str, str]]:
        seen = self._batch.versions_seen
        return {
            p.schema.name: {"hash": p.schema.stored_version_hash, "seen": seen.get(p.schema.name, "")}
            for p in self.packages
        }

    def _notes(self) -> dict[str, Any]:
        records, end = self.run.records, self._batch.owner.interval_end
        notes = partial_rows.as_note(self.writes.partial_rows_left) if partial_rows.noted(records) else {}
        if self._batch.refresh:
            sequence = records.head.sequence + 1
            notes[REFRESHES] = (records.read(REFRESHES) or {}) | {resource.key: sequence for resource in self.resources}
        if bounds := self._batch.reloaded_range:
            read = {"start": bounds[0].isoformat(), "end": bounds[1].isoformat()}
            load_ids = {r.key: self.writes.load_ids[self._package_of(r).load_id] for r in self.resources if r.tables}
            ranges = {key: read | {"load_id": load_id} for key, load_id in load_ids.items()}
            notes[RELOADED_RANGES] = (records.read(RELOADED_RANGES) or {}) | ranges
        latest = (records.read(LATEST_INTERVAL) or {}).get("end")
        if end and (latest is None or datetime.fromisoformat(latest) < end):
            notes[LATEST_INTERVAL] = {"end": end.isoformat()}
        return notes


def _too_many_nested(table: _TableStatements, room: int) -> Refusal:
    cause = (
        f"This load changes {table.changed_tables} tables for `{table.root}` and its nested lists, and one "
        f"transaction can change only {room} of them. No table was changed."
    )
    way_out = "In the source, set max_table_nesting, which keeps what lies deeper as JSON. Then extract again."
    return Refusal(cause, way_out, str(table.package.ref(table.root)), code="too_many_tables")
