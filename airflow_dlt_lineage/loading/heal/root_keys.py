"""Finds nested tables whose root key someone else may have added and never filled.

Such a table raises no error and its schema shows no change, yet each merge misses the rows that are NULL there.
"""

from collections.abc import Sequence

from airflow_dlt_lineage.healing import history
from airflow_dlt_lineage.healing.marks import read_marks
from airflow_dlt_lineage.loading.packages import Package
from airflow_dlt_lineage.loading.target import Target, table_ref
from airflow_dlt_lineage.model.schema import Role, TableRef
from airflow_dlt_lineage.runs.migrations.m1_folders import calls_table_shared
from airflow_dlt_lineage.runs.notes import Notes

_NAME = "root-keys.json"


class RootKeys:
    """Each table is looked at once, unless another source writes it too.

    ``notes`` remembers which were looked at, the history which we healed, and a mark which are shared.
    """

    def __init__(self, target: Target, notes: Notes | None) -> None:
        self._target = target
        self._notes = notes
        self._checked: set[str] = set()
        self._new: set[str] = set()

    def doubtful(self, packages: Sequence[Package]) -> dict[TableRef, str]:
        """The root key's name, by table."""
        keys = {
            table.ref: key
            for package in packages
            for chain in package.chains.values()
            if chain.write.merges and chain.keeps_rows
            for table in chain.nested
            if (key := table.name_of(Role.ROOT_KEY))
        }
        if keys and self._notes:
            self._checked = set((self._notes.read(_NAME) or {}).get("checked", ()))
        keys = {ref: key for ref, key in keys.items() if str(ref) not in self._checked}
        if not keys:
            return {}
        warehouse, record = self._target.warehouse, table_ref(self._target.client, history.TABLE)
        details = history.read_details(warehouse, record)
        called_shared = {name for name, _, detail, _ in details if calls_table_shared(detail)}
        heals = {(name, column): name in called_shared for name, column, _, outcome in details if outcome == "healed"}
        marked = {mark.table_name for mark in read_marks(warehouse, record) if mark.mark == "shared"}
        shared = {str(ref) for ref, key in keys.items() if ref.name in marked or heals.get((str(ref), key))}
        healed = {(table, column) for table, column in heals if table not in shared}
        self._new = set(map(str, keys)) - shared
        return {ref: key for ref, key in keys.items() if (str(ref), key) not in healed}

    def any_nullable(self, keys: dict[TableRef, str]) -> bool:
        live = self._target.warehouse.inspect(keys) if keys else {}
        return any(t.has_rows and (found := t.column(keys[ref])) and found.nullable for ref, t in live.items())

    def settle(self) -> None:
        """The tables that were last asked about are sound now."""
        if self._notes and self._new:
            self._notes.write(_NAME, {"checked": sorted(self._checked | self._new)})
            self._new = set()
