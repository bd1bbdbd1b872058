"""The entry points for running a dlt pipeline with healing."""

import logging
from collections.abc import Callable, Collection, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from dlt import Pipeline
from dlt.pipeline.exceptions import PipelineStepFailed

from airflow_dlt_lineage.errors import BusyError, UnhealableError
from airflow_dlt_lineage.loading.context import RunContext
from airflow_dlt_lineage.loading.dlt_compat import internals, stored_state
from airflow_dlt_lineage.loading.dlt_compat.check import require_known_dlt
from airflow_dlt_lineage.loading.dlt_tables import Ledger
from airflow_dlt_lineage.loading.extract.extraction import Extraction
from airflow_dlt_lineage.loading.failures import refusal_if_permanent
from airflow_dlt_lineage.loading.heal.rounds import Repairs
from airflow_dlt_lineage.loading.resume.worker_folder import WorkerFolder
from airflow_dlt_lineage.loading.runner import Runner
from airflow_dlt_lineage.loading.setup import run_arguments
from airflow_dlt_lineage.loading.setup.keepers import keeper_for
from airflow_dlt_lineage.loading.setup.location import adopt_dataset_location
from airflow_dlt_lineage.loading.target import Target
from airflow_dlt_lineage.model.attempt import Attempt, Decision
from airflow_dlt_lineage.model.policy import HealPolicy
from airflow_dlt_lineage.model.results import Heal, HealRun
from airflow_dlt_lineage.recovery import locks
from airflow_dlt_lineage.recovery.decide import OnPending
from airflow_dlt_lineage.recovery.store import Folder
from airflow_dlt_lineage.recovery.turn import Turn
from airflow_dlt_lineage.recovery.version_1 import Version1

log = logging.getLogger(__name__)


def run_with_heal(
    pipeline: Pipeline,
    data: Any = None,
    policy: HealPolicy | None = None,
    *,
    package_store: Any = None,
    run_id: str | None = None,
    on_pending: OnPending = "finish",
    **pipeline_run_kwargs: Any,
) -> HealRun:
    """``pipeline.run(data, **pipeline_run_kwargs)``, healing the tables when they stand in the load's way.

    A pending package is finished first, and then ``data`` is extracted. To retry a call that failed, pass the same
    ``run_id`` or no data.

    :param package_store: a folder or fsspec URL that all workers share, so that any of them can finish a load.
    :param run_id: names this batch. However often it is passed, the batch is loaded once.
    :param on_pending: ``"finish"`` a pending package, ``"set_aside"`` it and extract again, do that and delete the
        rows that it had appended (``"set_aside_and_delete"``), or ``"trust"`` that loading doubles nothing.
    :raises UnhealableError: when no retry can help. A transient error is raised unchanged.
    """
    if run_id is not None and not str(run_id).strip():
        raise ValueError("run_id is empty, so every batch would count as the same one. Pass an id, or None.")
    return run_load(
        pipeline,
        None if data is None else lambda: data,
        policy=HealPolicy() if policy is None else policy,
        store=package_store,
        attempt=Attempt(run_id=None if run_id is None else str(run_id)),
        on_pending=on_pending,
        **pipeline_run_kwargs,
    )


def run_load(
    pipeline: Pipeline,
    make_data: Callable[[], Any] | None,
    *,
    policy: HealPolicy,
    store: Any = None,
    attempt: Attempt = Attempt(),  # noqa: B008  (frozen)
    on_pending: OnPending = "finish",
    approved_sql: Collection[str] = (),
    on_heal: Callable[[Heal], None] | None = None,
    decisions: Sequence[Decision] = (),
    may_extract: Callable[[], bool] = lambda: True,
    **run_kwargs: Any,
) -> HealRun:
    """``run_with_heal`` for a scheduler: it knows the try, and makes the data only if it is needed.

    ``decisions`` go into the history. If ``may_extract`` says no, the run ends once no earlier load waits.
    """
    run_arguments.check_arguments(pipeline, policy, on_pending, run_kwargs)
    require_known_dlt()
    internals.point_at(pipeline, *map(run_kwargs.get, run_arguments.DESTINATION_ARGUMENTS))
    run_arguments.refuse_lossy_settings(pipeline)
    hints = {name: run_kwargs[name] for name in run_arguments.HINTS if name in run_kwargs}
    with _target(pipeline, policy) as target, run_arguments.signals_left_alone(pipeline):
        if store is not None and not target.can_heal:
            log.warning("The package store is not used: on %s we cannot tell which jobs of a load ran.", target.kind)
        policy, wait, name = target.localized(policy), policy.max_wait_seconds, pipeline.pipeline_name
        shared = Folder.at(store) if store is not None and target.can_heal else None
        dataset = (shared or Folder.at(Path(pipeline.pipelines_dir, ".heal"))) / target.server / target.dataset
        extraction, results = Extraction(pipeline, make_data, hints, run_kwargs.get("refresh")), []

        def steps() -> Any:
            version_1, folder = Version1(dataset, name), WorkerFolder(pipeline)
            lock = f"pipeline {name} of {target.dataset} in {target.server}"
            with ExitStack() as held:
                if target.can_heal:
                    held.enter_context(internals.capabilities_from(pipeline, target.client.config))
                waited = held.enter_context(locks.held_on_this_machine(f"working directory {folder.path}", wait))
                held.enter_context(locks.held_on_this_machine(lock, wait))
                if shared:
                    locks.wait_out(lambda: version_1.rival(lock), wait)
                folder.open(was_in_use=waited)
                turn = _take_turn(held, pipeline, target, policy, attempt, folder)
                repairs = Repairs(pipeline, target, policy, attempt, approved_sql, on_heal, turn)
                home, has_store = dataset / "pipelines" / name, shared is not None
                run = RunContext(
                    pipeline, target, policy, attempt, on_pending, turn, folder, home, has_store, version_1, repairs
                )
                results.append(Runner(run, extraction, decisions, may_extract).run())
            return results[0].load_info

        internals.as_one_run(pipeline, steps)
        return results[0]


def _take_turn(
    held: ExitStack, pipeline: Pipeline, target: Target, policy: HealPolicy, attempt: Attempt, folder: WorkerFolder
) -> Turn:
    """This is a run's first word with the destination, so it fails as dlt's first step does."""
    try:
        if target.can_heal:
            held.callback(target.close)  # before the locks go: only one process can have a DuckDB file open
        elif not folder.load_ids():
            stored_state.restore(pipeline)  # if the dataset is gone, dlt empties the folder, with the journal in it
            folder.open(was_in_use=False)
        turn = Turn(
            keeper_for(pipeline, target, policy),
            pipeline.pipeline_name,
            attempt.key or "another run",
            policy.max_wait_seconds,
        )
        held.enter_context(turn.held(lambda: target.can_heal and not Ledger(target.warehouse, target.client).exists))
    except (UnhealableError, BusyError):
        raise
    except Exception as error:
        if refusal := refusal_if_permanent(error):
            raise refusal from error
        if isinstance(error, PipelineStepFailed):
            raise
        raise PipelineStepFailed(pipeline, "sync", None, error, None) from error  # type: ignore[arg-type]
    return turn


def _target(pipeline: Pipeline, policy: HealPolicy) -> Target:
    try:
        adopt_dataset_location(pipeline)
        return Target(pipeline, policy)
    except Exception as error:
        if refusal := refusal_if_permanent(error):
            raise refusal from error
        raise
