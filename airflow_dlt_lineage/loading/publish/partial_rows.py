"""Rows that plain dlt or an earlier release wrote for a load that never completed. An append must not double them."""

import logging
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

from airflow_dlt_lineage.errors import UnhealableError
from airflow_dlt_lineage.loading.context import RunContext
from airflow_dlt_lineage.loading.dlt_tables import DltTables
from airflow_dlt_lineage.loading.table_write import TableWrite
from airflow_dlt_lineage.model import advice
from airflow_dlt_lineage.model.phrases import count
from airflow_dlt_lineage.model.policy import last_part
from airflow_dlt_lineage.model.refusal import Refusal
from airflow_dlt_lineage.runs.partial_rows import PartialRows

log = logging.getLogger(__name__)


def delete_partial_rows(run: RunContext, write: TableWrite, partial: Sequence[PartialRows]) -> list[PartialRows]:
    """Gives those that are left to look for once ``write`` is published."""
    left, deleted, undecided = [], list[str](), dict[str, tuple[str, ...]]()
    for rows in partial:
        if rows.table not in (None, write.name) or write.name in rows.searched:
            left.append(rows)
            continue
        if write.resource.write == "append" and write.has_stored_rows:
            deleted += _delete(run, write, rows, deleted, undecided)
        left += [replace(rows, searched=[*rows.searched, write.name])] if rows.table is None else []
    if undecided:
        raise UnhealableError(_unfinished(write, undecided))
    return left


def cannot_tell(table: str, load_ids: Collection[str]) -> Refusal:
    cause = (
        f"Load {', '.join(load_ids)} never finished, and may have left rows in `{last_part(table)}` that have no load "
        "id to find them by. Loading again could duplicate them. The table is unchanged."
    )
    remedies = [advice.trust("In the warehouse, delete any rows that the unfinished load wrote"), advice.refresh()]
    return Refusal(cause, table=table, code="rows_without_load_id", remedies=remedies)


def _unfinished(write: TableWrite, undecided: Mapping[str, Sequence[str]]) -> Refusal:
    """One for all of these loads, since one choice deletes the rows of them all."""
    table, rows = write.chain.root.ref, write.stored(list(undecided)).count()
    cause = (
        f"`{table.name}` holds {count(rows, 'row') if rows else 'nested rows'} of load {' and '.join(undecided)}, "
        "which never finished. Loading again would duplicate them. The table is unchanged."
    )
    sql = tuple(dict.fromkeys(statement for statements in undecided.values() for statement in statements))
    remedies = [replace(advice.set_aside_and_delete(), sql=sql), advice.trust()]
    return Refusal(cause, "", str(table), sql=sql, code="unfinished_rows", remedies=remedies)


def _delete(
    run: RunContext, write: TableWrite, partial: PartialRows, deleted: list[str], undecided: dict[str, tuple[str, ...]]
) -> list[str]:
    """Gives its load id if its rows go, as those of ``deleted`` do. If a person must decide, adds to ``undecided``."""
    warehouse, table, rows = run.warehouse, write.chain.root.ref, write.stored([partial.load_id])
    sources = [rows.source(found) for found in reversed(rows.tables)] + (rows.orphans() if partial.has_orphans else [])
    has_load_id = partial.has_load_id and bool(rows.tables)
    others = f"CASE WHEN {write.stored(deleted).condition} THEN 0 ELSE 1 END = 1" if deleted else "1 = 1"
    staying = [f"{warehouse.table(table)} WHERE {others}{warehouse.all_rows(table)}"]
    has_rows = any(map(warehouse.exists, sources if has_load_id else staying))
    if not has_rows or DltTables(warehouse, write.package.client).completed([partial.load_id]):
        return []
    sql, is_possible = tuple(f"DELETE FROM {source}" for source in sources), has_load_id and not rows.share_ids()
    is_unasked = partial.is_given_up and not partial.has_orphans
    if is_possible and (is_unasked or run.on_pending == "set_aside_and_delete"):
        log.warning("Deleting the rows of unfinished load %s with this publish: %s", partial.load_id, "; ".join(sql))
        write.first += sql
        return [partial.load_id]
    if run.trusts:
        return []
    if is_possible:
        undecided[partial.load_id] = sql
    elif not undecided:
        raise UnhealableError(cannot_tell(str(table), [partial.load_id]))
    return []
