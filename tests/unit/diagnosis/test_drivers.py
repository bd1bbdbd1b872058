from types import SimpleNamespace

import pytest

from airflow_dlt_lineage.diagnosis import Kind, classify


@pytest.mark.parametrize("attribute", ["pgcode", "sqlstate"])
@pytest.mark.parametrize(
    ("state", "routine", "kind"),
    [
        ("23502", "ATRewriteTable", Kind.ADD_REQUIRED_COLUMN),
        ("23502", "ExecConstraints", Kind.NULL_IN_REQUIRED),
        ("42703", None, Kind.UNRECOGNIZED_NAME),
        ("22P02", None, Kind.BAD_VALUE),
        ("40P01", None, Kind.CONFLICT),
        ("55P03", None, Kind.LOCK_TIMEOUT),
        ("57014", None, Kind.UNKNOWN),
    ],
)
def test_postgres_in_another_language(attribute, state, routine, kind):
    error = Exception("FEHLER: etwas ging schief")
    setattr(error, attribute, state)
    error.diag = SimpleNamespace(column_name="pen", table_name="animals", source_function=routine)
    found = classify(RuntimeError(error))
    assert found.kind is kind
    assert (found.column, found.table) == ((None, None) if kind is Kind.UNKNOWN else ("pen", "animals"))


@pytest.mark.parametrize(
    ("record", "kind", "column"),
    [
        (
            "Die Spalte „pen“ kann der Tabelle „animals“ nicht hinzugefügt werden. (4901)",
            Kind.ADD_REQUIRED_COLUMN,
            "pen",
        ),
        ("Valeur NULL dans la colonne 'pen', table 'zoo.animals'. (515)", Kind.NULL_IN_REQUIRED, "pen"),
        ('Ungültiger Spaltenname "pen". (207)', Kind.UNRECOGNIZED_NAME, "pen"),
        ("Doppelter Schlüsselwert (515). (2627)", Kind.CONSTRAINT, None),
        ("Deadlockopfer. (1205)", Kind.CONFLICT, None),
        ("Sperre. (1222)", Kind.LOCK_TIMEOUT, None),
        ("Nicht verfügbar. (40613)", Kind.BACKEND, None),
        ("Anmeldung. (18456); [42000] Datenbank. (4060)", Kind.UNKNOWN, None),
    ],
)
def test_sql_server_in_another_language(record, kind, column):
    message = f"[42000] [Microsoft][ODBC Driver 18 for SQL Server][SQL Server]{record} (SQLExecDirectW)"
    found = classify(Exception("42000", message))
    assert (found.kind, found.column) == (kind, column)


@pytest.mark.parametrize(
    ("sql", "kind", "column"),
    [
        ("INSERT INTO animals VALUES (NULL)", Kind.NULL_IN_REQUIRED, "legs"),
        ("INSERT INTO animals (pen) VALUES (1)", Kind.MISSING_COLUMN, "pen"),
        ("SELECT pen FROM animals", Kind.UNRECOGNIZED_NAME, "pen"),
        ("UPDATE animals SET pen = 1", Kind.UNRECOGNIZED_NAME, "pen"),
        ("INSERT INTO animals VALUES ('Exceeded rate limits')", Kind.BAD_VALUE, None),
        ("INSERT INTO animals VALUES (4)", Kind.CONSTRAINT, None),
        ("ALTER TABLE animals ADD COLUMN legs INT", Kind.ALREADY_EXISTS, "legs"),
        ("SELECT * FROM pens", Kind.NOT_FOUND, None),
        ("SELEC 1", Kind.INVALID_SQL, None),
    ],
)
def test_real_duckdb_errors(sql, kind, column):
    duckdb = pytest.importorskip("duckdb")
    with duckdb.connect() as connection:
        connection.execute("CREATE TABLE animals (legs INT PRIMARY KEY); INSERT INTO animals VALUES (4)")
        with pytest.raises(duckdb.Error) as raised:
            connection.execute(sql)
    found = classify(raised.value)
    assert (found.kind, found.column) == (kind, column)
