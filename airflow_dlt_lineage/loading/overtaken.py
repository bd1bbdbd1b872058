"""A package that resumes after a later load has completed must not undo or repeat what that load wrote."""

from collections.abc import Collection
from dataclasses import dataclass, field

from dlt import Pipeline

from airflow_dlt_lineage.errors import UnhealableError
from airflow_dlt_lineage.loading.packages import Package
from airflow_dlt_lineage.model.advice import SET_ASIDE, TRUST
from airflow_dlt_lineage.model.plan import Refusal
from airflow_dlt_lineage.model.schema import Chain, Role, Write
from airflow_dlt_lineage.warehouses.base import Warehouse


@dataclass
class Overtaken:
    #: Roots whose tables a later load replaced.
    superseded: set[str] = field(default_factory=set)
    #: By root: SQL that removes from staging the rows that a later load has newer versions of.
    before_merge: dict[str, list[str]] = field(default_factory=dict)


def reconcile(
    pipeline: Pipeline, warehouse: Warehouse, package: Package, roots: Collection[str], *, maybe_redone: bool
) -> Overtaken:
    """``maybe_redone``: the later load may be a retry of the run that this package belongs to."""
    result, refusals = Overtaken(), []
    chains = {root: chain for root, chain in package.chains.items() if root in roots}
    live = warehouse.inspect(chain.root.ref for chain in chains.values())
    for root, chain in chains.items():
        ref, load_id = chain.root.ref, chain.root.name_of(Role.LOAD_ID)
        if ref not in live:
            continue
        table, this_load = warehouse.table(ref), warehouse.literal(package.load_id)
        newer = f"{warehouse.quote(load_id)} > {this_load}" if load_id else ""
        if newer and not warehouse.exists(f"{table} WHERE {newer}{warehouse.all_rows(ref)}"):
            continue
        if not chain.repeatable and not maybe_redone and not _has_state(pipeline, package):
            continue
        if (
            newer
            and not chain.truncated
            and chain.write is Write.REPLACE
            and not warehouse.count(ref, f"NOT ({newer})")
        ):
            result.superseded.add(root)
        elif newer and (sql := _prune_sql(warehouse, package, root, chain, newer)):
            result.before_merge[root] = sql
        else:
            harm = "undo what it wrote" if chain.repeatable else "double rows that it read again"
            cause = f"a later load completed while load {package.load_id} was waiting. Finishing this one could {harm}."
            refusals.append(Refusal(cause, f"Usually: {SET_ASIDE}. If the two hold different rows, {TRUST}.", str(ref)))
    if refusals:
        raise UnhealableError(*refusals)
    return result


def _has_state(pipeline: Pipeline, package: Package) -> bool:
    """Whether the source keeps a cursor. The later load then started from before this one."""
    source = dict(pipeline.state.get("sources", {}).get(package.schema.name, {}))
    resources = source.pop("resources", {})
    return bool(source or any(resources.values()))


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
