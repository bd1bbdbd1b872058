"""The SQL that removes the rows of one unfinished load, and no others."""

from dataclasses import dataclass, replace
from functools import cached_property

from airflow_dlt_lineage.model.schema import LiveTable, TableRef
from airflow_dlt_lineage.recovery.batch import Append, AppendedTable
from airflow_dlt_lineage.warehouses.base import Warehouse


@dataclass
class TakeBack:
    """Root rows are known by their load id, and nested rows by their parents, which always arrive first."""

    warehouse: Warehouse
    #: Any table of the pipeline's dataset.
    beside: TableRef
    append: Append

    @property
    def root(self) -> TableRef:
        return self._ref(self.append.tables[0])

    def has_rows(self) -> bool:
        """False only when it is certain that none is left."""
        root = self._live.get(self.root)
        if self.append.load_id_column is None:
            return root is not None and root.has_rows
        return any(self.warehouse.exists(source) for source in self._sources())

    def is_possible(self) -> bool:
        """Not when the source brought ids that another load's rows have too: their nested rows look alike."""
        if self.append.load_id_column is None:
            return False
        row_id = self._exact(self.append.id_column)
        for table in self._tables:
            if any(other.parent == table.name for other in self._tables):
                others = f"CASE WHEN {self._ours(table)} THEN 0 ELSE 1 END = 1"
                if self.warehouse.exists(self._where(table, f"{row_id} IN ({self._ids(table)}) AND {others}")):
                    return False
        return True

    def sql(self) -> tuple[str, ...]:
        """Safe to repeat, and to stop after any statement."""
        return tuple(f"DELETE FROM {source}" for source in self._sources())

    def _sources(self) -> list[str]:
        ours = [self._where(table, self._ours(table)) for table in reversed(self._tables)]
        return ours + [self._orphans(table) for table in self._tables[1:] if self.append.orphans]

    def _ours(self, table: AppendedTable) -> str:
        if table.parent is None:
            column = self.warehouse.quote(str(self.append.load_id_column))
            return f"{column} = {self.warehouse.literal(self.append.load_id)}"
        return f"{self._exact(str(table.parent_key))} IN ({self._ids(self._parent(table))})"

    def _ids(self, table: AppendedTable) -> str:
        return f"SELECT {self.warehouse.quote(self.append.id_column)} FROM {self._where(table, self._ours(table))}"

    def _orphans(self, table: AppendedTable) -> str:
        warehouse, parent = self.warehouse, self._ref(self._parent(table))
        key = f"{warehouse.quote(table.name)}.{warehouse.quote(str(table.parent_key))}"
        link = f"p.{self._exact(self.append.id_column)} = {key}{warehouse.all_rows(parent, 'p')}"
        return self._where(table, f"NOT EXISTS (SELECT 1 FROM {warehouse.table(parent)} AS p WHERE {link})")

    def _where(self, table: AppendedTable, condition: str) -> str:
        ref = self._ref(table)
        return f"{self.warehouse.table(ref)} WHERE {condition}{self.warehouse.all_rows(ref)}"

    def _exact(self, column: str) -> str:
        return self.warehouse.quote(column) + self.warehouse.exact_collation

    def _parent(self, table: AppendedTable) -> AppendedTable:
        return next(other for other in self._tables if other.name == table.parent)

    def _ref(self, table: AppendedTable) -> TableRef:
        return replace(self.beside, dataset=self.beside.dataset + self.append.dataset_suffix, name=table.name)

    @cached_property
    def _live(self) -> dict[TableRef, LiveTable]:
        return self.warehouse.inspect(map(self._ref, self.append.tables))

    @cached_property
    def _tables(self) -> list[AppendedTable]:
        """Those that exist, with all of their parents."""
        found: dict[str | None, AppendedTable] = {}
        for table in self.append.tables:
            live, link = self._live.get(self._ref(table)), table.parent_key or str(self.append.load_id_column)
            if live and live.column(link) and (table.parent is None or table.parent in found):
                found[table.name] = table
        return list(found.values())
