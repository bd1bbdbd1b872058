"""DuckDB's wordings. It has no codes, but opens each message with the class of its error."""

from airflow_dlt_lineage.diagnosis.rules.base import Rule, Weight
from airflow_dlt_lineage.model.error_kinds import Kind

RULES = (
    Rule(Kind.ADD_REQUIRED_COLUMN, r"adding columns with constraints not yet supported"),
    # Also said of ADD COLUMN … NOT NULL, and by SQLite.
    Rule(Kind.NULL_IN_REQUIRED, r"not null constraint failed: (?P<table>[^.]{1,300})\.<column>"),
    Rule(Kind.MISSING_COLUMN, r"table <table> does not have a column (?:with name|named) <column>"),
    Rule(Kind.UNRECOGNIZED_NAME, r"referenced (?:update )?column <column> not found"),
    Rule(Kind.BAD_VALUE, r"conversion error: ", r"out of range error: "),
    Rule(Kind.CONSTRAINT, r"constraint error: (?!not null)"),
    Rule(Kind.NOT_FOUND, r"catalog error: (?:table|schema) with name <table> does not exist"),
    Rule(
        Kind.ALREADY_EXISTS,
        r"column with name <column> already exists",
        r"catalog error: (?:table|schema) with name <table> already exists",
    ),
    Rule(
        Kind.CONFLICT,
        r"transactioncontext error: (?:catalog write-write )?conflict",
        r"another transaction has (?:altered|dropped) this table",
        r"transaction conflict: ",
        r"write-write conflict",
    ),
    Rule(Kind.BACKEND, r"database has been invalidated"),  # until it is opened again, as a retry does
    Rule(Kind.LOCK_TIMEOUT, r"could not set lock on file"),
    Rule(Kind.INVALID_SQL, r"binder error: ", r"parser error: ", weight=Weight.GENERAL),
)
