"""Everything that the planner is told."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from airflow_dlt_lineage.model.schema import Abilities, Chain, LiveTable, TableRef, WantedTable


@dataclass(frozen=True, kw_only=True)
class Situation:
    #: The chains that the load writes.
    chains: tuple[Chain, ...]
    live: Mapping[TableRef, LiveTable]
    abilities: Abilities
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
