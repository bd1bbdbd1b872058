"""The tables and tabledata resources."""

import json
import time
from dataclasses import replace

import pyarrow as pa

from .. import fields as schema
from .. import partitions, rows
from ..catalog import Ref, Table
from ..errors import Json, duplicate, invalid
from ..jobs import values
from ..schema_rules import Allowed, evolve
from ..sql.binding import select
from ..sql.context import Context
from .datasets import DATASET, check_etag, patched
from .routing import Call, Reply, page, route

TABLE = DATASET + "/tables/{table}"
_STREAMING_SECONDS = 30 * 60
_LISTED = ("friendlyName", "labels", "expirationTime", "timePartitioning", "rangePartitioning", "clustering")
_READ_ONLY = ("kind", "id", "etag", "tableReference", "type", "location", "selfLink", "streamingBuffer", "schema")


def _resource(call: Call, table: Table) -> Json:
    resource = {
        **table.options,
        "kind": "bigquery#table",
        "id": str(table.ref),
        "etag": table.etag,
        "tableReference": table.ref.json(),
        "type": table.type,
        "location": call.state.catalog.dataset(*table.ref[:2]).resource["location"],
        "creationTime": table.created,
        "lastModifiedTime": table.modified,
        "numRows": str(len(table.data) - table.buffered),
        "numBytes": str(sum(table.sizes.values())),
        "schema": {"fields": table.fields},
    }
    if table.requires_filter:
        resource["requirePartitionFilter"] = True
    if table.streaming:
        estimates = {"estimatedRows": str(table.buffered), "estimatedBytes": resource["numBytes"]}
        resource["streamingBuffer"] = {**estimates, "oldestEntryTime": table.modified}
    return resource


def _listed(table: Table) -> Json:
    """tables.list gives no schema, etag, size or time of the last change."""
    return {
        **{key: value for key, value in table.options.items() if key in _LISTED},
        "kind": "bigquery#table",
        "id": str(table.ref),
        "tableReference": table.ref.json(),
        "type": table.type,
        "creationTime": table.created,
    }


def _options(body: Json) -> Json:
    return {k: v for k, v in body.items() if k not in _READ_ONLY and not k.startswith(("num", "creation", "lastMod"))}


@route("POST", DATASET + "/tables", "create")
def insert(call: Call, project: str, dataset: str) -> Json:
    catalog = call.state.catalog
    ref = Ref.of({**call.json.get("tableReference", {}), "datasetId": dataset}, project)
    if catalog.find(ref):
        raise duplicate(f"Table {ref}")
    fields, options = (call.json.get("schema") or {}).get("fields") or [], patched({}, _options(call.json))
    if "view" in options:
        fields = select(Context(catalog, call.state.engine, project, dry=True), options["view"]["query"]).fields
    table = Table.empty(ref, schema.checked(fields), options)
    partitions.check_layout(table)
    return _resource(call, catalog.put(table))


@route("GET", DATASET + "/tables", "list")
def list_(call: Call, project: str, dataset: str) -> Json:
    tables = call.state.catalog.dataset(project, dataset).tables
    listed = [_listed(table) for _, table in sorted(tables.items())]
    return page(call, "tables", listed) | {"totalItems": len(listed)}


@route("GET", TABLE, "get")
def get(call: Call, project: str, dataset: str, table: str) -> Json:
    return _resource(call, call.state.catalog.get(Ref(project, dataset, table)))


@route("PATCH PUT", TABLE, "patch")
def patch(call: Call, project: str, dataset: str, table: str) -> Json:
    before = call.state.catalog.get(Ref(project, dataset, table))
    check_etag(call, before.etag)
    after = replace(before, options=patched(before.options, _options(call.json)))
    if (after.partition_column, bool(after.partitioning)) != (before.partition_column, bool(before.partitioning)):
        raise invalid("Cannot change the partitioning of a table")
    if call.json.get("schema") is not None:
        fields = schema.checked(call.json["schema"].get("fields") or [])
        if before.fields and before.type == "TABLE":
            allowed = Allowed(addition=True, relaxation=True, replaces=True)
            fields = evolve(before.fields, fields, allowed, f"Provided Schema does not match Table {before.ref}.")
        after = after.with_fields(fields)
    partitions.check_layout(after)
    return _resource(call, call.state.catalog.put(after))


@route("DELETE", TABLE, "delete")
def delete(call: Call, project: str, dataset: str, table: str) -> Reply:
    call.state.catalog.drop(Ref(project, dataset, table))
    return Reply(204)


def page_of_rows(data: pa.Table, fields: list[Json], options: Json, *, micros: bool) -> Json:
    start = int(options.get("pageToken") or options.get("startIndex") or 0)
    count = len(data) if options.get("maxResults") is None else int(options["maxResults"])
    reply = {"totalRows": str(len(data)), "rows": rows.encode(data.slice(start, count), fields, micros=micros)}
    if not count:
        del reply["rows"]
    return reply | ({"pageToken": str(start + count)} if count and start + count < len(data) else {})


@route("GET", TABLE + "/data", "read")
def list_rows(call: Call, project: str, dataset: str, table: str) -> Json:
    found = call.state.catalog.get(Ref(project, dataset, table))
    if found.type != "TABLE":
        raise invalid(f"Cannot list a table of type {found.type}.")
    selected = call.query.get("selectedFields", "").lower().split(",")
    fields = [field for field in found.fields if selected == [""] or field["name"].lower() in selected]
    return page_of_rows(found.data, fields, call.query, micros=call.flag("formatOptions.useInt64Timestamp"))


@route("POST", TABLE + "/insertAll", "stream")
def insert_all(call: Call, project: str, dataset: str, table: str) -> Json:
    found = call.state.catalog.get(Ref(project, dataset, table))
    if found.type != "TABLE":
        raise invalid(f"Cannot add rows to a table of type {found.type}.")
    given, good, errors = call.json.get("rows") or [], [], {}
    for index, row in enumerate(given):
        try:
            record = _streamed(row.get("json") or {}, found.fields)
            good.append(values.record(record, found.fields, ignore_unknown=bool(call.json.get("ignoreUnknownValues"))))
        except values.BadRow as problem:
            message = str(problem).replace("No such", "no such")
            message = message.replace("required field: ", "required field: Msg_0_CLOUD_QUERY_TABLE.")
            errors[index] = {"reason": "invalid", "location": problem.path, "debugInfo": "", "message": message}
    if errors and not call.json.get("skipInvalidRows"):
        stopped = {"reason": "stopped", "location": "", "debugInfo": "", "message": ""}
        good, errors = [], {index: errors.get(index, stopped) for index in range(len(given))}
    if good:
        added = rows.conform(pa.Table.from_pylist(good, found.data.schema), found.fields)
        until = time.monotonic() + _STREAMING_SECONDS
        data, streamed = pa.concat_tables([found.data, added]), found.buffered + len(added)
        call.state.catalog.put(replace(found, data=data, streaming_until=until, streamed=streamed), dml=True)
    call.record["failed"] = bool(errors)
    return {"insertErrors": [{"index": index, "errors": [error]} for index, error in errors.items()]} if errors else {}


def _streamed(row: Json, fields: list[Json]) -> Json:
    """Unlike a load, streaming takes null as an absent key, and a JSON value as text."""
    texts = {field["name"].lower() for field in fields if field["type"] == "JSON"}
    return {
        name: json.loads(value) if name.lower() in texts and isinstance(value, str) else value
        for name, value in row.items()
        if value is not None
    }
