"""A rerun of an append replaces the rows that its work had loaded, unasked only if each of them has come again."""

import logging
from collections.abc import Sequence

from airflow_dlt_lineage.errors import UnhealableError
from airflow_dlt_lineage.loading.context import RunContext
from airflow_dlt_lineage.loading.table_write import TableWrite
from airflow_dlt_lineage.model import advice, phrases
from airflow_dlt_lineage.model.phrases import quoted
from airflow_dlt_lineage.model.refusal import DUPLICATES, Refusal, Remedy
from airflow_dlt_lineage.model.schema import GENERATED_ROLES, Role, WantedTable
from airflow_dlt_lineage.runs.batch import Batch, Owner
from airflow_dlt_lineage.runs.load_rows import LoadRows
from airflow_dlt_lineage.runs.run_record import RunRecord

log = logging.getLogger(__name__)

_UNCHANGED = "The table is unchanged, and the rerun's rows are kept until you choose."


def replace_earlier_rows(run: RunContext, batch: Batch, write: TableWrite, records: Sequence[RunRecord]) -> None:
    """``records`` are as ``Records.same_work`` gives them."""
    resource, choice = write.resource, run.policy.on_rerun
    if resource.write != "append" or not write.has_stored_rows or choice == "append":
        return
    rereads = {load_id for each in write.resources for load_id in each.rereads}
    earlier = [
        record
        for record in records
        if record.table_name in (None, write.name)
        and record.source in (None, resource.source)
        and (record.row_count != 0 if record.table_name else record.resource is None)
        and (record.load_id in rereads or resource.reads != "cursor")
    ]
    if choice == "skip" and earlier:
        write.is_skipped = True
        return
    old = write.stored({str(record.load_id) for record in earlier}) if earlier else None
    count = old.count() if old else 0
    if _has_unknown_rows(run, batch, write, earlier, count) or (old and count and old.share_ids()):
        raise UnhealableError(_cannot_tell(batch, write))
    if not (old and count):
        return
    unread, differs = _not_read_again(write, earlier, records), False
    before = _had_appended(earlier[-1], write, count)
    if resource.reads == "all" and (choice is None or unread):
        found = (differences(write, old, table, business_columns(write, table)) for table in write.chain.tables)
        if not (differs := any(map(any, found))) and not write.changes_rejected_rows:
            log.info("%s: the rerun gave the same %d rows, so nothing changes.", write.name, count)
            write.is_skipped = True
            return
    if unread:
        raise UnhealableError(_cannot_replace(before, write, unread))
    if differs:
        raise UnhealableError(_ask(before, write, old, _how_they_differ(write, old), code="rows_differ"))
    if choice is None and resource.reads != "all":
        columns = identifying_columns(write)
        if missing := differences(write, old, write.chain.root, columns)[0]:
            how = f"compared by {quoted(columns)}" if columns else "going by the count"
            difference = f"{missing:,} of the earlier rows did not come again ({how})"
            raise UnhealableError(_ask(before, write, old, difference, code="rows_missing"))
    write.first += old.delete_sql()
    write.replaced_rows = count


def _not_read_again(write: TableWrite, earlier: Sequence[RunRecord], records: Sequence[RunRecord]) -> str | None:
    """Why some rows of these loads were not asked of the source again. All resources of a load share its id."""
    load_ids, resources = {record.load_id for record in earlier}, {r.key: r for r in write.resources}
    for record in (r for r in records if r.load_id in load_ids and r.table_name == write.name and r.resource):
        if (resource := resources.get(record.resource_key)) is None:
            return f"some came from resource `{record.resource}`, which this rerun has not read"
        if record.reads == "cursor" and record.load_id not in resource.rereads:
            return f"some came from resource `{record.resource}`, whose cursor has moved on"
        if record.reads == "all" and record.has_moved_state:
            return "the source keeps its own position in its state, and has moved past them"
    return None


def _has_unknown_rows(run: RunContext, batch: Batch, write: TableWrite, earlier: list[RunRecord], count: int) -> bool:
    """Whether this work may have loaded rows that no record and no load id points to."""
    warehouse, root, resource = run.warehouse, write.chain.root, write.resource
    if any(record.has_load_id == 0 for record in earlier):
        return True
    created_at, owner = max(run.records.head.created_at, run.records.recorded_since), batch.owner
    is_old_task = owner.cleared_run_due_at is not None and owner.cleared_run_due_at < run.records.recorded_since
    is_old_interval = (
        resource.reads == "interval" and owner.interval_end is not None and owner.interval_end < created_at
    )
    is_recorded = bool(count) or any(record.table_name for record in earlier)
    if resource.reads == "cursor" or is_recorded or not (earlier or is_old_task or is_old_interval):
        return False
    live, load_id = write.live[root.ref], warehouse.quote(write.chain.load_id_column)
    conditions = ["1 = 1"]
    if live.column(write.chain.load_id_column):
        recorded = run.records.load_ids_sql(write.name if is_old_interval else None)
        is_known = "1 = 1" if earlier else f"{load_id} IN ({recorded})"
        conditions.append(f"({load_id} IS NULL OR NOT {is_known})")
    if (
        resource.reads == "interval"
        and (cursor := resource.cursor_column)
        and live.column(cursor)
        and root.column(cursor)
    ):
        column, staged = warehouse.quote(cursor), warehouse.table(write.stage.ref(write.package.load_id, write.name))
        conditions.append(
            f"{column} BETWEEN (SELECT MIN({column}) FROM {staged}) AND (SELECT MAX({column}) FROM {staged})"
        )
    elif not (earlier or is_old_task):
        return False
    return warehouse.exists(
        f"{warehouse.table(root.ref)} WHERE {' AND '.join(conditions)}{warehouse.all_rows(root.ref)}"
    )


def identifying_columns(write: TableWrite) -> list[str]:
    root, live = write.chain.root, write.live[write.chain.root.ref]
    names = [*(column.name for column in root.with_role(Role.PRIMARY_KEY)), write.resource.cursor_column or ""]
    return list(dict.fromkeys(found.name for name in names if (found := root.column(name)) and live.column(name)))


def business_columns(write: TableWrite, table: WantedTable) -> list[str]:
    generated = {column.name for column in table.with_role(*GENERATED_ROLES)} | {write.chain.load_id_column}
    refs = (ref for ref in (table.ref, write.stage_of(table)) if ref in write.live)
    names = dict.fromkeys(column.name for ref in refs if ref for column in write.live[ref].columns)
    return [name for name in names if name not in generated and (write.chain.autodetected or table.column(name))]


def differences(write: TableWrite, old: LoadRows, table: WantedTable, columns: list[str]) -> tuple[int, int]:
    """How many of the earlier rows the stage lacks, and how many more it has, going by these columns."""
    warehouse, staged = write.warehouse, write.stage_of(table)
    sides = [(old.source(table), write.live[table.ref], 1)] if table in old.tables else []
    sides += [(f"{warehouse.table(staged)} WHERE 1 = 1", write.live[staged], -1)] if staged else []
    if staged and write.bad_rows and table in write.bad_rows.tables:
        sides.append((write.bad_rows.source(table), write.live[staged], 1))
    if not sides:
        return 0, 0
    selects = (
        "SELECT "
        + "".join(f"{warehouse.quote(c) if live.column(c) else 'NULL'} AS c{n}, " for n, c in enumerate(columns))
        + f"{sign} AS n FROM {source}"
        for source, live, sign in sides
    )
    kinds = (next(found.type for _, live, _ in sides if (found := live.column(column))) for column in columns)
    groups = ", ".join(warehouse.comparable(f"c{n}", kind) for n, kind in enumerate(kinds))
    sums = f"SELECT SUM(n) AS more FROM ({' UNION ALL '.join(selects)}) AS u{f' GROUP BY {groups}' * bool(groups)}"
    [(missing, extra)] = warehouse.query(
        f"SELECT SUM(CASE WHEN more > 0 THEN more END), SUM(CASE WHEN more < 0 THEN -more END) FROM ({sums}) AS g"
    )
    return int(missing or 0), int(extra or 0)


def _how_they_differ(write: TableWrite, old: LoadRows) -> str:
    for table in write.chain.tables:
        gone, new = differences(write, old, table, business_columns(write, table))
        if gone or new:
            break
    text = (
        f"they are not the same rows: in `{table.ref.name}`, {gone:,} of the earlier rows did not come again with the "
        f"same values, and the rerun has {phrases.count(new, 'new or changed row')}"
    )
    if gone and (key := identifying_columns(write)):
        lacking = differences(write, old, write.chain.root, key)[0]
        verdict = f"{lacking:,} of the earlier rows did not come again" if lacking else "every earlier row came again"
        text += f". Compared by {quoted(key)} alone, {verdict}"
    return text


def _had_appended(record: RunRecord, write: TableWrite, count: int) -> str:
    who = Owner(task_id=record.task_id, run_id=record.run_id)
    return f"Before this rerun, {who} had appended {phrases.count(count, 'row')} to `{write.name}`"


def add_rows() -> Remedy:
    return advice.setting("add_rows", "add the new rows to the earlier ones", loses=DUPLICATES, on_rerun="append")


def _ask(before: str, write: TableWrite, old: LoadRows, difference: str, *, code: str) -> Refusal:
    cause = f"{before}. The rerun gave {write.rows or 0:,}, and {difference}. {_UNCHANGED}"
    loses = "those of the earlier rows that the source did not give again"
    replace = advice.setting(
        "replace_rows", "replace the earlier rows", tuple(old.delete_sql()), loses, on_rerun="replace"
    )
    remedies = [
        replace.with_note("Do this if the rerun has all of this run's rows, as after a correction in the source."),
        add_rows().with_note("Do this if the source gives each row only once, as a queue does."),
    ]
    return Refusal(cause, table=str(write.chain.root.ref), code=code, remedies=remedies)


def _cannot_replace(before: str, write: TableWrite, why: str) -> Refusal:
    cause = f"{before}, and they cannot be replaced: {why}. {_UNCHANGED}"
    way_out = "To read the earlier rows again, take the run back with airflow-dlt-lineage undo, and rerun."
    return Refusal(cause, way_out, str(write.chain.root.ref), code="earlier_rows_unknown", remedies=[add_rows()])


def _cannot_tell(batch: Batch, write: TableWrite) -> Refusal:
    cause = (
        f"An earlier try of {batch.owner} may have appended rows to `{write.name}`, and the rerun cannot find them to "
        f"replace them: they have no load id, or were loaded before runs were recorded. {_UNCHANGED}"
    )
    way_out = f"In the warehouse, delete this run's earlier rows from `{write.name}`, and rerun with on_rerun='append'."
    ref = str(write.chain.root.ref)
    return Refusal(cause, way_out, ref, code="earlier_rows_unknown", remedies=[add_rows()])
