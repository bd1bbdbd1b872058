"""A plan: a frozen value that serializes, has a fingerprint, and reads as SQL or as prose."""

import hashlib
from dataclasses import dataclass
from typing import Any

from airflow_dlt_lineage.model.changes import Change
from airflow_dlt_lineage.model.notice import Notice
from airflow_dlt_lineage.model.refusal import Refusal as Refusal
from airflow_dlt_lineage.model.schema import TableRef

FORMAT_VERSION = 1


@dataclass(frozen=True)
class Step:
    """Statements that make ``changes`` to one table. Within a ``stage``, tables do not depend on each other."""

    stage: int
    table: TableRef
    changes: tuple[Change, ...]
    sql: tuple[str, ...]


@dataclass(frozen=True)
class Plan:
    changes: tuple[Change, ...] = ()
    notices: tuple[Notice, ...] = ()
    refusals: tuple[Refusal, ...] = ()
    estimated_bytes: int = 0
    #: The changes in a warehouse's SQL; empty until that warehouse has rendered them.
    steps: tuple[Step, ...] = ()

    @property
    def sql(self) -> tuple[str, ...]:
        return tuple(statement for step in self.steps for statement in step.sql)

    @property
    def warnings(self) -> tuple[str, ...]:
        return tuple(map(str, self.notices))

    @property
    def fingerprint(self) -> str:
        return hashlib.sha256("\0".join(self.sql).encode()).hexdigest()[:16]

    def to_dict(self) -> dict[str, Any]:
        return {
            "format_version": FORMAT_VERSION,
            "fingerprint": self.fingerprint,
            "changes": [change.to_dict() for change in self.changes],
            "sql": list(self.sql),
            "warnings": list(self.warnings),
            "refusals": [refusal.to_dict() for refusal in self.refusals],
            "estimated_bytes": self.estimated_bytes,
        }

    def __str__(self) -> str:
        warnings = (f"Warning: {warning}" for warning in self.warnings)
        return "\n".join([*map(str, self.changes), *warnings, *map(str, self.refusals)])
