"""What the parts of one run share."""

import hashlib
from dataclasses import dataclass

from dlt import Pipeline

from airflow_dlt_lineage.loading.heal.rounds import Repairs
from airflow_dlt_lineage.loading.packages import Package
from airflow_dlt_lineage.loading.resume.worker_folder import WorkerFolder
from airflow_dlt_lineage.loading.target import Target
from airflow_dlt_lineage.model.attempt import Attempt
from airflow_dlt_lineage.model.policy import HealPolicy
from airflow_dlt_lineage.recovery.decide import OnPending
from airflow_dlt_lineage.recovery.journal import Journal
from airflow_dlt_lineage.recovery.store import Folder
from airflow_dlt_lineage.recovery.turn import Turn
from airflow_dlt_lineage.recovery.version_1 import Version1


@dataclass(frozen=True)
class RunContext:
    pipeline: Pipeline
    target: Target
    policy: HealPolicy
    attempt: Attempt
    on_pending: OnPending
    turn: Turn
    folder: WorkerFolder
    #: The pipeline's folder in the package store or, with no store, on this worker.
    home: Folder
    has_store: bool
    version_1: Version1
    repairs: Repairs

    @property
    def journal(self) -> Journal:
        return self.turn.journal

    @property
    def place(self) -> str:
        return self.turn.keeper.place

    @property
    def trusts(self) -> bool:
        return self.on_pending == "trust"

    @property
    def aside(self) -> Folder:
        return self.home / "aside"

    def payloads(self, place: str) -> Folder:
        """Two databases may have one name, and a clone has its original's id."""
        return self.home / f"batches-{hashlib.sha256(f'{self.journal.id} {place}'.encode()).hexdigest()[:16]}"

    def owns(self, owner: str | None) -> bool:
        return owner is not None and owner == self.attempt.key

    def packages(self) -> list[Package]:
        return [Package(self.pipeline, self.target, i) for i in self.pipeline.list_normalized_load_packages()]
