"""ALTER TABLE. Its actions take effect together or not at all."""

from dataclasses import replace

import pyarrow as pa

from .. import fields as schema
from .. import partitions
from ..catalog import Table
from ..errors import Json, duplicate, invalid, invalid_query, unsupported
from ..schema_rules import required_addition
from . import column_types, definitions
from .context import Context, Outcome
from .tokens import Cursor


def alter(context: Context, cursor: Cursor) -> Outcome:
    if not cursor.take("TABLE"):
        raise unsupported(f"ALTER {cursor.token.text.upper()}")
    optional = cursor.take("IF EXISTS")
    ref = context.ref(cursor.path())
    before = context.find(ref) if optional else context.get(ref)
    if before is None:
        return Outcome("ALTER_TABLE")
    if before.type != "TABLE":
        raise invalid(f"{ref} is not allowed for this operation because it currently has type {before.type}.")
    change = _Change(context, cursor, before)
    change.check_together(cursor.listed(change.action))
    cursor.expect_end()
    partitions.check_layout(change.table)
    context.save(change.table)
    if change.table.ref != before.ref:
        context.drop(before.ref)
    return Outcome("ALTER_TABLE")


class _Change:
    def __init__(self, context: Context, cursor: Cursor, table: Table) -> None:
        self._context, self._cursor, self.table = context, cursor, table

    def action(self) -> str:
        """Applies the next action, and names it."""
        actions = {
            "ADD COLUMN": self._add_column,
            "ALTER COLUMN": self._alter_column,
            "DROP COLUMN": self._drop_column,
            "RENAME COLUMN": self._rename_column,
            "RENAME TO": self._rename,
            "SET": self._set_options,
        }
        for phrase, apply in actions.items():
            if self._cursor.take(phrase):
                return apply() or phrase
        if self._cursor.token.text.upper() in ("ADD", "DROP"):
            raise unsupported(f"ALTER TABLE {self._cursor.rest()}")
        raise self._cursor.unexpected("keyword ADD or keyword ALTER or keyword DROP or keyword RENAME or keyword SET")

    def check_together(self, actions: list[str]) -> None:
        switches, kinds = self._context.catalog.switches, set(actions)
        if actions.count("DROP NOT NULL") > 1 and not switches.several_drop_not_null:
            raise invalid_query("ALTER TABLE can have only one ALTER COLUMN DROP NOT NULL action")
        if "ADD COLUMN" in kinds and kinds & {"ALTER COLUMN", "DROP NOT NULL"} and not switches.add_with_alter_column:
            raise invalid_query("ALTER TABLE cannot combine ADD COLUMN with ALTER COLUMN")
        if len(kinds) > 1 and kinds & {"RENAME COLUMN", "RENAME TO"}:
            raise invalid_query("ALTER TABLE cannot combine RENAME with other actions")

    def _set_fields(self, fields: list[Json]) -> None:
        self.table = self.table.with_fields(schema.checked(fields))

    def _existing(self) -> Json | None:
        optional, name = self._cursor.take("IF EXISTS"), self._cursor.name()
        field = schema.by_name(self.table.fields).get(name.lower())
        if field is None and not optional:
            raise invalid_query(f"Column not found: {name}")
        return field

    def _is_key(self, field: Json) -> bool:
        options = self.table.options
        names = [
            self.table.partition_column or "",
            *options.get("clustering", {}).get("fields", ()),
            *options.get("tableConstraints", {}).get("primaryKey", {}).get("columns", ()),
        ]
        return field["name"].lower() in map(str.lower, names)

    def _add_column(self) -> None:
        optional = self._cursor.take("IF NOT EXISTS")
        field = definitions.column(self._context, self._cursor)
        if field["name"].lower() in schema.by_name(self.table.fields):
            if optional:
                return
            raise invalid_query(f"Column already exists: {field['name']}")
        if field["mode"] == "REQUIRED":
            raise invalid_query(required_addition(field["name"]))
        if "defaultValueExpression" in field:
            raise invalid_query("Add field with default value to an existing table schema is not supported")
        if "primaryKey" in field:
            raise unsupported("adding a primary key")
        self._set_fields([*self.table.fields, field])

    def _alter_column(self) -> str | None:
        cursor, field = self._cursor, self._existing()
        changes: Json
        if cursor.take("DROP NOT NULL"):
            changes = {"mode": "NULLABLE"}
            if field and field["mode"] != "REQUIRED":
                raise invalid_query(f"Column {field['name']} does not have a NOT NULL constraint")
            if field and self._is_key(field) and not self._context.catalog.switches.drop_not_null_on_key_column:
                raise invalid_query(f"Cannot alter the partitioning, clustering or key column {field['name']}")
        elif cursor.take("SET DEFAULT"):
            changes = {"defaultValueExpression": cursor.expression()}
        elif cursor.take("DROP DEFAULT"):
            changes = {"defaultValueExpression": None}
        elif cursor.take("SET DATA TYPE"):
            new = definitions.column_type(self._context, cursor)
            if field:
                self._retype(field, new)
            return None
        else:
            cursor.expect("SET")
            changes = definitions.options(self._context, cursor, definitions.COLUMN_OPTIONS)
        self._set_fields([definitions.merged(f, changes) if f is field else f for f in self.table.fields])
        return "DROP NOT NULL" if "mode" in changes else None

    def _retype(self, field: Json, new: Json) -> None:
        name, key = field["name"], self.table.options.get("tableConstraints", {}).get("primaryKey", {})
        if "fields" in field or field["mode"] == "REPEATED":
            raise unsupported("SET DATA TYPE on a STRUCT or an ARRAY")
        if self.table.streaming:
            raise invalid_query(f"Cannot alter the type of {name}: table {self.table.ref} has a streaming buffer")
        if name.lower() in map(str.lower, key.get("columns", ())):
            raise invalid_query(f"Cannot change the type of {name}, which is in a primary key constraint")
        if not column_types.is_assignable(field, new):
            raise invalid_query(
                "ALTER TABLE ALTER COLUMN SET DATA TYPE requires that the existing column type "
                f"({schema.sql_type(field)}) is assignable to the new type ({schema.sql_type(new)})"
            )
        if new["mode"] != field["mode"]:
            raise invalid_query(f"Field {name} cannot change mode from {field['mode']} to {new['mode']}")
        if new.get("collation") != field.get("collation"):
            raise invalid_query(f"Field {name} has changed collation")
        after = definitions.merged(field, dict.fromkeys(("maxLength", "precision", "scale")) | new)
        if new["type"] == "FLOAT":  # BigQuery rounds what a FLOAT64 cannot hold
            position, data = self.table.fields.index(field), self.table.data
            rounded = pa.array([v if v is None else float(v) for v in data[name].to_pylist()], pa.float64())
            self.table = replace(self.table, data=data.set_column(position, name, rounded))
        self._set_fields([after if other is field else other for other in self.table.fields])

    def _drop_column(self) -> None:
        field = self._existing()
        if field and self._is_key(field):
            raise invalid_query(f"Cannot drop the partitioning, clustering or key column {field['name']}")
        if field and len(self.table.fields) == 1:
            raise invalid_query("Cannot drop the last column of a table")
        self._set_fields([other for other in self.table.fields if other is not field])

    def _rename_column(self) -> None:
        field = self._existing()
        self._cursor.expect("TO")
        name = self._cursor.name()
        if field and self._is_key(field):
            raise invalid_query(f"Cannot rename the partitioning, clustering or key column {field['name']}")
        fields = schema.checked([{**f, "name": name} if f is field else f for f in self.table.fields])
        data = self.table.data.rename_columns([f["name"] for f in fields])
        self.table = replace(self.table, fields=fields, data=data)

    def _rename(self) -> None:
        ref = self.table.ref._replace(table=self._cursor.path()[-1])
        if self._context.find(ref):
            raise duplicate(f"Table {ref}")
        self.table = replace(self.table, ref=ref)

    def _set_options(self) -> None:
        changes = definitions.options(self._context, self._cursor, definitions.TABLE_OPTIONS)
        self.table = replace(self.table, options=definitions.with_table_options(self.table.options, changes))
