"""What the parts of one run share."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Literal

from dlt import Pipeline

from airflow_dlt_lineage.loading.carrier import Carrier
from airflow_dlt_lineage.loading.heal.rounds import Repairs
from airflow_dlt_lineage.loading.packages import Package
from airflow_dlt_lineage.loading.target import Target
from airflow_dlt_lineage.model.attempt import Attempt
from airflow_dlt_lineage.model.policy import HealPolicy
from airflow_dlt_lineage.recovery.lease import Lease

OnPending = Literal["finish", "set_aside", "set_aside_and_delete", "trust"]


@dataclass(frozen=True)
class RunContext:
    pipeline: Pipeline
    target: Target
    policy: HealPolicy
    attempt: Attempt
    on_pending: OnPending
    carrier: Carrier
    repairs: Repairs

    @property
    def trusts(self) -> bool:
        return self.on_pending == "trust"

    def owns(self, owner: str | None) -> bool:
        return owner is not None and owner == self.attempt.key

    def packages(self) -> list[Package]:
        return [Package(self.pipeline, self.target, i) for i in self.pipeline.list_normalized_load_packages()]

    def lease(self, names: Collection[str], *, local: bool = False) -> Lease:
        return Lease(
            names if local else [f"{name} in {self.target.server}" for name in names],
            shared=None if local else self.carrier.leases,
            holder=self.attempt.key or "another run",
            max_wait=self.policy.max_wait_seconds,
        )
