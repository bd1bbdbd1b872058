"""Moves a batch between the worker's folder, the store and the journal. Each move is safe to repeat after a kill."""

import logging
import time
from contextlib import suppress
from dataclasses import asdict, replace
from typing import Any

from airflow_dlt_lineage.errors import BusyError
from airflow_dlt_lineage.loading.context import RunContext
from airflow_dlt_lineage.loading.dlt_tables import Ledger
from airflow_dlt_lineage.loading.extract.limits import check_size
from airflow_dlt_lineage.loading.load import leftovers
from airflow_dlt_lineage.loading.load.steps import Steps
from airflow_dlt_lineage.loading.load.writes import writes_for
from airflow_dlt_lineage.loading.packages import Package
from airflow_dlt_lineage.loading.resume import cursors
from airflow_dlt_lineage.loading.resume.completions import client_in, completed
from airflow_dlt_lineage.loading.resume.standing import DAMAGE
from airflow_dlt_lineage.loading.resume.unrecorded import Unrecorded
from airflow_dlt_lineage.loading.resume.worker_folder import PORTABLE, Stamp
from airflow_dlt_lineage.loading.target import table_ref
from airflow_dlt_lineage.recovery import parking
from airflow_dlt_lineage.recovery.batch import OWN_STEP, Batch, Load, Origin
from airflow_dlt_lineage.recovery.journal import Journal, Receipt
from airflow_dlt_lineage.recovery.store import DamagedError
from airflow_dlt_lineage.recovery.version_1 import Lost, Pending

log = logging.getLogger(__name__)


def described(run: RunContext, batch: Batch, packages: list[Package], *, may_have_run: bool) -> Batch:
    """``batch`` with those of the folder's packages that it lacks, and with its payload in the store."""
    if (dataset := run.pipeline.state.get("dataset_name") or "") != run.target.dataset:
        raise BusyError(f"Another process pointed {run.pipeline.working_dir} at dataset {dataset} during this run.")
    new = [package for package in packages if package.load_id not in {load.id for load in batch.loads}]
    if run.target.can_heal:
        check_size(new)
    for package in new:
        first = batch.loads[-1].completion_step + 1 if batch.loads else OWN_STEP + 1
        if not run.target.can_heal:
            load = Load(package.load_id, package.schema.name, package.schema.stored_version_hash, completion_step=first)
            batch = replace(batch, loads=[*batch.loads, load])
            continue
        steps = Steps(package, first)
        batch = replace(batch, loads=[*batch.loads, steps.described()])
        if may_have_run:
            found = Unrecorded(run, package, run.folder.pending() or Pending(""))
            batch = batch.with_steps(steps.of_files(found.done), {first, *steps.of_files(found.doubtful)})
        elif batch.is_late and Ledger(run.target.warehouse, package.client).has_state_of(package.load_id):
            batch = batch.with_steps(steps.needed(package.schema.state_table_name))  # which is never taken back
    if new and run.has_store:
        batch = replace(
            batch, payload=parking.park(run.payloads(run.place), run.folder.path, PORTABLE), place=run.place
        )
    load_ids = sorted({*batch.origin.load_ids, *(load.id for load in batch.loads)})
    return replace(batch, origin=replace(batch.origin, load_ids=load_ids))


def publish(run: RunContext, origin: Origin) -> None:
    """The folder's batch, normalized by now, becomes the open one."""
    stamp, loaded = run.folder.stamp, completed(run, {*origin.load_ids, *run.folder.load_ids()})
    for load_id in loaded.keys() & set(run.folder.load_ids()):
        run.folder.retire(load_id)
    # Whatever the journal once knew of it has been taken back, or will be before it loads.
    may_have_run = stamp.origin is None or (
        not stamp.is_published and any(f.was_started for p in run.packages() for f in p.files())
    )
    is_late = stamp.origin is None or run.journal.revision > origin.revision
    batch = described(run, Batch(origin, [], run.place, is_late=is_late), run.packages(), may_have_run=may_have_run)
    if not batch.loads:
        forget_local(run, origin)
        return
    run.turn.update(lambda j: replace(_with_loaded(j, origin.owner, loaded, is_whole=False), batch=batch))
    if stamp.pending:
        run.version_1.retire_parked()
    changes = {"journal_id": run.journal.id, "place": run.place, "pending": None, "start": None}
    run.folder.restamp(origin=batch.origin, is_published=True, is_parked=batch.payload is not None, **changes)


def fetch(run: RunContext, batch: Batch) -> bool:
    assert batch.payload
    log.info("Fetching load %s from the package store.", ", ".join(batch.origin.load_ids))
    stamp = Stamp(run.journal.id, run.place, origin=batch.origin, is_published=True, is_parked=True)
    return _install(run, run.payloads(batch.place), batch.payload, stamp)


def fetch_old(run: RunContext) -> None:
    pending, payload = run.version_1.parked()
    stamp = Stamp(run.folder.stamp.journal_id and run.journal.id, run.place, pending=asdict(pending))
    if not (_install(run, run.version_1.parking, payload, stamp) and run.folder.load_ids()):
        run.turn.update(lambda journal: leftovers.with_unrecorded(journal, Lost(pending.load_ids)))
        run.version_1.retire_parked(parking.new_place_aside(run.aside))


def _install(run: RunContext, folder: Any, payload: list[str], stamp: Stamp) -> bool:
    with run.folder.scratch() as content:
        try:
            parking.unpack(folder, payload, content)
        except DamagedError as error:
            log.warning("%s, so its load cannot be finished from the store.", error)
            return False
        run.folder.install(content, stamp)
    return True


def complete(run: RunContext, batch: Batch) -> bool:
    """Completes loads whose rows are all in place. False if their schemas are not stored any more."""
    warehouse = run.target.warehouse
    schemas = [Ledger(warehouse, client_in(run, x.dataset_suffix)).schema(x.schema_hash) for x in batch.waiting]
    if not all(schemas):
        return False
    permit = run.turn.permit(batch.loads[-1].completion_step, (), lambda journal: journal)
    writes = writes_for(run.turn.keeper, permit, run.repairs.healer.patiently)
    for load, schema in zip(batch.waiting, schemas, strict=True):
        client = client_in(run, load.dataset_suffix, schema)
        with client, writes.statements(client.sql_client, load.completion_step, finishes=True):
            client.complete_load(load.id)
    done = batch.with_steps([load.completion_step for load in batch.loads])
    run.turn.update(lambda journal: replace(journal, batch=done, permit=None))
    return True


def close(run: RunContext, batch: Batch, *, is_fresh: bool = False, is_last: bool = False) -> None:
    """Of a batch that has completed. ``is_last`` ends the run's turn in the same write."""
    parked = run.payloads(run.place).names() if run.has_store else []
    is_here = _is_here(run, batch)

    def edit(journal: Journal) -> Journal:
        closed = replace(journal, batch=batch).closed()
        return finished(run, closed) if is_last else closed

    run.turn.update(edit)
    try:
        if is_fresh:
            run.folder.restamp(**vars(Stamp(run.journal.id, run.place, run.journal.head)))
        elif is_here:
            _discard_loaded(run, batch.origin)
        run.payloads(run.place).delete(*parked)
    except Exception as error:  # each store has errors of its own
        log.warning("The load is complete, and its files could not be removed: %s", type(error).__name__)


def finished(run: RunContext, journal: Journal) -> Journal:
    """This try is about to report success, so a clear of its task asks for a new extraction."""
    attempt, receipt = run.attempt, journal.receipt(run.attempt.key)
    if receipt and receipt.loads:
        receipt = receipt._replace(is_whole=True, reported=[attempt.try_number, attempt.epoch])
        journal = journal.with_receipt(attempt.key, receipt)
    return replace(journal, holder=None)


def abandon(run: RunContext, batch: Batch, *, unasked: bool, has_payload: bool) -> None:
    """The open batch will never finish. With ``unasked``, a worker that still has it may load it after all."""
    why = "cannot be finished here, so its run must extract again" if unasked else "is set aside"
    log.warning("Load %s %s.", ", ".join(load.id for load in batch.waiting), why)
    is_here, store = _is_here(run, batch), run.payloads(batch.place)
    for load in batch.completed if has_payload else ():
        run.folder.retire(load.id)
    corrected = cursors.correction(run, batch.origin) if has_payload else None
    is_parked = batch.payload and run.has_store and batch.place == run.place
    if is_here and not is_parked:
        run.folder.keep_aside(run.aside)

    emptied = {load.id: _emptied_by(run, batch, load) for load in batch.waiting}

    def edit(journal: Journal) -> Journal:
        closed = journal.closed(unasked=unasked, emptied=emptied)
        closed = replace(closed, cursors=corrected or closed.cursors)
        return closed if unasked and batch.is_revocable and not is_here else closed.without_revival(batch.origin)

    run.turn.update(edit)
    if is_parked and batch.payload:
        store.move_to(parking.new_place_aside(run.aside), batch.payload[0])
    if is_here:
        run.folder.discard()


def _emptied_by(run: RunContext, batch: Batch, load: Load) -> list[str]:
    """The resources whose old rows an unfinished replace has removed, so that their old cursors would skip rows."""
    resources = []
    for found in load.replacements:
        beside = table_ref(run.target.client, "_")
        ref = replace(beside, dataset=beside.dataset + load.dataset_suffix, name=found.table)
        if batch.done.intersection(found.steps) or (
            load.setup_step in batch.done | batch.begun
            and not any(table.has_rows for table in run.target.warehouse.inspect([ref]).values())
        ):
            resources.append(found.resource)
    return resources


def set_local_aside(run: RunContext, origin: Origin, *, is_readable: bool, is_misplaced: bool) -> None:
    stamp, folder, pending = run.folder.stamp, run.folder, run.folder.pending()
    is_copy = stamp.is_parked or bool(pending and pending.parked and not stamp.pending and run.has_store)
    lost, corrected = Lost([]), None
    if not (is_misplaced or is_copy):
        loaded = completed(run, origin.load_ids)
        for load_id in loaded.keys() & set(folder.load_ids()):
            folder.retire(load_id)
        is_unrecorded = stamp.origin is None and not (stamp.is_damaged and run.journal.revision)
        if run.target.can_heal and (is_unrecorded or (stamp.is_published and stamp.journal_id != run.journal.id)):
            lost = Lost(sorted({*origin.load_ids} - {*loaded}), _written_tables(run) if is_readable else None)
        with suppress(*DAMAGE):
            corrected = None if run.journal.has_superseded(origin) else cursors.correction(run, origin)

        def edit(journal: Journal) -> Journal:
            journal = leftovers.with_unrecorded(_with_loaded(journal, origin.owner, loaded, is_whole=False), lost)
            return replace(journal, cursors=corrected or journal.cursors).without_revival(origin)

        run.turn.update(edit)
    if not is_copy:
        folder.keep_aside(run.aside)
    if stamp.pending:
        run.version_1.retire_parked()
    folder.discard()


def forget_local(run: RunContext, origin: Origin) -> None:
    """Its loads have completed, by another worker or by plain dlt."""
    if not (run.folder.stamp.is_published or run.journal.has_superseded(origin)):
        loaded = completed(run, origin.load_ids)
        run.turn.update(lambda journal: _with_loaded(journal, origin.owner, loaded, is_whole=True))
    if run.folder.stamp.pending:
        run.version_1.retire_parked()
    _discard_loaded(run, origin)


def take_over_version_1(run: RunContext) -> None:
    """Copies its notes, and this run's receipt, into the journal."""
    old, key = run.version_1, run.attempt.key
    lost, noted = old.lost(), old.cursors()
    if lost or noted:
        run.turn.update(lambda j: replace(leftovers.with_unrecorded(j, lost or Lost([])), cursors=noted or j.cursors))
    old.forget_notes()
    load_ids = [] if run.journal.receipt(key) else old.receipt(run.attempt)
    if not load_ids:
        return
    loaded, batch = completed(run, load_ids), run.journal.batch
    waiting = {*run.folder.load_ids(), *(batch.origin.load_ids if batch else ())}
    waiting |= set(old.parked()[0].load_ids or load_ids) if run.has_store and old.has_parked() else set()
    is_lost = not run.has_store and run.target.can_heal and not run.journal.receipt(load_ids[0])
    lost = Lost(sorted(set(load_ids) - {*loaded, *waiting}) if is_lost else [])
    is_whole = len(loaded) == len(load_ids)
    run.turn.update(lambda j: leftovers.with_unrecorded(_with_loaded(j, key, loaded, is_whole=is_whole), lost))


def _with_loaded(journal: Journal, owner: str | None, loaded: dict[str, str], *, is_whole: bool) -> Journal:
    """For loads that completed without the journal."""
    if not loaded:
        return journal
    earlier = journal.receipt(owner)
    loads = (earlier.loads if earlier else {}) | loaded
    return journal.with_receipt(owner, Receipt(journal.revision if is_whole else 0, int(time.time()), loads, is_whole))


def _written_tables(run: RunContext) -> list[str]:
    tables = []
    for package in run.packages():
        found = Unrecorded(run, package, run.folder.pending() or Pending(""))
        roots = {package.root_of(file) for file in package.files() if file.key in found.done | found.doubtful}
        tables += [str(chain.root.ref) for root, chain in package.chains.items() if root in roots]
    return tables


def _is_here(run: RunContext, batch: Batch) -> bool:
    origin = run.folder.stamp.origin
    return bool(set(batch.origin.load_ids) & {*run.folder.load_ids(), *(origin.load_ids if origin else ())})


def _discard_loaded(run: RunContext, origin: Origin) -> None:
    """Packages that plain dlt has extracted since stay, as its own."""
    for load_id in set(origin.load_ids) & set(run.folder.load_ids()):
        run.folder.retire(load_id)
    run.folder.restamp(**vars(Stamp(run.journal.id, run.place)))
