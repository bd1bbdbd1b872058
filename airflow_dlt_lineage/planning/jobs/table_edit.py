"""One schema update of a BigQuery table, and the reasons to refuse it."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from airflow_dlt_lineage.model.changes import AddColumn, Change, DropNotNull
from airflow_dlt_lineage.model.plan import Refusal
from airflow_dlt_lineage.model.policy import HealPolicy, names_column
from airflow_dlt_lineage.model.schema import TableRef
from airflow_dlt_lineage.planning.jobs.field_drift import Difference, Drift
from airflow_dlt_lineage.planning.jobs.fields import Field, Fields, by_path, children, extended, relaxed, sql_type, walk


@dataclass(frozen=True)
class TableSchema:
    ref: TableRef
    fields: Fields
    #: "table", or what else bears the name.
    kind: str = "table"
    #: Lower-case names.
    primary_key: frozenset[str] = frozenset()


@dataclass(frozen=True)
class TableEdit:
    table: TableSchema
    relax: tuple[str, ...] = ()
    add: Mapping[str, Field] = field(default_factory=dict)

    def applied_to(self, fields: Fields) -> list[Field]:
        return extended(relaxed(fields, {path.lower() for path in self.relax}), self.add)

    @property
    def changes(self) -> tuple[Change, ...]:
        ref, known = self.table.ref, by_path(self.table.fields)
        return (
            *(AddColumn(ref, path, sql_type(added)) for path, added in self.add.items()),
            *(DropNotNull(ref, path, sql_type(known[path.lower()])) for path in self.relax),
        )

    def refusals(self, policy: HealPolicy) -> Iterator[Refusal]:
        ref = self.table.ref
        if self.table.kind != "table" and (self.relax or self.add):
            yield not_a_table(self.table)
            return
        for path in self.relax:
            if not policy.drop_not_null or is_protected(policy, ref, path):
                setting = "protect_columns" if policy.drop_not_null else "drop_not_null=False"
                yield Refusal(
                    f"the column is REQUIRED and would have to be relaxed, and the policy says {setting}.",
                    "Change that setting of HealPolicy, or declare the column REQUIRED and give every row a value.",
                    str(ref),
                    path,
                )
        for top, added in self.add.items():
            paths = [top, *(path for path, _ in walk(children(added), f"{top}."))]
            if protected := next((path for path in paths if is_protected(policy, ref, path)), None):
                yield Refusal(
                    "the column must be added, and the policy protects it.",
                    "Take it out of HealPolicy(protect_columns=…), or add it yourself as NULLABLE, and rerun.",
                    str(ref),
                    protected,
                )


def is_protected(policy: HealPolicy, table: TableRef, path: str) -> bool:
    """Protecting a RECORD protects what is in it."""
    names = path.split(".")
    return any(names_column(policy.protect_columns, table, ".".join(names[: n + 1])) for n in range(len(names)))


def not_a_table(table: TableSchema) -> Refusal:
    article = "an" if table.kind[0] in "aeiou" else "a"
    return Refusal(f"this is {article} {table.kind}, not a table.", "Name a table instead.", str(table.ref))


def shape_refusal(table: TableRef, difference: Difference, other: str = "the job brings", way_out: str = "") -> Refusal:
    rule = "Types are never changed" if difference.drift is Drift.TYPE else "Nothing changes to or from REPEATED"
    return Refusal(
        f"the table has {sql_type(difference.had)} and {other} {sql_type(difference.brought)}. {rule}.",
        way_out or "Convert the data to the column's type, or put it in a new column.",
        str(table),
        difference.path,
    )
