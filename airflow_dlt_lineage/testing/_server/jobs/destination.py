"""The table that a job writes to: dispositions, schema update options, and the write itself."""

from dataclasses import replace

import pyarrow as pa

from .. import partitions, rows
from ..catalog import Ref, Table, new_version
from ..errors import Json, duplicate, invalid, not_found, unsupported
from ..schema_rules import Allowed, evolve
from ..sql.binding import value_of
from ..sql.context import Context

_LAYOUT = ("timePartitioning", "rangePartitioning", "clustering")
_DISPOSITIONS = ("WRITE_APPEND", "WRITE_TRUNCATE", "WRITE_TRUNCATE_DATA", "WRITE_EMPTY")


class Destination:
    def __init__(self, context: Context, config: Json, default_disposition: str) -> None:
        self._context, self._config = context, config
        ref = Ref.of(config.get("destinationTable") or {}, context.project)
        name, _, self._partition = ref.table.partition("$")
        self.ref = ref._replace(table=name)
        self.disposition = config.get("writeDisposition") or default_disposition
        if self.disposition not in _DISPOSITIONS:
            raise invalid(f"Invalid value for write_disposition: {self.disposition} is not a valid value")
        options = config.get("schemaUpdateOptions") or []
        options = {options} if isinstance(options, str) else set(options)
        for option in options - {"ALLOW_FIELD_ADDITION", "ALLOW_FIELD_RELAXATION"}:
            raise invalid(f"Invalid value for schema_update_options: {option} is not a valid value")
        self.addition, self.relaxation = "ALLOW_FIELD_ADDITION" in options, "ALLOW_FIELD_RELAXATION" in options
        self._replaces_schema = self.disposition == "WRITE_TRUNCATE" and not self._partition
        if options and (self._replaces_schema or self.disposition == "WRITE_EMPTY"):
            raise invalid(
                "Schema update options should only be specified with WRITE_APPEND disposition, "
                "or with WRITE_TRUNCATE disposition on a table partition."
            )
        self.table = context.find(self.ref)
        if self.table:
            self._check_existing(self.table)
        elif config.get("createDisposition") == "CREATE_NEVER":
            raise not_found(f"Table {self.ref}")

    def _check_existing(self, table: Table) -> None:
        if table.type != "TABLE":
            raise invalid(f"{self.ref} is not allowed for this operation because it currently has type {table.type}.")
        if self.disposition == "WRITE_EMPTY" and len(table.data):
            raise duplicate(f"Table {self.ref}")
        for key in _LAYOUT:
            if self._config.get(key) and _describe(self._config[key]) != _describe(table.options.get(key)):
                raise invalid(
                    "Incompatible table partitioning specification. Expects partitioning specification "
                    f"{_describe(table.options.get(key))}, "
                    f"but input partitioning specification is {_describe(self._config[key])}"
                )

    @property
    def kept_fields(self) -> list[Json]:
        """The schema that the job has to agree with; none if it brings its own."""
        return self.table.fields if self.table and not self._replaces_schema else []

    def fields_after(self, incoming: list[Json], allowed: Allowed, heading: str | None = None) -> list[Json]:
        if not self.kept_fields:
            return incoming
        heading = heading or f"Provided Schema does not match Table {self.ref}."
        return evolve(self.kept_fields, incoming, allowed, heading)

    def write(self, fields: list[Json], data: pa.Table, layout: Json | None = None) -> None:
        table = self.table or Table.empty(self.ref, fields, self._new_options(layout))
        given = {name.lower() for name in data.column_names}
        for field in fields:
            if field["name"].lower() not in given and (default := field.get("defaultValueExpression")):
                data = data.append_column(field["name"], pa.array([value_of(self._context, default)] * len(data)))
        data = rows.conform(data, fields)
        rows.check(data, fields)
        written = replace(table, fields=fields, data=data)
        partitions.check_layout(written)
        ids = partitions.of_rows(written, data)
        partitions.check_count(ids, self._context.catalog.switches.max_partitions_per_job)
        if self._partition and not table.partition_column:
            raise unsupported("a partition decorator on a table that is not partitioned by a column")
        if self._partition and set(ids) - {self._partition}:
            raise invalid(
                f"Some rows belong to different partitions rather than destination partition {self._partition}"
            )
        kept = rows.conform(self._kept_rows(table), fields)
        options = {k: v for k, v in table.options.items() if k != "tableConstraints" or not self._replaces_schema}
        data, streamed = pa.concat_tables([kept, data]).combine_chunks(), min(table.streamed, len(kept))
        version = table.version if self.disposition == "WRITE_APPEND" else new_version()
        self._context.save(replace(written, data=data, options=options, streamed=streamed, version=version))

    def _kept_rows(self, table: Table) -> pa.Table:
        if self.disposition == "WRITE_APPEND":
            return table.data
        if not self._partition:
            return pa.table({})
        others = [name != self._partition for name in partitions.of_rows(table, table.data)]
        return table.data.filter(pa.array(others, pa.bool_()))

    def _new_options(self, layout: Json | None) -> Json:
        options = {key: value for key, value in (layout or self._config).items() if key in _LAYOUT and value}
        return options | (self._config.get("destinationTableProperties") or {})


def _describe(layout: Json | None) -> str:
    if not layout:
        return "none"
    if "fields" in layout:
        return f"clustering({','.join(layout['fields'])})"
    field = f",field:{layout['field']}" if layout.get("field") else ""
    return f"range({field[1:]})" if "range" in layout else f"interval(type:{layout.get('type', 'DAY').lower()}{field})"
