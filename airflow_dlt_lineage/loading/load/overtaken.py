"""A package that is loaded after a later one must not undo what that one wrote."""

from collections.abc import Collection
from dataclasses import dataclass, field

from airflow_dlt_lineage.errors import UnhealableError
from airflow_dlt_lineage.loading.context import RunContext
from airflow_dlt_lineage.loading.dlt_tables import Ledger
from airflow_dlt_lineage.loading.packages import Package
from airflow_dlt_lineage.model import advice
from airflow_dlt_lineage.model.refusal import Refusal
from airflow_dlt_lineage.model.schema import Chain, Role, Write
from airflow_dlt_lineage.warehouses.base import Warehouse


@dataclass
class Overtaken:
    #: Roots whose tables a later load replaced.
    superseded: set[str] = field(default_factory=set)
    #: By root: SQL that removes from staging the rows that a later load has newer versions of.
    before_merge: dict[str, list[str]] = field(default_factory=dict)


def reconcile(run: RunContext, package: Package, roots: Collection[str], *, is_late: bool) -> Overtaken:
    """Makes it end as if it had come first. Where that cannot be had, a batch that ``is_late`` is refused.

    One that is not late was passed only by other pipelines, which promise no order, and so comes last.
    """
    result, refusals, warehouse = Overtaken(), [], run.target.warehouse
    chains = {root: chain for root, chain in package.chains.items() if root in roots and chain.repeatable}
    if run.trusts or not chains or not Ledger(warehouse, package.client).from_load_on(package.load_id):
        return result
    live = warehouse.inspect(chain.root.ref for chain in chains.values())
    for root, chain in chains.items():
        ref, load_id = chain.root.ref, chain.root.name_of(Role.LOAD_ID)
        if ref not in live or (chain.truncated and not is_late):
            continue
        has_ids = load_id and live[ref].column(load_id)
        newer = f"{warehouse.quote(str(load_id))} > {warehouse.literal(package.load_id)}" if has_ids else ""
        if newer and not warehouse.exists(f"{warehouse.table(ref)} WHERE {newer}{warehouse.all_rows(ref)}"):
            continue
        is_replace = chain.write is Write.REPLACE and not chain.truncated
        if newer and is_replace and not warehouse.count(ref, f"NOT ({newer})"):
            result.superseded.add(root)
        elif newer and (sql := _prune_sql(warehouse, package, root, chain, newer)):
            result.before_merge[root] = sql
        elif is_late:
            refusals.append(outdated(package.load_id, str(ref)))
    if refusals:
        raise UnhealableError(*refusals)
    return result


def outdated(load_id: str, table: str | None = None) -> Refusal:
    cause = (
        f"a later load completed, or the dataset was made anew, while load {load_id} was waiting. "
        "Finishing it now could undo, double or skip rows."
    )
    remedies = [advice.set_aside(), advice.trust("Make sure that the two hold different rows")]
    return Refusal(cause, "", table, code="overtaken", remedies=remedies)


def _prune_sql(warehouse: Warehouse, package: Package, root: str, chain: Chain, newer: str) -> list[str] | None:
    keys = [k for k in (chain.root.with_role(Role.PRIMARY_KEY), chain.root.with_role(Role.MERGE_KEY)) if k]
    deletes = any(column.get("hard_delete") for column in package.schema.tables[root]["columns"].values())
    links = [table.name_of(Role.ROOT_KEY) for table in chain.nested]
    by_key = chain.write in (Write.DELETE_INSERT, Write.UPSERT) and len(keys) == 1
    if not by_key or deletes or chain.truncated or not all(links) or not chain.root.staging:
        return None
    quote, staged = warehouse.quote, warehouse.table(chain.root.staging)
    alias = quote(chain.root.staging.name)
    same = " AND ".join(f"d.{quote(key.name)} = {alias}.{quote(key.name)}" for key in keys[0])
    stale = (
        f"EXISTS (SELECT 1 FROM {warehouse.table(chain.root.ref)} AS d "
        f"WHERE {same} AND d.{newer}{warehouse.all_rows(chain.root.ref, 'd')})"
    )
    stale_ids = f"SELECT {quote(chain.root_source)} FROM {staged} WHERE {stale}"
    nested = [
        f"DELETE FROM {warehouse.table(table.staging)} WHERE {quote(link)} IN ({stale_ids})"
        for table, link in zip(chain.nested, links, strict=True)
        if table.staging and link
    ]
    return [*nested, f"DELETE FROM {staged} WHERE {stale}"]
