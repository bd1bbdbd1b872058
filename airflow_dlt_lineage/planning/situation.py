"""Everything that the planner is told."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from airflow_dlt_lineage.model.changes import Change
from airflow_dlt_lineage.model.marks import Mark
from airflow_dlt_lineage.model.schema import Abilities, Chain, DataType, LiveTable, TableRef, WantedTable

#: A table, and the case-folded name of one of its columns.
Place = tuple[TableRef, str]
#: The names of what blocks each change, or would be lost by it.
Obstacles = Mapping[Change, tuple[str, ...]]


@dataclass(frozen=True, kw_only=True)
class Situation:
    #: The chains that the load writes.
    chains: tuple[Chain, ...]
    live: Mapping[TableRef, LiveTable]
    abilities: Abilities
    #: The type to widen a live type to, so that it also holds a wanted one; ``None`` if the warehouse has none.
    holding_both: Callable[[DataType, DataType], DataType | None]
    #: The chains as the last completed load saw them, by root table.
    previous: Mapping[TableRef, Chain] = field(default_factory=dict)
    #: The loader believes that it has applied this schema already, and will alter nothing.
    schema_is_stored: bool = False
    #: How to create each table. Writing that is slow, and seldom needed.
    create_sql: Mapping[TableRef, Callable[[], tuple[str, ...]]] = field(default_factory=dict)
    #: Nested tables whose root key is known to need no filling.
    filled: frozenset[TableRef] = frozenset()
    #: Nested tables whose root key, if it is nullable, may have been added by hand.
    doubtful: frozenset[TableRef] = frozenset()
    #: Root tables whose key is known to have no NULL.
    keys_checked: frozenset[TableRef] = frozenset()
    marks: frozenset[Mark] = frozenset()
    obstacles: Obstacles = field(default_factory=dict)
    #: The name of another source whose key a column is.
    keys_of_others: Mapping[Place, str] = field(default_factory=dict)
    nulls_in_files: frozenset[Place] = frozenset()
    #: Of the names that one rename gives and another takes, those that the load has values for.
    arriving: frozenset[Place] = frozenset()
    #: The load failed on a value that its column cannot hold.
    value_failed: bool = False
    #: The load failed on a NULL, or on a column's mode; ``blamed`` is the column, if the error named one.
    null_failed: bool = False
    blamed: str | None = None
    #: The load failed on a table that is not there.
    table_failed: bool = False

    def before(self, chain: Chain, table: WantedTable) -> WantedTable | None:
        previous = self.previous.get(chain.root.ref)
        return previous.by_ref.get(table.ref) if previous else None

    def keeps_rows(self, chain: Chain, table: WantedTable) -> bool:
        """Whether rows that are in the table now will still be there after the load."""
        live = self.live.get(table.ref)
        return chain.keeps_rows and live is not None and live.has_rows
