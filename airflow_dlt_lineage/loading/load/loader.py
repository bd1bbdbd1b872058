"""Loads the journal's batch from this worker's folder, healing between attempts."""

import logging
import time
import uuid
from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from functools import partial
from typing import Any

from dlt.common.storages.load_package import ParsedLoadJobFileName
from dlt.pipeline.exceptions import PipelineStepFailed

from airflow_dlt_lineage.diagnosis import Kind
from airflow_dlt_lineage.errors import BusyError, UnhealableError
from airflow_dlt_lineage.loading import schemas
from airflow_dlt_lineage.loading.context import RunContext
from airflow_dlt_lineage.loading.dlt_compat import load_step
from airflow_dlt_lineage.loading.failures import Failure
from airflow_dlt_lineage.loading.heal.nulls import NullJudge
from airflow_dlt_lineage.loading.load import leftovers
from airflow_dlt_lineage.loading.load.overtaken import reconcile
from airflow_dlt_lineage.loading.load.steps import Steps
from airflow_dlt_lineage.loading.load.writes import writes_for
from airflow_dlt_lineage.loading.packages import COMPLETED, NEW, STARTED, Package
from airflow_dlt_lineage.recovery.batch import Append, Batch
from airflow_dlt_lineage.recovery.journal import Permit

log = logging.getLogger(__name__)

_REPORT_SECONDS = 30.0
#: A heal spends some of a table's five updates in ten seconds, so the load right after it may meet that limit.
_RATE_LIMIT_PAUSES = (5.0, 10.0, 20.0)


class Loader:
    """Also the hooks of dlt's load step."""

    _permit: Permit
    _writes: Any
    _current: Steps

    def __init__(self, run: RunContext, batch: Batch, packages: Sequence[Package], judge: NullJudge) -> None:
        self._run = run
        self._batch = batch
        self._judge = judge
        by_id = {package.load_id: package for package in packages}
        self._steps = {load.id: Steps(by_id[load.id], load.setup_step) for load in batch.waiting}
        self._unchecked: set[str] = set()
        self._before_merge: dict[str, dict[str, list[str]]] = {}
        self._written: set[int] = set()
        self._reported_at = time.monotonic()

    def load(self, *, resumed: bool) -> tuple[Any, Batch]:
        """dlt's ``LoadInfo``, and the batch with all of its loads completed."""
        try:
            self._start(self._with_later_loads() if resumed else self._batch, resumed=resumed)
            try:
                self._prepare(resumed=resumed)
            except UnhealableError:
                self._run.turn.withdraw()
                raise
            info = self._load_until_done()
        except UnhealableError as error:
            error.incomplete_tables = tuple(t for package in self._waiting() for t in package.incomplete_tables())
            raise
        if left := [load.id for load in self._batch.waiting if load.completion_step not in self._written]:
            raise RuntimeError(f"dlt returned before load {', '.join(left)} was complete. The package is kept.")
        return info, self._with_schemas(self._batch).with_steps(self._written)

    def _waiting(self) -> list[Package]:
        return [steps.package for steps in self._steps.values() if steps.package.path.exists()]

    def _with_later_loads(self) -> Batch:
        batch = self._batch
        for load_id, steps in self._steps.items():
            roots = [root for root in steps.package.chains if not batch.done.issuperset(steps.needed(root))]
            result = reconcile(self._run, steps.package, roots, is_late=batch.is_late)
            batch = batch.with_steps([step for root in result.superseded for step in steps.needed(root)])
            self._before_merge[load_id] = result.before_merge
        return batch

    def _start(self, batch: Batch, *, resumed: bool) -> None:
        """Rewinds the packages to what is done, and gets a permit for the rest."""
        run, doubtful = self._run, self._doubtful(batch)
        again = {step for append in doubtful for step in append.steps}
        done = {load.completion_step for load in batch.completed}
        for load in batch.waiting:
            steps = self._steps[load.id]
            kept = steps.kept(batch.done - again)
            done |= steps.of_files(kept)
            if resumed:
                steps.package.rewind(kept)
        begun = batch.begun & {load.setup_step for load in batch.loads}
        batch = replace(self._with_schemas(batch), done=frozenset(done), begun=begun, start=uuid.uuid4().hex[:16])
        roots = {root for load in batch.waiting for root in load.roots} | {
            left.root for left in leftovers.to_delete(run)
        }
        taken_back = [replace(append, unasked=True) for append in doubtful]
        self._permit = run.turn.permit(
            batch.loads[-1].completion_step,
            roots,
            lambda j: replace(j, batch=batch, leftovers=j.leftovers + taken_back),
        )
        self._batch, self._written = batch, set(done)
        self._writes = writes_for(run.turn.keeper, self._permit, run.repairs.healer.patiently)
        run.folder.restamp(start=batch.start, is_published=True, is_parked=batch.payload is not None)

    def _doubtful(self, batch: Batch) -> list[Append]:
        """Tables to load again from their first row.

        Either a step that is not atomic was cut off, or another pipeline may have emptied them half way through.
        """
        run, unfinished = self._run, [append for append in batch.appended() if not append.steps <= batch.done]
        writers = run.turn.tables.writers() if unfinished else {}
        shared = {root for name, roots in writers.items() if name != run.pipeline.pipeline_name for root in roots}
        again, refusals = [], []
        for append in (append for append in unfinished if append.steps & batch.begun or append.root in shared):
            rows = leftovers.take_back_of(run, append)
            if append.is_revocable and rows.is_possible():
                again.append(append)
            elif append.steps & batch.begun and not run.trusts:
                refusals.append(leftovers.cannot_tell(str(rows.root), [append.load_id]))
        if refusals:
            raise UnhealableError(*refusals)
        return again

    def _with_schemas(self, batch: Batch) -> Batch:
        """A heal may have edited them."""
        hashes = {load_id: steps.package.schema.stored_version_hash for load_id, steps in self._steps.items()}
        return replace(batch, loads=[replace(x, schema_hash=hashes.get(x.id, x.schema_hash)) for x in batch.loads])

    def _prepare(self, *, resumed: bool) -> None:
        self._clear_leftovers()
        for package in self._waiting():
            package.edit_schema(partial(schemas.declare_root_keys, roots=package.tables))
        # A schema's later packages can only be judged once its first is in.
        firsts = list({p.schema.name: p for p in reversed(self._waiting())}.values())[::-1]
        self._unchecked = set(self._steps) - {package.load_id for package in firsts}
        self._run.repairs.before_load(firsts, resumed=resumed, judge=self._judge)

    def _clear_leftovers(self) -> None:
        leftovers.clear(self._run, self._permit, [append for load in self._batch.waiting for append in load.appends])

    def _load_until_done(self) -> Any:
        run, pauses = self._run, iter(_RATE_LIMIT_PAUSES)
        while True:
            try:
                return load_step.load(run.pipeline, self)
            except PipelineStepFailed as error:
                failure = Failure.of(error)
                self._raise_if_revoked(error)
                steps = self._steps.get(failure.load_id or "")
                package = steps.package if steps else self._waiting()[0]
                if failure.diagnosis.kind is Kind.RATE_LIMIT and run.repairs.heals and (pause := next(pauses, None)):
                    time.sleep(pause)
                elif failure.may_pass:
                    if incomplete := package.incomplete_tables():
                        log.warning("Incomplete until a retry finishes this load: %s", ", ".join(incomplete))
                    raise
                else:
                    run.repairs.after_failure(failure, package, self._judge)
            self._start(self._batch.with_steps(*run.turn.keeper.revoke(self._permit)), resumed=True)
            self._clear_leftovers()

    def _raise_if_revoked(self, error: PipelineStepFailed) -> None:
        keeper: Any = self._run.turn.keeper
        try:
            is_revoked = keeper.is_revoked(self._permit)
        except Exception:
            raise error from error.__cause__  # the warehouse is out of reach, and the job's own error says more
        if is_revoked:
            raise BusyError("This run's turn ran out while it was loading, and another run has taken over.") from None

    def on_package(self, load_id: str) -> None:
        self._current = self._steps[load_id]
        if load_id in self._unchecked:
            self._unchecked.remove(load_id)
            self._run.repairs.before_load([self._current.package], resumed=True, judge=self._judge)
        self._run.repairs.fit_files(self._current.package)

    def may_start(self, new: Sequence[ParsedLoadJobFileName], running: Sequence[ParsedLoadJobFileName]) -> list[bool]:
        """Appended nested rows wait for their parents, by which alone they can be taken back."""
        package = self._current.package
        unfinished, tables = {name.table_name for name in (*new, *running)}, package.schema.tables
        return [
            tables[name.table_name].get("parent") not in unfinished
            or not package.appends_directly(schemas.root_of(package.schema, name.table_name))
            for name in new
        ]

    def setting_up(self, sql_client: Any) -> AbstractContextManager[None]:
        return self._writes.statements(sql_client, self._current.setup, finishes=False)

    def completing(self, sql_client: Any) -> AbstractContextManager[None]:
        steps = self._current
        [load] = (load for load in self._batch.loads if load.id == steps.package.load_id)
        if not self._written.issuperset(load.needed):
            raise RuntimeError(
                f"dlt was about to complete load {load.id} without some of its jobs. The package is kept."
            )
        self._written.add(steps.completion)
        return self._writes.statements(sql_client, steps.completion, finishes=True)

    def run_job(self, job: load_step.Job) -> None:
        steps = self._current
        step, merges = steps.of(job.name), self._before_merge.get(steps.package.load_id, {})
        self._writes.run(
            job, step, steps.package, merges.get(job.name.table_name, ()) if job.name.file_format == "sql" else ()
        )
        self._written.add(step)

    def on_job_end(self) -> None:
        if time.monotonic() - self._reported_at >= _REPORT_SECONDS:
            package, self._reported_at = self._current.package, time.monotonic()
            done, left = len(list(package.jobs(COMPLETED))), len(list(package.jobs(NEW, STARTED)))
            log.info("Load %s: %d jobs done, %d to go", package.load_id, done, left)

    def on_interrupt(self) -> None:
        try:
            self._writes.interrupt()
        except Exception as error:
            log.warning("Could not cancel the running jobs: %s", type(error).__name__)
