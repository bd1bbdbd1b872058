"""One run from start to end: do what ``next_action`` says, until it says to stop."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NoReturn

from dlt.pipeline.exceptions import PipelineStepFailed

from airflow_dlt_lineage.diagnosis import Verdict
from airflow_dlt_lineage.errors import ApprovalNeeded, UnhealableError
from airflow_dlt_lineage.healing.history import History
from airflow_dlt_lineage.loading.context import RunContext
from airflow_dlt_lineage.loading.extract.extraction import Extraction, normalize
from airflow_dlt_lineage.loading.failures import Failure, final_error
from airflow_dlt_lineage.loading.heal.nulls import NullJudge
from airflow_dlt_lineage.loading.load import leftovers
from airflow_dlt_lineage.loading.load.loader import Loader
from airflow_dlt_lineage.loading.load.overtaken import outdated
from airflow_dlt_lineage.loading.resume import batches
from airflow_dlt_lineage.loading.resume.catch_up import catch_up
from airflow_dlt_lineage.loading.resume.standing import Lookout
from airflow_dlt_lineage.model import advice
from airflow_dlt_lineage.model.attempt import Decision
from airflow_dlt_lineage.model.refusal import Refusal
from airflow_dlt_lineage.model.results import HealRun
from airflow_dlt_lineage.recovery import parking
from airflow_dlt_lineage.recovery.batch import OWN_STEP, Batch, Origin
from airflow_dlt_lineage.recovery.decide import Action, Payload, Standing, next_action
from airflow_dlt_lineage.recovery.journal import Receipt

log = logging.getLogger(__name__)


class Runner:
    def __init__(
        self, run: RunContext, extraction: Extraction, decisions: Sequence[Decision], may_extract: Callable[[], bool]
    ) -> None:
        self._decisions, self._may_extract = decisions, may_extract
        self._run = run
        self._extraction = extraction
        self._lookout = Lookout(run, extraction)
        self._info: Any = None
        self._load_ids: list[str] = []
        self._earlier_loads: list[Any] = []

    def run(self) -> HealRun:
        """Call in the pipeline's turn."""
        run = self._run
        for decision in self._decisions:
            self._record(partial(History.decided, decision=decision))
        try:
            self._steps()
        except Exception as error:
            refusal = final_error(
                error,
                from_source=error is self._extraction.source_error,
                load_ids=run.folder.load_ids(),
                attempt=run.attempt,
                policy=run.policy,
                notes=run.turn,
            )
            if not isinstance(refusal, UnhealableError):
                raise refusal from refusal.__cause__
            run.repairs.add_relaxing_sql(refusal)
            refusal.load_ids = tuple(run.journal.batch.origin.load_ids if run.journal.batch else run.folder.load_ids())
            if not (isinstance(refusal, ApprovalNeeded) and any(decision.is_a_no for decision in self._decisions)):
                self._record(partial(History.refused, error=refusal))
            if refusal is error:
                raise
            raise refusal from error
        try:
            parking.delete_expired(run.aside)
        except Exception as error:  # each store has errors of its own
            log.warning("Could not delete expired packages in %s: %s", run.aside, type(error).__name__)
        receipt = run.journal.receipt(run.attempt.key)
        load_ids = tuple(sorted(receipt.loads) if receipt and receipt.loads else self._load_ids)
        return HealRun(
            self._info, tuple(run.repairs.heals), load_ids, tuple(self._earlier_loads), run.repairs.notices.told
        )

    def _steps(self) -> None:
        run, key = self._run, self._run.attempt.key
        if (receipt := run.journal.receipt(key)) and not receipt.binds(run.attempt):
            run.turn.update(
                lambda journal: journal.with_receipt(key, Receipt(receipt.revision, receipt.written_at, {}))
            )
        batches.take_over_version_1(run)
        while True:
            run.turn.revoke()
            standing = self._lookout.standing()
            action = next_action(standing, run.on_pending)
            if action is Action.STOP:
                if standing.is_loaded and not self._load_ids:
                    log.info("This run's data is loaded already, so nothing is extracted again.")
                break
            if action is Action.EXTRACT:
                if not self._may_extract():
                    return
                self._extract_and_load()
                break
            self._do(action, standing)
        if run.journal.holder:
            self._delete_leftovers()
            run.turn.update(lambda journal: batches.finished(run, journal))

    def _do(self, action: Action, standing: Standing) -> None:
        run, lookout = self._run, self._lookout
        batch: Any = run.journal.batch
        origin: Any = lookout.origin
        match action:
            case Action.LOAD | Action.PUBLISH_LOCAL:
                self._resume(batch if action is Action.LOAD else None, origin)
                return
            case Action.FETCH:
                lookout.is_unfetchable = not (batches.fetch(run, batch) and lookout.has_payload_of(batch))
                return
            case Action.COMPLETE:
                lookout.is_unfetchable = not batches.complete(run, batch) and batch.payload is None
                if run.journal.batch == batch and not lookout.is_unfetchable:
                    self._do(Action.FETCH, standing)
                return
            case Action.CLOSE:
                batches.close(run, batch)
                self._finished(batch.origin, None)
            case Action.SET_ASIDE | Action.GIVE_UP:
                batches.abandon(run, batch, unasked=action is Action.GIVE_UP, has_payload=lookout.has_payload_of(batch))
            case Action.FORGET_LOCAL:
                batches.forget_local(run, origin)
            case Action.SET_LOCAL_ASIDE:
                is_readable = bool(standing.local and standing.local.payload is Payload.HERE)
                batches.set_local_aside(run, origin, is_readable=is_readable, is_misplaced=standing.local_is_misplaced)
            case Action.FETCH_OLD:
                batches.fetch_old(run)
            case _:
                self._refuse(action, batch, batch.origin if batch else origin)
        self._lookout = Lookout(run, self._extraction)

    def _extract_and_load(self) -> None:
        run = self._run
        origin = self._extraction.extract(run, catch_up(run))
        if origin is None:
            return
        judge = self._normalized(origin)
        packages = run.packages()
        batch = batches.described(run, Batch(origin, [], run.place), packages, may_have_run=False)
        self._info, batch = self._load(batch, packages, judge, resumed=False)
        self._load_ids = origin.load_ids
        batches.close(run, batch, is_fresh=True, is_last=not leftovers.to_delete(run))

    def _resume(self, batch: Batch | None, local: Origin) -> None:
        """A refusal is left to ``next_action``, which may set the batch aside."""
        run, origin = self._run, batch.origin if batch else local
        try:
            judge = self._normalized(origin)
            if batch is None:
                batches.publish(run, origin)
                return
            log.info(
                "Finishing load %s, which %s left.",
                ", ".join(origin.load_ids),
                "a try" if run.owns(origin.owner) else "another run",
            )
            for load in batch.completed:
                run.folder.retire(load.id)
            packages = run.packages()
            info, batch = self._load(
                batches.described(run, batch, packages, may_have_run=False), packages, judge, resumed=True
            )
        except UnhealableError as error:
            if isinstance(error, ApprovalNeeded) or run.policy.mode == "dry_run":
                raise
            self._lookout.refusal = error
        except PipelineStepFailed as error:
            failure = Failure.of(error)
            if (
                not run.on_pending.startswith("set_aside")
                or failure.diagnosis.verdict is Verdict.TRANSIENT
                or (run.owns(origin.owner) and origin.replaces_set_aside)
            ):
                raise
            self._lookout.refusal = failure.refuse()
        else:
            batches.close(run, batch)
            self._finished(origin, info)
            self._lookout = Lookout(run, self._extraction)

    def _finished(self, origin: Origin, info: Any) -> None:
        if self._run.owns(origin.owner) or not self._extraction.has_data:
            self._info, self._load_ids = info, [*self._load_ids, *origin.load_ids]
        elif info:
            self._earlier_loads.append(info)

    def _normalized(self, origin: Origin) -> NullJudge:
        judge = NullJudge(self._run.policy, self._extraction.declarations, origin.declared_late)
        normalize(self._run.pipeline, judge if self._run.target.can_heal else None)
        return judge

    def _load(self, batch: Batch, packages: list[Any], judge: NullJudge, *, resumed: bool) -> tuple[Any, Batch]:
        run = self._run
        run.repairs.keep_to(run.attempt.unshared(batch.origin.limits))
        if run.target.can_heal:
            result = Loader(run, batch, packages, judge).load(resumed=resumed)
        else:
            run.turn.update(lambda journal: replace(journal, batch=batch))
            run.folder.restamp(is_published=True)
            result = self._load_plainly(), batch.with_steps([load.completion_step for load in batch.loads])
        run.repairs.notices.loaded()
        return result

    def _load_plainly(self) -> Any:
        try:
            info = self._run.pipeline.load()
        except PipelineStepFailed as error:
            failure = Failure.of(error)
            if failure.may_pass:
                raise
            if failure.diagnosis.verdict is not Verdict.FIXABLE:
                raise failure.refuse() from error
            way_out = (
                f"Make the column nullable yourself, fill it if it is a root key, and rerun. Or {advice.SET_ASIDE}."
            )
            raise failure.refuse(f"We cannot heal on {self._run.target.kind}.", way_out=way_out) from error
        if left := self._run.folder.load_ids():
            raise RuntimeError(f"dlt returned before load {', '.join(left)} was complete. The package is kept.")
        return info

    def _delete_leftovers(self) -> None:
        run = self._run
        if (wanted := leftovers.to_delete(run)) and not run.journal.batch:
            leftovers.clear(run, run.turn.permit(OWN_STEP, {left.root for left in wanted}, lambda journal: journal), ())
            run.turn.revoke()

    def _refuse(self, action: Action, batch: Batch | None, origin: Origin) -> NoReturn:
        run, load_ids = self._run, ", ".join(origin.load_ids)
        if action is Action.REFUSE_AGAIN and self._lookout.refusal:
            raise self._lookout.refusal
        if action is Action.REFUSE_OUTDATED:
            raise UnhealableError(outdated(load_ids))
        if action is Action.REFUSE_MISPLACED:
            pending = run.folder.pending()
            there = pending.target if pending else run.folder.stamp.place
            cause = f"Pipeline {run.pipeline.pipeline_name} has a load waiting for {there}, not {run.place}."
            way_out = "Give each dataset its own pipeline name."
            raise UnhealableError(Refusal(cause, way_out, code="other_dataset", remedies=[advice.set_aside()]))
        way_out = "Rerun on the worker that has the package, or with its package store."
        rows = [leftovers.take_back_of(run, append) for append in batch.appended()] if batch else []
        stuck = [leftovers.cannot_tell(str(r.root), [r.append.load_id], way_out) for r in leftovers.for_a_person(rows)]
        cause = f"Load {load_ids} is unfinished, and its package is damaged or not on this worker."
        remedies = leftovers.ways_past(rows) if self._extraction.has_data else [advice.set_aside()]
        raise UnhealableError(*stuck or [Refusal(cause, way_out, code="package_gone", remedies=remedies)])

    def _record(self, write: Callable[[History], None]) -> None:
        if self._run.target.can_heal:
            try:
                history = self._run.repairs.history(next(iter(self._run.folder.load_ids()), None))
            except Exception as error:
                log.warning("Could not record this in the history: %s", type(error).__name__)
            else:
                write(history)
