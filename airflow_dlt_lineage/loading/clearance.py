"""Decides where to look for rows of an unfinished load before a package appends, and what becomes of them."""

import logging

from airflow_dlt_lineage.errors import UnhealableError
from airflow_dlt_lineage.loading.context import RunContext
from airflow_dlt_lineage.loading.leftovers import Suspicion, find_leftovers
from airflow_dlt_lineage.loading.packages import Package
from airflow_dlt_lineage.model.plan import Refusal
from airflow_dlt_lineage.recovery.pending import Pending

log = logging.getLogger(__name__)


def check_leftovers(run: RunContext, pending: Pending, packages: list[Package], *, resumed: bool) -> None:
    lost = run.carrier.lost.read()
    roots = {str(chain.root.ref) for package in packages for chain in package.chains.values()}
    suspects = roots - set(lost.cleared) if lost else set()
    searches = [
        (suspects, lost and Suspicion(lost.load_ids, lost.tables, thorough=True, orphans=True)),
        (roots - suspects, _suspicion(run, resumed=resumed)),
    ]
    refusals = [
        refusal
        for tables, suspicion in searches
        if tables and suspicion and not run.trusts
        for package in packages
        for refusal in find_leftovers(run.target.warehouse, package, tables, pending.load_ids, suspicion)
    ]
    if refusals:
        _delete_or_refuse(run, refusals)
    if lost and suspects:
        run.carrier.lost.clear(lost, suspects)
    pending.checked = True


def _delete_or_refuse(run: RunContext, refusals: list[Refusal]) -> None:
    deletes = run.on_pending == "set_aside_and_delete" and run.policy.mode != "dry_run"
    if not (deletes and all(refusal.sql for refusal in refusals)):
        raise UnhealableError(*refusals)
    warehouse = run.target.warehouse
    with warehouse.transaction():
        for sql in (sql for refusal in refusals for sql in refusal.sql):
            log.warning("Deleted %d rows of an unfinished load: %s", warehouse.execute(sql).rows, sql)


def _suspicion(run: RunContext, *, resumed: bool) -> Suspicion | None:
    """For tables that no load is known to have been lost in."""
    attempt = run.attempt
    if run.carrier.parking:
        return None
    if resumed or (attempt.is_retry and attempt.memory is None):
        return Suspicion(thorough=True, orphans=True)
    if run.target.warehouse_class.abilities.keeps_jobs:
        return Suspicion(orphans=True)
    # Here looking costs a scan of each table, which a worker that has loaded this pipeline before is spared.
    is_new_worker = not run.pipeline.list_completed_load_packages()
    return Suspicion(orphans=attempt.try_number is None) if is_new_worker else None
