"""Extracts a run's data into a folder of its own, which becomes a batch."""

from collections.abc import Callable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from dlt.common.pipeline import LoadInfo
from dlt.extract import DltSource

from airflow_dlt_lineage.errors import UnhealableError
from airflow_dlt_lineage.loading.checks.extraction import ExtractionChecks
from airflow_dlt_lineage.loading.context import RunContext
from airflow_dlt_lineage.loading.dlt_compat import internals, interval, stored_state, working_dir
from airflow_dlt_lineage.loading.dlt_compat.extract_step import SourceHooks
from airflow_dlt_lineage.loading.dlt_compat.resource_errors import ResourceErrors
from airflow_dlt_lineage.loading.dlt_compat.working_dir import EXTRACTED
from airflow_dlt_lineage.loading.extract import decompose, intervals
from airflow_dlt_lineage.loading.extract.extraction import Extraction, without
from airflow_dlt_lineage.loading.extract.held_back import is_hopeless
from airflow_dlt_lineage.loading.extract.reruns import Rerun
from airflow_dlt_lineage.loading.extract.resources import describe_resources
from airflow_dlt_lineage.loading.restore.state import PublishedState
from airflow_dlt_lineage.runs.batch import Batch, Load, Owner, Resource, StateParts


@dataclass(frozen=True)
class Extracted:
    #: It has no loads if there is nothing new.
    batch: Batch
    #: A scratch folder.
    path: Path
    #: With no loads, dlt's ``LoadInfo`` for that.
    load_info: LoadInfo | None = None
    #: By resource, what stopped it. The batch has some of its rows.
    errors: dict[str, Exception] = field(default_factory=dict)
    #: By resource, the tables that it has sent rows to, or would have.
    tables: dict[str, set[str]] = field(default_factory=dict)


def extract_batch(
    run: RunContext,
    extraction: Extraction,
    rerun: Rerun,
    published: PublishedState,
    versions_seen: Mapping[str, str],
    held_back: Callable[[DltSource], set[str]],
    cleanup: ExitStack,
) -> Extracted:
    """``held_back`` gives the names of the resources of a source that must wait."""
    pipeline, head, info = run.pipeline, run.records.head, None

    def choose(source: DltSource) -> DltSource | None:
        if chosen := without(source, rerun.left_out(source) | held_back(source)):
            rerun.rewind(chosen)
        return chosen

    def goes_on(error: Exception) -> bool:
        """With no run id, a retry could not tell that the others are loaded, so only a refusal lets them go on."""
        return run.policy.isolate_tables and (bool(run.attempt.run_key) or is_hopeless(run, error))

    data = extraction.data  # a source that reads its state while it is built gets the published one
    has_several = isinstance(data, list | tuple) and len(data) > 1 and any(map(decompose.is_source, data))
    watched = ResourceErrors(goes_on, has_one_source=not has_several)
    new_load_id = partial(run.new_load_id, published.load_id)
    hooks = SourceHooks(pipeline, choose, rerun.tables_to_check, new_load_id, resource_errors=watched)
    working_dir.save_live_schemas(pipeline)
    working_dir.copy_state(run.folder.path, path := cleanup.enter_context(run.folder.scratch()))
    start = stored_state.parts_of(working_dir.read_state(path))
    with working_dir.working_in(pipeline, path):
        checks = ExtractionChecks(pipeline, run.policy, run.warehouse.now(), extraction.has_own_schemas)
        with checks.watching(extraction.state_looked_for):
            sources = extraction.extract(run.policy, hooks).sources
        default_schema = internals.default_schema_of(pipeline)
        if not (load_ids := [i for i in working_dir.load_ids(path) if working_dir.has_work(path, i)]):
            pipeline.normalize()
            info = pipeline.load()
    after = stored_state.parts_of(working_dir.read_state(path))
    start = {part: value for part, value in (start | rerun.rewound).items() if value is not None}
    resources = describe_resources(
        path,
        load_ids,
        sources,
        start,
        after,
        is_given_date=run.attempt.is_given_date,
        sent_to=watched.tables,
        looked_for=extraction.state_looked_for,
    )
    # What differs from the published state is published: also an edit that was made to it on this worker.
    edited = {part for part in {*start, *published.parts} if start.get(part) != published.parts.get(part)}
    resources = _with_edits(resources, edited - set(rerun.rewound))
    for resource in (r for r in resources if extraction.refresh or r.write == "replace"):
        start = {part: value for part, value in start.items() if part not in resource.cursor_parts}
    parts = {part for resource in resources for part in resource.state_parts}
    packages, owner = working_dir.packages_in(path, EXTRACTED), Owner.of(run.attempt)
    reads_interval = any(resource.reads == "interval" for resource in resources)
    if reads_interval and not (owner.task_id or owner.interval_end) and (bounds := intervals.of_run(run.attempt)):
        owner = replace(owner, interval_start=bounds[0], interval_end=bounds[1])
        resources = [replace(resource, is_dated=resource.reads == "interval") for resource in resources]

    def own(state: StateParts) -> StateParts:
        return {part: value for part, value in state.items() if part in parts}

    batch = Batch(
        next(iter(load_ids), ""),
        [
            Load(load_id, packages.schema_name(load_id), internals.extracted_rows(pipeline, load_id))
            for load_id in load_ids
        ],
        [replace(resource, rereads=rerun.rereads.get(resource.key, [])) for resource in resources],
        owner,
        head.version,
        head.sequence,
        state_before=own(published.parts),
        state_start=own(start),
        state_after=own(after),
        refresh=extraction.refresh,
        reloaded_range=interval.current_interval() if extraction.refresh and reads_interval else None,
        default_schema=default_schema,
        versions_seen=dict(versions_seen),
        replaces_set_aside=run.on_pending.startswith("set_aside"),
        declared_late=extraction.declared_late,
        findings=checks.findings(path, load_ids, watched),
    )
    empties = batch.refresh and any(_empties(path / EXTRACTED / load_id) for load_id in load_ids)
    if empties and intervals.reads_only_its_own(run.attempt, has_reader=reads_interval):
        raise UnhealableError(intervals.refresh_refusal())
    return Extracted(batch, path, info, watched.errors, watched.tables)


def _with_edits(resources: list[Resource], edited: set[str]) -> list[Resource]:
    """They go with the first resource, unless they are another's own."""
    loose = sorted(edited - {part for resource in resources for part in resource.state_parts})
    return [replace(r, shared_parts=[*r.shared_parts, *loose]) if r is resources[0] else r for r in resources]


def _empties(package: Path) -> bool:
    state = working_dir.package_state(package)
    return bool(state.get("dropped_tables") or state.get("truncated_tables"))
