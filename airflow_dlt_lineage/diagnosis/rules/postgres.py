"""PostgreSQL: the SQLSTATE of a driver's exception, and the English wordings for an error that is only text."""

from airflow_dlt_lineage.diagnosis.chain import attribute
from airflow_dlt_lineage.diagnosis.rules.base import Code, Rule
from airflow_dlt_lineage.diagnosis.rules.codes import of_state
from airflow_dlt_lineage.model.error_kinds import Kind


def read_code(error: BaseException) -> Code | None:
    """Read a psycopg 2 or 3 exception, whatever the server's language."""
    state = attribute(error, "pgcode") or attribute(error, "sqlstate")
    diag = attribute(error, "diag")
    if not isinstance(state, str) or (diag is None and not attribute(error, "pgcode")):
        return None
    kind = of_state(state)
    if kind is None:
        return None
    column, table, routine, constraint = (
        value if isinstance(value := attribute(diag, name), str) else None
        for name in ("column_name", "table_name", "source_function", "constraint_name")
    )
    if kind is Kind.NULL_IN_REQUIRED and routine == "ATRewriteTable":  # ALTER TABLE, checking the existing rows
        kind = Kind.ADD_REQUIRED_COLUMN
    if state == "23505" and constraint and constraint.startswith("pg_"):  # two sessions creating the same object
        kind = Kind.CONFLICT
    return Code(kind, column, table)


_COLUMN = r"column <column>(?: of relation <table>)?"

RULES = (
    Rule(Kind.ADD_REQUIRED_COLUMN, _COLUMN + " contains null values"),
    Rule(Kind.NULL_IN_REQUIRED, f"null value in {_COLUMN} violates not-null constraint"),
    Rule(Kind.MISSING_COLUMN, r"column <column> of relation <table> does not exist"),
    Rule(Kind.UNRECOGNIZED_NAME, r"column <column> does not exist"),
    Rule(Kind.TYPE_CHANGE, r"column <column> is of type .{1,60}? but expression is of type"),
    Rule(Kind.BAD_VALUE, r"invalid input syntax for ", r"value too long for type ", r"numeric field overflow"),
    Rule(Kind.CONSTRAINT, r"violates (?:unique|foreign key|check|exclusion) constraint \"(?!pg_)"),
    Rule(Kind.INVALID_SQL, r"syntax error at (?:or near|end of input)"),
    Rule(
        Kind.ACCESS_DENIED,
        r"permission denied for (?:table|relation|schema|database) ",
        r"must be owner of (?:table|relation) <table>",
        r"password authentication failed for user",
    ),
    Rule(
        Kind.NOT_FOUND,
        r"relation (?<!of relation )<table> does not exist",
        r"database \"[^\"]{1,100}\" does not exist",
        r"schema \"[^\"]{1,100}\" does not exist",
    ),
    Rule(Kind.ALREADY_EXISTS, _COLUMN + " already exists", r"relation (?<!of relation )<table> already exists"),
    Rule(Kind.LIMIT, r"tables can have at most \d"),
    Rule(Kind.CONFLICT, r"deadlock detected", r"could not serialize access", r"tuple concurrently updated"),
    Rule(Kind.LOCK_TIMEOUT, r"due to lock timeout", r"could not obtain lock on "),
    Rule(Kind.RATE_LIMIT, r"too many clients already", r"remaining connection slots are reserved"),
    Rule(Kind.BACKEND, r"the database system is (?:starting|shutting|in recovery)", r"due to administrator command"),
    Rule(Kind.BACKEND, r"cannot execute [a-z ]{1,40} in a read-only transaction"),  # a failover, most often
    Rule(Kind.NETWORK, r"server closed the connection unexpectedly", r"ssl syscall error"),
)
