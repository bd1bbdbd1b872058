"""Keeps each source's cursors with its rows when a batch waits, or only part of it arrives."""

import logging
from collections.abc import Sequence
from typing import Any

from dlt.common import json

from airflow_dlt_lineage.loading.context import RunContext
from airflow_dlt_lineage.loading.dlt_compat import stored_state, working_dir
from airflow_dlt_lineage.loading.packages import tables_with_jobs
from airflow_dlt_lineage.recovery.batch import Origin

log = logging.getLogger(__name__)


def origin_of(pipeline: Any, load_ids: Sequence[str], **known: Any) -> Origin:
    """From the packages of these loads, and the pipeline's state after them."""
    infos, refreshes = [pipeline.get_load_package_info(load_id) for load_id in load_ids], known.pop("refreshes", {})
    for info in infos:
        if tables := working_dir.emptied_tables(info.package_path):
            resources = {table["resource"] for table in tables if table.get("resource")}
            refreshes[info.schema.name] = [
                info.refresh or "drop_resources",
                *sorted({*resources, *refreshes.get(info.schema.name, [""])[1:]}),
            ]
    return Origin(
        list(load_ids),
        moves_cursors=bool(refreshes) or _sources_before(infos[0].package_path) != _sources(pipeline.state),
        has_state=any(info.schema.state_table_name in tables_with_jobs(info) for info in infos),
        refreshes=refreshes,
        **known,
    )


def have_moved_on(run: RunContext, origin: Origin) -> bool:
    """Whether the stored cursors are no longer those that a batch was extracted from. The highest load id wins."""
    pipeline = run.pipeline
    if not (run.target.can_heal and stored_state.is_restored(pipeline) and (origin.has_state or origin.moves_cursors)):
        return False
    stored = stored_state.newest(pipeline, {*pipeline.schema_names, *run.journal.schemas})
    if stored is None or stored[0] in origin.load_ids:
        return False
    if stored[0] > origin.load_ids[0]:
        return origin.moves_cursors
    first = next(iter(run.folder.load_ids()), None)
    is_older = run.journal.state_revision > origin.revision and origin.has_state
    return is_older and (first is None or _sources(stored[1]) != _sources_before(run.folder.package(first)))


def correction(run: RunContext, origin: Origin) -> dict[str, Any] | None:
    """For ``Journal.cursors``, before the folder's packages are dropped. ``None`` if restoring the state will do."""
    load_ids = run.folder.load_ids()
    if origin.state_is_split or not origin.moves_cursors or not load_ids or have_moved_on(run, origin):
        return None
    state, infos = run.pipeline.state, [run.pipeline.get_load_package_info(load_id) for load_id in load_ids]
    right = _sources(state)
    for info in reversed(infos):
        if (before := _sources_before(info.package_path)) is None:
            log.warning("This package does not say where the cursors were before it. Check for missing rows.")
            return None
        right[info.schema.name] = before.get(info.schema.name, {})
    state_waits = any(info.schema.state_table_name in tables_with_jobs(info) for info in infos)
    if state_waits and _sources({"sources": right}) == before:
        return None
    return {"state_version": state["_state_version"], "sources": json.typed_dumps(right)}


def correct(run: RunContext) -> None:
    """Call after the state has been restored from the destination."""
    if (noted := run.journal.cursors) is None:
        return
    state, sources = run.pipeline.state, json.typed_loads(noted["sources"])
    if state["_state_version"] <= noted["state_version"]:
        log.info("Moving back the cursors of the sources that were set aside.")
        stored_state.set_sources(run.pipeline, sources)
    elif state.get("sources") != sources:
        log.warning("Another run has gone on from the cursors of a load that was set aside. Check for missing rows.")


def _sources(state: Any) -> dict[str, Any]:
    """Without the empty entries that dlt makes for whatever has looked for its state."""
    found = {}
    for name, source in (state.get("sources") or {}).items():
        resources = {key: value for key, value in source.get("resources", {}).items() if value}
        if own := {key: value for key, value in source.items() if key != "resources"} | (
            {"resources": resources} if resources else {}
        ):
            found[name] = own
    return found


def _sources_before(package: Any) -> dict[str, Any] | None:
    try:
        return _sources(working_dir.read_state(working_dir.snapshot_of(package)))
    except (OSError, ValueError):
        return None
