"""Gathers what the planner needs to know about load packages and their destination."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from dlt import Pipeline

from airflow_dlt_lineage.healing.live_plan import plan_heal
from airflow_dlt_lineage.healing.marks import read_marks
from airflow_dlt_lineage.loading import schemas
from airflow_dlt_lineage.loading.dlt_compat import internals
from airflow_dlt_lineage.loading.dlt_tables import DltTables
from airflow_dlt_lineage.loading.files.file_rows import with_values
from airflow_dlt_lineage.loading.packages import Package
from airflow_dlt_lineage.model.changes import Backfill, Fill, Rename
from airflow_dlt_lineage.model.marks import Mark
from airflow_dlt_lineage.model.notice import Notice, NoticeKind
from airflow_dlt_lineage.model.plan import Plan
from airflow_dlt_lineage.model.policy import HealPolicy
from airflow_dlt_lineage.model.schema import Chain, LiveTable, TableRef
from airflow_dlt_lineage.planning.keys import merge_keys
from airflow_dlt_lineage.planning.old_rows import declared_for
from airflow_dlt_lineage.planning.renames import shared_names
from airflow_dlt_lineage.planning.situation import Place, Situation
from airflow_dlt_lineage.warehouses.base import Warehouse

#: Tasks that share a schema's name may each store their own. Look this far back for one that has a given table.
_SCHEMAS_SEARCHED = 6

_Reader = Callable[[Iterable[TableRef]], dict[TableRef, LiveTable]]


@dataclass(frozen=True)
class Survey:
    #: Rendered, unless it is refused.
    plan: Plan
    #: The chains that were looked at.
    chains: tuple[Chain, ...] = ()
    #: What to record besides what the plan does: shared tables, and fills and renames that have nothing to work on.
    marks: frozenset[Mark] = frozenset()
    #: Roots that would accept a row with no key.
    with_nullable_key: frozenset[TableRef] = frozenset()


def survey(
    pipeline: Pipeline,
    warehouse: Warehouse,
    policy: HealPolicy,
    packages: Sequence[Package],
    *,
    after_failure: bool = False,
    **known: Any,
) -> Survey:
    """``known`` are fields of ``Situation``."""
    # After a failure, a plan with nothing in it ends the task, so no outline may be the reason for one.
    read = warehouse.inspect if after_failure else warehouse.outline
    chains = tuple(chain for package in packages for chain in package.chains.values())
    declared = {d.mark for chain in chains for table in chain.tables for d in declared_for(policy, table)}
    marks = read_marks(warehouse, chains[0].root.ref) if declared else frozenset()
    known |= {"marks": marks, "arriving": frozenset(place for p in packages for place in _arriving(policy, p))}
    stored_in = {p: DltTables(warehouse, p.client) for p in packages}
    surveys = [replace(_survey(pipeline, warehouse, p, stored_in[p], read), **known) for p in packages]
    plan = plan_heal(
        warehouse, policy, surveys, lambda: dict(pair for p in packages for pair in _keys_of_others(stored_in[p], p))
    )
    shared = {} if plan.refusals else {m: n for p in packages for m, n in _other_writers(stored_in[p], p, plan)}
    made = {change.mark for change in plan.changes if isinstance(change, Fill | Rename)}
    return Survey(
        replace(plan, notices=(*plan.notices, *shared.values())),
        chains,
        frozenset(shared.keys() | (declared - marks - made)),
        frozenset(chain.root.ref for s in surveys for chain in s.chains if _accepts_null_key(s, chain)),
    )


def _arriving(policy: HealPolicy, package: Package) -> Iterator[Place]:
    for name in (name for names in package.tables.values() for name in names) if policy.rename_columns else ():
        shared = shared_names(policy, package.ref(name))
        if columns := [column for column in package.schema.tables[name]["columns"] if column.casefold() in shared]:
            files = [(file.path, file.name.file_format) for file in package.files(name)]
            yield from ((package.ref(name), column.casefold()) for column in with_values(files, columns))


def _accepts_null_key(situation: Situation, chain: Chain) -> bool:
    live = situation.live.get(chain.root.ref)
    if live is None:
        return chain.autodetected and bool(merge_keys(chain))
    return any((found := live.column(key.name)) is None or found.nullable for key in merge_keys(chain))


def _keys_of_others(dlt_tables: DltTables, package: Package) -> Iterator[tuple[Place, str]]:
    ours = {name for names in package.tables.values() for name in names}
    for other in dlt_tables.other_schemas():
        for name in ours & other.tables.keys():
            for column, hints in other.tables[name]["columns"].items():
                if hints.get("primary_key") or hints.get("merge_key"):
                    yield (package.ref(name), column.casefold()), other.name


def shared_table(table: TableRef, source: str) -> Notice:
    text = (
        f"Source `{source}` also loads `{table.name}`, without root_key=True, so its rows have no root key. They are "
        "filled before every merge, which reads the whole table. To save that, set root_key=True on that source."
    )
    return Notice(NoticeKind.SHARED_TABLE, str(table), None, text)


def _other_writers(dlt_tables: DltTables, package: Package, plan: Plan) -> Iterator[tuple[Mark, Notice]]:
    """A nullable root key no longer stops another source from adding rows that have none."""
    keys = {c.table: c.column for c in plan.changes if isinstance(c, Backfill)}
    if not keys:
        return
    refs = {name: ref for names in package.tables.values() for name in names if (ref := package.ref(name)) in keys}
    for other in dlt_tables.other_schemas() if refs else ():
        for name in sorted(refs.keys() & other.tables.keys()):
            if not any(column.get("root_key") for column in other.tables[name]["columns"].values()):
                mark = Mark(refs[name].name, keys[refs[name]].casefold(), "shared")
                yield mark, shared_table(refs[name], other.name)


def _survey(
    pipeline: Pipeline, warehouse: Warehouse, package: Package, dlt_tables: DltTables, read: _Reader
) -> Situation:
    roots = sorted(package.chains.keys() - package.dropped.keys())
    chains = {root: package.chains[root] for root in roots}
    hashes = dlt_tables.stored_hashes()
    live = read(ref for chain in chains.values() for ref in chain.refs)
    return Situation(
        chains=tuple(chains.values()),
        live=live,
        abilities=warehouse.abilities,
        holding_both=warehouse.types.holding_both,
        previous=_previous(pipeline, warehouse, dlt_tables, hashes, chains, live),
        schema_is_stored=package.schema.stored_version_hash in hashes and not (package.dropped or package.truncated),
        create_sql=_create_sql(package, chains) if hashes else {},
    )


def _previous(
    pipeline: Pipeline,
    warehouse: Warehouse,
    dlt_tables: DltTables,
    hashes: list[str],
    chains: dict[str, Chain],
    live: dict[TableRef, LiveTable],
) -> dict[TableRef, Chain]:
    def read(version_hash: str | None, roots: Collection[str]) -> dict[str, Chain]:
        if not (schema := dlt_tables.schema(version_hash) if version_hash else None):
            return {}
        client = internals.client_like(pipeline, dlt_tables.client, schema)
        held = {str(table["name"]) for table in schema.data_tables(seen_data_only=True)}
        tables = schemas.chain_tables(schema, held.intersection(roots))
        return schemas.read_chains(client, warehouse.parse_type, tables)

    found: dict[str, Chain] = {}
    for position, version_hash in enumerate(hashes[:_SCHEMAS_SEARCHED]):
        if sought := [r for r, c in chains.items() if r not in found and (position == 0 or c.root.ref in live)]:
            found |= read(version_hash, sought)
    for root, before in found.items():
        # Another task's copy of the schema may be out of date for this table. Its rows say who really wrote them.
        chain, table = chains[root], live.get(chains[root].root.ref)
        if chain.write.hashes_keys and chain.write is not before.write and table and table.column(chain.id_column):
            found[root] = read(dlt_tables.hash_that_last_wrote(before), [root]).get(root, before)
    return {chain.root.ref: chain for chain in found.values()}


def _create_sql(package: Package, chains: dict[str, Chain]) -> dict[TableRef, Callable[[], tuple[str, ...]]]:
    return {
        table.ref: partial(internals.create_table_sql, package.client, name)
        for root, chain in chains.items()
        for name, table in zip(package.tables[root], chain.tables, strict=True)
    }
