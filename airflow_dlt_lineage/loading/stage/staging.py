"""Loads a batch's files into a new stage."""

import logging
import shutil
import uuid
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import dlt
from dlt import Schema
from dlt.common.pipeline import LoadInfo
from dlt.pipeline.exceptions import PipelineStepFailed

from airflow_dlt_lineage.loading.context import RunContext
from airflow_dlt_lineage.loading.dlt_compat import stage_step, working_dir
from airflow_dlt_lineage.loading.dlt_compat.working_dir import COMPLETED, NEW, NORMALIZED, PACKAGE_SCHEMA, STARTED
from airflow_dlt_lineage.loading.failures import Failure
from airflow_dlt_lineage.loading.files.long_decimals import Decimals, as_staged
from airflow_dlt_lineage.loading.files.rewriting import rewrite
from airflow_dlt_lineage.loading.packages import Package, data_files
from airflow_dlt_lineage.loading.stage import parquet_files
from airflow_dlt_lineage.loading.stage.stage import Stage
from airflow_dlt_lineage.loading.stage.tables import stage_tables
from airflow_dlt_lineage.model.schema import LiveTable
from airflow_dlt_lineage.runs.batch import Batch
from airflow_dlt_lineage.warehouses.stages import StageTable

log = logging.getLogger(__name__)


def stage_batch(
    run: RunContext, batch: Batch, folder: Path, packages: Sequence[Package], resources: list[str], scratch: Path
) -> tuple[Stage, LoadInfo]:
    """With dlt's ``LoadInfo``, whose packages are in ``scratch``.

    A job that fails may have written its rows all the same. So dlt does not repeat it: the stage starts again under
    another name, as often as dlt's ``load.raise_on_max_retries`` allows.
    """
    name = run.pipeline.pipeline_name
    settings = (dlt.config.get(f"{s}raise_on_max_retries", int) for s in (f"{name}.load.", f"{name}.", "load.", ""))
    tries_left = next((value for value in settings if value), 5)
    while True:
        stage = Stage(run.stages, run.stages.new_name(), batch, resources=resources)
        try:
            info = _load(run, stage, folder, packages, scratch)
            run.lease.check()  # or another run may have dropped tables of this stage, which autodetect makes again
            stage.notices = list(run.repairs.notices.waiting)
            stage.mark_complete(folder)
            return stage, info
        except Exception as error:
            drop_stage(run, stage.name)
            if isinstance(error, PipelineStepFailed):
                run.lease.check()
            if not (_is_repeated_by_dlt(error) and Failure.of(error).may_pass) or not (tries_left := tries_left - 1):  # type: ignore[arg-type]
                raise
            log.warning("A job of %s failed, so it is staged again: %s", batch, Failure.of(error).diagnosis.message)  # type: ignore[arg-type]


def drop_stage(run: RunContext, name: str) -> None:
    """Never raises: the next run removes what is left. Its files in a staging bucket are found by its tables."""
    try:
        stage_step.remove_from_bucket(run.pipeline, run.target.client.schema, _bucket_folder(run, name))
        run.stages.drop(name)
    except Exception as error:
        log.warning("Could not remove stage %s. The next run tries again. (%s)", name, type(error).__name__)


def _is_repeated_by_dlt(error: Exception) -> bool:
    return isinstance(error, PipelineStepFailed) and stage_step.is_transient_job_error(error.exception)


def _bucket_folder(run: RunContext, stage: str) -> str:
    return f"{run.records.ref.dataset}/{stage}"


def _load(run: RunContext, stage: Stage, folder: Path, packages: Sequence[Package], scratch: Path) -> LoadInfo:
    live = run.warehouse.describe(ref for p in packages for chain in p.chains.values() for ref in chain.refs)
    tables = {package.load_id: list(stage_tables(run.warehouse, stage, package, live)) for package in packages}
    stage.create(tables)
    decimals = Decimals(stage.long_decimals)
    shutil.rmtree(scratch)
    scratch.mkdir()
    working_dir.copy_state(folder, scratch)
    for package in packages:
        decimals.search(package, tables[package.load_id])
        _copy(run, package, tables[package.load_id], decimals, scratch / NORMALIZED / package.load_id)
    by_name = {package.schema.name: package for package in packages}

    def package_of(schema: Schema) -> Package:
        return by_name.get(schema.name, packages[0])

    with working_dir.working_in(run.pipeline, scratch):
        info = stage_step.load_into_stage(
            run.pipeline,
            lambda schema: package_of(schema).client_of(schema),
            lambda schema: partial(stage.ref, package_of(schema).load_id),
            _bucket_folder(run, stage.name),
            partial(_cancel_jobs, run, scratch),
        )
    if left := working_dir.load_ids(scratch):
        raise RuntimeError(f"dlt returned before load {', '.join(left)} was staged. The package is kept.")
    return info


def _copy(run: RunContext, package: Package, tables: Sequence[StageTable], decimals: Decimals, path: Path) -> None:
    """dlt moves the files that it loads, and names a BigQuery job after its file. So each stage gets new names."""
    shutil.copytree(package.path, path, ignore=lambda inside, names: names if inside.endswith("_jobs") else ())
    working_dir.reset_package(path)
    (path / PACKAGE_SCHEMA).write_text(package.schema.to_pretty_json(remove_defaults=False), encoding="utf-8")
    staged = {table.target: LiveTable(table.ref, table.columns) for table in tables}
    for file in package.files():
        copy = path / NEW / file.name._replace(file_id=uuid.uuid4().hex[:16], retry_count=0).file_name()
        if types := decimals.to_rewrite.get(file.path):
            rewrite(file.path, copy, file.name.file_format, types, partial(as_staged, types))
        else:
            working_dir.link(file.path, copy)
        if file.name.file_format == "parquet" and run.warehouse.abilities.checks_file_modes:
            table = package.ref(file.name.table_name)
            parquet_files.match(copy, staged[table], str(table))
    for file in data_files(package.path):  # the publish writes the state
        if file.name.table_name == package.schema.state_table_name:
            working_dir.link(file.path, path / COMPLETED / file.path.name)


def _cancel_jobs(run: RunContext, scratch: Path) -> None:
    started = scratch.glob(f"{NORMALIZED}/*/{STARTED}/*")
    run.warehouse.cancel_jobs(path.name.replace(".", "_") for path in started)
