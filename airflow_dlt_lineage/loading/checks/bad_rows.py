"""The conditions that make a staged row a bad one, and the refusal that tells of them."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from decimal import Decimal
from typing import Any

from airflow_dlt_lineage.loading.nulls.suspects import Suspects
from airflow_dlt_lineage.loading.stage.column_limits import misfit
from airflow_dlt_lineage.loading.table_write import TableWrite
from airflow_dlt_lineage.model import advice
from airflow_dlt_lineage.model.cursor_times import as_number, instant, unit_of
from airflow_dlt_lineage.model.phrases import column_of
from airflow_dlt_lineage.model.policy import HealPolicy, names_column
from airflow_dlt_lineage.model.refusal import Refusal, Remedy
from airflow_dlt_lineage.model.schema import GENERATED_ROLES, LiveColumn, LiveTable, Role, WantedTable
from airflow_dlt_lineage.model.values import as_text, without_trailing_zeros
from airflow_dlt_lineage.runs.batch import Batch

_SHOWN_LENGTH = 40


@dataclass(frozen=True)
class Rule:
    table: WantedTable
    column: str | None
    code: str
    #: True for the bad rows of the table's stage. ``None`` if SQL cannot tell them from the others.
    condition: str | None
    #: Completes "3 rows have …".
    reason: str
    #: What to do if the rows are right, and what to do first if they are not.
    way_out: str
    correction: str = "Correct the rows in the source"
    #: Known without asking the stage.
    count: int = 0
    example: str | None = None
    #: By row id, the values that the stage has rounded, or has NULL for.
    exact: Mapping[str, str] = field(default_factory=dict)
    #: Why these rows cannot be left out.
    obstacle: str | None = None
    #: The refusal that led to this rule, with its remedies.
    refused: Refusal | None = None


def staged_tables(write: TableWrite) -> Iterator[tuple[WantedTable, LiveTable]]:
    for table in write.chain.tables:
        if table.has_jobs and (ref := write.stage_of(table)) and ref in write.live:
            yield table, write.live[ref]


def size_rules(write: TableWrite) -> Iterator[Rule]:
    warehouse = write.warehouse
    for table, stage in staged_tables(write):
        rounded = {
            long.column: long
            for long in write.stage.long_decimals
            if (long.load_id, long.table) == (write.package.load_id, table.ref.name)
        }
        for column in table.columns:
            if not (staged := stage.column(column.name)):
                continue
            found = live.column(column.name) if (live := write.live.get(table.ref)) else None
            target, value = found.type if found else column.type, warehouse.quote(column.name)
            is_key = write.chain.write.merges and bool(column.roles & {Role.PRIMARY_KEY, Role.MERGE_KEY})
            condition = (
                None if write.chain.autodetected else misfit(warehouse, value, staged.type, target, is_key=is_key)
            )
            way_out = f"If the values are right, alter `{column.name}` in the warehouse to hold them, and rerun."
            correction = "In the source, correct or round the values, or declare a type that holds them"
            reason = f"a value that does not fit {target.sql}"
            rule = Rule(table, column.name, "bad_value", condition, reason, way_out if found else "", correction)
            if long := rounded.get(column.name):
                row_id = warehouse.exact(warehouse.quote(write.chain.id_column))
                tests = filter(None, [condition, long.values and f"{row_id} {warehouse.among(long.values)}"])
                rule = replace(rule, condition=" OR ".join(map(str, tests)) or None, example=long.example)
                obstacle = None if len(long.values) == long.count else "SQL cannot tell them from the good rows"
                rule = replace(rule, count=long.count, exact=long.values, obstacle=obstacle)
            if rule.condition or rule.count:
                yield rule


def arrow_rules(write: TableWrite, batch: Batch) -> Iterator[Rule]:
    """For values that the cast into the stage has changed. A column that its owner has given another type has none."""
    root, package = write.chain.root, write.package
    fold, live = package.client.capabilities.casefold_identifier, write.live.get(root.ref)
    for found in batch.findings:
        is_ours = (found.kind, found.source, found.table) == ("arrow_value", package.schema.name, write.root)
        if not (is_ours and (column := root.column(fold(found.name)))):
            continue
        stored = live and live.column(column.name)
        if (kind := stored.type if stored else column.type).family == column.type.family:
            reason = f"an Arrow value that does not fit {kind.sql}"
            way_out = f"If the values are right, change or remove the data_type of `{found.name}` in the source."
            rule = Rule(root, column.name, "bad_value", None, reason, way_out, "In the source, round the values")
            yield replace(rule, count=found.count, example=found.value)


def cursor_rules(write: TableWrite, batch: Batch) -> Iterator[Rule]:
    """The extraction has kept the cursor back for these rows, so each later run reads them again."""
    root = write.chain.root
    for found in (finding for finding in batch.findings if finding.kind == "future_cursor"):
        part = f"{found.source}/{found.name}"
        fed = [resource for resource in batch.resources if part in resource.cursor_parts and resource.tables]
        if not any(resource in fed for resource in write.resources):
            continue
        name = next((r.cursor_column for r in batch.resources if r.key == part), None)
        column = next((stage.column(name or "") for table, stage in staged_tables(write) if table is root), None)
        is_alone = [(r.key, len(r.tables)) for r in fed] == [(part, 1)] and len(write.resources) == 1
        condition = _not_before(write, column, found.value) if column and is_alone else None
        other_unit = (
            " If the column counts milliseconds, its smaller values or the initial_value are in seconds: correct those."
        ) * ((unit_of(found.value) or 1) > 1)
        yield Rule(
            root,
            column.name if column else name,
            "future_cursor",
            condition,
            "a time over a day in the future",
            f"If the time is right, set HealPolicy(allow_future_cursors=True). The cursor of `{found.name}` then moves "
            f"to it, and later runs read no row with an earlier time.{other_unit}",
            "Correct the time in the source",
            count=1,
            example=found.value,
            obstacle=None
            if condition
            else "SQL cannot tell them, or the rows that a transformer made from them, from the good rows",
        )


def suspected_rules(write: TableWrite, suspects: Suspects) -> Iterator[Rule]:
    names = {table.ref.name.casefold() for table in write.chain.tables}
    for table, stage in staged_tables(write) if suspects.nulls else ():
        for column in stage.columns:
            if refused := suspects.nulls.get((table.ref.name.casefold(), column.name.casefold())):
                yield _null_rule(write, table, column.name, refused)
    if suspects.checks & {"", *names}:
        yield from _constraint_rules(write)


def _null_rule(write: TableWrite, table: WantedTable, column: str, refused: Refusal) -> Rule:
    columns = write.package.schema.tables[write.root]["columns"].values()
    obstacle = "they may be deletions (hard_delete)" if any(hints.get("hard_delete") for hints in columns) else None
    if any(found.name == column for found in table.with_role(*GENERATED_ROLES)):
        obstacle = f"dlt itself should have filled `{column}`, so nothing is wrong with the rows"
    condition = f"{write.warehouse.quote(column)} IS NULL"
    return Rule(table, column, refused.code, condition, "NULL", "", obstacle=obstacle, refused=refused)


def _constraint_rules(write: TableWrite) -> Iterator[Rule]:
    """A constraint on a column that the load does not bring is left to the warehouse."""
    for table, stage in staged_tables(write):
        for name, expression, columns in write.warehouse.check_constraints(table.ref):
            if all(map(stage.column, columns)):
                column = columns[0] if len(columns) == 1 else None
                way_out = "If the rows are right, change the constraint in the warehouse and rerun."
                reason = f"values that break the constraint {name}, CHECK {expression}"
                yield Rule(table, column, "broken_check", f"NOT ({expression})", reason, way_out)


def source_of(write: TableWrite, rule: Rule) -> str:
    """What follows FROM for the rows that break it."""
    stage = write.stage.ref(write.package.load_id, rule.table.ref.name)
    return f"{write.warehouse.table(stage)} WHERE ({rule.condition})"


def shown(policy: HealPolicy, table: WantedTable, column: str, value: Any) -> str | None:
    """Cut short, and ``None`` for a protected column."""
    if value is None or names_column(policy.protect_columns, table.ref, column):
        return None
    text = without_trailing_zeros(value) if isinstance(value, Decimal) else str(value)
    text = text if len(text) <= _SHOWN_LENGTH else f"{text[:_SHOWN_LENGTH]}…"
    return repr(text) if isinstance(value, str) and not text.lstrip("-")[:1].isdigit() else " ".join(text.splitlines())


def refusal(write: TableWrite, rule: Rule, policy: HealPolicy, note: str, keep: Remedy | None) -> Refusal:
    """``rule`` has its count and example."""
    example = shown(policy, rule.table, rule.column or "", rule.example)
    rows = "1 row has" if rule.count == 1 else f"{rule.count:,} rows have"
    rows = f"at least {rows}" if rule.code == "future_cursor" and not rule.condition else rows
    rows, name = rows[0].upper() + rows[1:], rule.table.ref.name
    place = column_of(name, rule.column) if rule.column else f"`{name}`"
    cause = f"{rows} {rule.reason}{f', such as {example}' if example else ''}, for {place}."
    sql = [f"SELECT * FROM {source_of(write, rule)}"] if rule.condition else []
    remedies = [keep] if keep else []
    if rule.refused:
        cause = f"{rule.refused.cause} {rows} NULL in `{rule.column}`."
        remedies = [*rule.refused.remedies, *remedies]
    else:
        remedies.append(advice.set_aside(rule.correction))
    remedies += [Remedy("by_hand", rule.way_out)] if rule.way_out else []
    cause = f"{cause} The table is unchanged. {note}".strip()
    table = rule.refused.table if rule.refused else str(rule.table.ref)
    return Refusal(cause, "", table, rule.column, sql, code=rule.code, remedies=remedies)


def _not_before(write: TableWrite, column: LiveColumn, text: str) -> str | None:
    """The condition that a row's time is ``text`` or later."""
    warehouse, kind, stored = write.warehouse, column.type, write.warehouse.quote(column.name)
    if kind.family == "text" and as_number(text):  # as text, 1700000000 would come after 1600000000000
        kind = warehouse.parse_type(warehouse.types.widest["float"])
        stored, text = warehouse.try_cast(stored, column.type, kind), repr(float(text))
    moment = instant(text)
    spellings = {"text": text, "integer": text, "float": text, "decimal": text, "date": text[:10]}
    value = moment and moment.isoformat() if kind.family == "timestamp" else spellings.get(kind.family)
    exact = value and as_text(value, kind)
    return f"{stored} >= {warehouse.constant(exact, kind)}" if exact else None
