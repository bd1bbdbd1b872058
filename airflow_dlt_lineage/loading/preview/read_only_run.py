"""The parts of a run, on a copy of the pipeline, with a journal that changes in memory only."""

import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from dlt import Pipeline

from airflow_dlt_lineage.errors import SetupError
from airflow_dlt_lineage.loading.context import RunContext
from airflow_dlt_lineage.loading.dlt_compat import internals, stored_state, working_dir
from airflow_dlt_lineage.loading.dlt_compat.pipeline_copy import copy_in
from airflow_dlt_lineage.loading.dlt_tables import Ledger
from airflow_dlt_lineage.loading.preview.rehearsal import Rehearsal
from airflow_dlt_lineage.loading.resume.worker_folder import Stamp, WorkerFolder, copy_state, read_stamp
from airflow_dlt_lineage.loading.setup.destinations import as_destination, with_settings
from airflow_dlt_lineage.loading.setup.keepers import keeper_for
from airflow_dlt_lineage.loading.setup.location import adopt_dataset_location
from airflow_dlt_lineage.loading.target import Target, table_ref
from airflow_dlt_lineage.model.attempt import Attempt
from airflow_dlt_lineage.model.policy import HealPolicy
from airflow_dlt_lineage.model.preview import Unseen
from airflow_dlt_lineage.recovery.journal import Journal
from airflow_dlt_lineage.recovery.keepers.base import ABSENT, TABLE, Keeper
from airflow_dlt_lineage.recovery.store import Folder
from airflow_dlt_lineage.recovery.turn import Edit, Turn
from airflow_dlt_lineage.recovery.version_1 import Version1


@dataclass
class _Reader(Keeper):
    """A keeper with transactions makes its table on the first read, so it is not asked while there is none."""

    keeper: Keeper
    place: str
    may_read: bool

    def _read(self, pipeline_name: str | None) -> tuple[str | None, Any]:
        return self.keeper._read(pipeline_name) if self.may_read else (None, ABSENT)

    def _write(self, pipeline_name: str | None, text: str, version: Any) -> Any:
        raise RuntimeError("A preview does not write the journal.")

    def _where(self, pipeline_name: str | None) -> str:
        return self.keeper._where(pipeline_name)


class _NoTurn(Turn):
    """Never held, so it waits for no run and holds none up."""

    def update(self, edit: Edit, keeper: Keeper | None = None) -> None:
        self.journal = edit(self.journal)

    def check(self) -> None:
        pass


@contextmanager
def read_only_run(
    original: Pipeline, policy: HealPolicy, destination: Any, staging: Any, dataset_name: str | None, credentials: Any
) -> Iterator[tuple[RunContext, Rehearsal, list[Unseen]]]:
    with tempfile.TemporaryDirectory(prefix="dlt-preview-") as name:
        scratch, waiting = Path(name), WorkerFolder(original).load_ids()
        stamp = _seed(scratch / "pipelines" / original.pipeline_name, original, has_packages=bool(waiting))
        with copy_in(scratch / "pipelines", original) as pipeline:
            own = (given and with_settings(as_destination(given)) for given in (destination, staging))
            internals.point_at(pipeline, next(own), next(own), dataset_name, credentials)
            with _target(pipeline, policy, scratch) as target:
                folder, policy = WorkerFolder(pipeline), target.localized(policy)
                folder.open(was_in_use=False)
                folder.restamp(**vars(stamp))
                is_empty = not Ledger(target.warehouse, target.client).exists
                turn = _no_turn(pipeline, target, policy, is_empty=is_empty)
                rehearsal, home = Rehearsal(pipeline, target, policy, turn), Folder.at(scratch / "store")
                old = Version1(home, pipeline.pipeline_name)
                run = RunContext(
                    pipeline, target, policy, Attempt(), "finish", turn, folder, home, False, old, rehearsal
                )
                yield run, rehearsal, list(_unseen(run, waiting, is_empty=is_empty))


def _seed(folder: Path, original: Pipeline, *, has_packages: bool) -> Stamp:
    """Copies what a run would start from. A waiting package has moved the folder's cursors past the stored ones."""
    source = Path(original.working_dir)
    folder.mkdir(parents=True)
    if original.dev_mode or working_dir.unreadable(source):
        return Stamp()
    if has_packages and stored_state.is_restored(original):
        return Stamp()
    copy_state(source, folder)
    working_dir.mend(folder)
    stamp = read_stamp(source)
    return Stamp(stamp.journal_id, stamp.place, stamp.head)


def _target(pipeline: Pipeline, policy: HealPolicy, scratch: Path) -> Target:
    adopt_dataset_location(pipeline)
    target = Target(pipeline, policy)
    if not target.can_heal:
        raise SetupError(f"A preview works on bigquery, postgres, duckdb and mssql, not on {target.kind}.")
    file = target.client.config.credentials.database if target.kind == "duckdb" else None
    if file and file != ":external:" and not Path(file).exists():  # connecting would create it
        pipeline.destination = with_settings(pipeline.destination, credentials=str(scratch / Path(file).name))
        return Target(pipeline, policy)
    return target


def _no_turn(pipeline: Pipeline, target: Target, policy: HealPolicy, *, is_empty: bool) -> Turn:
    keeper, warehouse = keeper_for(pipeline, target, policy), target.warehouse
    may_read = warehouse.abilities.keeps_jobs or bool(warehouse.inspect([table_ref(target.client, TABLE)]))
    turn = _NoTurn(_Reader(keeper, keeper.place, may_read), pipeline.pipeline_name, "a preview", 0)
    turn.journal = turn.keeper.read_journal(pipeline.pipeline_name)[0] or Journal(uuid.uuid4().hex, is_empty)
    return turn


def _unseen(run: RunContext, waiting: list[str], *, is_empty: bool) -> Iterator[Unseen]:
    batch = run.journal.batch
    if load_ids := [load.id for load in batch.waiting] if batch else waiting:
        text = (
            f"Load {', '.join(load_ids)} is waiting or running. A run deals with it first, which may alter the tables "
            "or be refused."
        )
        yield Unseen("waiting_load", text)
    if is_empty:
        yield Unseen("no_dataset", f"dlt has loaded nothing into {run.target}. If it has, check the credentials.")
    elif not stored_state.is_restored(run.pipeline) and run.pipeline.first_run:
        text = "This pipeline keeps its cursors and schemas on its worker only, so the preview began without them."
        yield Unseen("worker_state", text)
