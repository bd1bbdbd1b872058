"""Gives each remedy that is a setting the SQL that it would lead to."""

from collections.abc import Callable, Iterable
from dataclasses import asdict, replace

from airflow_dlt_lineage.healing.marks import read_marks
from airflow_dlt_lineage.model.changes import Backup, Change, DropNotNull, Fill
from airflow_dlt_lineage.model.marks import Mark
from airflow_dlt_lineage.model.plan import Plan
from airflow_dlt_lineage.model.policy import HealPolicy, last_part
from airflow_dlt_lineage.model.refusal import BLANK, Refusal, Remedy
from airflow_dlt_lineage.model.schema import TableRef
from airflow_dlt_lineage.model.values import Sql
from airflow_dlt_lineage.warehouses.base import Warehouse

#: Each remedy is planned afresh, and a report shows no more refusals than this.
_MAX_REFUSALS = 20


def with_sql(plan: Plan, policy: HealPolicy, plan_under: Callable[[HealPolicy], Plan], warehouse: Warehouse) -> Plan:
    """``plan`` is refused under ``policy``."""

    def completed(refusal: Refusal, remedy: Remedy) -> Remedy:
        if not remedy.policy or remedy.sql:
            return remedy
        blanks = dict.fromkeys(remedy.policy.get("fill_columns", ()), Sql(BLANK))
        settings = {"fill_columns": {**policy.fill_columns, **blanks}} if blanks else remedy.policy
        try:
            permitted = plan_under(replace(policy, **settings))
        except ValueError:  # a name that a policy cannot hold
            return remedy
        changes = permitted.changes if refusal.code == "too_costly" else _about(refusal, permitted.changes)
        fills = {c: replace(c, is_sql=False) for c in changes if isinstance(c, Fill) and c.value == BLANK}
        sql = warehouse.render(Plan(tuple(fills.get(c, c) if isinstance(c, Fill) else c for c in changes))).sql
        takes = next(({"type": asdict(fill.type), "escapes": _escapes(warehouse)} for fill in fills), None)
        return replace(remedy, sql=sql, takes=takes)

    first = (replace(r, remedies=tuple(completed(r, way) for way in r.remedies)) for r in plan.refusals[:_MAX_REFUSALS])
    return replace(plan, refusals=(*first, *plan.refusals[_MAX_REFUSALS:]))


def without_spent_fills(plan: Plan, warehouse: Warehouse, beside: TableRef) -> Plan:
    """A column is filled once. The planner knows of an earlier fill only if the policy still has it."""
    if not any(remedy.name == "fill" for refusal in plan.refusals for remedy in refusal.remedies):
        return plan
    marks = read_marks(warehouse, beside)

    def pruned(refusal: Refusal) -> Refusal:
        is_spent = Mark(last_part(refusal.table or ""), (refusal.column or "").casefold(), "filled") in marks
        return replace(refusal, remedies=tuple(r for r in refusal.remedies if not (is_spent and r.name == "fill")))

    return replace(plan, refusals=tuple(map(pruned, plan.refusals)))


def with_relaxing_sql(refusal: Refusal, refs: Iterable[TableRef], warehouse: Warehouse) -> Refusal:
    columns = ((ref, live.column(refusal.column or "")) for ref, live in warehouse.inspect(refs).items())
    changes = tuple(DropNotNull(ref, c.name, c.type.sql) for ref, c in columns if c and not c.nullable)
    sql = warehouse.render(Plan(changes)).sql
    return replace(refusal, remedies=tuple(replace(r, sql=sql) if r.name == "relax" else r for r in refusal.remedies))


def _about(refusal: Refusal, changes: Iterable[Change]) -> tuple[Change, ...]:
    """Those of its column, in the staging table too, and the backup that a conversion of it needs."""
    in_table = [change for change in changes if change.table.name == last_part(refusal.table or "")]
    own = [c for c in in_table if (c.column or "").casefold() == (refusal.column or "").casefold()]
    converts = any(change.kind == "convert" for change in own)
    return (*(change for change in in_table if converts and isinstance(change, Backup)), *own)


def _escapes(warehouse: Warehouse) -> dict[str, str]:
    opening = len(warehouse.literal("")) - 1
    written = {character: warehouse.literal(character)[opening:-1] for character in "'\\\n\r"}
    return {character: text for character, text in written.items() if text != character}
