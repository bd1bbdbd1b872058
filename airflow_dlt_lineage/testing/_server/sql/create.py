"""CREATE and DROP."""

from dataclasses import replace
from datetime import UTC, datetime

from .. import fields as schema
from .. import partitions, rows
from ..catalog import Ref, Table
from ..errors import Json, duplicate, invalid, invalid_query, unsupported
from . import definitions
from .binding import select
from .context import TEMPORARY, Context, Outcome
from .tokens import Cursor


def create(context: Context, cursor: Cursor) -> Outcome:
    replaces = cursor.take("OR REPLACE")
    temporary = cursor.take("TEMP") or cursor.take("TEMPORARY")
    if cursor.take("SCHEMA"):
        return _create_dataset(context, cursor)
    kind = next((kind for kind in ("TABLE", "VIEW", "EXTERNAL TABLE") if cursor.take(kind)), None)
    if kind is None or cursor.at("FUNCTION"):
        raise unsupported(f"CREATE {cursor.token.text.upper()}")
    optional = cursor.take("IF NOT EXISTS")
    path = cursor.path()
    ref = Ref(context.project, TEMPORARY, path[-1]) if temporary else context.ref(path)
    before = context.find(ref)
    outcome = Outcome(f"CREATE_{kind.replace(' ', '_')}")
    if before and optional:
        return outcome
    if before and not replaces:
        raise duplicate(f"Table {ref}")
    table = _definition(context, cursor, ref, kind)
    if cursor.take("AS"):
        table = _filled(context, table, cursor.rest(), kind)
        outcome = Outcome("CREATE_TABLE_AS_SELECT") if kind == "TABLE" else outcome
    cursor.expect_end()
    if not table.fields and kind == "TABLE":
        raise invalid_query("No column definitions in CREATE TABLE")
    partitions.check_layout(table)
    if before and before.type != table.type:
        raise invalid(f"{ref} is not allowed for this operation because it currently has type {before.type}.")
    if before and before.partition_column != table.partition_column:
        raise invalid("Cannot replace a table with a different partitioning spec. Instead, DROP the table.")
    context.save(table)
    return outcome


def _definition(context: Context, cursor: Cursor, ref: Ref, kind: str) -> Table:
    if source := next((word for word in ("LIKE", "CLONE", "COPY") if cursor.take(word)), None):
        model = context.get(context.ref(cursor.path()))
        table = copy_of(model, ref, source)
    else:
        table = _columns(context, cursor, ref) if cursor.take("(") else Table.empty(ref, [], {})
    options = dict(table.options)
    if cursor.take("PARTITION BY"):
        options |= definitions.partitioning(cursor)
    if cursor.take("CLUSTER BY"):
        options["clustering"] = {"fields": cursor.listed(cursor.name)}
    if kind == "EXTERNAL TABLE":
        known = {"format": "sourceFormat", "uris": "sourceUris"}
        options["externalDataConfiguration"] = definitions.options(context, cursor, known)
    elif cursor.at("OPTIONS"):
        changes = definitions.options(context, cursor, definitions.TABLE_OPTIONS)
        options = definitions.with_table_options(options, changes)
    return replace(table, options=options)


def copy_of(model: Table, ref: Ref, how: str) -> Table:
    """By LIKE, CLONE or COPY. Rows in the streaming buffer and the table's grants are left behind."""
    if model.type != "TABLE":
        raise invalid(f"{model.ref} is not allowed for this operation because it currently has type {model.type}.")
    left = ("cloneDefinition", "cloneDepth", "iamPolicy", *["rowAccessPolicies"] * (how == "LIKE"))
    options = {key: value for key, value in model.options.items() if key not in left}
    if how == "CLONE":
        options["cloneDepth"] = model.options.get("cloneDepth", 0) + 1
        if options["cloneDepth"] > 3:
            raise invalid("Exceeded the maximum depth of 3 for a chain of table clones and snapshots")
        options["cloneDefinition"] = {
            "baseTableReference": model.ref.json(),
            "cloneTime": datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ"),
        }
    return Table(
        ref, model.fields, model.data.slice(0, 0 if how == "LIKE" else len(model.data) - model.buffered), options
    )


def _columns(context: Context, cursor: Cursor, ref: Ref) -> Table:
    fields: list[Json] = []
    key: list[str] = []
    while not cursor.take(")"):
        if cursor.take("PRIMARY KEY ("):
            key = cursor.listed(cursor.name)
            cursor.expect(") NOT ENFORCED")
        elif cursor.at("FOREIGN KEY") or cursor.at("CONSTRAINT"):
            raise unsupported("foreign keys")
        else:
            fields.append(definitions.column(context, cursor))
            if fields[-1].pop("primaryKey", False):
                key = [fields[-1]["name"]]
        if not cursor.at(")"):
            cursor.expect(",")
    options = {"tableConstraints": {"primaryKey": {"columns": key}}} if key else {}
    return Table.empty(ref, schema.checked(fields), options)


def _filled(context: Context, table: Table, query: str, kind: str) -> Table:
    result = select(context, query)
    fields = table.fields or schema.checked(result.fields)
    if kind == "VIEW":
        return Table.empty(table.ref, fields, {**table.options, "view": {"query": query, "useLegacySql": False}})
    if len(fields) != len(result.fields):
        raise invalid_query("The number of columns in the column definition list does not match the query's")
    data = rows.conform(result.data.rename_columns([field["name"] for field in fields]), fields)
    rows.check(data, fields)
    table = replace(table, fields=fields, data=data)
    partitions.check_layout(table)
    partitions.check_count(partitions.of_rows(table, data), context.catalog.switches.max_partitions_per_job)
    return table


def _dataset(context: Context, cursor: Cursor) -> tuple[str, str]:
    *project, name = cursor.path()
    return project[0] if project else context.project, name


def _create_dataset(context: Context, cursor: Cursor) -> Outcome:
    optional = cursor.take("IF NOT EXISTS")
    key = _dataset(context, cursor)
    given = definitions.options(context, cursor, definitions.DATASET_OPTIONS) if cursor.at("OPTIONS") else {}
    cursor.expect_end()
    if context.may_change() and not (optional and key in context.catalog.datasets):
        context.catalog.create_dataset(*key, {"location": context.location, **given})
    return Outcome("CREATE_SCHEMA")


def drop(context: Context, cursor: Cursor) -> Outcome:
    kind = next((kind for kind in ("TABLE", "VIEW", "EXTERNAL TABLE", "SCHEMA") if cursor.take(kind)), None)
    if kind is None:
        raise unsupported(f"DROP {cursor.token.text.upper()}")
    optional = cursor.take("IF EXISTS")
    if kind == "SCHEMA":
        key = _dataset(context, cursor)
        contents = not cursor.take("RESTRICT") and cursor.take("CASCADE")
        cursor.expect_end()
        if context.may_change() and (not optional or key in context.catalog.datasets):
            context.catalog.drop_dataset(*key, contents=contents)
        return Outcome("DROP_SCHEMA")
    ref = context.ref(cursor.path())
    cursor.expect_end()
    if table := context.find(ref) if optional else context.get(ref):
        if (table.type == "VIEW") != (kind == "VIEW"):
            raise invalid(f"{ref} is not allowed for this operation because it currently has type {table.type}.")
        context.drop(ref)
    return Outcome(f"DROP_{kind.replace(' ', '_')}")
