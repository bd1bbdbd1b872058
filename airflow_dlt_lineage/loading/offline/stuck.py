"""A pipeline known only by its working directory, where a load is waiting."""

import os
import shutil
import tempfile
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import dlt
from dlt import Pipeline
from dlt.common.pipeline import get_dlt_pipelines_dir

from airflow_dlt_lineage.errors import SetupError
from airflow_dlt_lineage.loading.api import run_load
from airflow_dlt_lineage.loading.dlt_tables import Ledger
from airflow_dlt_lineage.loading.offline.connect import connected, named_destination, setting_up
from airflow_dlt_lineage.loading.offline.waiting_plan import preview
from airflow_dlt_lineage.loading.resume.worker_folder import WorkerFolder
from airflow_dlt_lineage.loading.setup.place import without_user
from airflow_dlt_lineage.loading.target import Target
from airflow_dlt_lineage.model.plan import Plan
from airflow_dlt_lineage.model.policy import HealPolicy
from airflow_dlt_lineage.model.results import HealRun

_LOADS_COMPARED = 20


@dataclass(frozen=True)
class Proposal:
    """What finishing the waiting loads would take."""

    #: The server, the database and the dataset.
    target: str
    load_ids: tuple[str, ...]
    plan: Plan


@dataclass(frozen=True)
class StuckPipeline:
    name: str
    pipelines_dir: str | None
    destination: str | None

    def propose(self, policy: HealPolicy) -> Proposal:
        """Changes nothing, in the warehouse or in the working directory."""
        with self._copied() as folder, connected(pipeline := self._attach(folder), policy) as target:
            where = f"{_described(target)} ({target.kind}), dataset {target.dataset}"
            copy = WorkerFolder(pipeline)
            copy.open(was_in_use=False)
            if not (load_ids := copy.load_ids()):
                return Proposal(where, (), Plan())
            if copy.stamp.is_parked or ((pending := copy.pending()) and pending.uses_store):
                raise SetupError(
                    f"The waiting load of {self.name} is kept in a package store, and this copy may be out of date. "
                    "Rerun the task, or the call of run_with_heal, that has the store."
                )
            _require_same_place(pipeline, target)
            return Proposal(where, tuple(load_ids), preview(pipeline, target, policy))

    def finish(self, policy: HealPolicy, approved_sql: Collection[str]) -> HealRun:
        pipeline = self._attach(self._working_dir().parent)
        try:
            return run_load(pipeline, None, policy=policy, approved_sql=approved_sql)
        finally:
            pipeline.deactivate()

    def completed(self, load_ids: Collection[str], policy: HealPolicy) -> set[str]:
        """Those of these loads that the dataset records as complete. dlt can be set to record one with failed jobs."""
        with self._copied() as folder, connected(pipeline := self._attach(folder), policy) as target:
            recorded = Ledger(target.warehouse, pipeline.destination_client()).completed(load_ids)
            kept = recorded.intersection(pipeline.list_completed_load_packages())
            return recorded - {load_id for load_id in kept if pipeline.list_failed_jobs_in_package(load_id)}

    def _working_dir(self) -> Path:
        folder = Path(self.pipelines_dir or get_dlt_pipelines_dir()).expanduser().absolute()
        if Path(self.name).name != self.name or not (folder / self.name / "state.json").is_file():
            there = ", ".join(sorted(state.parent.name for state in folder.glob("*/state.json"))) or "none"
            raise SetupError(f"There is no pipeline {self.name} in {folder} (found: {there}). Pass --pipelines-dir.")
        return folder / self.name

    def _attach(self, pipelines_dir: Path) -> Pipeline:
        destination = named_destination(self.destination) if self.destination else None
        with setting_up(f"Pipeline {self.name} cannot be opened"):
            return dlt.attach(self.name, str(pipelines_dir), destination=destination)

    @contextmanager
    def _copied(self) -> Iterator[Path]:
        """Planning normalizes packages and edits their schemas, so it works on a copy."""
        source = self._working_dir()
        with tempfile.TemporaryDirectory() as scratch:
            shutil.copytree(source, Path(scratch, self.name), copy_function=_link_or_copy)
            yield Path(scratch)


def _link_or_copy(source: str, destination: str) -> None:
    """Files of rows may be large, and are moved or deleted but never rewritten."""
    if Path(source).parent.name.endswith("_jobs") and os.name == "posix":
        os.symlink(source, destination)
    else:
        shutil.copy2(source, destination)


def _described(target: Target) -> str:
    return without_user(str(target.client.config))


def _require_same_place(pipeline: Pipeline, target: Target) -> None:
    """dlt stores no credentials. Those configured here may lead elsewhere, and a package can be loaded only once."""
    trace = pipeline.last_trace
    info = trace.last_load_info if trace else None
    before = without_user(info.destination_displayable_credentials) if info else None
    if before == _described(target):
        return
    loaded = list(pipeline.list_completed_load_packages())[-_LOADS_COMPARED:]
    ledger = Ledger(target.warehouse, pipeline.destination_client())
    if ledger.completed(loaded) if loaded else before is None and (ledger.exists or pipeline.first_run):
        return
    was = f"was loading into {before}" if before else "has loaded before"
    raise SetupError(
        f"Pipeline {pipeline.pipeline_name} {was}, and the configuration here leads to {_described(target)}, which "
        "shows none of its loads. Run this where the pipeline's own configuration applies, or pass --destination."
    )
