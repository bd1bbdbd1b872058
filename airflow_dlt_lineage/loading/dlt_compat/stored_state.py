"""dlt's state in the destination, and how it gets back to a worker."""

from collections.abc import Collection
from contextlib import suppress
from typing import Any

from dlt import Pipeline
from dlt.common.destination.exceptions import DestinationUndefinedEntity
from dlt.common.versioned_state import decompress_state
from dlt.pipeline.state_sync import migrate_state_to_current

from airflow_dlt_lineage.loading.dlt_compat import internals


def is_restored(pipeline: Pipeline) -> bool:
    """If not, the working directory has the only copy of the state."""
    return bool(pipeline.config.restore_from_destination and not pipeline.dev_mode)


def newest(pipeline: Pipeline, schema_names: Collection[str]) -> tuple[str, dict[str, Any]] | None:
    """The stored state and the id of its load. With a dataset for each source, dlt itself looks only in the first."""
    clients = [internals.job_client(pipeline)]
    found: list[Any] = []
    for name in () if pipeline.config.use_single_dataset else schema_names:
        client = internals.job_client(pipeline)
        client.sql_client.dataset_name += f"_{name}"
        clients.append(client)
    for client in clients:
        with suppress(DestinationUndefinedEntity), client:
            found += filter(None, [client.get_stored_state(pipeline.pipeline_name)])
    if not found:
        return None
    last = max(found, key=lambda stored: stored._dlt_load_id)
    return last._dlt_load_id, dict(migrate_state_to_current(pipeline.pipeline_name, decompress_state(last.state)))


def restore(pipeline: Pipeline, schema_names: Collection[str] = (), *, force: bool = False) -> None:
    """As ``Pipeline.run`` does, once for each object. With ``force``, now, and even over a higher version."""
    if not is_restored(pipeline) or (pipeline._state_restored and not force):
        return
    versions = [0]
    theirs = pipeline._restore_state_from_destination

    def ours() -> Any:
        several = not pipeline.config.use_single_dataset and schema_names
        state: Any = (newest(pipeline, schema_names) or (None, None))[1] if several else theirs()
        versions.append(state["_state_version"] if state else 0)
        return state

    if force:
        pipeline._save_state({**pipeline._get_state(), "_state_version": 0})
    vars(pipeline)["_restore_state_from_destination"] = ours
    try:
        pipeline.sync_destination()
    finally:
        del vars(pipeline)["_restore_state_from_destination"]
    if force and (now := pipeline._get_state())["_state_version"] < versions[-1]:
        pipeline._save_state({**now, "_state_version": versions[-1]})  # dlt keeps ours if they are alike
    pipeline._state_restored = True


def set_sources(pipeline: Pipeline, sources: dict[str, Any]) -> None:
    """The next extraction sends the state to the destination, even if it ends up as it last was."""
    with pipeline.managed_state() as state:
        state["sources"] = sources
        state["_local"].pop("_last_extracted_hash", None)
