"""Where DuckDB or Arrow would go on with a wrong value, the stand-in answers as BigQuery does or refuses."""

from decimal import Decimal

import pytest
from google.api_core.exceptions import BadRequest

WIDE = "1234567890123456789012345678901234.56"


def test_a_bignumeric_keeps_its_whole_digits(db):
    db.run("CREATE TABLE t (n BIGNUMERIC(38, 2)); CREATE TABLE narrow (n NUMERIC)")
    db.load([{"n": WIDE}]).result()
    db.run(f"INSERT t VALUES (BIGNUMERIC '{WIDE}')")

    assert db.rows() == [(Decimal(WIDE),)] * 2
    assert db.rows("SELECT [MAX(n)], STRUCT(MAX(n) AS n) FROM t") == [([Decimal(WIDE)], {"n": Decimal(WIDE)})]
    assert db.run("SELECT n FROM t").schema[0].field_type == "BIGNUMERIC"
    with pytest.raises(BadRequest):
        db.run("INSERT narrow SELECT n FROM t")


def test_a_cast_to_bignumeric_keeps_a_numerics_decimals(db):
    exact = "SELECT CAST(NUMERIC '1.123456789' AS BIGNUMERIC), BIGNUMERIC '0.12345678901234567890123'"
    assert db.rows(exact) == [(Decimal("1.123456789"), Decimal("0.12345678901234567890123"))]


@pytest.mark.parametrize(
    ("sql", "words"),
    [
        ("INSERT t (r) VALUES (STRUCT(1 AS a, 2 AS b, 3 AS c))", "cannot be inserted into column r"),
        ("INSERT t (r) VALUES (STRUCT(1 AS a))", "cannot be inserted into column r"),
        ("INSERT t (l) VALUES ([STRUCT(1 AS a, 2 AS z)])", "cannot be inserted into column l"),
        ("INSERT t (r) SELECT r FROM wider", "cannot be inserted into column r"),
        ("INSERT t (r) SELECT r FROM wider UNION ALL SELECT r FROM wider", "cannot be inserted into column r"),
        ("UPDATE t SET r = STRUCT(1 AS a, 2 AS b, 3 AS c) WHERE TRUE", "cannot be inserted into column r"),
        ("MERGE t USING wider w ON FALSE WHEN NOT MATCHED THEN INSERT (r) VALUES (w.r)", "cannot be inserted"),
        ("INSERT t (r) VALUES (STRUCT(1 AS b, 2 AS a))", "does not support"),
    ],
)
def test_a_struct_of_another_shape_is_not_written(db, sql, words):
    db.run("CREATE TABLE t (r STRUCT<a INT64, b INT64>, l ARRAY<STRUCT<a INT64>>); INSERT t (r) VALUES ((5, 6))")
    db.run("CREATE TABLE wider AS SELECT STRUCT(1 AS a, 2 AS b, 3 AS c) AS r")

    with pytest.raises(BadRequest, match=words):
        db.run(sql)
    assert db.rows("SELECT r FROM t") == [({"a": 5, "b": 6},)]


def test_a_quoted_line_break_needs_its_option(db):
    db.run("CREATE TABLE t (a STRING)")

    with pytest.raises(BadRequest, match="Missing close quote"):
        db.load('"two\nlines"').result()
    db.load('"two\nlines"', allow_quoted_newlines=True).result()
    assert db.rows() == [("two\nlines",)]
