"""The root key of nested tables, and the changes of write strategy that no backfill makes safe."""

from collections.abc import Iterator
from dataclasses import replace

from airflow_dlt_lineage.model import advice
from airflow_dlt_lineage.model.changes import AddColumn, Backfill, Lookup
from airflow_dlt_lineage.model.notice import Notice, NoticeKind
from airflow_dlt_lineage.model.phrases import quoted
from airflow_dlt_lineage.model.plan import Refusal
from airflow_dlt_lineage.model.schema import Chain, Role, TableRef, WantedTable, Write
from airflow_dlt_lineage.planning.columns import left_to_loader
from airflow_dlt_lineage.planning.findings import Finding
from airflow_dlt_lineage.planning.remedies import UNDO
from airflow_dlt_lineage.planning.situation import Situation


def root_key_findings(situation: Situation, chain: Chain) -> Iterator[Finding]:
    to_fill = _tables_to_fill(situation, chain)
    marks = not situation.abilities.transactional_ddl
    for table in chain.nested:
        for column in table.with_role(Role.ROOT_KEY)[:1]:
            for ref in (table.ref, table.staging):
                live = situation.live.get(ref) if ref else None
                if live is None:
                    continue
                found = live.column(column.name)
                fill = live.ref in to_fill
                if not found and (fill or chain.autodetected or not left_to_loader(situation, table, live, column)):
                    yield AddColumn(live.ref, column.name, column.type.sql, unfinished=fill and marks)
                if fill:
                    yield backfill(chain, table, unfinished=found.unfinished if found else marks)


def backfill(chain: Chain, table: WantedTable, *, unfinished: bool = False) -> Backfill:
    ancestors = _ancestors(chain, table)
    column, parent_key = table.name_of(Role.ROOT_KEY), table.name_of(Role.PARENT_KEY)
    assert column
    assert parent_key
    value = chain.root_source if len(ancestors) == 1 else ancestors[0].name_of(Role.ROOT_KEY) or column
    lookup = None if value == chain.id_column else Lookup(ancestors[0].ref, chain.id_column, value)
    sql_type = table.with_role(Role.ROOT_KEY)[0].type.sql
    return Backfill(table.ref, column, parent_key, len(ancestors), lookup, unfinished, sql_type)


def strategy_findings(situation: Situation, chain: Chain) -> Iterator[Finding]:
    before = situation.previous.get(chain.root.ref)
    if before is None or not situation.keeps_rows(chain, chain.root):
        return
    ways = [advice.set_aside(UNDO), advice.refresh()]
    root, name = str(chain.root.ref), chain.root.ref.name
    change = f"The source changed how `{name}` is loaded, from {before.write} to {chain.write}"
    if chain.write.hashes_keys and chain.nested:
        rekeyed = _key(before) != _key(chain)
        # An upsert rewrites the root's id, which is harmless while no nested row refers to the old one.
        harmless = chain.write is Write.UPSERT and not any(situation.keeps_rows(chain, t) for t in chain.nested)
        if (rekeyed or not before.write.hashes_keys) and not harmless:
            what = (
                f"The primary key of `{name}` changed from {quoted(sorted(_key(before)))} to "
                f"{quoted(sorted(_key(chain)))}"
                if before.write.hashes_keys
                else change
            )
            instead = advice.set_aside('In the source, use the merge strategy "delete-insert", which keeps every row')
            yield Refusal(
                f"{what}. The merge strategy {chain.write} links nested rows by a hash of the primary key, which the "
                "existing rows do not have. Their nested rows would never be replaced or deleted.",
                table=root,
                column=chain.id_column,
                code="hashed_key",
                remedies=[replace(instead, name="delete_insert"), *ways] if before.write is not Write.SCD2 else ways,
            )
    if chain.write is Write.SCD2 and before.write is not Write.SCD2:
        if chain.active_timestamp:
            yield Refusal(
                f"{change} with active_record_timestamp. The existing rows do not have that timestamp, so they would "
                "count as neither active nor retired.",
                table=root,
                code="strategy_changed",
                remedies=ways,
            )
        else:
            text = f"{change}. Each existing row is kept as one extra, retired version."
            way_out = f"To start the history without those versions, {advice.reloading(chain.root.ref.name)}"
            yield Notice(NoticeKind.EXTRA_VERSIONS, root, None, f"{text} {way_out}", way_out)
    elif (
        chain.nested and chain.write.merges and chain.write is not Write.SCD2 and not chain.root.with_role(Role.ROW_KEY)
    ):
        yield Refusal(
            f"`{name}` is now loaded with the merge strategy {chain.write}, and has no row key (`{chain.id_column}`). "
            "A merge needs that column to delete old nested rows.",
            table=root,
            column=chain.id_column,
            code="strategy_changed",
            remedies=ways,
        )


def _key(chain: Chain) -> set[str]:
    return {c.name for c in chain.root.with_role(Role.PRIMARY_KEY)}


def _ancestors(chain: Chain, table: WantedTable) -> list[WantedTable]:
    """From the parent up to the root."""
    found = []
    while table.parent:
        table = chain.by_ref[table.parent]
        found.append(table)
    return found


def _tables_to_fill(situation: Situation, chain: Chain) -> set[TableRef]:
    previous = situation.previous.get(chain.root.ref)
    new_merge = previous is not None and previous.write is not chain.write and chain.write.merges
    needed: set[TableRef] = set()
    fillable: set[TableRef] = set()
    for table in chain.nested:
        column, live = table.name_of(Role.ROOT_KEY), situation.live.get(table.ref)
        parent_key = table.name_of(Role.PARENT_KEY)
        if not (column and live and parent_key and live.column(parent_key)):
            continue
        found = live.column(column)
        if found and not found.unfinished and (not found.nullable or table.ref in situation.filled):
            continue
        before = situation.before(chain, table)
        # A column that was added by hand may never have been filled.
        is_new = found is None or new_merge or (before is not None and not before.with_role(Role.ROOT_KEY))
        doubtful = is_new or table.ref in situation.doubtful
        if situation.keeps_rows(chain, table):
            fillable.add(table.ref)
        if (found and found.unfinished) or (doubtful and table.ref in fillable):
            needed |= {table.ref} | ({t.ref for t in _ancestors(chain, table)} & fillable)
    return needed
