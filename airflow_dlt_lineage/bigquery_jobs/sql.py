"""As much reading of SQL as it takes to tell a script from one statement, and to find the table that DML writes."""

import re

_TOKEN = re.compile(
    r"""(?P<comment>--[^\n]*|\#[^\n]*|/\*.*?\*/)
    |'''(?:\\.|[^\\])*?'''|\"\"\"(?:\\.|[^\\])*?\"\"\"
    |'(?:\\.|[^\\'])*'|"(?:\\.|[^\\"])*"|`(?:\\.|[^\\`])*`
    |\w+(?:-\w+)*|\S""",
    re.VERBOSE | re.DOTALL,
)
_RUNS_OTHERS = {"CALL", "EXECUTE", "BEGIN", "DECLARE", "IF", "LOOP", "WHILE", "REPEAT", "FOR", "CASE"}


def is_script(sql: str) -> bool:
    """Whether a failure may leave part of this done."""
    tokens = _tokens(sql)
    return ";" in tokens or (bool(tokens) and tokens[0].upper() in _RUNS_OTHERS)


def is_select(sql: str) -> bool:
    tokens = _tokens(sql)
    return ";" not in tokens and bool(tokens) and tokens[0].upper() in ("SELECT", "WITH", "FROM", "(")


def dml_target(sql: str) -> list[str] | None:
    """The parts of the name that an INSERT, UPDATE or MERGE writes to."""
    verb, *rest = _tokens(sql) or [""]
    if verb.upper() not in ("INSERT", "UPDATE", "MERGE") or not rest:
        return None
    rest = rest[1:] if rest[0].upper() == "INTO" else rest
    name = rest[:1]
    while rest[1:2] == ["."] and rest[2:]:
        rest = rest[2:]
        name.append(rest[0])
    return ".".join(name).replace("`", "").rsplit(".", 2)


def _tokens(sql: str) -> list[str]:
    tokens = [match[0] for match in _TOKEN.finditer(sql) if not match["comment"]]
    while tokens[-1:] == [";"]:
        tokens.pop()
    return tokens
