"""Gathers what the planner needs to know about load packages and their destination."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from typing import Any

from dlt import Pipeline

from airflow_dlt_lineage.loading import schemas
from airflow_dlt_lineage.loading.dlt_compat import internals
from airflow_dlt_lineage.loading.dlt_tables import Ledger
from airflow_dlt_lineage.loading.packages import Package
from airflow_dlt_lineage.model.advice import SHARED_TABLE
from airflow_dlt_lineage.model.changes import Backfill
from airflow_dlt_lineage.model.notice import Notice, NoticeKind
from airflow_dlt_lineage.model.plan import Plan
from airflow_dlt_lineage.model.policy import HealPolicy
from airflow_dlt_lineage.model.schema import Chain, LiveTable, Role, TableRef
from airflow_dlt_lineage.planning.planner import chains_with_findings, make_plan
from airflow_dlt_lineage.planning.situation import Situation
from airflow_dlt_lineage.warehouses.base import Warehouse

#: Tasks that share a schema's name may each store their own. Look this far back for one that has a given table.
_SCHEMAS_SEARCHED = 6

_Reader = Callable[[Iterable[TableRef]], dict[TableRef, LiveTable]]


def plan_for(
    pipeline: Pipeline,
    warehouse: Warehouse,
    policy: HealPolicy,
    packages: Sequence[Package],
    filled: Collection[TableRef] = (),
    doubtful: Collection[TableRef] = (),
    **failure: Any,
) -> Plan:
    """The rendered plan for these packages. ``filled`` tables were backfilled just now."""
    # After a failure, a plan with nothing in it ends the task, so no outline may be the reason for one.
    read = warehouse.inspect if failure else warehouse.outline
    known = {"filled": frozenset(filled), "doubtful": frozenset(doubtful), **failure}
    surveys = (replace(_survey(pipeline, warehouse, p, read), **known) for p in packages)
    situations = [_confirmed(warehouse, policy, situation) for situation in surveys]
    plan = make_plan(policy, *situations)
    live = {ref: table for situation in situations for ref, table in situation.live.items()}
    if full := {c.table for c in plan.changes if isinstance(c, Backfill) and _is_full(warehouse, live[c.table], c)}:
        plan = make_plan(policy, *(replace(s, filled=s.filled | full) for s in situations))
    if plan.refusals:
        return plan
    shared = (notice for package in packages for notice in _other_writers(warehouse, package, plan))
    return warehouse.render(replace(plan, notices=(*plan.notices, *shared)))


def _other_writers(warehouse: Warehouse, package: Package, plan: Plan) -> Iterator[Notice]:
    """A nullable root key no longer stops another source from adding rows that have none."""
    keyed = {c.table for c in plan.changes if isinstance(c, Backfill)}
    if not keyed:
        return
    refs = {name: ref for names in package.tables.values() for name in names if (ref := package.ref(name)) in keyed}
    for other in Ledger(warehouse, package.client).other_schemas() if refs else ():
        for name in sorted(refs.keys() & other.tables.keys()):
            if not any(column.get("root_key") for column in other.tables[name]["columns"].values()):
                text = f"source {other.name} also loads this table, without root_key=True. {SHARED_TABLE}"
                yield Notice(NoticeKind.SHARED_TABLE, str(refs[name]), None, text)


def has_unfinished_heal(warehouse: Warehouse, packages: Sequence[Package]) -> bool:
    nested = [
        t.ref for p in packages for chain in p.chains.values() for t in chain.nested if t.with_role(Role.ROOT_KEY)
    ]
    return any(column.unfinished for table in warehouse.inspect(nested).values() for column in table.columns)


def _is_full(warehouse: Warehouse, table: LiveTable, fill: Backfill) -> bool:
    if fill.unfinished or not table.column(fill.column):
        return False
    nulls = f"{warehouse.quote(fill.column)} IS NULL{warehouse.all_rows(fill.table)}"
    return not warehouse.exists(f"{warehouse.table(fill.table)} WHERE {nulls}")


def _confirmed(warehouse: Warehouse, policy: HealPolicy, situation: Situation) -> Situation:
    """Leave out the chains whose outline shows nothing to do, and inspect the others."""
    outlined = {ref for ref, table in situation.live.items() if table.is_outline}
    if not outlined:
        return situation
    chains = chains_with_findings(policy, situation)
    doubtful = [ref for chain in chains for ref in chain.refs if ref in outlined]
    live = {ref: table for ref, table in situation.live.items() if ref not in outlined} | warehouse.inspect(doubtful)
    return replace(situation, chains=chains, live=live)


def _survey(pipeline: Pipeline, warehouse: Warehouse, package: Package, read: _Reader) -> Situation:
    roots = sorted((package.unfinished_roots() & set(package.chains)) - package.dropped)
    chains = {root: package.chains[root] for root in roots}
    ledger = Ledger(warehouse, package.client)
    hashes = ledger.stored_hashes()
    live = read(ref for chain in chains.values() for ref in chain.refs) if ledger.exists else {}
    return Situation(
        chains=tuple(chains.values()),
        live=live,
        abilities=warehouse.abilities,
        previous=_previous(pipeline, warehouse, ledger, hashes, chains, live),
        schema_is_stored=package.schema.stored_version_hash in hashes and not (package.dropped or package.truncated),
        create_sql=_create_sql(package, chains) if hashes else {},
    )


def _previous(
    pipeline: Pipeline,
    warehouse: Warehouse,
    ledger: Ledger,
    hashes: list[str],
    chains: dict[str, Chain],
    live: dict[TableRef, LiveTable],
) -> dict[TableRef, Chain]:
    def read(version_hash: str | None, roots: Collection[str]) -> dict[str, Chain]:
        if not (schema := ledger.schema(version_hash) if version_hash else None):
            return {}
        client = internals.job_client(pipeline, schema)
        held = {str(table["name"]) for table in schema.data_tables(seen_data_only=True)}
        tables = schemas.chain_tables(schema, held.intersection(roots))
        return {
            root: schemas.read_chain(client, warehouse.parse_type, names, (), False) for root, names in tables.items()
        }

    found: dict[str, Chain] = {}
    for position, version_hash in enumerate(hashes[:_SCHEMAS_SEARCHED]):
        if sought := [r for r, c in chains.items() if r not in found and (position == 0 or c.root.ref in live)]:
            found |= read(version_hash, sought)
    for root, before in found.items():
        # Another task's copy of the schema may be out of date for this table. Its rows say who really wrote them.
        chain, table = chains[root], live.get(chains[root].root.ref)
        if chain.write.hashes_keys and chain.write is not before.write and table and table.column(chain.id_column):
            found[root] = read(ledger.hash_that_last_wrote(before), [root]).get(root, before)
    return {chain.root.ref: chain for chain in found.values()}


def _create_sql(package: Package, chains: dict[str, Chain]) -> dict[TableRef, Callable[[], tuple[str, ...]]]:
    def write(name: str, *, staging: bool) -> tuple[str, ...]:
        with package.client.with_staging_dataset() if staging else nullcontext():
            return internals.create_table_sql(package.client, name)

    return {
        ref: partial(write, name, staging=ref != table.ref)
        for root, chain in chains.items()
        for name, table in zip(package.tables[root], chain.tables, strict=True)
        for ref in (table.ref, table.staging)
        if ref
    }
