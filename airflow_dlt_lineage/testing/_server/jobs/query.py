"""Query jobs."""

import uuid

from .. import fields as schema
from ..errors import Json, invalid, unsupported
from ..schema_rules import Allowed
from ..sql import script
from ..sql.context import Context, Outcome, Session
from ..sql.engine import Result
from ..sql.tokens import Cursor, split
from ..state import State
from .destination import Destination


def join_session(state: State, context: Context, config: Json) -> str | None:
    """Gives the job the session that it asks for, and returns that session's id."""
    properties = {item["key"]: item["value"] for item in config.get("connectionProperties") or ()}
    for key in properties.keys() - {"session_id"}:
        raise unsupported(f"the connection property {key}")
    session_id: str | None = properties.get("session_id")
    if config.get("createSession"):
        session_id = uuid.uuid4().hex
        state.sessions[session_id] = Session(kept=True)
    if session_id:
        if session_id not in state.sessions or state.sessions[session_id].ended:
            raise invalid(f"Session {session_id} has expired and is no longer available.")
        context.session = state.sessions[session_id]
    return session_id


def begin(context: Context, config: Json, statements: int) -> None:
    """Runs the first statements, and leaves the rest to `run`."""
    script.run(context, _prepare(context, config), statements)


def run(context: Context, config: Json) -> tuple[Json, Result | None]:
    """Runs the SQL, and returns the job's statistics and its rows."""
    sql = _prepare(context, config)
    pieces = split(sql)
    selects = len(pieces) == 1 and Cursor(pieces[0]).token.text.upper() in ("SELECT", "WITH", "(")
    destination = None
    if config.get("destinationTable"):
        if not selects:
            raise invalid("Cannot set destination table in jobs with DML statements, DDL statements or scripts")
        destination = Destination(context, config, "WRITE_EMPTY")
    outcome = script.run(context, sql)
    if destination and outcome.result:
        _write(context, destination, outcome.result)
    return _statistics(context, outcome), outcome.result


def _prepare(context: Context, config: Json) -> str:
    if config.get("useLegacySql") or config.get("tableDefinitions"):
        raise unsupported("legacy SQL or tableDefinitions")
    context.default_dataset = config.get("defaultDataset") or {}
    context.parameters = config.get("queryParameters") or []
    context.byte_limit = int(config.get("maximumBytesBilled") or 0)
    return config.get("query") or ""


def _write(context: Context, destination: Destination, result: Result) -> None:
    allowed = Allowed(
        addition=destination.addition,
        relaxation=destination.relaxation,
        relax_absent=destination.relaxation,
        looser=context.catalog.switches.nullable_query_into_required,
    )
    fields = destination.fields_after(schema.checked(result.fields), allowed, "Invalid schema update.")
    destination.write(schema.relaxed(fields) if destination.relaxation else fields, result.data)


def _statistics(context: Context, outcome: Outcome) -> Json:
    query: Json = {
        "statementType": outcome.statement_type,
        "totalBytesProcessed": str(context.processed),
        "totalBytesBilled": str(context.billed),
        "cacheHit": False,
        "referencedTables": [ref.json() for ref in context.referenced],
    }
    if outcome.result:
        query["schema"] = {"fields": outcome.result.fields}
    if outcome.affected is not None and not context.dry:
        query["numDmlAffectedRows"] = str(outcome.affected)
        counts = {"INSERT": "insertedRowCount", "UPDATE": "updatedRowCount", "DELETE": "deletedRowCount"}
        if outcome.statement_type in counts:
            query["dmlStats"] = {counts[outcome.statement_type]: str(outcome.affected)}
    filtered = any(table.options.get("rowAccessPolicies") for table in context.seen.values())
    security = {"rowLevelSecurityStatistics": {"rowLevelSecurityApplied": True}} if filtered else {}
    return {"query": query, "totalBytesProcessed": str(context.processed), **security}
