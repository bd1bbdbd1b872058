"""Copy jobs."""

import pyarrow as pa

from ..catalog import Ref
from ..errors import Json, duplicate, invalid, unsupported
from ..fields import by_name, walk
from ..schema_rules import Allowed
from ..sql.context import Context
from ..sql.create import copy_of
from .destination import Destination


def run(context: Context, config: Json) -> Json:
    """Copies the rows, and returns the job's statistics."""
    if (operation := config.get("operationType") or "COPY") not in ("COPY", "CLONE", "OPERATION_TYPE_UNSPECIFIED"):
        raise unsupported(f"the copy operation {operation}")
    refs = [Ref.of(given, context.project) for given in config.get("sourceTables") or [config.get("sourceTable", {})]]
    if any("$" in ref.table for ref in refs):
        raise unsupported("copying from a partition")
    sources = [context.catalog.get(ref, context.location) for ref in refs]
    for source in sources:
        if source.type != "TABLE":
            raise invalid(
                f"{source.ref} is not allowed for this operation because it currently has type {source.type}."
            )
    if operation == "CLONE":
        ref = Ref.of(config.get("destinationTable", {}), context.project)
        if context.find(ref):
            raise duplicate(f"Table {ref}")
        context.save(copy_of(sources[0], ref, "CLONE"))
        return {"copy": {"copiedRows": "0", "copiedLogicalBytes": "0"}}
    if len({tuple((path, f["type"], f["mode"]) for path, f in walk(source.fields)) for source in sources}) > 1:
        raise invalid("All source tables of a copy job must have identical schemas")
    # The API has no schemaUpdateOptions on a copy, and drops a member that it does not know.
    destination = Destination(context, {**config, "schemaUpdateOptions": None}, "WRITE_EMPTY")
    if destination.disposition == "WRITE_TRUNCATE_DATA":
        raise invalid("WRITE_TRUNCATE_DATA is not supported for copy jobs")
    switches, first = context.catalog.switches, sources[0]
    allowed = Allowed(stricter=switches.copy_required_into_nullable, looser=switches.copy_nullable_into_required)
    fields = destination.fields_after(first.fields, allowed)
    for field in fields:
        if "defaultValueExpression" in field and field["name"].lower() not in by_name(first.fields):
            raise invalid(f"Cannot append by copy: the source lacks the column {field['name']}, which has a default")
    data = pa.concat_tables([source.data for source in sources])
    destination.write(fields, data, layout=first.options)
    size = sum(sum(source.sizes.values()) for source in sources)
    return {"copy": {"copiedRows": str(len(data)), "copiedLogicalBytes": str(size)}}
