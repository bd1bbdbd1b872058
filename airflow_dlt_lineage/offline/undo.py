"""Takes a run back: deletes the rows that it appended and puts its cursors back, in one transaction."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path

from airflow_dlt_lineage.errors import SetupError, UnhealableError
from airflow_dlt_lineage.loading import schemas
from airflow_dlt_lineage.loading.context import RunContext
from airflow_dlt_lineage.loading.heal.repairs import Repairs
from airflow_dlt_lineage.loading.publish import state as new_state
from airflow_dlt_lineage.loading.restore.state import PublishedState, read_state, restore_state
from airflow_dlt_lineage.loading.restore.stored_schemas import restore_schemas
from airflow_dlt_lineage.loading.setup.backends import records_for
from airflow_dlt_lineage.loading.target import table_ref
from airflow_dlt_lineage.loading.worker_folder import WorkerFolder
from airflow_dlt_lineage.model.attempt import Attempt, Decision
from airflow_dlt_lineage.model.phrases import count
from airflow_dlt_lineage.model.policy import HealPolicy
from airflow_dlt_lineage.model.refusal import Refusal
from airflow_dlt_lineage.offline.dataset import Dataset
from airflow_dlt_lineage.runs.lease import Lease
from airflow_dlt_lineage.runs.load_rows import LoadRows
from airflow_dlt_lineage.runs.records import select
from airflow_dlt_lineage.runs.rejected_rows import delete_rejected_rows
from airflow_dlt_lineage.runs.run_record import REFRESHES, WITH_ROWS, Event, RunRecord, state_digest, still_standing
from airflow_dlt_lineage.runs.store import Folder
from airflow_dlt_lineage.warehouses.transaction import Transaction


@dataclass(frozen=True)
class Undo:
    """What an undo does, or would do."""

    #: The run, and the later ones that went on from its cursors.
    run_ids: list[str]
    #: By root table, the rows to delete. Their nested rows go too.
    deleted: dict[str, int]
    #: By resource, where its cursor goes back to; ``None`` for the start.
    cursors: dict[str, str | None]
    #: Tables whose rows were merged or replaced, and stay.
    kept: list[str]
    #: Tables whose source has no cursor and reads no interval, so it may not give the deleted rows again.
    not_read_again: list[str]
    sql: list[str]


def undo_run(dataset: Dataset, which: Attempt, *, is_confirmed: bool) -> Undo:
    """``which`` has the run's id, and may name a DAG, a task and a tenant."""
    with _opened(dataset, which, takes_lease=is_confirmed) as run:
        restore_state(run, published := read_state(run))
        restore_schemas(run)
        records = _with_later_runs(run, _own_records(run, which), published)
        appended = [r for r in records if r.write_disposition == "append" and r.table_name and r.row_count != 0]
        rows = dict(_appended_rows(run, appended))
        starts = {r.resource_key: r for r in reversed(records) if _has_cursor(r)}
        undo = Undo(
            list(dict.fromkeys(record.run_id or f"load {record.load_id}" for record in records)),
            {name: found.count() for name, found in rows.items()},
            {str(record.resource): _start_of(record) for record in starts.values()},
            sorted({r.table_name for r in records if r.table_name and r.write_disposition != "append"}),
            sorted(
                {str(record.table_name) for record in appended if record.reads == "all" and not record.has_moved_state}
            ),
            [sql for found in rows.values() for sql in found.delete_sql()] + list(_rejected_rows_sql(run, records)),
        )
        if is_confirmed:
            _commit(run, undo, records, published)
        return undo


@contextmanager
def _opened(dataset: Dataset, which: Attempt, *, takes_lease: bool) -> Iterator[RunContext]:
    pipeline, target, policy = dataset.pipeline, dataset.target, HealPolicy()
    records, folder = records_for(pipeline, target, which.tenant), WorkerFolder(pipeline)
    if not target.warehouse.describe([records.ref]):
        raise SetupError(f"Dataset {dataset.name} has no record of any run: there is no table {records.ref.name}.")
    _require_recorded(dataset, which)
    lease = Lease(records.backend, f"an undo of run {which.run_id}", policy.max_wait_seconds)
    with ExitStack() as held:
        if takes_lease:
            held.enter_context(lease.held())
        if (head := records.read_head()) is None:
            raise SetupError(f"{records.backend.head_table} has no row for this pipeline. Its next run makes one.")
        records.head = head
        folder.open(was_in_use=False)
        repairs = Repairs(pipeline, target, policy, which, (), None, records, lease.check)
        scratch = Folder.at(Path(pipeline.pipelines_dir))
        yield RunContext(pipeline, target, policy, which, "finish", records, lease, folder, scratch, False, repairs)


def _require_recorded(dataset: Dataset, which: Attempt) -> None:
    records = records_for(dataset.pipeline, dataset.target, which.tenant)
    found = select(records.warehouse, f"{records.table} WHERE {records.equals('run_id', which.run_id)}")
    tenants = sorted({record.tenant for record in found if record.pipeline_name == records.pipeline_name})
    if not tenants:
        others = ", ".join(sorted({record.pipeline_name for record in found}))
        hint = f" These pipelines have a run with that id: {others}." if others else ""
        raise SetupError(f"Pipeline {records.pipeline_name} has no run {which.run_id} in {records.ref}.{hint}")
    if records.tenant not in tenants:
        hint = f"Pass --tenant with one of: {', '.join(tenants)}." if any(tenants) else "Leave --tenant out."
        raise SetupError(
            f"Run {which.run_id} loaded {f'no tenant {which.tenant}' if which.tenant else 'tenants'}. {hint}"
        )


def _own_records(run: RunContext, which: Attempt) -> list[RunRecord]:
    found = [
        record
        for record in _loads(run.records.where(run.records.equals("run_id", which.run_id)))
        if which.dag_id in (None, record.dag_id) and which.task_id in (None, record.task_id)
    ]
    if not found:
        task = f" in task {which.task_id}" if which.task_id else ""
        raise SetupError(f"Run {which.run_id} has loaded nothing{task}, or has been undone already.")
    if len(dags := sorted({str(record.dag_id) for record in found})) > 1:
        raise SetupError(f"Several DAGs have a run {which.run_id}. Pass --dag-id with one of: {', '.join(dags)}.")
    if any(record.resource is None for record in found):
        raise _refused(f"An earlier release loaded run {which.run_id}, and did not record its tables and cursors.")
    return found


def _with_later_runs(run: RunContext, own: list[RunRecord], published: PublishedState) -> list[RunRecord]:
    """In the order in which they were published."""
    first = {part: r.sequence for r in reversed(own) if _has_cursor(r) for part in r.parts_before}
    since = _loads(run.records.where(f"{run.warehouse.quote('sequence')} >= {own[0].sequence}")) if first else []
    later = [r for r in since if any(r.sequence >= first.get(part, r.sequence + 1) for part in r.parts_before)]
    records = sorted(dict.fromkeys([*own, *later]), key=lambda record: record.sequence)
    refreshes = run.records.read(REFRESHES) or {}
    for key in dict.fromkeys(record.resource_key for record in records if _has_cursor(record)):
        loads = [record for record in records if record.resource_key == key]
        if refreshes.get(key, 0) > loads[0].sequence:
            raise _refused(
                f"Resource {loads[0].resource} was refreshed after that run, so the run's rows are gone already."
            )
        if any(r.write_disposition == "append" for r in loads) and not _are_all_loads(loads, published):
            raise _refused(
                f"A load that has no record, such as one by plain dlt, has moved the cursor of {loads[0].resource} "
                "since. Its rows would be loaded a second time."
            )
    return records


def _are_all_loads(loads: Sequence[RunRecord], published: PublishedState) -> bool:
    """Whether each began where the last one ended or, as a rerun does, where that one began."""

    def start(record: RunRecord) -> str:
        return state_digest({p: value for p, value in record.parts_before.items() if value}, record.parts_before)

    is_chain = all(start(after) in (before.state_after, start(before)) for before, after in pairwise(loads))
    return is_chain and loads[-1].left_state(published.parts)


def _appended_rows(run: RunContext, records: Sequence[RunRecord]) -> Iterator[tuple[str, LoadRows]]:
    warehouse = run.warehouse
    for source, name in sorted({(str(record.source), str(record.table_name)) for record in records}):
        own = [record for record in records if record.table_name == name]
        client = run.client_for(source)
        schema = client.schema
        roots = [table for table in schema.data_table_names() if table_ref(client, table).name == name]
        if not roots:
            raise _refused(
                f"The stored schema {source} has no table `{name}` any more, so its nested tables are unknown."
            )
        chain = schemas.read_chains(client, warehouse.parse_type, schemas.chain_tables(schema, roots))[roots[0]]
        rows = LoadRows.of_loads(warehouse, chain, warehouse.describe(chain.refs), {str(r.load_id) for r in own})
        if any(record.has_load_id == 0 for record in own) or rows.share_ids():
            raise _refused(
                f"The run's rows in `{name}` cannot be told from those of other runs: "
                "they have no load id, or share row ids."
            )
        yield name, rows


def _rejected_rows_sql(run: RunContext, records: Sequence[RunRecord]) -> Iterator[str]:
    for source, name in sorted({(str(record.source), record.table_name) for record in records if record.table_name}):
        client = run.client_for(source)
        load_ids = {str(record.load_id) for record in records if record.table_name == name}
        yield from delete_rejected_rows(run.warehouse, replace(table_ref(client, "_"), name=name), load_ids)


def _commit(run: RunContext, undo: Undo, records: Sequence[RunRecord], published: PublishedState) -> None:
    transaction = Transaction()
    transaction.add(undo.sql)
    undone = [replace(r, event=Event.UNDONE.value, detail=f"undo of run {run.attempt.run_id}") for r in records]
    parts = {part: value for r in reversed(records) if _has_cursor(r) for part, value in r.parts_before.items()}
    if parts and published.state:
        new_state.publish_state(run, new_state.with_parts(published, parts), published, undone, transaction)
    elif parts:
        raise _refused("The dataset has no copy of this pipeline's cursors: they are kept on its worker only.")
    else:
        run.records.commit(transaction, undone, run.repairs.healer.interruptibly)
    deleted = "".join(f" Deleted {count(rows, 'row')} of {name}." for name, rows in undo.deleted.items())
    moved = "".join(f" The cursor of {name} is back at {to or 'the start'}." for name, to in undo.cursors.items())
    detail = f"Undid run {', '.join(undo.run_ids)}.{deleted}{moved}"
    run.repairs.history(None).decided(Decision("undone", detail, tuple(undo.sql)))


def _loads(records: Sequence[RunRecord]) -> list[RunRecord]:
    return [record for record in still_standing(records) if record.event in WITH_ROWS and record.load_id]


def _start_of(record: RunRecord) -> str | None:
    return record.cursor_from or ("where that run began" if any(record.parts_before.values()) else None)


def _has_cursor(record: RunRecord) -> bool:
    return record.state_before is not None and record.write_disposition != "replace"


def _refused(cause: str) -> UnhealableError:
    way_out = (
        'To load a table again from the start, run its resource alone, once, with refresh="drop_resources". That drops '
        "all tables of that resource, so rows that the source no longer has are lost."
    )
    return UnhealableError(Refusal(f"{cause} Nothing was changed.", way_out, code="cannot_undo"))
