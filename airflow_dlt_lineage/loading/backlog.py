"""Decides what becomes of the loads that earlier tries left: finish them, or set them aside."""

import logging

from airflow_dlt_lineage.errors import ApprovalNeeded, UnhealableError
from airflow_dlt_lineage.loading.context import RunContext
from airflow_dlt_lineage.loading.dlt_tables import Ledger
from airflow_dlt_lineage.loading.extract.extraction import Extraction
from airflow_dlt_lineage.loading.packages import tables_with_jobs
from airflow_dlt_lineage.loading.resume import Resumption
from airflow_dlt_lineage.model.advice import SET_ASIDE
from airflow_dlt_lineage.model.plan import Refusal
from airflow_dlt_lineage.recovery.pending import Pending
from airflow_dlt_lineage.recovery.store import UnreadableError

log = logging.getLogger(__name__)


def recover(run: RunContext) -> Pending | None:
    """Bring into the working directory what is to be finished, and describe it."""
    carrier, sets_aside = run.carrier, run.on_pending.startswith("set_aside")
    try:
        local = carrier.local_pending()
    except UnhealableError:
        if not sets_aside:
            raise
        carrier.set_local_aside(Pending(str(run.target)))
        local = None
    try:
        pending = _from_store(run, local) if carrier.parking else local
    except UnreadableError:
        if not sets_aside:
            raise
        carrier.lost.note([], None)
        carrier.set_parked_aside()
        carrier.discard_local()
        return None
    if pending and sets_aside and not (pending.replaces_set_aside and run.owns(pending.owner)):
        set_aside(run, pending)
        return None
    return pending


def give_way_to_refresh(run: RunContext, pending: Pending, extraction: Extraction, refusal: UnhealableError) -> None:
    """Set a refused load aside if this run reloads all of its resources from the start. Otherwise raise."""
    infos = [run.pipeline.get_load_package_info(load_id) for load_id in run.carrier.local_load_ids()]
    is_new_refresh = extraction.refresh and all(info.refresh != extraction.refresh for info in infos)
    if not is_new_refresh or isinstance(refusal, ApprovalNeeded) or run.policy.mode == "dry_run":
        raise refusal
    resources = set()
    for info in infos:
        written = tables_with_jobs(info)
        tables = info.schema.data_tables(include_incomplete=True)
        resources |= {str(t.get("resource")) for t in tables if t["name"] in written and not t.get("parent")}
    if others := sorted(resources - set(extraction.declarations())):
        cause = f"The refused load also holds {', '.join(others)}, which this refresh does not read again."
        way_out = f"Keep refresh and {SET_ASIDE}. Their cursors go back, so their next run reads those rows again."
        raise UnhealableError(Refusal(cause, way_out)) from refusal
    set_aside(run, pending)


def set_aside(run: RunContext, pending: Pending) -> None:
    carrier = run.carrier
    waiting = carrier.local_load_ids()
    if len(pending.load_ids) > 1 and (loaded := completed(run, pending.load_ids)):
        log.warning("Of this extraction, load %s has completed. Its rows stay.", ", ".join(sorted(loaded)))
        for package in run.packages():
            if package.load_id in loaded:
                package.retire()
        waiting = carrier.local_load_ids()
    if not (run.target.can_heal and any(_overtaken(run, load_id) for load_id in waiting)):
        carrier.cursors.note(waiting)
    if run.target.can_heal:
        carrier.lost.note(waiting, _written_tables(run, pending))
    if pending.parked and carrier.parking:
        carrier.set_parked_aside()
        carrier.discard_local()
    else:
        carrier.set_local_aside(pending)


def _written_tables(run: RunContext, pending: Pending) -> list[str] | None:
    """Root tables. Also waits for the jobs that are still running, which would otherwise land among the next load's."""
    tables = []
    for package in run.packages():
        resumption = Resumption(
            run.target.warehouse, run.repairs.healer, package, pending, may_be_stale=True, trust=False
        )
        try:
            resumption.investigate()
        except UnhealableError:
            return None
        roots = {package.root_of(file) for file in package.files() if file.key in resumption.done}
        tables += [str(chain.root.ref) for root, chain in package.chains.items() if root in roots]
    return tables


def _from_store(run: RunContext, local: Pending | None) -> Pending | None:
    carrier = run.carrier
    assert carrier.parking
    parked = carrier.parking.find()
    if local and not (parked and parked.load_ids == local.load_ids):
        if not local.parked and not parked and not (local.uses_store and _overtaken(run, carrier.local_load_ids()[0])):
            return local
        # Another worker finished it, set it aside, or extracted the same data again.
        if local.parked and completed(run, local.load_ids) == set(local.load_ids):
            carrier.discard_local()
        else:
            if not local.uses_store:
                carrier.lost.note(local.load_ids, None)
            carrier.set_local_aside(local)
    elif local and run.pipeline.list_extracted_load_packages():
        carrier.discard_local()
    if parked:
        carrier.restore(parked)
    return parked


def completed(run: RunContext, load_ids: list[str]) -> set[str]:
    """Those of ``load_ids`` that the destination has whole."""
    pipeline = run.pipeline
    if not run.target.can_heal:
        here = set(pipeline.list_completed_load_packages()) & set(load_ids)
        return {load_id for load_id in here if pipeline.get_load_package_info(load_id).state == "loaded"}
    names = pipeline.schema_names[:1] if pipeline.config.use_single_dataset else pipeline.schema_names
    clients = [pipeline.destination_client(name) for name in names] or [run.target.client]
    return set().union(*(Ledger(run.target.warehouse, client).completed(load_ids) for client in clients))


def _overtaken(run: RunContext, load_id: str) -> bool:
    client = run.pipeline.destination_client(run.pipeline.get_load_package_info(load_id).schema.name)
    return bool(Ledger(run.target.warehouse, client).from_load_on(load_id))
