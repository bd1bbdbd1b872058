"""Gathers what ``next_action`` is told, from the journal, the store and the worker's folder."""

import logging
from dataclasses import dataclass, replace

from dlt.common.exceptions import DltException

from airflow_dlt_lineage.errors import UnhealableError
from airflow_dlt_lineage.loading.context import RunContext
from airflow_dlt_lineage.loading.extract.extraction import Extraction
from airflow_dlt_lineage.loading.load import leftovers
from airflow_dlt_lineage.loading.load.steps import Steps, digest
from airflow_dlt_lineage.loading.packages import Package, tables_with_jobs
from airflow_dlt_lineage.loading.resume import cursors
from airflow_dlt_lineage.loading.resume.completions import completed, completed_in
from airflow_dlt_lineage.model import advice
from airflow_dlt_lineage.model.refusal import Refusal
from airflow_dlt_lineage.recovery.batch import Batch, Origin
from airflow_dlt_lineage.recovery.decide import Payload, Standing, Waiting

log = logging.getLogger(__name__)

#: What reading a damaged package raises.
DAMAGE = (DltException, OSError, ValueError, KeyError, TypeError, EOFError)


@dataclass
class Lookout:
    run: RunContext
    extraction: Extraction
    #: What this run has learned of the batch in hand: that it is refused, or that its payload cannot be used.
    refusal: UnhealableError | None = None
    is_unfetchable: bool = False
    #: Of the batch in the folder, when it is not the open one.
    origin: Origin | None = None

    def standing(self) -> Standing:
        """Any permit has been revoked by now."""
        run, receipt = self.run, self.run.journal.receipt(self.run.attempt.key)
        if receipt and receipt.is_whole:
            return Standing(is_loaded=True)
        standing = Standing(has_data=self.extraction.has_data)
        batch = self._settled() if run.journal.batch else None
        if batch:
            standing = replace(standing, open=self._open(batch))
        load_ids = run.folder.load_ids() or (run.folder.stamp.origin.load_ids if run.folder.stamp.origin else [])
        if load_ids and not (batch and set(load_ids) & set(batch.origin.load_ids)):
            return self._with_local(standing)
        return replace(standing, has_old_parked=run.has_store and run.version_1.has_parked())

    def has_payload_of(self, batch: Batch) -> bool:
        run = self.run
        if run.folder.stamp.is_damaged or not {load.id for load in batch.waiting} <= set(run.folder.load_ids()):
            return False
        try:
            packages = ((load, Package(run.pipeline, run.target, load.id)) for load in batch.waiting)
            return all(not load.digest or digest(package.files()) == load.digest for load, package in packages)
        except DAMAGE:
            return False

    def _settled(self) -> Batch:
        """Adds to the journal what was done without it: plain dlt may have run in this folder since."""
        run, batch = self.run, self.run.journal.batch
        assert batch
        done = {x.completion_step for x in batch.waiting if completed_in(run, x.dataset_suffix, [x.id], x.schema)}
        rest, stamp = batch.with_steps(done), run.folder.stamp
        if batch.start and (stamp.start, stamp.place) == (batch.start, run.place) and self.has_payload_of(rest):
            for load in rest.waiting:
                package = Package(run.pipeline, run.target, load.id)
                done |= Steps(package, load.setup_step).of_files(package.done())
        if not done <= batch.done:
            run.turn.update(lambda journal: replace(journal, batch=batch.with_steps(done)))
        return batch.with_steps(done)

    def _open(self, batch: Batch) -> Waiting:
        run, origin = self.run, batch.origin
        if not batch.waiting:
            return Waiting(is_complete=True)
        is_here = self.has_payload_of(batch)
        in_store = bool(batch.payload and run.has_store) and not self.is_unfetchable
        return replace(
            self._waiting(origin, is_here=is_here, is_late=batch.is_late),
            is_written=batch.is_written and not self.is_unfetchable,
            is_revocable=batch.is_revocable
            and all(leftovers.take_back_of(run, a).is_possible() for a in batch.appended()),
            is_outdated=cursors.have_moved_on(run, replace(origin, revision=run.journal.revision)),
            payload=Payload.HERE if is_here else Payload.IN_STORE if in_store else Payload.GONE,
        )

    def _with_local(self, standing: Standing) -> Standing:
        run, stamp, pending = self.run, self.run.folder.stamp, self.run.folder.pending()
        here = run.folder.load_ids()
        self.origin = origin = self._local_origin()
        loaded = completed(run, {*origin.load_ids, *here})
        is_complete = loaded.keys() >= {*origin.load_ids, *here}
        is_intact = not stamp.is_damaged and self._can_read(here) and {*loaded, *here} >= set(origin.load_ids)
        elsewhere = (stamp.place if stamp.origin else None, run.place), (pending and pending.target, str(run.target))
        is_misplaced = bool(here) and any(there and there != ours for there, ours in elsewhere)
        if stamp.journal_id and run.target.can_heal:
            is_of_old_dataset = stamp.journal_id != run.journal.id and not is_misplaced
        else:
            is_of_old_dataset = run.journal.began_empty and not run.pipeline.first_run and not stamp.pending
        # A parked batch that is not open any more was dealt with by another worker.
        was_parked = stamp.is_parked or bool(pending and pending.parked and not stamp.pending and run.has_store)
        is_late = run.journal.revision > origin.revision
        is_waiting = is_intact and not is_complete
        # A refresh lists what to drop when it is extracted, so it would spare the tables that were made since.
        is_outdated = is_waiting and (
            is_of_old_dataset or (is_late and self._is_refresh(origin, here)) or cursors.have_moved_on(run, origin)
        )
        local = replace(
            self._waiting(origin, is_here=is_intact, is_late=is_late),
            is_complete=is_complete,
            is_outdated=is_outdated,
            payload=Payload.HERE if is_intact else Payload.GONE,
        )
        is_void = not here or was_parked or (not is_of_old_dataset and run.journal.has_superseded(origin))
        return replace(standing, local=local, local_is_void=is_void, local_is_misplaced=is_misplaced)

    def _is_refresh(self, origin: Origin, load_ids: list[str]) -> bool:
        """Of a batch that has written nothing, so that its run may as well extract it again."""
        stamp = self.run.folder.stamp
        if stamp.origin is None or stamp.is_published:
            return False
        is_asked_for = bool(self.extraction.refresh) and self.run.owns(origin.owner)
        return is_asked_for or any(self.run.pipeline.get_load_package_info(x).refresh for x in load_ids)

    def _local_origin(self) -> Origin:
        run, here = self.run, self.run.folder.load_ids()
        if run.folder.stamp.origin:
            return run.folder.stamp.origin
        known, pending = {}, run.folder.pending()
        if pending and set(pending.load_ids) & set(here):  # otherwise plain dlt left them
            known = {name: getattr(pending, name) for name in ("owner", "replaces_set_aside", "declared_late")}
            known["load_ids"] = sorted({*pending.load_ids, *here})
        try:
            return replace(cursors.origin_of(run.pipeline, here), **known)
        except DAMAGE:
            return replace(Origin(here), **known)

    def _can_read(self, load_ids: list[str]) -> bool:
        try:
            return all(self.run.pipeline.get_load_package_info(load_id) for load_id in load_ids)
        except DAMAGE:
            return False

    def _waiting(self, origin: Origin, *, is_here: bool, is_late: bool) -> Waiting:
        is_ours, refusal = self.run.owns(origin.owner), self.refusal
        is_passed = bool(refusal and any(found.code == "overtaken" for found in refusal.refusals))
        return Waiting(
            is_ours=is_ours,
            replaces_set_aside=origin.replaces_set_aside,
            is_refused=refusal is not None,
            is_overtaken=origin.owner is not None and is_late and (is_passed or not is_ours),
            is_reloaded=bool(self.extraction.refresh and self.extraction.has_data) and (not is_here or self._reloads()),
        )

    def _reloads(self) -> bool:
        """Whether this run's refresh is new, and reads again every resource of the batch that was refused."""
        infos = [self.run.pipeline.get_load_package_info(load_id) for load_id in self.run.folder.load_ids()]
        if self.refusal is None or any(info.refresh == self.extraction.refresh for info in infos):
            return False
        resources = set()
        for info in infos:
            written, tables = tables_with_jobs(info), info.schema.data_tables(include_incomplete=True)
            resources |= {str(t.get("resource")) for t in tables if t["name"] in written and not t.get("parent")}
        if others := sorted(resources - set(self.extraction.declarations())):
            cause = f"The refused load also holds {', '.join(others)}, which this refresh does not read again."
            way_out = (
                f"Keep refresh and {advice.SET_ASIDE}. Their cursors go back, so their next run reads those rows again."
            )
            remedy = replace(advice.set_aside(), summary=way_out)
            self.refusal = UnhealableError(Refusal(cause, code="partial_refresh", remedies=[remedy]))
        return not others
