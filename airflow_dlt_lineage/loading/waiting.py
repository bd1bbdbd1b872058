"""The batches that wait for a pipeline: on this worker, in the package store, or as a complete stage."""

import logging
import shutil
import tempfile
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from datetime import datetime
from pathlib import Path

from dlt.common.exceptions import DltException

from airflow_dlt_lineage.errors import UnhealableError
from airflow_dlt_lineage.loading.context import RunContext
from airflow_dlt_lineage.loading.dlt_compat import working_dir
from airflow_dlt_lineage.loading.dlt_tables import DltTables
from airflow_dlt_lineage.loading.nulls.suspects import Suspects
from airflow_dlt_lineage.loading.packages import data_files, digest
from airflow_dlt_lineage.loading.restore.state import PublishedState
from airflow_dlt_lineage.loading.stage.stage import Stage
from airflow_dlt_lineage.loading.stage.staging import drop_stage
from airflow_dlt_lineage.runs import package_store, partial_rows
from airflow_dlt_lineage.runs.batch import Batch, Finding
from airflow_dlt_lineage.runs.package_store import PackageStore
from airflow_dlt_lineage.runs.partial_rows import PartialRows
from airflow_dlt_lineage.runs.run_record import WITH_ROWS, Event, RunRecord
from airflow_dlt_lineage.runs.status import BatchStatus, status_of, would_skip_rows
from airflow_dlt_lineage.runs.store import DamagedError
from airflow_dlt_lineage.warehouses.transaction import Transaction

log = logging.getLogger(__name__)

#: What reading a damaged package raises.
DAMAGE = (DamagedError, DltException, OSError, ValueError, KeyError, TypeError, EOFError)
_DESCRIPTION = "batch.json"
#: Stages that hold the only copy of a batch that was set aside, each with its last day.
_KEPT_STAGES = "stages-set-aside"


@dataclass
class WaitingBatch:
    batch: Batch
    #: Laid out as a working directory is.
    path: Path
    #: Whether its files of rows are there, and whole.
    has_files: bool = True
    stage: Stage | None = None
    is_in_store: bool = False
    #: An earlier try or run extracted it.
    is_resumed: bool = True
    #: Why this run could not publish it.
    refusal: UnhealableError | None = None
    suspects: Suspects = field(default_factory=Suspects)

    def describe(self, batch: Batch) -> None:
        (part := self.path / f"{_DESCRIPTION}.part").write_text(batch.to_json(), encoding="utf-8")
        part.replace(self.path / _DESCRIPTION)
        self.batch = batch

    def refuse(self, error: UnhealableError) -> None:
        error.load_ids, self.refusal = tuple(self.batch.load_ids), error

    def add_finding(self, finding: Finding) -> None:
        self.describe(replace(self.batch, findings=[*self.batch.findings, finding]))

    def keep_here(self, run: RunContext) -> None:
        """Moves a new batch from its scratch folder to where later runs look."""
        self.describe(self.batch)
        run.batches_path.mkdir(exist_ok=True)
        self.path = self.path.rename(run.batches_path / self.batch.id)

    def save(self, run: RunContext) -> None:
        if run.store and not self.is_in_store:
            run.store.save(self.batch.id, self.path)
            self.is_in_store = True


def read_local(path: Path) -> WaitingBatch:
    try:
        batch = Batch.from_json((path / _DESCRIPTION).read_bytes(), path / _DESCRIPTION)
    except DAMAGE:
        return WaitingBatch(Batch(path.name, [], []), path, has_files=False)
    return WaitingBatch(batch, path, has_files=_is_whole(batch, path))


def find_waiting(run: RunContext, cleanup: ExitStack) -> list[WaitingBatch]:
    """Oldest first. Stages that were never completed are removed. ``cleanup`` removes what is only borrowed."""
    found = {path.name: read_local(path) for path in run.batches_path.glob("*/")}
    for batch_id in run.store.batch_ids() if run.store else ():
        if batch_id not in found or not found[batch_id].has_files:
            found[batch_id] = _fetch(run, batch_id) or found.get(batch_id) or read_local(run.batches_path / batch_id)
        found[batch_id].is_in_store = True
    for copy in [waiting for waiting in found.values() if _is_still_part(waiting, found)]:
        remove(run, found.pop(copy.batch.id))
    kept = _kept_stages(run)
    for name in (name for name in run.stages.names() if name not in kept):
        stage = Stage.find(run.stages, name)
        waiting = stage and found.get(stage.batch.id)
        if stage is None or (waiting and waiting.stage) or _lacks_rows(run, stage):
            drop_stage(run, name)
        elif waiting and waiting.has_files and waiting.batch.is_normalized:
            waiting.stage = stage
        else:
            stage.write_documents(path := cleanup.enter_context(run.folder.scratch()))
            found[stage.batch.id] = WaitingBatch(stage.batch, path, False, stage, bool(waiting and waiting.is_in_store))
    return [found[batch_id] for batch_id in sorted(found)]


def read_status(run: RunContext, waiting: WaitingBatch, published: PublishedState) -> BatchStatus:
    batch = waiting.batch
    since = run.records.since(batch)
    status = status_of(batch, since, published.parts, run.attempt.run_key)
    if not batch.loads:  # all that is known of it is its id
        status = replace(status, is_finished=any(record.batch_id == batch.id for record in since))
    if not any(record.batch_id == batch.id for record in since) and _is_completed(run, batch):
        status = replace(status, is_finished=True)  # our records have been lost, and dlt's still tell
    is_intact = waiting.has_files or bool(waiting.stage and status.waiting - status.stale <= {*waiting.stage.resources})
    is_guarded = run.attempt.task_id is not None and bool(run.attempt.unshared(batch.owner.limits))  # type: ignore[arg-type]
    status = replace(status, would_skip_rows=would_skip_rows(batch, since, published.parts, run.records.head.sequence))
    return replace(status, is_intact=is_intact, is_refused=waiting.refusal is not None, is_guarded=is_guarded)


def remove(run: RunContext, waiting: WaitingBatch) -> None:
    """Of a batch that is finished. Never raises: the next run removes what is left."""
    if waiting.stage:
        drop_stage(run, waiting.stage.name)
    try:
        if run.store and waiting.is_in_store:
            run.store.delete(waiting.batch.id)
        run.folder.remove(run.batches_path / waiting.batch.id)
    except Exception as error:  # each store has errors of its own
        log.warning("The files of %s could not be removed: %s", waiting.batch, type(error).__name__)


def set_aside(
    run: RunContext, waiting: WaitingBatch, why: str, *, is_asked_for: bool, missing: Sequence[RunRecord] = ()
) -> None:
    """Its rows are kept for 14 days. Once this is recorded, no worker that has a copy can publish it.

    ``missing`` are the refusals that stand in its place.
    """
    batch, now = waiting.batch, run.warehouse.now()
    log.warning("Setting aside %s, because %s. None of its waiting rows reach the tables.", batch, why)
    rows = [replace(partial, is_given_up=not is_asked_for) for partial in batch.partial_rows]
    written = (r for r in run.records.since(batch) if r.batch_id == batch.id and r.event == Event.WRITTEN)
    rows += [PartialRows(str(r.load_id), r.table_name, bool(r.has_load_id), False, is_given_up=True) for r in written]
    notes = partial_rows.as_note([*partial_rows.noted(run.records), *rows]) if rows else {}
    if waiting.stage and not waiting.has_files:
        until = (now + package_store.KEEP_ASIDE).isoformat()
        notes[_KEPT_STAGES] = _kept_stages(run) | {waiting.stage.name: until}
        log.warning("Its rows are kept in the tables of %s until %s.", waiting.stage.name, until[:10])
        waiting.stage = None
    elif waiting.path.exists() and not waiting.is_in_store:
        PackageStore(package_store.new_place_aside(run.aside, now)).save(batch.id, waiting.path)
    redone_by = run.attempt.run_key if run.attempt.is_remedy else None
    record = RunRecord.of(Event.SET_ASIDE, batch.owner, batch_id=batch.id, detail=why, redone_by=redone_by)
    run.records.commit(Transaction(), [record, *missing], run.repairs.healer.interruptibly, notes=notes)
    if run.store and waiting.is_in_store:
        run.store.move(batch.id, package_store.new_place_aside(run.aside, now))
    remove(run, waiting)


def _is_still_part(waiting: WaitingBatch, others: dict[str, WaitingBatch]) -> bool:
    """A kill may come after it was split off, and before the other batch has let its resources go."""
    whole = others.get(waiting.batch.split_from or "")
    return bool(whole and any(resource in whole.batch.resources for resource in waiting.batch.resources))


def _lacks_rows(run: RunContext, stage: Stage) -> bool:
    """Whether a publish has taken rows out of it, and a restore has since undone that publish."""
    since = run.records.since(stage.batch) if stage.changed_tables else ()
    written = (r for r in since if r.batch_id == stage.batch.id and r.event in (*WITH_ROWS, Event.WRITTEN))
    return not stage.changed_tables <= {record.table_name for record in written}


def _kept_stages(run: RunContext) -> dict[str, str]:
    kept = run.records.read(_KEPT_STAGES) or {}
    return {name: until for name, until in kept.items() if datetime.fromisoformat(until) > run.warehouse.now()}


def _fetch(run: RunContext, batch_id: str) -> WaitingBatch | None:
    assert run.store
    log.info("Fetching load %s from the package store.", batch_id)
    with run.folder.scratch() as scratch:
        try:
            run.store.fetch(batch_id, content := Path(tempfile.mkdtemp(dir=scratch)))
        except DamagedError as error:
            log.warning("%s, so its load cannot be finished from the store.", error)
            return None
        run.batches_path.mkdir(exist_ok=True)
        run.folder.remove(run.batches_path / batch_id)
        shutil.move(content, run.batches_path / batch_id)
    return read_local(run.batches_path / batch_id)


def _is_whole(batch: Batch, path: Path) -> bool:
    try:
        for load in batch.loads:
            package = working_dir.package_path(path, load.id)
            working_dir.package_state(package)
            working_dir.packages_in(path, str(package.parent.relative_to(path))).load_schema(load.id)
            if load.digest and load.digest != digest(data_files(package)):
                return False
    except DAMAGE:
        return False
    return not working_dir.unreadable(path)


def _is_completed(run: RunContext, batch: Batch) -> bool:
    client = run.client_for(batch.loads[0].schema, batch) if batch.loads else run.target.client
    return bool(DltTables(run.warehouse, client).completed([batch.id]))
