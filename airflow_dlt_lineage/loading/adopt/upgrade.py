"""Takes over, once, what plain dlt and earlier releases left for a pipeline. Each step is safe to repeat."""

import logging
from collections.abc import Mapping
from typing import Any

from dlt.common.json import json

from airflow_dlt_lineage.errors import UnhealableError
from airflow_dlt_lineage.loading.adopt import packages
from airflow_dlt_lineage.loading.context import RunContext
from airflow_dlt_lineage.loading.dlt_compat import internals, stored_state, working_dir
from airflow_dlt_lineage.loading.dlt_tables import DltTables
from airflow_dlt_lineage.loading.publish import dlt_rows
from airflow_dlt_lineage.loading.publish import state as new_state
from airflow_dlt_lineage.loading.publish.partial_rows import cannot_tell
from airflow_dlt_lineage.loading.restore.state import read_state
from airflow_dlt_lineage.loading.restore.stored_schemas import StoredVersions
from airflow_dlt_lineage.loading.target import table_ref
from airflow_dlt_lineage.model import advice
from airflow_dlt_lineage.model.attempt import short_key
from airflow_dlt_lineage.model.refusal import Refusal
from airflow_dlt_lineage.runs import locks, package_store, partial_rows
from airflow_dlt_lineage.runs.batch import Owner
from airflow_dlt_lineage.runs.head import Head
from airflow_dlt_lineage.runs.migrations import m1_folders, m2_journal, unstaged_runs
from airflow_dlt_lineage.runs.migrations.m2_journal import Journal, Journals
from airflow_dlt_lineage.runs.migrations.old_load import OldLoad, lost_rows
from airflow_dlt_lineage.runs.partial_rows import PartialRows
from airflow_dlt_lineage.runs.records import RECORDED_SINCE
from airflow_dlt_lineage.runs.run_record import Event, RunRecord
from airflow_dlt_lineage.runs.store import DamagedError
from airflow_dlt_lineage.warehouses.transaction import Transaction

log = logging.getLogger(__name__)

#: In a head, until the journal that it was made from is dealt with.
_UPGRADING = "upgrading"


def open_records(run: RunContext) -> None:
    """Reads the pipeline's head. Its first run makes one, from the journal of an earlier release if there is one."""
    records = run.records
    head, has_table = records.read_head(), bool(run.warehouse.describe([records.ref]))
    if head is None or not has_table:
        records.backend.create_dataset()
        records.create_table()
    if head is None:
        records.create_head(_first_head(run))
        head = records.read_head()
    elif not has_table:
        records.write(RECORDED_SINCE, {"time": run.warehouse.now().isoformat()})
    assert head
    records.head = head


def take_over_old_loads(run: RunContext, *, has_data: bool) -> None:
    if not run.attempt.tenant:
        if run.records.read(_UPGRADING):
            _take_over_journal(run, has_data=has_data)
        _take_over_folders(run)
    if working_dir.load_ids(run.folder.path):
        _take_over_worker_folder(run)
    for name in (m1_folders.PENDING_FILE, m2_journal.STAMP_FILE):
        (run.folder.path / name).unlink(missing_ok=True)


def _journals(run: RunContext) -> Journals:
    return Journals(run.warehouse, run.records.ref, run.pipeline.pipeline_name, run.target.place)


def _first_head(run: RunContext) -> Head:
    journals = _journals(run)
    if run.attempt.tenant or not journals.read():
        run.records.head = Head(run.warehouse.now())
        # Whether this destination is healed depends on the server, so earlier runs may not have been staged.
        if run.target.destination_type == "sqlalchemy":
            run.records.append(list(unstaged_runs.records_of(read_state(run).state or {})))
        return run.records.head
    locks.wait_out(journals.rival, run.policy.max_wait_seconds)
    journal, now = journals.read(), run.warehouse.now()
    assert journal
    run.records.head = Head(now)
    if receipts := list(journal.records()):
        run.records.append(receipts)
    notes = journal.notes | partial_rows.as_note(journal.partial_rows()) | {_UPGRADING: {"from": 2}}
    notes[RECORDED_SINCE] = {"time": (journal.first_receipt_at or now).isoformat()}
    return Head(now, sequence=journal.document["revision"], schemas=journal.document["schemas"], notes=notes)


def _take_over_journal(run: RunContext, *, has_data: bool) -> None:
    journals = _journals(run)
    if journal := journals.revoked(run.repairs.healer.with_retries, run.policy.max_wait_seconds):
        _correct_cursors(run, journal.document["cursors"])
        emptied = journal.emptied()
        is_kept = bool(journal.batch) and _take_over_open_batch(run, journal, emptied, has_data=has_data)
        given_up = [load["id"] for load in journal.waiting()] if journal.batch and not is_kept else []
        _read_again_from_the_start(run, emptied, given_up)
        journals.remove(journal)
        if run.has_store and journal.batch and journal.batch["payload"]:
            aside = None if is_kept else package_store.new_place_aside(run.aside, run.warehouse.now())
            journal.remove_package(run.home, run.target.place, aside)
    run.records.commit(Transaction(), [], run.repairs.healer.interruptibly, notes={_UPGRADING: None})


def _take_over_open_batch(run: RunContext, journal: Journal, emptied: dict[str, list[str]], *, has_data: bool) -> bool:
    """Says whether its rows are loaded, or wait in a batch now."""
    assert journal.batch
    known = journal.old_load(m2_journal.read_stamp(run.folder.path))
    completed = packages.completed_loads(run, set(known.load_ids))
    completed |= {load["id"]: load["schema"] for load in journal.batch["loads"] if load not in journal.waiting()}
    waiting = [load for load in journal.waiting() if load["id"] not in completed]
    if waiting and all(map(journal.is_written, waiting)):
        completed |= _complete(run, waiting)
    waiting = [load for load in waiting if load["id"] not in completed]
    packages.record_loads(run, known.owner, completed, is_whole=not waiting)
    load_ids = {load["id"] for load in waiting}
    if not waiting or any((run.batches_path / load_id).exists() for load_id in load_ids):
        return True
    if load_ids <= set(working_dir.load_ids(run.folder.path)):
        packages.adopt_packages(run, run.folder.path, known)
        run.folder.drop_packages()
    elif run.has_store and journal.batch["payload"]:
        with run.folder.scratch() as path:
            try:
                journal.fetch(run.home, path)
                packages.adopt_packages(run, path, known)
            except DamagedError as error:
                log.warning("%s, so its load cannot be finished from the store.", error)
    if any((run.batches_path / load_id).exists() for load_id in load_ids):
        return True
    rows = [found for load in waiting for found in journal.rows_of(load)]
    if run.on_pending == "finish" and (not has_data or not all(found.has_load_id for found in rows)):
        raise _package_gone(run, sorted(load_ids), rows)
    log.warning("Load %s cannot be finished here, so its run must extract again.", ", ".join(sorted(load_ids)))
    packages.note_partial_rows(run, rows)
    for load in waiting:
        emptied[load["schema"]] = [*emptied.get(load["schema"], ()), *journal.emptied_by(load)]
    return False


def _package_gone(run: RunContext, load_ids: list[str], rows: list[PartialRows]) -> UnhealableError:
    way_out = "Rerun on the worker that has the files, or with the package_store that it used."
    cause = (
        f"An earlier release of airflow-dlt-lineage left load {', '.join(load_ids)} unfinished, so the tables may hold "
        "part of it. Its files are damaged, or are on another worker."
    )
    unmarked = (cannot_tell(f"{run.records.ref.dataset}.{r.table}", [r.load_id]) for r in rows if not r.has_load_id)
    return UnhealableError(Refusal(cause, way_out, code="package_gone", remedies=[advice.set_aside()]), *unmarked)


def _complete(run: RunContext, loads: list[dict[str, Any]]) -> dict[str, str]:
    """Of loads whose rows and state are all in place. One whose schema is not stored any more is left."""
    transaction, completed = Transaction(), {}
    for load in loads:
        client = internals.client_like(run.pipeline, run.target.client, run.target.client.schema)
        client.sql_client.dataset_name = (dataset := client.sql_client.dataset_name + load["dataset_suffix"])
        if schema := DltTables(run.warehouse, client).schema(load["schema_hash"]):
            client = internals.client_like(run.pipeline, run.target.client, schema)
            client.sql_client.dataset_name = dataset
            dlt_rows.add_load(run.warehouse, transaction, client, load["id"])
            completed[load["id"]] = load["schema"]
    schemas = {load["schema"]: {"hash": load["schema_hash"], "seen": ""} for load in loads if load["id"] in completed}
    run.records.commit(transaction, [], run.repairs.healer.interruptibly, schemas=schemas)
    return completed


def _read_again_from_the_start(run: RunContext, emptied: Mapping[str, list[str]], load_ids: list[str]) -> None:
    """A refresh or a replace emptied these resources' tables and was abandoned, so their cursors would skip rows."""
    published, rows, cleared = read_state(run), [], dict[str, None]()
    for source, names in emptied.items():
        if not (moved := {name for name in names if f"{source}/{name}" in published.parts}):
            continue
        cleared |= dict.fromkeys(f"{source}/{name}" for name in moved)
        client = run.client_for(source)
        roots = (t for t in StoredVersions(run, client).newest_own().data_tables() if t.get("resource") in moved)
        for table in (table_ref(client, str(root["name"])).name for root in roots):
            rows += [PartialRows(load_id, table, has_orphans=False, is_given_up=True) for load_id in load_ids]
            # If other rows are left there after all, appending from the start would double them.
            rows.append(PartialRows("of an abandoned refresh", table, False))
    if cleared:
        log.warning("An abandoned refresh or replace had emptied %s. It is read from the start.", ", ".join(cleared))
        noted = partial_rows.noted(run.records)
        known = {found.table for found in noted}
        notes = partial_rows.as_note([*noted, *(found for found in rows if found.table not in known)])
        new_state.publish_state(run, new_state.with_parts(published, cleared), published, [], notes=notes)


def _correct_cursors(run: RunContext, noted: Mapping[str, Any] | None) -> None:
    """The stored state has the cursors of a source that was set aside."""
    if noted and (published := read_state(run)).state and published.state["_state_version"] <= noted["state_version"]:
        right = stored_state.parts_of({"sources": json.typed_loads(noted["sources"])})
        state = new_state.with_parts(published, {**dict.fromkeys(published.parts), **right})
        new_state.publish_state(run, state | {"_state_version": noted["state_version"] + 1}, published, [])


def _take_over_folders(run: RunContext) -> None:
    old, attempt = m1_folders.Folders(run.dataset_folder, run.pipeline.pipeline_name), run.attempt
    packages.note_partial_rows(run, old.partial_rows())
    _correct_cursors(run, old.cursors())
    old.remove_notes()
    if run.has_store and old.has_package():
        locks.wait_out(lambda: old.rival(run.lock_name), run.policy.max_wait_seconds)
        with run.folder.scratch() as path:
            known = old.fetch(path, str(run.target))
            if is_whole := bool(working_dir.load_ids(path)):
                packages.adopt_packages(run, path, known)
            else:
                packages.note_partial_rows(run, lost_rows(known.load_ids))
        old.remove_package(None if is_whole else package_store.new_place_aside(run.aside, run.warehouse.now()))
    if (receipt := old.receipt(attempt)) and not run.records.of_work(attempt.run_key, attempt.work_key):
        load_ids, reported = receipt
        loaded = packages.completed_loads(run, set(load_ids))
        packages.record_loads(run, Owner.of(attempt), loaded, is_whole=len(loaded) == len(load_ids), reported=reported)
        here = {*working_dir.load_ids(run.folder.path), *(path.name for path in run.batches_path.glob("*/"))}
        if not run.has_store and here.isdisjoint(load_ids):
            packages.note_partial_rows(run, lost_rows(sorted(set(load_ids) - loaded.keys())))


def other_dataset(pipeline_name: str, elsewhere: str, place: str) -> Refusal:
    cause = (
        f"Pipeline {pipeline_name} has an unfinished load for {elsewhere} on this worker, but this task loads into "
        f"{place}. Nothing was loaded."
    )
    way_out = "In the DAG file, give each dataset a pipeline_name of its own."
    return Refusal(cause, way_out, code="other_dataset", remedies=[advice.set_aside()])


def _take_over_worker_folder(run: RunContext) -> None:
    path, target = run.folder.path, str(run.target)
    load_ids = working_dir.load_ids(path)
    known = m2_journal.in_worker_folder(m2_journal.read_stamp(path), run.target.place, target)
    known = known or m1_folders.in_worker_folder(path, target, has_store=run.has_store)
    if not known or set(known.load_ids).isdisjoint(load_ids):  # plain dlt left them
        runs = unstaged_runs.runs_in(working_dir.read_state(path))
        is_ours = any(r["run_key"] == run.attempt.run_key and set(r["loads"]) & set(load_ids) for r in runs)
        known = OldLoad(Owner.of(run.attempt), load_ids) if is_ours else OldLoad()
    if known.elsewhere and not (run.trusts or run.on_pending.startswith("set_aside")):
        raise UnhealableError(other_dataset(run.pipeline.pipeline_name, known.elsewhere, str(run.target.place)))
    set_aside = (r for r in run.records.of_work(short_key(min([*known.load_ids, *load_ids])), None) if _is_set_aside(r))
    if (known.elsewhere and not run.trusts) or any(set_aside):
        packages.keep_aside(run, path)
    elif not known.is_copy:
        log.info("Taking over load %s from %s.", ", ".join(load_ids), path)
        packages.adopt_packages(run, path, known)
    run.folder.drop_packages()


def _is_set_aside(record: RunRecord) -> bool:
    return record.event == Event.SET_ASIDE
