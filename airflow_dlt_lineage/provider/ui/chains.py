"""The nested tables that a plan or a heal gives a root key, as trees."""

from dataclasses import dataclass, field

from airflow_dlt_lineage.provider.reporting.model import Backfill, Heal, Plan


@dataclass
class Node:
    name: str
    #: Its root key is to be filled, or has been.
    fills: bool = False
    result: Backfill | None = None
    children: list["Node"] = field(default_factory=list)

    @property
    def percent(self) -> int:
        """Of the rows that had no root id, those that have one now. Rounded down, so 100 means all."""
        if not self.result:
            return 0
        filled, orphans = self.result.rows_backfilled, self.result.orphans
        return 100 * filled // max(filled + orphans, 1) if orphans else 100


def chains(plan: Plan) -> list[Node]:
    fills = [change for change in plan.changes if change.kind == "backfill"]
    results = {result.table: result for result in plan.backfills} if isinstance(plan, Heal) else {}
    nodes = {change.table: Node(change.table, True, results.get(change.table)) for change in fills}
    parents = {change.table: change.parent for change in fills if change.parent}
    for name in parents.values():
        nodes.setdefault(name, Node(name))
    roots: list[Node] = []
    for name, node in nodes.items():
        parent = parents.get(name)
        (nodes[parent].children if parent else roots).append(node)
    return roots
