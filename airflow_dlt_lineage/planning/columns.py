"""Which columns one live table lacks, and which it must let hold NULL. The root key is planned apart."""

from collections.abc import Iterable, Iterator

from airflow_dlt_lineage.model import advice
from airflow_dlt_lineage.model.changes import AddColumn, DropNotNull
from airflow_dlt_lineage.model.dialect import Dialect
from airflow_dlt_lineage.model.notice import Notice, NoticeKind
from airflow_dlt_lineage.model.phrases import column_of, count, quoted
from airflow_dlt_lineage.model.policy import HealPolicy, last_part, names_column
from airflow_dlt_lineage.model.refusal import Refusal
from airflow_dlt_lineage.model.schema import (
    Chain,
    LiveColumn,
    LiveTable,
    Role,
    TableRef,
    WantedColumn,
    WantedTable,
    variants_of,
)
from airflow_dlt_lineage.planning import remedies
from airflow_dlt_lineage.planning.findings import Finding, Proof
from airflow_dlt_lineage.planning.keys import ways_to_a_key
from airflow_dlt_lineage.planning.old_rows import due_for
from airflow_dlt_lineage.planning.situation import Situation

_IDENTITY = {Role.PRIMARY_KEY, Role.MERGE_KEY, Role.ROW_VERSION, Role.PARENT_KEY}
#: Arrow data and DataFrames have these columns only if dlt is told to add them.
_ADDED_TO_ARROW = {Role.LOAD_ID: "ADD_DLT_LOAD_ID", Role.ROW_KEY: "ADD_DLT_ID"}
_GIVE_ROOT_KEY = "In the source, set root_key=True"


def column_findings(
    situation: Situation, policy: HealPolicy, chain: Chain, table: WantedTable, live: LiveTable
) -> Iterator[Finding]:
    before = situation.before(chain, table)
    known = {c.name: c for c in before.columns} if before else {}
    given = {d.column.name for d in due_for(situation, policy, chain, table)} if live.ref == table.ref else set()
    wanted_as: dict[str, WantedColumn] = {}
    for column in table.columns:
        if found := live.column(column.name):
            wanted_as[found.name] = column
        elif Role.ROOT_KEY in column.roles:
            continue
        elif column.name in given:
            yield AddColumn(live.ref, column.name, column.type.sql)
        elif chain.autodetected:  # the publish adds it, with the type that the warehouse has found in the stage
            if live.ref == table.ref:
                yield from _missing_key(situation, policy, chain, table, column, dropped=False)
        else:
            yield from _missing(situation, policy, chain, table, live, column, dropped=column.name in known)
    for found in live.columns:
        if found.nullable:
            continue
        lacks_root_key = table.parent and found.name == chain.root_key and found.name not in wanted_as
        if lacks_root_key and table.has_jobs and live.ref == table.ref and situation.keeps_rows(chain, table):
            yield Refusal(
                f"The existing rows of `{live.ref.name}` are linked to `{chain.root.ref.name}` by `{found.name}`, and "
                "the new rows do not have it. A later merge would not find them, and would leave duplicates.",
                table=str(live.ref),
                column=found.name,
                code="no_root_key",
                remedies=[advice.set_aside(_GIVE_ROOT_KEY)],
            )
        else:
            yield from _required(situation, policy, table, live, found, wanted_as.get(found.name), known)


def case_refusals(situation: Situation, chain: Chain, table: WantedTable) -> Iterator[Refusal]:
    """For two columns that are one to the warehouse."""
    first: dict[str, str] = {}
    for column in table.columns if situation.abilities.ignores_column_case and not chain.autodetected else ():
        if (other := first.setdefault(column.name.casefold(), column.name)) != column.name:
            yield Refusal(
                f"The source sent both `{other}` and `{column.name}` for `{table.ref.name}`. The warehouse ignores "
                "case in column names, so it cannot store both.",
                table=str(table.ref),
                column=column.name,
                code="invalid_name",
                remedies=[
                    advice.set_aside(f"In the source, rename `{column.name}` to `{other}`, for example with add_map")
                ],
            )


def null_key_refusal(table: str, column: str, roles: frozenset[Role], beside: Iterable[str] = ()) -> Refusal:
    """``beside`` are the columns that the load has for this table."""
    first = f"In the source, give every row a value for `{column}`"
    if roles <= _ADDED_TO_ARROW.keys():
        first = f"For Arrow data or DataFrames, set NORMALIZE__PARQUET_NORMALIZER__{_ADDED_TO_ARROW[min(roles)]}=true"
    elif Role.ROOT_KEY in roles:
        first = _GIVE_ROOT_KEY
    cause = (
        f"Some new rows have no value for {column_of(table, column)}, which is in the {min(roles)}. "
        "Loading them would lose or duplicate rows."
    )
    if variants := variants_of(column, beside):
        cause = f"{cause} Their values may have another type, which dlt puts in {quoted(variants)} instead."
        # dlt's schema also lists the variants of loads that were set aside, so the NULL may be a plain one.
        first = (
            f"In the source, give every row a value of the type of `{column}`; or declare a type that holds them all, "
            f'such as text, and set HealPolicy(convert_columns=["{last_part(table)}.{column}"])'
        )
    return Refusal(cause, table=table, column=column, code="null_in_key", remedies=[advice.set_aside(first)])


def forbidden_relaxation(policy: HealPolicy, table: TableRef | str, column: str) -> Refusal | None:
    """If a setting keeps this column NOT NULL."""
    if policy.drop_not_null and not names_column(policy.protect_columns, table, column):
        return None
    return Refusal(
        f"{column_of(table, column)} is NOT NULL, and the new rows may have no value for it. "
        f"{remedies.why_not_relaxed(policy)}",
        table=str(table),
        column=column,
        code="not_null_kept",
        remedies=[remedies.allow_relaxing(policy, table, column), advice.set_aside(remedies.CORRECT)],
    )


def left_to_loader(situation: Situation, table: WantedTable, live: LiveTable, column: WantedColumn) -> bool:
    """Whether dlt will add this column by itself, and succeed."""
    tries = not situation.schema_is_stored and (table.has_jobs or live.ref == table.staging)
    return tries and (column.nullable or (situation.abilities.adds_required_to_empty and not live.has_rows))


def _missing(
    situation: Situation,
    policy: HealPolicy,
    chain: Chain,
    table: WantedTable,
    live: LiveTable,
    column: WantedColumn,
    *,
    dropped: bool,
) -> Iterator[Finding]:
    is_main = live.ref == table.ref
    if is_main and (refused := _missing_key(situation, policy, chain, table, column, dropped=dropped)):
        yield from refused
        return
    if is_main and dropped:
        text = f"`{column.name}` was dropped outside the pipeline, and is added again. It is NULL in the existing rows."
        way_out = f"To get its old values back from the source, {advice.reloading(table.ref.name)}"
        yield Notice(NoticeKind.EMPTY_COLUMN, str(live.ref), column.name, f"{text} {way_out}", way_out)
    elif left_to_loader(situation, table, live, column):
        return
    yield AddColumn(live.ref, column.name, column.type.sql)


def _missing_key(
    situation: Situation, policy: HealPolicy, chain: Chain, table: WantedTable, column: WantedColumn, *, dropped: bool
) -> list[Finding]:
    """The refusal, and a count of the existing rows that puts their number into it."""
    vital = set(_IDENTITY)
    if chain.nested or (dropped and chain.write.merges):  # the merge of a flat table never reads it
        vital.add(Role.ROW_KEY)
    if dropped:
        vital.add(Role.VALIDITY)
    if not (roles := column.roles & vital) or not situation.keeps_rows(chain, table):
        return []
    name, ref, role, before = column.name, table.ref, min(roles), situation.before(chain, table)
    if dropped:
        what = f"`{name}` was dropped from `{ref.name}` outside the pipeline, and is its {role}."
    else:
        former = quoted(c.name for c in before.with_role(role)) if before else ""
        what = f"`{name}` was added to the {role} of `{ref.name}`{f' (it was {former})' if former else ''}."
    undo = [] if dropped else [advice.set_aside(remedies.UNDO)]
    ways = [*ways_to_a_key(situation, policy, chain, table, column), *undo, advice.refresh()]

    def refusal(rows: str) -> Refusal:
        cause = f"{what} There is no `{name}` in the {rows}, so a merge would duplicate or lose rows."
        way_out = f"In the warehouse, add `{name}` as {column.type.sql} and fill it for every row, then rerun."
        return Refusal(cause, way_out, str(ref), name, code="new_key", remedies=ways)

    def rows_sql(dialect: Dialect) -> str:
        return f"SELECT COUNT(*) FROM {dialect.table(ref)} AS _t WHERE 1 = 1{dialect.all_rows(ref)}"

    return [refusal("existing rows"), Proof(ref, name, rows_sql, lambda rows, _: refusal(count(rows, "existing row")))]


def _required(
    situation: Situation,
    policy: HealPolicy,
    table: WantedTable,
    live: LiveTable,
    found: LiveColumn,
    wanted: WantedColumn | None,
    known: dict[str, WantedColumn],
) -> Iterator[Finding]:
    before = known.get(wanted.name if wanted else found.name)
    is_seen = (table.ref, found.name.casefold()) in situation.nulls_in_files
    if wanted is None:
        needed = table.has_jobs and not found.has_default
    else:
        # A constraint that the table's owner added stays until a load really breaks it.
        needed = wanted.nullable and (situation.null_failed or is_seen or (before is not None and not before.nullable))
    if not needed:
        return
    blamed = situation.null_failed and (situation.blamed or found.name).casefold() == found.name.casefold()
    will_fail = blamed or is_seen or wanted is None
    described, owner = wanted or before, situation.keys_of_others.get((table.ref, found.name.casefold()))
    if described and described.roles:
        names = (column.name for column in table.columns)
        refusal: Refusal | None = null_key_refusal(str(live.ref), found.name, described.roles, names)
    elif owner and not names_column(policy.relax_columns, table.ref, found.name):
        refusal = Refusal(
            f"Source {owner} also loads `{table.ref.name}`, and `{found.name}` is its key. The new rows have no value "
            "for that column.",
            table=str(table.ref),
            column=found.name,
            code="shared_key",
            remedies=[
                advice.set_aside(f"In the source, choose another table name, or give every row a `{found.name}`"),
                remedies.relax(policy, table.ref, found.name, f"the check that each row of {owner} has its key"),
            ],
        )
    else:
        refusal = forbidden_relaxation(policy, table.ref, found.name)
    if refusal is None:
        yield DropNotNull(live.ref, found.name, found.type.sql)
    elif will_fail:
        yield refusal
