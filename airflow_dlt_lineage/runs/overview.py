"""How each pipeline of a dataset is doing, from the records of its runs alone."""

from dataclasses import dataclass
from datetime import datetime

from airflow_dlt_lineage.model.schema import TableRef
from airflow_dlt_lineage.runs.records import open_refusals
from airflow_dlt_lineage.runs.run_record import AWAITS_APPROVAL, WITH_ROWS, Event, RunRecord
from airflow_dlt_lineage.warehouses.base import Warehouse, in_utc

_ENDED_WELL = (Event.PUBLISHED, Event.NO_ROWS, Event.CONFIRMED)


@dataclass(frozen=True)
class PipelineOverview:
    pipeline: str
    tenant: str | None
    last_run_at: datetime
    last_rows_at: datetime | None
    last_success_at: datetime | None
    #: Where the last load with a cursor left it, such as ``orders.updated_at = 2026-03-01``.
    cursor: str | None
    refusals: list[RunRecord]
    #: Other tables were loaded by a run that is refused, or since.
    is_partly_blocked: bool

    @property
    def is_awaiting_approval(self) -> bool:
        return bool(self.refusals) and all((r.detail or "").startswith(AWAITS_APPROVAL) for r in self.refusals)


def overview(warehouse: Warehouse, runs: TableRef) -> list[PipelineOverview]:
    table = warehouse.table(runs)
    pipeline, tenant, at, event, rows = map(
        warehouse.quote, ("pipeline_name", "tenant", "recorded_at", "event", "row_count")
    )
    with_rows = f"CASE WHEN {event} {warehouse.among(WITH_ROWS)} AND COALESCE({rows}, 1) > 0 THEN {at} END"
    ended_well = f"CASE WHEN {event} {warehouse.among(_ENDED_WELL)} THEN {at} END"
    times = f"MAX({at}), MAX({with_rows}), MAX({ended_well})"
    sql = f"SELECT {pipeline}, {tenant}, {times} FROM {table} GROUP BY {pipeline}, {tenant} ORDER BY 1, 2"
    refusals, cursors, found = open_refusals(warehouse, table), _cursors(warehouse, table), []
    in_part = _runs_published_in_part(warehouse, table, refusals)
    for name, key, *moments in warehouse.query(sql):
        last_run, last_rows, last_success = (moment and in_utc(moment) for moment in moments)
        own = [record for record in refusals if (record.pipeline_name, record.tenant) == (name, key)]
        # With no run id, rows since the last success are those of a run that was refused.
        since = (r.recorded_at if r.run_key else last_success for r in own)
        goes_on = any(r.run_key in in_part for r in own) or any(last_rows and (not t or last_rows > t) for t in since)
        cursor = cursors.get((name, key))
        found.append(PipelineOverview(name, key or None, last_run, last_rows, last_success, cursor, own, goes_on))
    return found


def _cursors(warehouse: Warehouse, table: str) -> dict[tuple[str, str], str]:
    names = ("pipeline_name", "tenant", "resource", "cursor_column", "cursor_to")
    pipeline, tenant, *_, value = columns = list(map(warehouse.quote, names))
    latest = f"ROW_NUMBER() OVER (PARTITION BY {pipeline}, {tenant} ORDER BY {warehouse.quote('recorded_at')} DESC)"
    moved = f"{table} WHERE {value} IS NOT NULL AND {warehouse.quote('event')} {warehouse.among(WITH_ROWS)}"
    listed = ", ".join(columns)
    rows = warehouse.query(f"SELECT {listed} FROM (SELECT {listed}, {latest} AS n FROM {moved}) AS r WHERE n = 1")
    return {(name, key): f"{resource}.{column} = {to}" for name, key, resource, column, to in rows}


def _runs_published_in_part(warehouse: Warehouse, table: str, refusals: list[RunRecord]) -> set[str]:
    if not (keys := {record.run_key for record in refusals if record.run_key}):
        return set()
    key, event = warehouse.quote("run_key"), warehouse.quote("event")
    where = f"{key} {warehouse.among(keys)} AND {event} = {warehouse.literal(Event.PUBLISHED_IN_PART)}"
    return {found for (found,) in warehouse.query(f"SELECT DISTINCT {key} FROM {table} WHERE {where}")}
