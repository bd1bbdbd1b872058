"""The entry points for running a dlt pipeline with healing."""

import logging
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from typing import Any, get_args

import dlt
from dlt import Pipeline

from airflow_dlt_lineage.errors import UnhealableError
from airflow_dlt_lineage.loading.carrier import Carrier
from airflow_dlt_lineage.loading.context import OnPending, RunContext
from airflow_dlt_lineage.loading.dlt_compat import internals
from airflow_dlt_lineage.loading.extract.extraction import Extraction
from airflow_dlt_lineage.loading.failures import refusal_if_permanent
from airflow_dlt_lineage.loading.heal.rounds import Repairs
from airflow_dlt_lineage.loading.runner import Runner
from airflow_dlt_lineage.loading.target import Target
from airflow_dlt_lineage.model.attempt import Attempt
from airflow_dlt_lineage.model.plan import Refusal
from airflow_dlt_lineage.model.policy import HealPolicy
from airflow_dlt_lineage.model.results import Heal, HealRun
from airflow_dlt_lineage.recovery.store import Folder

log = logging.getLogger(__name__)

_DESTINATION_ARGUMENTS = ("destination", "staging", "dataset_name", "credentials")
_HINTS = (
    "table_name",
    "write_disposition",
    "columns",
    "primary_key",
    "schema",
    "loader_file_format",
    "table_format",
    "schema_contract",
)
REFRESH_MODES = ("drop_sources", "drop_resources", "drop_data")
_LOSSY_SETTINGS = {"raise_on_failed_jobs": False, "auto_abort_on_terminal_error": True}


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
        lambda: data,
        policy=HealPolicy() if policy is None else policy,
        store=package_store,
        attempt=Attempt(run_id=None if run_id is None else str(run_id)),
        on_pending=on_pending,
        **pipeline_run_kwargs,
    )


def run_load(
    pipeline: Pipeline,
    make_data: Callable[[], Any],
    *,
    policy: HealPolicy,
    store: Any = None,
    attempt: Attempt = Attempt(),  # noqa: B008  (frozen)
    on_pending: OnPending = "finish",
    approved_sql: Collection[str] = (),
    on_heal: Callable[[Heal], None] | None = None,
    **run_kwargs: Any,
) -> HealRun:
    """``run_with_heal`` for a scheduler: it knows the try, and makes the data only if it is needed."""
    _check_arguments(pipeline, policy, on_pending, run_kwargs)
    internals.point_at(pipeline, *map(run_kwargs.get, _DESTINATION_ARGUMENTS))
    _refuse_lossy_settings(pipeline)
    hints = {name: run_kwargs[name] for name in _HINTS if name in run_kwargs}
    with _target(pipeline, policy) as target, _signals_left_alone(pipeline):
        if store is not None and not target.can_heal:
            log.warning("The package store is not used: on %s we cannot tell which jobs of a load ran.", target.kind)
        policy = target.localized(policy)
        carrier = Carrier(pipeline, target, Folder.at(store) if store is not None and target.can_heal else None)
        repairs = Repairs(pipeline, target, policy, attempt, approved_sql, on_heal, carrier.home)
        context = RunContext(pipeline, target, policy, attempt, on_pending, carrier, repairs)
        return Runner(context, Extraction(pipeline, make_data, hints, run_kwargs.get("refresh"))).run()


def _check_arguments(pipeline: object, policy: object, on_pending: object, run_kwargs: dict[str, Any]) -> None:
    if not isinstance(pipeline, Pipeline):
        raise TypeError(f"pipeline must come from dlt.pipeline(), not be a {type(pipeline).__name__}")
    if not isinstance(policy, HealPolicy):
        raise TypeError(f"policy must be a HealPolicy, not a {type(policy).__name__}")
    if on_pending not in get_args(OnPending):
        raise ValueError(f"on_pending must be one of {', '.join(get_args(OnPending))}, not {on_pending!r}")
    # dlt takes any other text for one of these, and drops tables.
    if (refresh := run_kwargs.get("refresh") or pipeline.refresh) and refresh not in REFRESH_MODES:
        raise ValueError(f"refresh must be one of {', '.join(REFRESH_MODES)}, not {refresh!r}")
    if unknown := set(run_kwargs) - {*_DESTINATION_ARGUMENTS, *_HINTS, "refresh"}:
        raise TypeError(f"pipeline.run() takes no argument named {', '.join(sorted(unknown))}")


def _refuse_lossy_settings(pipeline: Pipeline) -> None:
    name = pipeline.pipeline_name
    for setting, lossy in _LOSSY_SETTINGS.items():
        values = (dlt.config.get(f"{section}{setting}", bool) for section in (f"{name}.load.", f"{name}.", "load.", ""))
        if next((value for value in values if value is not None), None) is lossy:
            cause = f"dlt's setting {setting} is {lossy}, so a failed job's rows would be lost instead of healed."
            raise UnhealableError(Refusal(cause, f"Remove {setting} from config.toml or the environment."))


def _target(pipeline: Pipeline, policy: HealPolicy) -> Target:
    try:
        return Target(pipeline, policy)
    except Exception as error:
        if refusal := refusal_if_permanent(error):
            raise refusal from error
        raise


@contextmanager
def _signals_left_alone(pipeline: Pipeline) -> Iterator[None]:
    """dlt would swallow SIGTERM and return as if the load were done."""
    runtime = pipeline.runtime_config
    before, runtime.intercept_signals = runtime.intercept_signals, False
    try:
        yield
    finally:
        runtime.intercept_signals = before
