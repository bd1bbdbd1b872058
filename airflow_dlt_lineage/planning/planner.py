"""From the difference between live tables and wanted ones to a plan."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from airflow_dlt_lineage.model import advice
from airflow_dlt_lineage.model.changes import AddColumn, Backup, Change, Convert, CreateTable, DropNotNull, Widen
from airflow_dlt_lineage.model.notice import Notice, NoticeKind
from airflow_dlt_lineage.model.plan import Plan, Refusal
from airflow_dlt_lineage.model.policy import HealPolicy, names_column
from airflow_dlt_lineage.model.schema import Chain, TableRef, WantedTable
from airflow_dlt_lineage.planning import remedies
from airflow_dlt_lineage.planning.column_types import type_findings
from airflow_dlt_lineage.planning.columns import case_refusals, column_findings
from airflow_dlt_lineage.planning.findings import Draft, Finding, Proof
from airflow_dlt_lineage.planning.keys import key_proofs
from airflow_dlt_lineage.planning.left_behind import left_behind
from airflow_dlt_lineage.planning.lineage import root_key_findings, strategy_findings
from airflow_dlt_lineage.planning.old_rows import value_findings
from airflow_dlt_lineage.planning.situation import Situation


def make_plan(policy: HealPolicy, *situations: Situation) -> Draft:
    """One plan for every table of every situation. If it has refusals, none of it may be applied."""
    findings = list(dict.fromkeys(f for s in situations for chain in s.chains for f in _findings(s, policy, chain)))
    changes = tuple(f for f in findings if isinstance(f, Change))
    sizes = {ref: table.size_bytes for s in situations for ref, table in s.live.items()}
    costs = {c: c.bytes_processed(lambda ref: sizes.get(ref, 0), situations[0].abilities) for c in changes}
    too_costly = list(_too_costly(policy, costs))
    refusals = (*(f for f in findings if isinstance(f, Refusal)), *_protected(policy, changes), *too_costly)
    notices = tuple(f for f in findings if isinstance(f, Notice))
    plan = Plan((*_backups(policy, situations, changes), *changes), notices, refusals, sum(costs.values()))
    return Draft(plan, () if too_costly else tuple(f for f in findings if isinstance(f, Proof)))


def chains_with_findings(policy: HealPolicy, situation: Situation) -> tuple[Chain, ...]:
    """Those that would add anything to a plan. What is found in a chain depends on its own tables alone."""
    return tuple(chain for chain in situation.chains if any(_findings(situation, policy, chain)))


def _findings(situation: Situation, policy: HealPolicy, chain: Chain) -> Iterator[Finding]:
    yield from strategy_findings(situation, chain)
    for table in chain.tables:
        yield from _absent(situation, policy, chain, table)
        yield from case_refusals(situation, chain, table)
        found: list[Finding] = []
        for live in (situation.live[ref] for ref in (table.ref, table.staging) if ref and ref in situation.live):
            if live.kind != "table":
                way_out = "Rename it in the warehouse, or choose another table name in the source, and rerun."
                yield remedies.not_a_table_refusal(live.ref, live.kind, way_out)
                break
            typed = list(type_findings(situation, policy, chain, table, live))
            new_types = {change.column: change.new.sql for change in typed if isinstance(change, Widen | Convert)}
            for finding in column_findings(situation, policy, chain, table, live):
                # SQL Server restates the type to drop NOT NULL, which comes after the type has changed.
                if isinstance(finding, DropNotNull) and finding.column in new_types:
                    finding = replace(finding, sql_type=new_types[finding.column])
                found.append(finding)
            found += typed
        else:
            found += list(value_findings(situation, policy, chain, table, found))
            yield from found
            yield from left_behind(situation, policy, chain, table, found)
            yield from key_proofs(situation, policy, chain, found) if table is chain.root else ()
    yield from root_key_findings(situation, chain)


def _backups(policy: HealPolicy, situations: Sequence[Situation], changes: Sequence[Change]) -> Iterator[Backup]:
    """Where no transaction can undo a conversion. A staging table holds only copies."""
    kept = {t.ref for s in situations if s.abilities.needs_backups for c in s.chains for t in c.tables}
    rewrites: dict[TableRef, list[Change]] = {}
    for change in changes:
        if isinstance(change, Convert) and change.table in kept:
            rewrites.setdefault(change.table, []).append(change)
    return (Backup.ahead_of(group, policy.keep_backups_days) for group in rewrites.values())


def _absent(situation: Situation, policy: HealPolicy, chain: Chain, table: WantedTable) -> Iterator[Finding]:
    if chain.autodetected:
        return
    staging = table.staging
    if situation.table_failed and staging and staging not in situation.live and staging in situation.create_sql:
        yield CreateTable(staging, situation.create_sql[staging]())
    if table.ref in situation.live or chain.truncated:
        return
    if situation.before(chain, table) is None and not situation.table_failed:
        return
    if policy.recreate_tables:
        text = (
            f"`{table.ref.name}` was dropped outside the pipeline, and is created again without its old rows. "
            f"To get them back from the source, {advice.reloading(table.ref.name)}"
        )
        yield Notice(NoticeKind.EMPTY_TABLE, str(table.ref), None, text)
        yield CreateTable(table.ref, situation.create_sql.get(table.ref, tuple)())
    else:
        go_on = advice.setting("recreate", "go on with an empty table", loses="its old rows", recreate_tables=True)
        yield Refusal(
            f"`{table.ref.name}` was dropped outside the pipeline. A new table would get only the new rows, and "
            "nobody would notice that the old ones are missing.",
            f"In the warehouse, restore `{table.ref.name}`, and rerun.",
            str(table.ref),
            code="table_dropped",
            remedies=[advice.refresh(), go_on],
        )


def _protected(policy: HealPolicy, changes: tuple[Change, ...]) -> Iterator[Refusal]:
    for change in changes:
        if isinstance(change, AddColumn) and names_column(policy.protect_columns, change.table, change.column):
            yield remedies.protected_refusal(policy, change.table, change.column, "added as nullable")


def _too_costly(policy: HealPolicy, costs: dict[Change, int]) -> Iterator[Refusal]:
    total, limit = sum(costs.values()), policy.max_backfill_bytes
    if limit is not None and total > limit:
        largest = max(costs, key=costs.__getitem__)
        yield Refusal(
            f"The schema change would process about {total:,} bytes, most of them in `{largest.table.name}`. "
            f"The policy's limit, max_backfill_bytes, is {limit:,.0f}.",
            table=str(largest.table),
            column=largest.column,
            code="too_costly",
            remedies=[
                advice.setting("raise_limit", "allow a change of this size", max_backfill_bytes=2 * total),
                advice.refresh(),
            ],
        )
