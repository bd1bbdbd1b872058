"""A package that is loaded after a later one must not undo what that one wrote."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Any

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
    ledger = Ledger(warehouse, package.client)
    if run.trusts or not chains or not (later := ledger.from_load_on(package.load_id)):
        return result
    stored = {version: ledger.schema(version) for version in set(later.values())}
    live = warehouse.inspect(chain.root.ref for chain in chains.values())
    for root, chain in chains.items():
        ref, load_id = chain.root.ref, chain.root.name_of(Role.LOAD_ID)
        if ref not in live or (chain.truncated and not is_late):
            continue
        # How each later load wrote this table is read from its stored schema: the rows cannot tell.
        hints = {version: schema.tables.get(root, {}) for version, schema in stored.items() if schema}
        may_have_deleted = len(hints) < len(stored) or any(map(_can_delete, hints.values()))
        first, newer = None, ""
        if load_id and live[ref].column(load_id):
            column = warehouse.quote(load_id)
            rows = f"{warehouse.table(ref)} WHERE 1 = 1{warehouse.all_rows(ref)}"
            [(first, last)] = warehouse.query(f"SELECT MIN({column}), MAX({column}) FROM {rows}")
            if (last or "") <= package.load_id and not may_have_deleted:
                continue
            newer = f"{column} > {warehouse.literal(package.load_id)}"
        was_replaced = hints.get(later.get(first or "", ""), {}).get("write_disposition") == "replace"
        if was_replaced and not chain.truncated and (is_late or chain.write is Write.REPLACE):
            result.superseded.add(root)
        elif (
            newer and not (may_have_deleted and is_late) and (sql := _prune_sql(warehouse, package, root, chain, newer))
        ):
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


def _can_delete(table: Mapping[str, Any]) -> bool:
    """Whether a load can remove or retire rows, and leave none of its own in their place."""
    is_whole = table.get("write_disposition") == "replace" or table.get("x-merge-strategy") == "scd2"
    return is_whole or any(column.get("hard_delete") for column in table.get("columns", {}).values())


def _prune_sql(warehouse: Warehouse, package: Package, root: str, chain: Chain, newer: str) -> list[str] | None:
    keys = [k for k in (chain.root.with_role(Role.PRIMARY_KEY), chain.root.with_role(Role.MERGE_KEY)) if k]
    deletes = _can_delete(package.schema.tables[root])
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
