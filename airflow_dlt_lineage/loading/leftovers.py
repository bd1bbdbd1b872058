"""Finds rows of a load that never finished and whose package is gone. Appending them again would double them."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace

from airflow_dlt_lineage.loading.dlt_tables import Ledger
from airflow_dlt_lineage.loading.packages import Package
from airflow_dlt_lineage.model.advice import REFRESH, TRUST
from airflow_dlt_lineage.model.plan import Refusal
from airflow_dlt_lineage.model.schema import Chain, LiveTable, Role, TableRef
from airflow_dlt_lineage.warehouses.base import Warehouse

_DELETE = (
    'Delete those rows and rerun: on_pending="set_aside_and_delete" (in Airflow, '
    f'trigger with {{"dlt_pending": "set_aside_and_delete"}}) runs the SQL below. To keep them, {TRUST}.'
)


@dataclass(frozen=True)
class Suspicion:
    """Why we look, which decides how hard."""

    #: Loads known to be lost, and tables with no load id that they may have written.
    load_ids: Collection[str] = ()
    tables: Collection[str] | None = ()
    #: Query every table, not only those that the warehouse reports as changed.
    thorough: bool = False
    #: Take nested rows with no parent as a sign. They may as well be old, so this needs a reason.
    orphans: bool = False


def find_leftovers(
    warehouse: Warehouse, package: Package, roots: Collection[str], own: Collection[str], suspicion: Suspicion
) -> list[Refusal]:
    """In the chains of these root tables. ``own`` are the load ids that are about to be loaded."""
    chains = [chain for chain in package.chains.values() if not chain.repeatable and str(chain.root.ref) in roots]
    if not chains:
        return []
    ledger = Ledger(warehouse, package.client)
    changed = warehouse.written_since([t.ref for chain in chains for t in chain.tables], ledger.loads)
    chains = [chain for chain in chains if suspicion.thorough or any(t.ref in changed for t in chain.tables)]
    if not chains or not ledger.exists:
        return []
    live = warehouse.inspect(t.ref for chain in chains for t in chain.tables)
    search = _Search(
        warehouse, ledger, {ref: t for ref, t in live.items() if t.has_rows}, live, changed, own, suspicion
    )
    refusals = [refusal for chain in chains for refusal in search.in_chain(chain)]
    if refusals and not suspicion.load_ids and not warehouse.abilities.keeps_jobs:
        # A load was lost, and nothing tells which of the tables with no load id it reached.
        search = replace(search, suspicion=replace(suspicion, tables=None))
        return [refusal for chain in chains for refusal in search.in_chain(chain)]
    return refusals


@dataclass(frozen=True)
class _Search:
    warehouse: Warehouse
    ledger: Ledger
    filled: dict[TableRef, LiveTable]
    live: dict[TableRef, LiveTable]
    changed: set[TableRef]
    own: Collection[str]
    suspicion: Suspicion

    def in_chain(self, chain: Chain) -> Iterator[Refusal]:
        warehouse, root, column = self.warehouse, chain.root.ref, chain.root.name_of(Role.LOAD_ID)
        lost: list[str] = []
        if root in self.filled and column and self.filled[root].column(column):
            lost = self._unrecorded(root, warehouse.quote(column))
        elif root in self.filled and root in self.changed and self._was_written(root):
            cause = "a load that never finished may have written here, and the rows carry no load id to tell by."
            yield Refusal(cause, f"Remove any rows that it wrote and {TRUST}. Or {REFRESH}.", str(root))
        orphans = self._orphans(chain)
        suspects = filter(self._may_be_new_orphans, orphans)
        if lost or any(warehouse.exists(orphans[ref]) for ref in suspects):
            sql = [f"DELETE FROM {source}" for source in orphans.values()]
            if lost and column:
                where = f"{warehouse.quote(column)} IN ({self._listed(lost)}){warehouse.all_rows(root)}"
                sql.insert(0, f"DELETE FROM {warehouse.table(root)} WHERE {where}")
            what = (
                f"rows of load {', '.join(lost)}, which" if lost else "nested rows with no parent, as from a load that"
            )
            cause = f"it holds {what} never finished. Loading again would double rows."
            if not self.suspicion.load_ids:
                cause += " Its package is not on this worker, which a package store would prevent."
            yield Refusal(cause, _DELETE, str(root), sql=tuple(sql))

    def _was_written(self, ref: TableRef) -> bool:
        tables = self.suspicion.tables
        return tables is None or str(ref) in tables or bool(self.warehouse.loaded_since(ref, self.ledger.loads))

    def _may_be_new_orphans(self, ref: TableRef) -> bool:
        if self.suspicion.load_ids or not self.suspicion.orphans:
            return self.suspicion.orphans
        return ref in self.changed and self.warehouse.loaded_since(ref, self.ledger.loads) is not False

    def _listed(self, values: Collection[str]) -> str:
        return ", ".join(map(self.warehouse.literal, values))

    def _unrecorded(self, ref: TableRef, column: str) -> list[str]:
        """Load ids newer than the table's last completed load. Older ones were lived with already."""
        table, everywhere, completed = (
            self.warehouse.table(ref),
            self.warehouse.all_rows(ref),
            self.ledger.completed_sql,
        )
        last = f"SELECT COALESCE(MAX({column}), '') FROM {table} WHERE {column} IN ({completed}){everywhere}"
        where = f"{column} > ({last})"
        if self.suspicion.load_ids:
            where = f"({where} OR {column} IN ({self._listed(self.suspicion.load_ids)}))"
        rows = self.warehouse.query(f"SELECT DISTINCT {column} FROM {table} WHERE {where}{everywhere}")
        return sorted({row[0] for row in rows} - set(self.own))

    def _orphans(self, chain: Chain) -> dict[TableRef, str]:
        """For each nested table, top down: what follows FROM to select its rows that have no parent."""
        warehouse, sources = self.warehouse, {}
        for table in chain.nested:
            parent_key = table.name_of(Role.PARENT_KEY)
            if table.ref in self.filled and table.parent in self.live and table.parent and parent_key:
                child_key = f"{warehouse.quote(table.ref.name)}.{warehouse.quote(parent_key)}"
                link = f"p.{warehouse.quote(chain.id_column)} = {child_key}{warehouse.all_rows(table.parent, 'p')}"
                orphaned = f"NOT EXISTS (SELECT 1 FROM {warehouse.table(table.parent)} AS p WHERE {link})"
                sources[table.ref] = f"{warehouse.table(table.ref)} WHERE {orphaned}{warehouse.all_rows(table.ref)}"
        return sources
