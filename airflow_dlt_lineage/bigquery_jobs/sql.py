"""As much reading of SQL as it takes to tell a script from one statement, and to find the table that DML writes."""

from sqlglot.dialects.bigquery import BigQuery
from sqlglot.errors import TokenError

_RUNS_OTHERS = {"CALL", "EXECUTE", "BEGIN", "DECLARE", "IF", "LOOP", "WHILE", "REPEAT", "FOR", "CASE"}
_IN_A_NAME = (".", "-", ":")


def is_script(sql: str) -> bool:
    """Whether a failure may leave part of this done. SQL that cannot be read may."""
    words = _words(sql)
    return words is None or ";" in words or (bool(words) and words[0].split()[0].upper() in _RUNS_OTHERS)


def is_select(sql: str) -> bool:
    words = _words(sql) or [""]
    return ";" not in words and words[0].upper() in ("SELECT", "WITH", "FROM", "(")


def dml_target(sql: str) -> list[str] | None:
    """The parts of the name that an INSERT, UPDATE or MERGE writes to."""
    verb, *rest = _words(sql) or [""]
    if verb.upper() not in ("INSERT", "UPDATE", "MERGE"):
        return None
    name, *rest = (rest[1:] if rest and rest[0].upper() == "INTO" else rest) or [""]
    for word in rest:
        if not (word in _IN_A_NAME or name.endswith(_IN_A_NAME)):
            break
        name += word
    return name.replace("`", "").rsplit(".", 2) if name else None


def _words(sql: str) -> list[str] | None:
    """The tokens as they are written, less comments and the last semicolons."""
    try:
        tokens = BigQuery().tokenize(sql)
    except TokenError:
        return None
    words: list[str] = []
    end = -2
    for token in tokens:
        word = sql[token.start : token.end + 1]
        if token.start == end + 1 and words[-1][0].isdigit() and word[:1].isalnum():  # 7a, in my-project-7a
            words[-1] += word
        else:
            words.append(word)
        end = token.end
    while words[-1:] == [";"]:
        words.pop()
    return words
