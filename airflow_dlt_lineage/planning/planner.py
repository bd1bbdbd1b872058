"""From the difference between live tables and wanted ones to a plan."""

from collections.abc import Iterator

from airflow_dlt_lineage.model.advice import REFRESH
from airflow_dlt_lineage.model.changes import AddColumn, Backfill, Change, CreateTable
from airflow_dlt_lineage.model.notice import Notice, NoticeKind
from airflow_dlt_lineage.model.plan import Plan, Refusal
from airflow_dlt_lineage.model.policy import HealPolicy, names_column
from airflow_dlt_lineage.model.schema import Chain, WantedTable
from airflow_dlt_lineage.planning.columns import Finding, column_findings
from airflow_dlt_lineage.planning.lineage import root_key_findings, strategy_findings
from airflow_dlt_lineage.planning.situation import Situation


def make_plan(policy: HealPolicy, *situations: Situation) -> Plan:
    """One plan for every table of every situation. If it has refusals, none of it may be applied."""
    findings = list(dict.fromkeys(f for s in situations for chain in s.chains for f in _findings(s, policy, chain)))
    changes = tuple(f for f in findings if isinstance(f, Change))
    sizes = {ref: table.size_bytes for s in situations for ref, table in s.live.items()}
    # An UPDATE is billed for its whole table, and at most the whole of the parent that it reads.
    costs = {
        c: sizes.get(c.table, 0) + (sizes.get(c.lookup.table, 0) if c.lookup else 0)
        for c in changes
        if isinstance(c, Backfill)
    }
    refusals = [f for f in findings if isinstance(f, Refusal)]
    refusals += [*_protected(policy, changes), *_too_costly(policy, costs)]
    return Plan(changes, tuple(f for f in findings if isinstance(f, Notice)), tuple(refusals), sum(costs.values()))


def chains_with_findings(policy: HealPolicy, situation: Situation) -> tuple[Chain, ...]:
    """Those that would add anything to a plan. What is found in a chain depends on its own tables alone."""
    return tuple(chain for chain in situation.chains if any(_findings(situation, policy, chain)))


def _findings(situation: Situation, policy: HealPolicy, chain: Chain) -> Iterator[Finding]:
    yield from strategy_findings(situation, chain)
    for table in chain.tables:
        yield from _absent(situation, policy, chain, table)
        for ref in (table.ref, table.staging):
            live = situation.live.get(ref) if ref else None
            if live and live.kind != "table":
                yield Refusal(
                    f"this is a {live.kind}, not a table.", "Rename it, or load into another table.", str(ref)
                )
            elif live:
                yield from column_findings(situation, policy, chain, table, live)
    yield from root_key_findings(situation, chain)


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
        text = 'the table was dropped outside the pipeline. Its old rows are gone; refresh="drop_resources" loads them.'
        yield Notice(NoticeKind.EMPTY_TABLE, str(table.ref), None, text)
        yield CreateTable(table.ref, situation.create_sql.get(table.ref, tuple)())
    else:
        yield Refusal(
            "the table was dropped outside the pipeline. Creating it again would hide that its rows are gone.",
            f"Restore it and rerun, or set HealPolicy(recreate_tables=True) to go on with an empty one. Or {REFRESH}.",
            str(table.ref),
        )


def _protected(policy: HealPolicy, changes: tuple[Change, ...]) -> Iterator[Refusal]:
    for change in changes:
        if isinstance(change, AddColumn) and names_column(policy.protect_columns, change.table, change.column):
            yield Refusal(
                "the column must be added, and the policy protects it.",
                "Take it out of HealPolicy(protect_columns=…), or add it yourself as nullable, and rerun.",
                str(change.table),
                change.column,
            )


def _too_costly(policy: HealPolicy, costs: dict[Backfill, int]) -> Iterator[Refusal]:
    total, limit = sum(costs.values()), policy.max_backfill_bytes
    if limit is not None and total > limit:
        largest = max(costs, key=costs.__getitem__)
        yield Refusal(
            f"the backfill would process about {total:,} bytes, above the limit of {limit:,.0f}.",
            f"Raise HealPolicy(max_backfill_bytes=…) to {2 * total} and rerun. Or {REFRESH}.",
            str(largest.table),
            largest.column,
        )
