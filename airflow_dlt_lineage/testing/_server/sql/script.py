"""Runs the text of a query job: one statement, or a script."""

import re
from collections.abc import Iterable

from ..emulator import parse_script
from ..emulator import script_ast as ast
from ..errors import ApiError, invalid_query, unsupported
from . import alter, create, dml
from .binding import evaluate, select, value_of
from .context import Context, Outcome
from .tokens import Cursor, split, tokenize, unquote
from .transaction import Queued, Transaction

_PROCEDURAL = re.compile(
    r"(DECLARE|SET|IF|WHILE|LOOP|FOR|REPEAT|EXECUTE|RAISE|RETURN|BEGIN(?!\s+TRANSACTION|$))\b", re.I
)
_REFUSED = ("CALL", "EXPORT", "LOAD", "GRANT", "REVOKE", "UNDROP", "CASE")
_DDL = ("CREATE", "ALTER", "DROP")


class _Stop(Exception):
    """Ends a script without an error."""


def run(context: Context, sql: str, upto: int | None = None) -> Outcome:
    """Runs the statements that have not run yet, or those among the first `upto`."""
    pieces = split(_with_named_parameters(context, sql))
    if not pieces:
        raise invalid_query("Syntax error: Unexpected end of script at [1:1]")
    procedural = any(_PROCEDURAL.match(piece) for piece in pieces)
    statements = parse_script(";\n".join(pieces) + ";") if procedural else tuple(map(ast.SqlStmt, pieces))
    try:
        for statement in statements[context.ran : upto]:
            _Script(context).run_outermost(statement)
            context.ran += 1
    except _Stop:
        context.ran = len(statements)
    return context.last if len(pieces) == 1 and not procedural else Outcome("SCRIPT", context.last.result)


def _with_named_parameters(context: Context, sql: str) -> str:
    if all(parameter.get("name") for parameter in context.parameters):
        return sql
    context.parameters = [{**parameter, "name": f"_{n}"} for n, parameter in enumerate(context.parameters)]
    marks = [token for token in tokenize(sql) if token.text == "?"]
    for number, mark in reversed(list(enumerate(marks))):
        sql = f"{sql[: mark.start]}@_{number} {sql[mark.end :]}"
    return sql


class _Script:
    def __init__(self, context: Context) -> None:
        self._context = context

    def run(self, statements: Iterable[ast.Statement]) -> None:
        for statement in statements:
            self._run(statement)

    def run_outermost(self, statement: ast.Statement) -> None:
        try:
            self._run(statement)
        except Queued:
            if not isinstance(statement, ast.SqlStmt):
                raise unsupported("DML inside a block that has to wait for another job's transaction") from None
            raise

    def _run(self, statement: ast.Statement) -> None:
        context = self._context
        match statement:
            case ast.SqlStmt(sql):
                context.last = _statement(context, sql)
                if context.dry and context.last.statement_type.startswith(_DDL):
                    raise _Stop
            case ast.DeclareStmt(names, kind, default):
                value = evaluate(context, f"CAST({default or 'NULL'} AS {kind})" if kind else default or "NULL")
                context.session.variables |= {name.lower(): value for name in names}
            case ast.SetStmt([name], source) if name.lower() in context.session.variables:
                context.session.variables[name.lower()] = evaluate(context, source)
            case ast.IfStmt(branches, otherwise):
                self.run(next((body for test, body in branches if value_of(context, test)), otherwise or ()))
            case ast.BeginStmt(body, handler):
                try:
                    self.run(body)
                except ApiError:
                    if handler is None:
                        raise
                    self.run(handler)
            case ast.ExecuteImmediateStmt(text, (), ()):
                self.run(map(ast.SqlStmt, split(str(value_of(context, text)))))
            case ast.RaiseStmt(str(message)):
                raise invalid_query(str(value_of(context, message)))
            case ast.ReturnStmt():
                raise _Stop
            case _:
                raise unsupported(f"this script statement: {statement}")


def _statement(context: Context, sql: str) -> Outcome:
    context.seen = {}
    outcome = _dispatch(context, Cursor(sql))
    if context.on_statement:
        context.on_statement(context, sql)
    context.row_count = outcome.affected
    return outcome


def _dispatch(context: Context, cursor: Cursor) -> Outcome:
    word = cursor.token.text.upper()
    if word in ("INSERT", "UPDATE", "DELETE", "MERGE"):
        return dml.run(context, cursor)
    if word in ("BEGIN", "COMMIT", "ROLLBACK"):
        _transaction(context, word)
        return Outcome(f"{word}_TRANSACTION")
    if cursor.take("CALL BQ . ABORT_SESSION"):
        context.session.ended = True
        context.session.end_transaction()
        return Outcome("CALL")
    if word in _REFUSED:
        raise unsupported(f"{word} statements")
    handlers = {
        "CREATE": create.create,
        "DROP": create.drop,
        "ALTER": alter.alter,
        "TRUNCATE TABLE": dml.truncate,
        "ASSERT": _assert,
    }
    for phrase, handler in handlers.items():
        if cursor.take(phrase):
            return handler(context, cursor)
    return Outcome("SELECT", select(context, cursor.sql))


def _assert(context: Context, cursor: Cursor) -> Outcome:
    condition = cursor.expression("AS")
    message = unquote(cursor.next().text) if cursor.take("AS") else f"Assertion failed: {condition}"
    if not value_of(context, condition) and not context.dry:
        raise invalid_query(message)
    return Outcome("ASSERT")


def _transaction(context: Context, word: str) -> None:
    session = context.session
    if word == "BEGIN":
        if session.transaction:
            raise invalid_query("Nested transactions are not supported")
        session.transaction = Transaction(context.catalog)
        return
    if session.transaction is None:
        raise invalid_query(f"{word} TRANSACTION cannot be run without an active transaction")
    try:
        if word == "COMMIT":
            session.transaction.commit()
    finally:
        session.end_transaction()
