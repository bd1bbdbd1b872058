"""Normalizes extracted packages, and completes a batch's description with what that shows."""

from dataclasses import replace
from pathlib import Path

from dlt import Pipeline
from dlt.pipeline.exceptions import PipelineStepFailed

from airflow_dlt_lineage.diagnosis import Kind
from airflow_dlt_lineage.errors import UnhealableError
from airflow_dlt_lineage.loading import schemas
from airflow_dlt_lineage.loading.context import RunContext
from airflow_dlt_lineage.loading.dlt_compat import file_formats, working_dir
from airflow_dlt_lineage.loading.dlt_compat.quick_files import collecting_seldom, compressing_lightly
from airflow_dlt_lineage.loading.dlt_compat.working_dir import EXTRACTED
from airflow_dlt_lineage.loading.extract import held_back
from airflow_dlt_lineage.loading.extract.file_format import beyond_parquet, cut_by_parquet, normalize_in_bulk
from airflow_dlt_lineage.loading.failures import Failure
from airflow_dlt_lineage.loading.files import file_rows
from airflow_dlt_lineage.loading.files.oversized import widen_outgrown_integers
from airflow_dlt_lineage.loading.nulls.policy import NullPolicy
from airflow_dlt_lineage.loading.packages import DataFile, data_files, digest
from airflow_dlt_lineage.loading.secrets import remember_configured_secrets
from airflow_dlt_lineage.loading.waiting import WaitingBatch
from airflow_dlt_lineage.runs.batch import Batch, Load


def normalize_batch(run: RunContext, waiting: WaitingBatch, null_policy: NullPolicy) -> None:
    if waiting.batch.is_normalized:
        return
    run.folder.finish_normalizing(waiting.path)
    if waiting.batch.is_partial:
        held_back.remove_files_of_others(waiting)
    try:
        rows = _normalize_in(run, waiting.path, null_policy)
    except UnhealableError as error:
        if not (refusal := error.refusals[0]).table and refusal.code != Kind.CONFIGURATION:
            error.refusals = (replace(refusal, table=_table_at_fault(run, waiting, refusal.code)), *error.refusals[1:])
        raise
    waiting.describe(normalized(waiting.batch, waiting.path, rows))


def _normalize_in(run: RunContext, folder: Path, null_policy: NullPolicy | None) -> dict[tuple[str, str], int]:
    with working_dir.working_in(run.pipeline, folder), compressing_lightly(), collecting_seldom():
        return normalize(run.pipeline, null_policy, run.warehouse.abilities.bulk_format, is_staged=True)


def _table_at_fault(run: RunContext, waiting: WaitingBatch, code: str) -> str | None:
    """Arrow's errors name none, so a copy of each table is normalized alone."""
    batch, extracted = waiting.batch, working_dir.load_ids(waiting.path, EXTRACTED)
    tables = [(resource, table) for resource in batch.resources for table in resource.tables]
    for resource, table in tables:
        if len(tables) == 1:
            return table
        with run.folder.scratch() as copy:
            load_ids = [load.id for load in batch.loads if load.schema == resource.source and load.id in extracted]
            working_dir.copy_packages(waiting.path, copy, load_ids)
            alone = replace(batch, resources=[replace(resource, tables=[table])])
            held_back.remove_files_of_others(WaitingBatch(alone, copy))
            try:
                _normalize_in(run, copy, None)
            except UnhealableError as error:
                if error.refusals[0].code == code:
                    return table
    return None


def normalize(
    pipeline: Pipeline, null_policy: NullPolicy | None, bulk_format: str | None = None, *, is_staged: bool = False
) -> dict[tuple[str, str], int]:
    """Gives the rows by load id and table. With no ``null_policy``, NOT NULL is never relaxed."""
    remember_configured_secrets()
    widen_outgrown_integers(pipeline)
    info, with_bad_values = normalize_in_bulk(pipeline, bulk_format), cut_by_parquet(pipeline) if is_staged else set()
    while True:
        try:
            with file_formats.without_parquet(pipeline, with_bad_values):
                info = info or pipeline.normalize()
        except PipelineStepFailed as error:
            failure = Failure.of(error)
            if failure.may_pass:
                raise
            is_bad = is_staged and failure.diagnosis.kind in (Kind.BAD_VALUE, Kind.LIMIT)
            if is_bad and failure.load_id and (more := beyond_parquet(pipeline, failure.load_id) - with_bad_values):
                with_bad_values |= more
                continue
            is_null = failure.diagnosis.kind is Kind.NULL_IN_REQUIRED
            if not (
                is_null and null_policy and failure.load_id and _relax(pipeline, failure, failure.load_id, null_policy)
            ):
                raise failure.refuse() from error
        else:
            parts = ((load_id, part) for load_id, found in (info.metrics if info else {}).items() for part in found)
            return {(i, name): table.items_count for i, part in parts for name, table in part["table_metrics"].items()}


def normalized(batch: Batch, folder: Path, rows: dict[tuple[str, str], int]) -> Batch:
    """Call once all of its packages are. Rows that ``rows`` lacks are counted in the files."""
    return replace(batch, loads=[load if load.digest else _described(load, folder, rows) for load in batch.loads])


def _described(load: Load, folder: Path, rows: dict[tuple[str, str], int]) -> Load:
    schema, files = (
        working_dir.packages_in(folder).load_schema(load.id),
        data_files(working_dir.package_path(folder, load.id)),
    )
    by_table: dict[str, list[DataFile]] = {}
    for file in files:
        by_table.setdefault(file.name.table_name, []).append(file)
    counts = {
        name: rows[load.id, name] if (load.id, name) in rows else _count(found) for name, found in by_table.items()
    }
    column = schema.naming.normalize_identifier("_dlt_load_id")
    copied = (file for file in files if file.name.file_format in ("parquet", "csv", "model"))
    foreign = {
        file.name.table_name
        for file in copied
        if column in schema.tables[file.name.table_name]["columns"]
        and file_rows.first_value(file.path, file.name.file_format, column) not in (None, load.id)
    }
    return replace(load, rows=counts, digest=digest(files), with_foreign_ids=sorted(foreign))


def _count(files: list[DataFile]) -> int | None:
    counts = [file_rows.count(file.path, file.name.file_format) for file in files]
    return None if None in counts else sum(filter(None, counts))


def _relax(pipeline: Pipeline, failure: Failure, load_id: str, null_policy: NullPolicy) -> bool:
    info = pipeline.get_load_package_info(load_id)
    schema = pipeline.schemas[info.schema.name]
    roots = {job.job_file_info.table_name for job in info.jobs["new_jobs"]} - set(schema.dlt_table_names())
    loading = [name for names in schemas.chain_tables(schema, roots).values() for name in names]
    table, diagnosis = failure.table or failure.diagnosis.table, failure.diagnosis
    columns = null_policy.to_normalize(
        schema, loading, [table] if table in loading else loading, diagnosis.column, diagnosis.message
    )
    if schemas.make_nullable(schema, columns):
        pipeline.schemas.save_schema(schema)
    return bool(columns)
