"""Which columns one live table lacks, and which it must let hold NULL. The root key is planned apart."""

from collections.abc import Iterable, Iterator

from airflow_dlt_lineage.model import advice
from airflow_dlt_lineage.model.changes import AddColumn, DropNotNull
from airflow_dlt_lineage.model.notice import Notice, NoticeKind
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
from airflow_dlt_lineage.planning.findings import Finding
from airflow_dlt_lineage.planning.keys import ways_to_a_key
from airflow_dlt_lineage.planning.old_rows import due_for
from airflow_dlt_lineage.planning.situation import Situation

_IDENTITY = {Role.PRIMARY_KEY, Role.MERGE_KEY, Role.ROW_VERSION, Role.PARENT_KEY}
#: Arrow data and DataFrames have these columns only if dlt is told to add them.
_ADDED_TO_ARROW = {Role.LOAD_ID: "ADD_DLT_LOAD_ID", Role.ROW_KEY: "ADD_DLT_ID"}
_GIVE_ROOT_KEY = "Give this source root_key=True"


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
                yield from filter(None, [_missing_key(situation, policy, chain, table, column, dropped=False)])
        else:
            yield from _missing(situation, policy, chain, table, live, column, dropped=column.name in known)
    for found in live.columns:
        if found.nullable:
            continue
        lacks_root_key = table.parent and found.name == chain.root_key and found.name not in wanted_as
        if lacks_root_key and table.has_jobs and live.ref == table.ref and situation.keeps_rows(chain, table):
            yield Refusal(
                "the table's rows have a root key and this load's have none, so a merge would miss them.",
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
                f"the source has sent both {other} and {column.name}, which the warehouse takes for one column.",
                table=str(table.ref),
                column=column.name,
                code="invalid_name",
                remedies=[advice.set_aside(f"Rename {column.name} to {other} in the source, with add_map for example")],
            )


def null_key_refusal(table: str, column: str, roles: frozenset[Role], beside: Iterable[str] = ()) -> Refusal:
    """``beside`` are the columns that the load has for this table."""
    first = f"In the source, give every row a value for `{column}`"
    if roles <= _ADDED_TO_ARROW.keys():
        first = f"For Arrow data or DataFrames, set NORMALIZE__PARQUET_NORMALIZER__{_ADDED_TO_ARROW[min(roles)]}=true"
    elif Role.ROOT_KEY in roles:
        first = _GIVE_ROOT_KEY
    cause = f"the load brings NULL in a {min(roles)}, and allowing that would lose or double rows."
    if variants := variants_of(column, beside):
        cause = f"values of another type go to {' and '.join(variants)} and leave this column empty, so {cause}"
        # dlt's schema also lists the variants of loads that were set aside, so the NULL may be a plain one.
        first = (
            "Give every row a value of the column's type; or declare a type that holds them all, such as text, and set "
            f'HealPolicy(convert_columns=["{last_part(table)}.{column}"])'
        )
    return Refusal(cause, table=table, column=column, code="null_in_key", remedies=[advice.set_aside(first)])


def forbidden_relaxation(policy: HealPolicy, table: TableRef | str, column: str) -> Refusal | None:
    """If a setting keeps this column NOT NULL."""
    if policy.drop_not_null and not names_column(policy.protect_columns, table, column):
        return None
    setting = "protect_columns" if policy.drop_not_null else "drop_not_null=False"
    return Refusal(
        f"the column is NOT NULL, the load needs NULL in it, and the policy says {setting}.",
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
    if is_main and (refusal := _missing_key(situation, policy, chain, table, column, dropped=dropped)):
        yield refusal
        return
    if is_main and dropped:
        text = f"column {column.name} was dropped outside the pipeline. Its old values are gone."
        way_out = 'To load them again, use refresh="drop_resources".'
        yield Notice(NoticeKind.EMPTY_COLUMN, str(live.ref), column.name, f"{text} {way_out}", way_out)
    elif left_to_loader(situation, table, live, column):
        return
    yield AddColumn(live.ref, column.name, column.type.sql)


def _missing_key(
    situation: Situation, policy: HealPolicy, chain: Chain, table: WantedTable, column: WantedColumn, *, dropped: bool
) -> Refusal | None:
    vital = set(_IDENTITY)
    if chain.nested or (dropped and chain.write.merges):  # the merge of a flat table never reads it
        vital.add(Role.ROW_KEY)
    if dropped:
        vital.add(Role.VALIDITY)
    if not (roles := column.roles & vital) or not situation.keeps_rows(chain, table):
        return None
    undo = [] if dropped else [advice.set_aside(remedies.UNDO)]
    return Refusal(
        f"`{column.name}` {'was dropped, and is' if dropped else 'is new in'} the {min(roles)} of `{table.ref.name}`. "
        f"The existing rows have no {column.name}, so a merge would duplicate or lose them.",
        f"In the warehouse, add `{column.name}` as {column.type.sql} and fill it for every row, then rerun.",
        str(table.ref),
        column.name,
        code="new_key",
        remedies=[*ways_to_a_key(situation, policy, chain, table, column), *undo, advice.refresh()],
    )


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
            f"this load has no value for a key of source {owner}, which also loads this table.",
            table=str(table.ref),
            column=found.name,
            code="shared_key",
            remedies=[
                advice.set_aside("Load this source into a table of its own, or give its rows that column"),
                remedies.relax(policy, table.ref, found.name, f"the check that each row of {owner} has its key"),
            ],
        )
    else:
        refusal = forbidden_relaxation(policy, table.ref, found.name)
    if refusal is None:
        yield DropNotNull(live.ref, found.name, found.type.sql)
    elif will_fail:
        yield refusal
