"""What looking at a table can yield."""

from collections.abc import Callable
from dataclasses import dataclass

from airflow_dlt_lineage.model.changes import Change
from airflow_dlt_lineage.model.dialect import Dialect
from airflow_dlt_lineage.model.notice import Notice
from airflow_dlt_lineage.model.plan import Plan
from airflow_dlt_lineage.model.refusal import Refusal
from airflow_dlt_lineage.model.schema import TableRef


@dataclass(frozen=True)
class Proof:
    """A count of stored rows that must be 0 for the plan to be applied. With no SQL, it is known to be."""

    table: TableRef
    column: str
    sql: Callable[[Dialect], str | None]
    refusal: Callable[[int, Dialect], Refusal]


Finding = Change | Refusal | Notice | Proof


@dataclass(frozen=True)
class Draft:
    """A plan that holds only if its proofs do."""

    plan: Plan
    proofs: tuple[Proof, ...] = ()
