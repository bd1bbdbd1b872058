"""What to do about each column of one live table, the root key apart."""

from collections.abc import Iterator

from airflow_dlt_lineage.model.advice import REFRESH, REVERT_OR_REFRESH, SET_ASIDE
from airflow_dlt_lineage.model.changes import AddColumn, Change, DropNotNull
from airflow_dlt_lineage.model.notice import Notice, NoticeKind
from airflow_dlt_lineage.model.plan import Refusal
from airflow_dlt_lineage.model.policy import HealPolicy, names_column
from airflow_dlt_lineage.model.schema import Chain, DataType, LiveColumn, LiveTable, Role, WantedColumn, WantedTable
from airflow_dlt_lineage.planning.situation import Situation

#: A change to make, a reason to make none, or a notice.
Finding = Change | Refusal | Notice

_IDENTITY = {Role.PRIMARY_KEY, Role.MERGE_KEY, Role.ROW_VERSION, Role.PARENT_KEY}
_LOSSLESS = {("integer", "decimal")}


def column_findings(
    situation: Situation, policy: HealPolicy, chain: Chain, table: WantedTable, live: LiveTable
) -> Iterator[Finding]:
    before = situation.before(chain, table)
    known = {c.name: c for c in before.columns} if before else {}
    wanted_as: dict[str, WantedColumn] = {}
    for column in table.columns:
        if found := live.column(column.name):
            wanted_as[found.name] = column
            if not chain.autodetected and not _fits(column.type, found.type):
                yield _type_refusal(live, column, found)
        elif Role.ROOT_KEY not in column.roles and not chain.autodetected:
            yield from _missing(situation, chain, table, live, column, dropped=column.name in known)
    for found in live.columns:
        if found.nullable:
            continue
        lacks_root_key = table.parent and found.name == chain.root_key and found.name not in wanted_as
        if lacks_root_key and table.has_jobs and live.ref == table.ref and situation.keeps_rows(chain, table):
            yield Refusal(
                "the table's rows have a root key and this load's have none, so a merge would miss them.",
                f"Give this source root_key=True and {SET_ASIDE}.",
                str(live.ref),
                found.name,
            )
        else:
            yield from _required(situation, policy, table, live, found, wanted_as.get(found.name), known)


def null_key_refusal(table: str, column: str, roles: frozenset[Role]) -> Refusal:
    return Refusal(
        f"the load brings NULL in a {min(roles)}. Allowing that would lose or double rows.",
        f"Fix the source so that every row has a value, then {SET_ASIDE}.",
        table,
        column,
    )


def relaxation_forbidden(policy: HealPolicy, table: str, column: str) -> str | None:
    """The setting that keeps a column NOT NULL, if one does."""
    if not policy.drop_not_null:
        return "drop_not_null=False"
    return "protect_columns" if names_column(policy.protect_columns, table, column) else None


def _missing(
    situation: Situation, chain: Chain, table: WantedTable, live: LiveTable, column: WantedColumn, *, dropped: bool
) -> Iterator[Finding]:
    is_main = live.ref == table.ref
    if is_main and situation.keeps_rows(chain, table):
        vital = set(_IDENTITY)
        if chain.nested or chain.write.merges:
            vital.add(Role.ROW_KEY)
        if dropped:
            vital.add(Role.VALIDITY)
        if roles := column.roles & vital:
            yield Refusal(
                f"the {min(roles)} is {'gone from' if dropped else 'new to'} a table that holds rows. "
                "They would have NULL there, so merges would lose or double rows.",
                f"Add the column as {column.type.sql} and fill it for every row, then rerun. Or {REFRESH}."
                + f" Or undo the change and {SET_ASIDE}." * (not dropped),
                str(live.ref),
                column.name,
            )
            return
    if is_main and dropped:
        text = f"column {column.name} was dropped outside the pipeline. Its old values are gone."
        way_out = 'To load them again, use refresh="drop_resources".'
        yield Notice(NoticeKind.EMPTY_COLUMN, str(live.ref), column.name, f"{text} {way_out}")
    elif left_to_loader(situation, table, live, column):
        return
    yield AddColumn(live.ref, column.name, column.type.sql)


def left_to_loader(situation: Situation, table: WantedTable, live: LiveTable, column: WantedColumn) -> bool:
    """Whether dlt will add this column by itself, and succeed."""
    tries = not situation.schema_is_stored and (table.has_jobs or live.ref == table.staging)
    return tries and (column.nullable or (situation.abilities.adds_required_to_empty and not live.has_rows))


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
    if wanted is None:
        needed = table.has_jobs and not found.has_default
    else:
        # A constraint that the table's owner added stays until a load really breaks it.
        needed = wanted.nullable and (situation.null_failed or (before is not None and not before.nullable))
    if not needed:
        return
    blamed = situation.null_failed and (situation.blamed or found.name).casefold() == found.name.casefold()
    described = wanted or before
    if described and described.roles:
        if blamed:
            yield null_key_refusal(str(live.ref), found.name, described.roles)
    elif setting := relaxation_forbidden(policy, table.ref.name, found.name):
        if blamed:
            yield Refusal(
                f"the column is NOT NULL, the load allows NULL in it, and the policy says {setting}.",
                f"Change that setting or drop NOT NULL yourself, and rerun. Or fix the data and {SET_ASIDE}.",
                str(live.ref),
                found.name,
            )
    else:
        yield DropNotNull(live.ref, found.name, found.type.sql)


def _fits(wanted: DataType, live: DataType) -> bool:
    if wanted.family != live.family:
        return (wanted.family, live.family) in _LOSSLESS
    return wanted.scale is None or live.scale is None or wanted.scale <= live.scale


def _type_refusal(live: LiveTable, column: WantedColumn, found: LiveColumn) -> Refusal:
    harm = "Values would be rounded" if column.type.family == found.type.family else "Types are never changed"
    return Refusal(
        f"the table has {found.type.sql} and the load brings {column.type.sql}. {harm}.",
        f"Change the column's type yourself and rerun. {REVERT_OR_REFRESH}",
        str(live.ref),
        found.name,
    )
