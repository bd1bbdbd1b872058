"""``check``: audits a dataset's root ids, and fixes what can be fixed without losing anything."""

from argparse import Namespace
from collections.abc import Iterator
from dataclasses import asdict, replace

from tabulate import tabulate

from airflow_dlt_lineage.cli.heals import heal_data, heal_lines
from airflow_dlt_lineage.cli.policy_options import policy_settings
from airflow_dlt_lineage.cli.result import Exit, Result, count, statements
from airflow_dlt_lineage.errors import SetupError
from airflow_dlt_lineage.healing import history
from airflow_dlt_lineage.healing.applying import apply_plan
from airflow_dlt_lineage.healing.audit import Audit, TableAudit, audit
from airflow_dlt_lineage.model.attempt import Attempt
from airflow_dlt_lineage.model.plan import Plan
from airflow_dlt_lineage.model.policy import HealPolicy
from airflow_dlt_lineage.model.results import Heal
from airflow_dlt_lineage.model.schema import Chain, Role
from airflow_dlt_lineage.offline.dataset import open_dataset
from airflow_dlt_lineage.warehouses.base import Warehouse


def check(args: Namespace) -> Result:
    policy, heal = HealPolicy(**policy_settings(args)), None
    with open_dataset(args.dataset, args.destination, args.pipeline, policy) as dataset:
        chains, warehouse = _chosen(dataset.chains(), args.table), dataset.target.warehouse
        keyed = [chain for chain in chains if chain.nested[0].with_role(Role.ROOT_KEY)]
        found = audit(warehouse, keyed)
        if args.fix and found.fix.changes:
            heal = _fix(warehouse, policy, found.fix)
            found = audit(warehouse, keyed)
    keyless = [chain.root.ref.name for chain in chains if chain not in keyed]
    fixed = [*heal_lines(heal), ""] if heal else []
    lines = [*fixed, *_table(found), *_advice(found)]
    if keyless:
        lines.append(f"Not checked, as their nested tables have no root key: {', '.join(keyless)}")
    data = {
        "dataset": args.dataset,
        "sound": found.sound,
        "tables": [asdict(table) | {"table": table.table.name} for table in found.tables],
        "without_root_key": keyless,
        "fixed": heal and heal_data(heal),
        "fix_sql": found.fix.sql,
        "postponed": [ref.name for ref in found.postponed],
        "rewrite_sql": found.rewrite_sql,
        "delete_sql": found.delete_sql,
    }
    return Result(Exit.OK if found.sound else Exit.NEEDS_FIX, lines, data)


def _chosen(chains: list[Chain], names: list[str] | None) -> list[Chain]:
    roots = {chain.root.ref.name.casefold() for chain in chains}
    if unknown := [name for name in names or () if name.casefold() not in roots]:
        there = ", ".join(chain.root.ref.name for chain in chains) or "none"
        raise SetupError(f"{unknown[0]} is no root table with nested tables. Those in this dataset: {there}.")
    return [chain for chain in chains if not names or chain.root.ref.name.casefold() in map(str.casefold, names)]


def _fix(warehouse: Warehouse, policy: HealPolicy, plan: Plan) -> Heal:
    record = history.History(warehouse, replace(plan.changes[0].table, name=history.TABLE), Attempt())
    return apply_plan(plan, warehouse, policy, record, trigger="Found by airflow-dlt-lineage check.")


def _table(found: Audit) -> Iterator[str]:
    if found.tables:
        rows = [
            (
                t.table.name,
                *("-" if t.unchecked else f"{n:,}" for n in (t.rows, t.null, t.wrong, t.orphaned)),
                _remark(t),
            )
            for t in found.tables
        ]
        headers, sides = ("Table", "Rows", "NULL", "Wrong", "Orphaned", ""), ("left", *["right"] * 4, "left")
        yield from tabulate(rows, headers, "plain", disable_numparse=True, colalign=sides).splitlines()
        yield ""


def _remark(table: TableAudit) -> str:
    if table.unchecked:
        return f"not checked: {table.unchecked}"
    return f"{table.column} is missing" if table.missing else "a heal was interrupted" * table.unfinished


def _advice(found: Audit) -> Iterator[str]:
    if found.fix.changes:
        yield from ("--fix adds what is missing and fills the NULLs:", *statements(found.fix.sql), "")
    if found.rewrite_sql:
        yield "Wrong root ids are never rewritten for you. This SQL takes them from the chain of parents:"
        yield from (*statements(found.rewrite_sql), "")
    if found.postponed:
        names = ", ".join(ref.name for ref in found.postponed)
        yield from (f"Run that before --fix can fill these, which would copy the wrong ids: {names}", "")
    if found.delete_sql:
        yield "Orphaned rows lead to no root: usually stale rows that a merge missed. They are never deleted for you."
        yield "A load that is running or waiting leaves such rows too, so finish it first. Then, in this order:"
        yield from (*statements(found.delete_sql), "")
    damaged, total = sum(not table.sound for table in found.tables), count(len(found.tables), "nested table")
    if damaged:
        yield f"Not sound: {damaged} of {total}."
    else:
        yield f"Sound: every row of {total} has its root's id." if found.tables else "No nested table has a root key."
