"""One run from start to end: finish what is pending, extract once, load."""

import logging
from typing import Any

from dlt.pipeline.exceptions import PipelineStepFailed

from airflow_dlt_lineage.diagnosis import Verdict
from airflow_dlt_lineage.errors import BusyError, UnhealableError
from airflow_dlt_lineage.loading import backlog, resume
from airflow_dlt_lineage.loading.catch_up import catch_up
from airflow_dlt_lineage.loading.clearance import check_leftovers
from airflow_dlt_lineage.loading.context import RunContext
from airflow_dlt_lineage.loading.dlt_compat import internals
from airflow_dlt_lineage.loading.extract.extraction import Extraction, normalize
from airflow_dlt_lineage.loading.extract.limits import check_size
from airflow_dlt_lineage.loading.failures import Failure, refusal_if_permanent
from airflow_dlt_lineage.loading.heal.nulls import NullJudge
from airflow_dlt_lineage.loading.loader import Loader
from airflow_dlt_lineage.model.advice import SET_ASIDE, TRUST
from airflow_dlt_lineage.model.plan import Refusal
from airflow_dlt_lineage.model.results import HealRun
from airflow_dlt_lineage.recovery.lease import Lease
from airflow_dlt_lineage.recovery.pending import Pending
from airflow_dlt_lineage.recovery.receipts import Receipts

log = logging.getLogger(__name__)


class Runner:
    def __init__(self, run: RunContext, extraction: Extraction) -> None:
        self._run = run
        self._extraction = extraction
        self._receipts = Receipts(run.attempt, run.carrier.home / "receipts")
        self._earlier_loads: list[Any] = []

    def run(self) -> HealRun:
        run = self._run
        working_dir = f"working directory {run.pipeline.working_dir}"
        name = f"pipeline {run.pipeline.pipeline_name} of {run.target.dataset}"
        with run.lease([working_dir], local=True) as here, run.lease([name]) as lease:
            try:
                if here.waited:
                    internals.reread_working_dir(run.pipeline)
                internals.save_dataset_name(run.pipeline)
                load_info, load_ids = self._steps(lease, waited=here.waited or lease.waited)
            except Exception as error:
                is_theirs = error is self._extraction.source_error
                refusal = (
                    error if isinstance(error, UnhealableError) else None if is_theirs else refusal_if_permanent(error)
                )
                if refusal is None:
                    raise
                self._record(refusal)
                if refusal is error:
                    raise
                raise refusal from error
            self._receipts.write(load_ids, reported=True)
            run.carrier.tidy()
        heals, notices = tuple(run.repairs.heals), run.repairs.notices.told
        return HealRun(load_info, heals, tuple(load_ids), tuple(self._earlier_loads), notices)

    def _steps(self, lease: Lease, *, waited: bool) -> tuple[Any, list[str]]:
        run, pipeline = self._run, self._run.pipeline
        had_packages = bool(run.carrier.local_load_ids())
        if pending := backlog.recover(run):
            is_ours = run.owns(pending.owner)
            log.info(
                "Finishing load %s, which %s left.", ", ".join(pending.load_ids), "a try" if is_ours else "another run"
            )
            try:
                info = self._finish(pending, lease, resumed=True)
            except UnhealableError as error:
                backlog.give_way_to_refresh(run, pending, self._extraction, error)
            else:
                if is_ours or self._extraction.data is None:
                    return info, pending.load_ids
                self._earlier_loads += [info] if info else []
        before = self._schema_hashes()
        internals.sync(pipeline, again=bool(waited or had_packages or run.carrier.parking))
        run.repairs.known_hashes |= catch_up(run, self._schema_hashes() - before)
        if load_ids := self._loaded_by_an_earlier_try():
            log.info("Load %s already holds this run's data, so nothing is extracted again.", ", ".join(load_ids))
            return None, load_ids
        if self._extraction.data is None:
            return None, []
        pending = self._extract()
        return self._finish(pending, lease, resumed=False), pending.load_ids

    def _loaded_by_an_earlier_try(self) -> list[str]:
        run, receipt = self._run, self._receipts.find()
        if receipt is None:
            return []
        completed = backlog.completed(run, receipt.load_ids)
        if completed == set(receipt.load_ids):
            return receipt.load_ids
        if completed and run.on_pending == "finish":
            cause = (
                f"Of this run's loads, {', '.join(sorted(completed))} completed and the others are lost. "
                "Extracting again would double the first, or skip the rest if a cursor has moved."
            )
            raise UnhealableError(Refusal(cause, f"Rerun on the worker that has them. Or mend the tables and {TRUST}."))
        lost = run.carrier.lost.read()
        if not run.carrier.parking and not (lost and set(receipt.load_ids) & set(lost.load_ids)):
            run.carrier.lost.note(receipt.load_ids, None)
        return []

    def _extract(self) -> Pending:
        run, pipeline = self._run, self._run.pipeline
        pending = Pending(
            str(run.target),
            owner=run.attempt.key,
            uses_store=run.carrier.parking is not None,
            replaces_set_aside=run.on_pending.startswith("set_aside"),
        )
        run.carrier.cursors.correct()
        run.carrier.save(pending)
        pending.declared_late = self._extraction.extract(run.policy)
        pending.load_ids = [i for i in pipeline.list_extracted_load_packages() if internals.has_work(pipeline, i)]
        run.carrier.save(pending)
        self._receipts.write(pending.load_ids)
        return pending

    def _finish(self, pending: Pending, lease: Lease, *, resumed: bool) -> Any:
        run = self._run
        judge = NullJudge(run.policy, self._extraction.declarations, pending.declared_late)
        normalize(run.pipeline, judge if run.target.can_heal else None)
        if (dataset := run.pipeline.state.get("dataset_name") or "") != run.target.dataset:
            raise BusyError(f"Another process pointed {run.pipeline.working_dir} at dataset {dataset} during this run.")
        packages = run.packages() if run.target.can_heal else []
        if packages:
            check_size(packages)
            roots = {f"table {chain.root.ref}" for package in packages for chain in package.chains.values()}
            with run.lease(roots) as table_lease:
                if not pending.checked:
                    check_leftovers(run, pending, packages, resumed=resumed)
                if (
                    run.carrier.parking
                    and not pending.parked
                    and not any(f.was_started for p in packages for f in p.files())
                ):
                    pending.row_counts = resume.rows_before(run.target, packages)
                lease.check()
                run.carrier.park(pending)
                info = Loader(run, pending, packages, judge, [lease, table_lease]).load(resumed=resumed)
        else:
            info = self._load_plainly()
        if left := run.carrier.local_load_ids():
            raise RuntimeError(f"dlt returned before load {', '.join(left)} was complete. The package is kept.")
        run.repairs.notices.loaded()
        run.carrier.finished()
        return info

    def _load_plainly(self) -> Any:
        try:
            return self._run.pipeline.load()
        except PipelineStepFailed as error:
            failure = Failure.of(error)
            if failure.may_pass:
                raise
            if failure.diagnosis.verdict is not Verdict.FIXABLE:
                raise failure.refuse() from error
            way_out = f"Make the column nullable yourself, fill it if it is a root key, and rerun. Or {SET_ASIDE}."
            raise failure.refuse(f"We cannot heal on {self._run.target.kind}.", way_out=way_out) from error

    def _schema_hashes(self) -> set[str]:
        return {schema.stored_version_hash for schema in self._run.pipeline.schemas.values()}

    def _record(self, refusal: UnhealableError) -> None:
        if self._run.target.can_heal:
            try:
                history = self._run.repairs.history(next(iter(self._run.carrier.local_load_ids()), None))
            except Exception as error:
                log.warning("Could not record the refusal: %s", type(error).__name__)
            else:
                history.refused(refusal)
