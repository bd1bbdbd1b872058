"""Ties each of dlt's writes to its step and to the permit, so that it happens once and only in this run's turn."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from airflow_dlt_lineage.loading.dlt_compat.load_step import Job
from airflow_dlt_lineage.loading.packages import Package
from airflow_dlt_lineage.recovery.journal import Permit

if TYPE_CHECKING:
    from airflow_dlt_lineage.recovery.keepers.sql import SqlKeeper


@dataclass
class SqlWrites:
    """dlt repeats a job whose answer was lost. The step's row tells whether it had committed."""

    keeper: "SqlKeeper"
    permit: Permit
    _tried: set[int] = field(default_factory=set)

    @contextmanager
    def statements(self, sql_client: Any, step: int, *, finishes: bool) -> Iterator[None]:
        with sql_client.begin_transaction():
            yield
            sql_client.execute_sql(self.keeper.record_sql(self.permit, step, finishes=finishes))

    def run(self, job: Job, step: int, package: Package, first: Sequence[str]) -> None:
        """``first`` are statements that go before a merge."""
        if step in self._tried and job.sql_client.execute_sql(self.keeper.done_sql(self.permit, step)):
            return
        self._tried.add(step)
        if job.before_own_commit:
            job.before_own_commit(self.keeper.record_sql(self.permit, step, finishes=True))
            job.run()
            return
        with self.statements(job.sql_client, step, finishes=True):
            for sql in first:
                job.sql_client.execute_sql(sql)
            job.run()

    def interrupt(self) -> None:
        """A transaction that is cut off leaves nothing."""


def writes_for(keeper: Any, permit: Permit, patiently: Callable[..., Any]) -> Any:
    if not keeper.warehouse.abilities.keeps_jobs:
        return SqlWrites(keeper, permit)
    from airflow_dlt_lineage.loading.load.bigquery_writes import BigQueryWrites

    return BigQueryWrites(keeper.jobs(permit), patiently)
