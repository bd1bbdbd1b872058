"""Rows of loads that never finished. They are taken back, or they stop a load that would double them."""

import logging
from collections.abc import Collection, Sequence
from dataclasses import asdict, replace

from airflow_dlt_lineage.errors import UnhealableError
from airflow_dlt_lineage.loading.context import RunContext
from airflow_dlt_lineage.loading.resume.completions import completed_in
from airflow_dlt_lineage.loading.target import table_ref
from airflow_dlt_lineage.model import advice
from airflow_dlt_lineage.model.refusal import Refusal, Remedy
from airflow_dlt_lineage.recovery.batch import Append
from airflow_dlt_lineage.recovery.journal import Journal, Permit
from airflow_dlt_lineage.recovery.take_back import TakeBack
from airflow_dlt_lineage.recovery.version_1 import Lost

log = logging.getLogger(__name__)

#: The journal's note of loads that wrote without it, and are known only by their ids.
_UNRECORDED = "unrecorded loads"


def take_back_of(run: RunContext, append: Append) -> TakeBack:
    return TakeBack(run.target.warehouse, table_ref(run.target.client, "_"), append)


def with_unrecorded(journal: Journal, new: Lost) -> Journal:
    known = journal.notes.get(_UNRECORDED, {}).get("loads", [])
    is_known = any(lost["load_ids"] == new.load_ids for lost in known)
    if is_known or not new.load_ids or new.tables == []:
        return journal
    return replace(journal, notes=journal.notes | {_UNRECORDED: {"loads": [*known, asdict(new)]}})


def to_delete(run: RunContext) -> list[Append]:
    deletes = run.on_pending == "set_aside_and_delete"
    return [left for left in run.journal.leftovers if (deletes or left.unasked) and run.policy.mode != "dry_run"]


def clear(run: RunContext, permit: Permit, appends: Sequence[Append]) -> None:
    """Before a batch adds to the tables of ``appends``."""
    _place_unrecorded(run, appends)
    appending, wanted, refusals = {append.root for append in appends}, to_delete(run), []
    for left in run.journal.leftovers:
        blocks, rows = left.root in appending, take_back_of(run, left)
        if not (blocks or left in wanted):
            continue
        if rows.has_rows() and not completed_in(run, left.dataset_suffix, [left.load_id]):
            is_possible = rows.is_possible()
            if left in wanted and is_possible:
                log.warning("Taking back the rows of unfinished load %s: %s", left.load_id, "; ".join(rows.sql()))
                run.turn.keeper.execute(permit, rows.sql())
            elif not (blocks and run.trusts):
                refusals += [_refusal(rows, is_possible=is_possible)] * blocks
                continue
        run.turn.update(lambda j: replace(j, leftovers=[other for other in j.leftovers if other != left]))  # noqa: B023
    if refusals:
        raise UnhealableError(*refusals)


def cannot_tell(table: str, load_ids: Collection[str], way_out: str = "") -> Refusal:
    cause = (
        f"load {', '.join(load_ids)} never finished and may have rows here that cannot be told from others. "
        "Loading again could double them."
    )
    remedies = [advice.trust("Remove any rows that it wrote"), advice.refresh()]
    return Refusal(cause, way_out, table, code="rows_without_load_id", remedies=remedies)


def for_a_person(appended: Sequence[TakeBack]) -> list[TakeBack]:
    """If the rows of one table cannot be taken back, the way on is to trust, which leaves other doubtful ones too."""
    impossible = [rows for rows in appended if not rows.is_possible()]
    return impossible and [rows for rows in appended if rows in impossible or not rows.append.is_revocable]


def ways_past(appended: Sequence[TakeBack]) -> list[Remedy]:
    """For a batch whose package is gone. Trusting takes back only the rows that are certain to be its own."""
    if all(rows.append.is_revocable for rows in appended):
        return [advice.trust()]
    sql = tuple(statement for rows in appended for statement in rows.sql())
    return [replace(advice.set_aside_and_delete(), sql=sql), advice.trust()]


def _refusal(rows: TakeBack, *, is_possible: bool) -> Refusal:
    if not is_possible:
        return cannot_tell(str(rows.root), [rows.append.load_id])
    cause = f"it holds rows of load {rows.append.load_id}, which never finished. Loading again would double rows."
    remedies = [replace(advice.set_aside_and_delete(), sql=rows.sql()), advice.trust()]
    return Refusal(cause, "", str(rows.root), sql=rows.sql(), code="unfinished_rows", remedies=remedies)


def _place_unrecorded(run: RunContext, appends: Sequence[Append]) -> None:
    """Such a load is looked for once in each table that it may have written, when that is next appended to."""
    found, left = [], []
    for lost in (Lost(**document) for document in run.journal.notes.get(_UNRECORDED, {}).get("loads", ())):
        roots = {str(take_back_of(run, append).root): append for append in appends}
        suspects = [name for name in roots if name not in lost.cleared and (lost.tables is None or name in lost.tables)]
        found += [replace(roots[name], load_id=i, orphans=True) for name in suspects for i in lost.load_ids]
        if lost.tables is None or set(lost.tables) - {*lost.cleared, *suspects}:
            left.append(asdict(replace(lost, cleared=[*lost.cleared, *suspects])))
    if found:
        note = {_UNRECORDED: {"loads": left}}
        run.turn.update(lambda j: replace(j, leftovers=[*j.leftovers, *found], notes=j.notes | note))
