"""Keeps tasks that have one pipeline name from sharing a cursor."""

from collections.abc import Iterator, Sequence

from airflow_dlt_lineage.errors import PipelineOfAnotherGroup
from airflow_dlt_lineage.loading.context import RunContext
from airflow_dlt_lineage.loading.dlt_compat import stored_state
from airflow_dlt_lineage.loading.restore.state import PublishedState, read_state
from airflow_dlt_lineage.model.notice import Notice, NoticeKind
from airflow_dlt_lineage.model.refusal import Refusal
from airflow_dlt_lineage.runs import records
from airflow_dlt_lineage.runs.batch import Resource
from airflow_dlt_lineage.runs.run_record import Event

_GROUP = "task-group"


def claim_for_group(run: RunContext) -> None:
    """The first task group to use a pipeline keeps it."""
    if (group := run.attempt.group) and not run.attempt.tenant:
        if (run.records.read(_GROUP) or {}).get("name", group) != group:
            raise PipelineOfAnotherGroup
        run.records.write(_GROUP, {"name": group})


def inherited_state(run: RunContext, published: PublishedState) -> tuple[PublishedState, list[Notice]] | None:
    """For a tenant's first run: the cursors that it had shared with other tenants, if it is one of those."""
    attempt, own, warehouse = run.attempt, run.records, run.warehouse
    if not attempt.tenant or published.state is not None or not stored_state.is_restored(run.pipeline):
        return None
    shared = read_state(run, own.pipeline_name)
    if not shared.parts:
        return None
    of_pipeline, tenant = (
        f"{own.table} WHERE {own.equals('pipeline_name', own.pipeline_name)}",
        warehouse.quote("tenant"),
    )
    task = f"{own.equals('dag_id', attempt.dag_id)} AND {own.equals('task_id', attempt.task_id)}"
    of_tenants = f"{of_pipeline} AND {tenant} <> '' AND {task} AND NOT {own.equals('event', Event.REFUSED)}"
    first_run = min(records.select(warehouse, of_tenants), key=lambda record: str(record.recorded_at), default=None)
    if first_run and first_run.run_id != attempt.run_id:
        return None
    with_cursor = f"{of_pipeline} AND {tenant} = '' AND {warehouse.quote('state_before')} IS NOT NULL"
    [(sequence,)] = warehouse.query(f"SELECT MIN({warehouse.quote('sequence')}) FROM {with_cursor}")
    firsts = records.select(warehouse, f"{with_cursor} AND {own.equals('sequence', sequence)}")
    if firsts and not any(value for record in firsts for value in record.parts_before.values()):
        # The records go back to the start of these cursors, and no two tenants have shared them since.
        return (shared, []) if firsts[0].map_index == attempt.map_index and not attempt.group else None
    text = (
        f"Tenant {attempt.tenant} now has cursors of its own. They start at the values that all tenants shared until "
        "now, so any rows that the shared cursors skipped are still missing."
    )
    way_out = (
        'To load them, run this tenant once with refresh="drop_resources". That deletes its rows and loads them from '
        "the start, so rows that the source no longer has are lost."
    )
    return shared, [Notice(NoticeKind.SHARED_CURSOR, own.ref.dataset, None, f"{text} {way_out}", way_out)]


def shared_by_mapped_tasks(run: RunContext, resources: Sequence[Resource]) -> Iterator[tuple[Resource, Refusal]]:
    """Those whose cursor, or whose replaced table, another mapped task of this run has used."""
    attempt, own = run.attempt, run.records
    suspects = [r for r in resources if r.reads == "cursor" or (r.writes_whole_table and r.tables)]
    if attempt.map_index < 0 or attempt.tenant or not suspects:
        return
    same = [own.equals(name, getattr(attempt, name)) for name in ("dag_id", "task_id", "run_id")]
    siblings = own.where(" AND ".join([*same, f"NOT {own.equals('map_index', attempt.map_index)}"]))
    for resource in suspects:
        is_cursor = resource.reads == "cursor" and resource.write != "replace"
        tables = {table.casefold() for table in resource.tables}
        used = (
            r
            for r in siblings
            if (r.resource_key == resource.key if is_cursor else (r.table_name or "").casefold() in tables)
        )
        if other := next(used, None):
            harm = "share one cursor, and skip each other's rows" if is_cursor else "replace each other's rows"
            cause = (
                f"Map indexes {other.map_index} and {attempt.map_index} of task {attempt.task_id} both load "
                f"`{resource.name}` in pipeline {own.pipeline_name}, so they would {harm}. Map index "
                f"{attempt.map_index} loaded none of its rows."
            )
            way_out = (
                'In the DAG file, give the task a line that names its tenant, such as map_key="{{ '
                'task.source_kwargs.tenant }}". Then clear this task.'
            )
            yield resource, Refusal(cause, way_out, next(iter(resource.tables), resource.name), code="shared_cursor")
