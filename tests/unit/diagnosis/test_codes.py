"""Codes and classes decide where no wording is known, and never against a word that says the error may pass."""

import sqlite3

import pytest
from dlt.common.destination.exceptions import DestinationTerminalException
from dlt.destinations.exceptions import DatabaseTerminalException

from airflow_dlt_lineage.diagnosis import Kind, Verdict, classify

FRAMES = 'File "pool.py", line 3, in run\n    with self.lock, timeout(3):\n'
STEP = "Pipeline execution failed at `step={}` when processing package with exception:\n\n<class '{}'>\n{}"


@pytest.mark.parametrize(
    ("text", "kind"),
    [
        ("Hm (SQLSTATE 22003)", Kind.BAD_VALUE),
        ("SQLSTATE[40001]: hm", Kind.CONFLICT),
        ("100999 (54000): hm", Kind.LIMIT),
        ("('42S02', '[42S02] [Driver]hm')", Kind.NOT_FOUND),
        ("{'S': 'FEHLER', 'C': '23505', 'M': 'hm'}", Kind.CONSTRAINT),
        ("Msg 1205, Level 13, State 1 hm", Kind.CONFLICT),
        ("[42000] [SQL Server]Hm. (40613) (SQLExecDirectW)", Kind.BACKEND),
        ("pymysql.err.OperationalError: (1118, 'hm')", Kind.LIMIT),
        ("pymysql.err.OperationalError: (2013, 'hm')", Kind.NETWORK),
        ("Code: 53. DB::Exception: hm", Kind.TYPE_CHANGE),
        ("Code: 252. DB::Exception: Cannot fill the table. (TOO_MANY_PARTS)", Kind.RATE_LIMIT),
        ("Code: 62. DB::Exception: Empty query. (SYNTAX_ERROR)", Kind.UNKNOWN),
        ("[DELTA_FAILED_TO_MERGE_FIELDS] hm", Kind.TYPE_CHANGE),
        ("[DELTA_CONCURRENT_APPEND] hm SQLSTATE: 42000", Kind.CONFLICT),
        ("HIVE_BAD_DATA: hm", Kind.BAD_VALUE),
        ("type_mismatch: hm", Kind.UNKNOWN),
        ("psycopg2.errors.UniqueViolation: hm", Kind.CONSTRAINT),
        (f"{FRAMES}driver.errors.ProgrammingError: hm", Kind.INVALID_SQL),
        ("pyarrow.lib.ArrowInvalid: hm", Kind.BAD_VALUE),
        ("ValueError: A table of arrays is not supported", Kind.INVALID_REQUEST),
        (STEP.format("normalize", "dlt.normalize.exceptions.NormalizeJobFailed", "hm"), Kind.BAD_VALUE),
        (STEP.format("normalize", "dlt.normalize.exceptions.NormalizeJobFailed", "[Errno 28] hm"), Kind.UNKNOWN),
        (STEP.format("extract", "TypeError", "hm"), Kind.BAD_VALUE),
        (STEP.format("extract", "dlt.extract.exceptions.ResourceExtractionError", "DataError: hm"), Kind.UNKNOWN),
    ],
)
def test_printed_codes_and_classes(text, kind):
    assert classify(text).kind is kind


@pytest.mark.parametrize("opening", ["ProgrammingError: 000999 (42000):", "ArrowInvalid:", "ERROR: cannot fill table:"])
@pytest.mark.parametrize(
    "words",
    ["the token has expired", "timeout of 5 s", "it was cancelled", "the log is full", "too many simultaneous queries"],
)
def test_a_code_does_not_outweigh_words_that_may_pass(opening, words):
    assert classify(f"{opening} {words}").verdict in (Verdict.TRANSIENT, Verdict.UNKNOWN)


class Odd(sqlite3.DataError):
    pass


@pytest.mark.parametrize(
    ("error", "kind"),
    [
        (Odd("no room for 'lock'"), Kind.BAD_VALUE),
        (sqlite3.OperationalError("hm"), Kind.UNKNOWN),
        (sqlite3.ProgrammingError("Cannot operate on a closed database."), Kind.UNKNOWN),
        (DestinationTerminalException("hm"), Kind.CONFIGURATION),
        (DatabaseTerminalException(RuntimeError("hm")), Kind.UNKNOWN),
        (BrokenPipeError(), Kind.NETWORK),
    ],
)
def test_an_exceptions_class(error, kind):
    assert classify(error).kind is kind


@pytest.mark.parametrize(
    ("text", "column"),
    [
        ("numeric field overflow\nDETAIL: A field with precision 8, scale 2 must round", None),
        ('100999 (22018): Hm\n  Row 1, column "PENS"["LEGS":3]', "LEGS"),
        ("value too long for type character varying(2)\nCONTEXT: COPY pens, line 7, column gate: x", "gate"),
    ],
)
def test_the_column_of_a_bad_value(text, column):
    assert (classify(text).kind, classify(text).column) == (Kind.BAD_VALUE, column)
