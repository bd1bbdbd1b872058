"""Loads a pipeline's normalized packages exactly once, healing between attempts."""

import logging
import time
from functools import partial
from typing import Any

from dlt.pipeline.exceptions import PipelineStepFailed

from airflow_dlt_lineage.diagnosis import Kind
from airflow_dlt_lineage.errors import UnhealableError
from airflow_dlt_lineage.loading import resume, schemas
from airflow_dlt_lineage.loading.context import RunContext
from airflow_dlt_lineage.loading.dlt_tables import Ledger
from airflow_dlt_lineage.loading.failures import Failure
from airflow_dlt_lineage.loading.heal.nulls import NullJudge
from airflow_dlt_lineage.loading.job_retries import JobRetries
from airflow_dlt_lineage.loading.overtaken import reconcile
from airflow_dlt_lineage.loading.packages import COMPLETED, NEW, STARTED, Package
from airflow_dlt_lineage.loading.watcher import Watcher
from airflow_dlt_lineage.recovery.lease import Lease
from airflow_dlt_lineage.recovery.pending import Pending

log = logging.getLogger(__name__)

_CHECKPOINT_SECONDS = 1.0
_REPORT_SECONDS = 30.0
#: A heal spends some of a table's five updates in ten seconds, so the load right after it may meet that limit.
_RATE_LIMIT_PAUSES = (5.0, 10.0, 20.0)


class Loader:
    def __init__(
        self, run: RunContext, pending: Pending, packages: list[Package], judge: NullJudge, leases: list[Lease]
    ) -> None:
        self._run = run
        self._pending = pending
        self._packages = {package.load_id: package for package in packages}
        self._judge = judge
        self._leases = leases
        self._abilities = run.target.warehouse_class.abilities
        self._retries = JobRetries()
        self._current: Package | None = None
        self._unchecked: set[str] = set()
        self._before_merge: dict[str, dict[str, list[str]]] = {}
        self._pruned: set[str] = set()
        self._saved_at = self._reported_at = time.monotonic()

    def load(self, *, resumed: bool) -> Any:
        try:
            for package in self._waiting():
                if resumed:
                    self._resume(package)
            if not self._waiting():
                return None
            for package in self._waiting():
                package.edit_schema(partial(schemas.declare_root_keys, roots=package.tables))
            # A schema's later packages can only be judged once its first is in.
            firsts = list({p.schema.name: p for p in reversed(self._waiting())}.values())[::-1]
            self._unchecked = set(self._packages) - {package.load_id for package in firsts}
            self._run.repairs.before_load(firsts, resumed=resumed)
            return self._load_until_done()
        except UnhealableError as error:
            error.incomplete_tables = tuple(t for package in self._waiting() for t in package.incomplete_tables())
            raise

    def _waiting(self) -> list[Package]:
        return [package for package in self._packages.values() if package.path.exists()]

    def _load_until_done(self) -> Any:
        pipeline, repairs, pauses = self._run.pipeline, self._run.repairs, iter(_RATE_LIMIT_PAUSES)
        while True:
            watcher = Watcher(pipeline.collector, self._on_package, self._on_job, self._on_interrupt)
            try:
                with watcher.watching(pipeline):
                    return pipeline.load()
            except PipelineStepFailed as error:
                failure = Failure.of(error)
                self._checkpoint()
                package = self._packages.get(failure.load_id or "") or self._waiting()[0]
                is_due = self._retries.is_due(error, package)
                if is_due and self._retries.can_simply_repeat(self._run.target.warehouse, package):
                    continue
                if is_due and failure.may_pass:
                    log.info("A job of load %s failed, and may have done its work. Checking.", package.load_id)
                elif failure.diagnosis.kind is Kind.RATE_LIMIT and repairs.heals and (pause := next(pauses, None)):
                    time.sleep(pause)
                elif failure.may_pass:
                    if incomplete := package.incomplete_tables():
                        log.warning("Incomplete until a retry finishes this load: %s", ", ".join(incomplete))
                    raise
                else:
                    repairs.after_failure(failure, package, self._judge)
            resumption = self._resumption(package, may_be_stale=False)
            resumption.investigate()
            resumption.rewind()

    def _resumption(self, package: Package, *, may_be_stale: bool) -> resume.Resumption:
        run = self._run
        return resume.Resumption(
            run.target.warehouse, run.repairs.healer, package, self._pending, may_be_stale, run.trusts
        )

    def _resume(self, package: Package) -> None:
        run, warehouse = self._run, self._run.target.warehouse
        resumption = self._resumption(package, may_be_stale=True)
        completed = Ledger(warehouse, package.client).from_load_on(package.load_id)
        if package.load_id in completed:
            log.info("Load %s had completed; only its files were left.", package.load_id)
            package.retire()
            return
        resumption.investigate()
        if completed and not run.trusts:
            roots = {package.root_of(file) for file in package.files() if file.key not in resumption.done}
            foreign = self._pending.owner is not None and not run.owns(self._pending.owner)
            result = reconcile(
                run.pipeline, warehouse, package, roots, maybe_redone=foreign and not self._pending.parked
            )
            resumption.done |= {file.key for file in package.files() if package.root_of(file) in result.superseded}
            self._before_merge[package.load_id] = result.before_merge
        resumption.rewind()

    def _on_package(self, load_id: str) -> None:
        package = self._current = self._packages[load_id]
        self._retries.take_over(self._run.pipeline.collector, package)
        self._pruned.clear()
        if load_id in self._unchecked:
            self._unchecked.remove(load_id)
            self._run.repairs.before_load([package], resumed=True)
        self._run.repairs.fit_files(package)
        for lease in self._leases:
            lease.check()

    def _on_job(self) -> None:
        package, now = self._current, time.monotonic()
        assert package
        for lease in self._leases:
            lease.check()
        if before_merge := self._before_merge.get(package.load_id):
            for root in {name.table_name for _, name in package.jobs(NEW) if name.file_format == "sql"} - self._pruned:
                self._pruned.add(root)
                for sql in before_merge.get(root, ()):
                    self._run.target.warehouse.execute(sql)
        if now - self._saved_at >= _CHECKPOINT_SECONDS or self._pending.row_counts:
            self._checkpoint()
        if now - self._reported_at >= _REPORT_SECONDS:
            self._reported_at = now
            done, left = len(list(package.jobs(COMPLETED))), len(list(package.jobs(NEW, STARTED)))
            log.info("Load %s: %d jobs done, %d to go", package.load_id, done, left)

    def _checkpoint(self) -> None:
        if not self._pending.parked:
            return
        for lease in self._leases:
            lease.check()
        for package in self._waiting():
            self._pending.done[package.load_id] = sorted(package.done())
            self._pending.retries[package.load_id] = {f.key: f.retry_count for f in package.files() if f.retry_count}
        self._run.carrier.save(self._pending)
        self._saved_at = time.monotonic()

    def _on_interrupt(self) -> None:
        if self._current and self._abilities.keeps_jobs:
            try:
                resume.cancel_running(self._run.target.warehouse, self._current)
            except Exception as error:
                log.warning("Could not cancel the running jobs: %s", type(error).__name__)
