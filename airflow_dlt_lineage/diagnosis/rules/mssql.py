"""SQL Server: the error number in a driver's exception, and the English wordings for an error that is only text."""

from airflow_dlt_lineage.diagnosis.chain import attribute, class_names
from airflow_dlt_lineage.diagnosis.patterns import lazy
from airflow_dlt_lineage.diagnosis.rules.base import Code, Rule
from airflow_dlt_lineage.diagnosis.rules.codes import SQL_SERVER
from airflow_dlt_lineage.model.error_kinds import Kind

# ODBC ends each record with its number; a value in brackets inside a sentence is not one.
_NUMBER = lazy(r"\((\d{3,5})\)(?= \(SQL\w{1,30}\)|; \[|$)")
_QUOTED = lazy(r"['\"«„“] ?([^'\"«»„“”]{1,128}?) ?['\"»“”]")
_NAMES_COLUMN_FIRST = (4901, 515, 207)


def read_code(error: BaseException) -> Code | None:
    """Read a pyodbc exception, whose arguments are a SQLSTATE and a message, whatever the server's language."""
    args = attribute(error, "args")
    if not (isinstance(args, tuple) and len(args) == 2 and all(isinstance(arg, str) for arg in args)):
        return None
    state, message = args[0], args[1][:100_000]
    if "SQL Server" not in message and "pyodbc.Error" not in class_names(error):
        return None
    numbers = [int(number) for number in _NUMBER.findall(message) if int(number) in SQL_SERVER]
    if not numbers:
        return Code(Kind.NETWORK) if state in ("08S01", "HYT00", "HYT01") else None
    number = 4060 if 4060 in numbers else numbers[0]
    quoted = _QUOTED.search(message) if number in _NAMES_COLUMN_FIRST else None
    return Code(SQL_SERVER[number], quoted[1] if quoted else None)


RULES = (
    Rule(
        Kind.ADD_REQUIRED_COLUMN,
        r"column <column> cannot be added to non-empty table <table>",
        r"alter table only allows columns to be added that can contain nulls",
    ),
    Rule(Kind.NULL_IN_REQUIRED, r"cannot insert the value null into column <column>(?:, table <table>)?"),
    Rule(Kind.UNRECOGNIZED_NAME, r"invalid column name '(?P<column>[^']{1,128})'"),
    Rule(Kind.TYPE_CHANGE, r"operand type clash: "),
    Rule(
        Kind.BAD_VALUE,
        r"string or binary data would be truncated(?: in table <table>, column <column>)?",
        r"conversion failed when converting ",
        r"arithmetic overflow error converting ",
    ),
    Rule(Kind.CONSTRAINT, r"cannot insert duplicate key "),
    Rule(Kind.INVALID_SQL, r"incorrect syntax near "),
    Rule(Kind.ACCESS_DENIED, r"permission was denied on the (?:object|column) "),
    Rule(Kind.NOT_FOUND, r"invalid object name <table>"),
    Rule(Kind.ALREADY_EXISTS, r"column name <column> in table <table> is specified more than once"),
    Rule(Kind.CONFLICT, r"chosen as the deadlock victim"),
    Rule(Kind.LOCK_TIMEOUT, r"lock request time out period exceeded"),
    Rule(Kind.BACKEND, r"is not currently available\. please retry the connection"),
    Rule(Kind.NETWORK, r"communication link failure", r"login timeout expired"),
)
