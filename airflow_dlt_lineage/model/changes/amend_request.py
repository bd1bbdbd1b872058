"""Changes the schema that a BigQuery job sends, not its table."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from airflow_dlt_lineage.model.changes.base import Change
from airflow_dlt_lineage.model.dialect import Dialect
from airflow_dlt_lineage.model.schema import LiveTable


@dataclass(frozen=True)
class AmendRequest(Change):
    kind = "amend_request"

    #: With no column, the job is given a schema.
    column: str | None

    @classmethod
    def statements(cls, changes: Sequence[Self], dialect: Dialect) -> list[str]:
        [change] = changes
        path = ".".join(map(dialect.quote, change.column.split("."))) if change.column else None
        what = f"send {path} as NULLABLE" if path else "send an explicit schema"
        return [f"-- the job for {dialect.table(change.table)}: {what}"]

    def is_made(self, live: LiveTable | None) -> bool:
        return True

    @property
    def before(self) -> str:
        return "REQUIRED in the job's schema" if self.column else "no schema"

    @property
    def after(self) -> str:
        return "NULLABLE in the job's schema" if self.column else "schema sent"

    def __str__(self) -> str:
        what = f"{self.column} as NULLABLE" if self.column else "an explicit schema"
        return f"{self.table}: send {what} with the job"
