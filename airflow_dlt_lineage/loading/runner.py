"""One run, from its lease to its end: deal with the batches that wait, then extract, normalize, stage and publish."""

import logging
from collections.abc import Callable, Collection, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial

from dlt.extract import DltSource

from airflow_dlt_lineage.errors import ApprovalNeeded, BusyError, UnhealableError
from airflow_dlt_lineage.healing.history import History
from airflow_dlt_lineage.loading import waiting as waiting_batches
from airflow_dlt_lineage.loading import waiting_refusals
from airflow_dlt_lineage.loading.adopt.upgrade import open_records, take_over_old_loads
from airflow_dlt_lineage.loading.context import RunContext
from airflow_dlt_lineage.loading.dlt_compat import working_dir
from airflow_dlt_lineage.loading.extract import intervals, tenants
from airflow_dlt_lineage.loading.extract.extraction import Extraction
from airflow_dlt_lineage.loading.extract.new_batch import Extracted, extract_batch
from airflow_dlt_lineage.loading.extract.normalizing import normalize_batch
from airflow_dlt_lineage.loading.extract.own_batch import HeldBack, OwnBatch
from airflow_dlt_lineage.loading.extract.refused_batches import RefusedBatch
from airflow_dlt_lineage.loading.extract.reruns import Rerun
from airflow_dlt_lineage.loading.failures import final_error
from airflow_dlt_lineage.loading.outcome import Outcome
from airflow_dlt_lineage.loading.publish import state as new_state
from airflow_dlt_lineage.loading.publish.publisher import Publisher
from airflow_dlt_lineage.loading.publish.refresh import wait_for_last_refresh
from airflow_dlt_lineage.loading.restore.state import PublishedState, restore_state
from airflow_dlt_lineage.loading.restore.stored_schemas import restore_schemas
from airflow_dlt_lineage.loading.waiting import WaitingBatch
from airflow_dlt_lineage.model.attempt import Decision
from airflow_dlt_lineage.model.results import HealRun
from airflow_dlt_lineage.runs import package_store
from airflow_dlt_lineage.runs.batch import Batch, Owner
from airflow_dlt_lineage.runs.next_step import Step, next_step
from airflow_dlt_lineage.runs.run_record import Event, RunRecord
from airflow_dlt_lineage.runs.status import BatchStatus, RunStatus, last_publish
from airflow_dlt_lineage.warehouses.transaction import GuardFailed

log = logging.getLogger(__name__)


class Runner:
    _state: PublishedState

    def __init__(
        self, run: RunContext, extraction: Extraction, decisions: Sequence[Decision], may_extract: Callable[[], bool]
    ) -> None:
        self._run, self._extraction, self._decisions, self._may_extract = run, extraction, decisions, may_extract
        self._waiting: dict[str, WaitingBatch] = {}
        self._outcome = Outcome(run)
        #: The batch in hand, for an error to name.
        self._current: WaitingBatch | None = None
        self._has_extracted = self._is_done = False
        self._held = HeldBack()
        #: Resources that the refused run had loaded, which a run that puts it right must not load again.
        self._loaded_before_refusal: set[str] = set()

    def run(self) -> HealRun:
        """Call with the lease held."""
        run = self._run
        for decision in self._decisions:
            self._record(partial(History.decided, decision=decision))
        with ExitStack() as self._cleanup:
            try:
                open_records(run)
                self._cleanup.callback(self._tidy_up)
                wait_for_last_refresh(run)
                tenants.claim_for_group(run)
                take_over_old_loads(run, has_data=self._extraction.has_data)
                self._waiting = {w.batch.id: w for w in waiting_batches.find_waiting(run, self._cleanup)}
                self._state = new_state.current_state(run, self._waiting.values())
                self._steps()
            except Exception as error:
                if (final := self._final(error)) is error:
                    raise
                raise final from error if isinstance(final, UnhealableError) else final.__cause__
        refused = (waiting.batch.owner.run_id for waiting in self._waiting.values() if waiting.refusal)
        return replace(self._outcome.result(), still_waiting=tuple(filter(None, refused)))

    def _steps(self) -> None:
        """The batches that wait come first, oldest first, and then this run's own data."""
        while True:
            status = self._read_status()
            step, batch = next_step(status, self._run.on_pending)
            try:
                if batch:
                    self._deal_with(self._waiting[batch.id], batch, step)
                elif step is Step.STOP:
                    return self._stop()
                else:
                    self._load_own_data([batch for batch in status.batches if batch.is_refused])
                    return self._held.raise_if_any(self._extraction)
            except GuardFailed:  # a script of a killed try may end late, while this run has the lease
                self._run.lease.check()
                self._run.records.head = self._run.records.read_head() or self._run.records.head
                self._state = new_state.current_state(self._run, self._waiting.values())

    def _load_own_data(self, refused: Sequence[BatchStatus]) -> None:
        run = self._run
        in_the_way = [RefusedBatch(run, self._waiting[s.id], s, self._extraction.refresh) for s in refused]
        if self._has_extracted:
            raise BusyError("Another run loaded these resources meanwhile, so this try loaded nothing. Retry it.")
        if not self._may_extract():
            self._held.refusals += [batch.error for batch in in_the_way]
            self._outcome.is_interval_unread = intervals.is_unread(run)
            return
        self._has_extracted, self._current = True, None

        extracted = self._extract(in_the_way)
        own = OwnBatch(run, self._extraction, extracted, self._held)
        own.hold_back_failed()
        own.keep_here(may_repeat_a_refused_batch=bool(in_the_way))
        self._current = new = own.waiting

        own.normalize()
        self._compare(own, in_the_way)
        if own.is_empty:
            return self._no_rows(extracted, new.batch)

        refusal = own.save()
        self._waiting[new.batch.id] = new
        if refusal:
            raise UnhealableError.of_all([refusal, *self._held.refusals])

        self._publish(new, {resource.key for resource in new.batch.resources}, is_all=True, is_ours=True)
        if isinstance(new.refusal, ApprovalNeeded):
            raise new.refusal
        self._held.refusals[:0] = filter(None, [new.refusal])

    def _extract(self, in_the_way: Sequence[RefusedBatch]) -> Extracted:
        run, attempt = self._run, self._run.attempt
        if inherited := tenants.inherited_state(run, self._state):
            shared, notices = inherited
            record = RunRecord.of(Event.NO_ROWS, Owner.of(attempt), attempt, detail="took over the shared cursors")
            self._state = new_state.publish_state(run, shared.state or {}, self._state, [record])
            run.repairs.notices.healed(notices, str(self._state.load_id))
        restore_state(run, self._state)
        versions_seen = restore_schemas(run)
        records = run.records.of_work(attempt.run_key, attempt.work_key)
        rerun = Rerun(run, records, self._state.parts, bool(self._extraction.refresh))

        def must_wait(source: DltSource) -> set[str]:
            names = {name for batch in in_the_way for name in batch.held_back(source)}
            prefix = f"{source.name}/"
            return names | {key.removeprefix(prefix) for key in self._loaded_before_refusal if key.startswith(prefix)}

        extracted = extract_batch(run, self._extraction, rerun, self._state, versions_seen, must_wait, self._cleanup)
        run.repairs.notices.healed(rerun.notices, extracted.batch.id)
        return extracted

    def _compare(self, own: OwnBatch, in_the_way: Sequence[RefusedBatch]) -> None:
        """A refused batch gives way if the source has given its rows again. Otherwise its resources go on waiting."""
        for old in (old for old in in_the_way if old.is_in_the_way):
            if old.gives_way_to(own.waiting):
                why = "it is refused, and the source has given its rows again"
                waiting_batches.set_aside(self._run, self._waiting.pop(old.status.id), why, is_asked_for=False)
            else:
                own.hold_back(old.keys_in(own.waiting), old.error)

    def _publish(self, waiting: WaitingBatch, keys: Collection[str], *, is_all: bool, is_ours: bool) -> None:
        """Heals, stages, checks and publishes these resources. A refusal is noted in ``waiting``."""
        run = self._run
        publisher = Publisher(run, waiting, self._extraction.null_policy(run.policy, waiting), self._state)
        try:
            published = publisher.publish(keys, is_all=is_all)
        except UnhealableError as error:
            return waiting.refuse(error)
        self._state = published.state
        self._outcome.add(published, is_ours=is_ours or not self._extraction.has_data)
        if published.refusal:
            waiting.refuse(published.refusal)
        elif is_all:
            self._is_done |= is_ours and not waiting.batch.is_partial
            waiting_batches.remove(run, self._waiting.pop(waiting.batch.id))
            self._current = None

    def _no_rows(self, extracted: Extracted, batch: Batch) -> None:
        run, self._current = self._run, None
        if batch.loads:
            run.folder.remove(run.batches_path / batch.id)
        else:
            with run.folder.replacing(run.folder.metadata) as content:  # the hints of a schema may have changed
                working_dir.copy_state(extracted.path, content)
        self._outcome.no_rows(extracted.load_info, batch.resources)
        if not self._held:
            self._outcome.record_no_rows(batch)

    def _read_status(self) -> RunStatus:
        run, extraction = self._run, self._extraction
        return RunStatus(
            [waiting_batches.read_status(run, waiting, self._state) for waiting in self._waiting.values()],
            is_published=self._is_done or bool(self._earlier_publish()),
            has_data=extraction.has_data,
            refreshes=bool(extraction.refresh),
        )

    def _deal_with(self, waiting: WaitingBatch, status: BatchStatus, step: Step) -> None:
        self._current = waiting
        match step:
            case Step.PUBLISH:
                self._finish(waiting, status)
            case Step.REMOVE:
                waiting_batches.remove(self._run, self._waiting.pop(status.id))
            case Step.SET_ASIDE:
                self._set_aside(waiting, status)
            case Step.REFUSE_STALE:
                waiting.refuse(waiting_refusals.stale(waiting.batch, status, self._run.records.since(waiting.batch)))
            case Step.REFUSE_GONE:
                raise waiting_refusals.gone(waiting.batch)
            case _:
                assert waiting.refusal
                raise waiting.refusal

    def _finish(self, waiting: WaitingBatch, status: BatchStatus) -> None:
        """Of a batch that an earlier try or run left. A refusal is noted, for ``next_step`` to weigh."""
        run, owner = self._run, waiting.batch.owner
        log.info("Finishing %s.", waiting.batch)
        keys = status.waiting if run.trusts and status.may_be_trusted else status.waiting - status.stale
        is_this_task = (owner.dag_id, owner.task_id) in ((None, None), (run.attempt.dag_id, run.attempt.task_id))
        try:
            if not waiting.batch.is_normalized:
                normalize_batch(run, waiting, self._extraction.null_policy(run.policy, waiting))
                waiting.save(run)
        except UnhealableError as error:
            waiting.refuse(error)
        else:
            is_ours = status.is_ours or not waiting.is_resumed
            self._publish(waiting, keys, is_all=keys == status.waiting, is_ours=is_ours)
        if (refusal := waiting.refusal) is None:
            return
        # A remedy is matched to the refusal that ends a load. A refresh has been matched, and takes the batch's place.
        awaits_remedy = run.attempt.is_remedy and not self._extraction.refresh
        is_for_a_person = isinstance(refusal, ApprovalNeeded) or run.policy.mode == "dry_run" or awaits_remedy
        if is_this_task and is_for_a_person and not (status.is_begun and run.on_pending.startswith("set_aside")):
            raise refusal
        if not status.is_ours:
            log.warning("Still waiting is %s, which is refused: %s", waiting.batch, refusal.refusals[0].cause)

    def _set_aside(self, waiting: WaitingBatch, status: BatchStatus) -> None:
        run, batch = self._run, waiting.batch
        is_asked_for = run.on_pending.startswith("set_aside")
        reasons = {
            "its run has since loaded the same resources": status.is_superseded,
            "that was asked for": is_asked_for,
            "its files are damaged": not status.is_intact,
            "a later run has loaded the same resources, or the dataset was restored": True,
        }
        if run.attempt.is_remedy and not status.is_ours and batch.owner.task_id == run.attempt.task_id:
            self._loaded_before_refusal |= {r.key for r in batch.resources if r.reads == "all"} - status.waiting
        why = next(reason for reason, holds in reasons.items() if holds)
        missing = list(intervals.left_unloaded(run, batch, status.waiting))
        waiting_batches.set_aside(run, waiting, why, is_asked_for=is_asked_for, missing=missing)
        del self._waiting[batch.id]
        run.repairs.notices.healed([intervals.as_notice(run, record) for record in missing], batch.id)

    def _stop(self) -> None:
        run = self._run
        if self._held.refusals:
            raise UnhealableError.of_all(self._held.refusals)
        if earlier := [] if self._is_done else self._earlier_publish():
            log.info("This run's data is loaded already, so nothing is extracted again.")
            self._outcome.add_earlier(earlier)
            if run.attempt.try_number is not None and earlier[-1].try_number is None:
                run.records.append([RunRecord.of(Event.CONFIRMED, Owner.of(run.attempt), run.attempt)])
        restore_state(run, self._state)
        restore_schemas(run)

    def _earlier_publish(self) -> list[RunRecord]:
        run, attempt = self._run, self._run.attempt
        records = run.records.of_work(attempt.run_key, attempt.work_key)
        return (
            last_publish(records, attempt, reruns=run.policy.on_rerun in ("replace", "append"))
            if attempt.run_key
            else []
        )

    def _final(self, error: Exception) -> Exception:
        """A refusal, which this records, or an error that a retry may get past."""
        run, load_ids = self._run, self._current.batch.load_ids if self._current else []
        refusal = final_error(
            error,
            from_source=error is self._extraction.source_error,
            load_ids=load_ids,
            attempt=run.attempt,
            policy=run.policy,
            notes=run.records,
        )
        if not isinstance(refusal, UnhealableError):
            return refusal
        run.repairs.add_relaxing_sql(refusal)
        resources = [r for w in (*self._waiting.values(), self._current) if w for r in w.batch.resources]
        refusal.refusals = tuple(intervals.without_refresh(each, resources) for each in refusal.refusals)
        refusal.load_ids = refusal.load_ids or tuple(load_ids)
        refusal.published = self._outcome.result() if self._outcome.has_rows else None
        if not (isinstance(refusal, ApprovalNeeded) and any(decision.is_a_no for decision in self._decisions)):
            self._record(partial(History.refused, error=refusal), next(iter(refusal.load_ids), None))
        self._outcome.record_refusal(refusal)
        return refusal

    def _tidy_up(self) -> None:
        run = self._run
        if run.warehouse.cancelled.is_set():
            return
        try:
            run.records.save_notes()
            if run.aside.names():
                package_store.delete_expired(run.aside, run.warehouse.now())
        except Exception as error:  # each store has errors of its own
            log.warning("Could not tidy up after the run: %s", type(error).__name__)

    def _record(self, write: Callable[[History], None], load_id: str | None = None) -> None:
        write(self._run.repairs.history(load_id))
