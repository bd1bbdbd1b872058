"""Which errors end a task's retries: the warehouse's that repeat, and a few of the source's."""

import io
import json
import sqlite3
from types import FunctionType

import dlt
import pandas as pd
import pyarrow as pa
import pytest
import requests
from dlt.pipeline.exceptions import PipelineStepFailed
from dlt.sources.filesystem import filesystem, read_csv, read_jsonl, read_parquet
from dlt.sources.sql_database import sql_database, sql_table

from airflow_dlt_lineage import HealPolicy, UnhealableError, run_job_with_heal
from airflow_dlt_lineage.diagnosis import Verdict, classify, redact, redaction
from tests.support.sites import only


def visits(*items, **hints):
    return dlt.resource((item for item in items), name="visits", **hints)


def tries(site, make_data, count=2, run_ids=None, **policy):
    """What each try raised."""
    errors = []
    for run_id in run_ids or ["one"] * count:
        with pytest.raises(Exception) as raised:  # noqa: PT011
            site.heal(make_data(), HealPolicy(**policy), run_id=run_id)
        errors.append(raised.value)
    return errors


def stopped(errors):
    return [isinstance(error, UnhealableError) for error in errors]


@only("postgres")
@pytest.mark.parametrize(
    ("raised", "policy", "stops"),
    [
        ("'closed for stocktaking'", {}, True),
        ("'closed for stocktaking'", {"keep_retrying": ["unknown"]}, False),
        ("'daily quota used up'", {}, False),
        ("'no' USING ERRCODE = '58030'", {}, False),
    ],
)
def test_the_warehouses_own_rejection_stops_on_the_second_try(site, raised, policy, stops):
    site.heal(visits({"id": 1}))
    site.sql(f"CREATE FUNCTION {{no}}() RETURNS trigger LANGUAGE plpgsql AS $$BEGIN RAISE EXCEPTION {raised}; END$$")
    site.sql("CREATE TRIGGER no BEFORE INSERT ON {visits} FOR EACH ROW EXECUTE FUNCTION {no}()")

    errors = tries(site, lambda: visits({"id": 2}), **policy)

    assert stopped(errors) == [False, stops]
    assert ("in the same way on two tries" in str(errors[1])) == stops
    site.sql("DROP TRIGGER no ON {visits}")
    site.heal(visits({"id": 2}), run_id="one")
    assert site.counts("visits") == [2]


@only("bigquery")
def test_a_load_job_that_is_rejected_twice_stops(site, bq):
    site.heal(visits({"id": 1}))
    bq.fail("load", "visits", message="Wrong phase of the moon", times=None)

    assert stopped(tries(site, lambda: visits({"id": 2}))) == [False, True]


@only("postgres")
def test_keep_retrying_exempts_a_permanent_kind(site):
    site.heal(visits({"id": 1}))
    site.sql("ALTER TABLE {visits} ADD CHECK (id < 2)")

    [error] = tries(site, lambda: visits({"id": 2}), 1, keep_retrying=["constraint"])

    assert isinstance(error, PipelineStepFailed)


@only("duckdb")
def test_a_type_error_in_dlts_own_load_is_refused(site, monkeypatch):
    as_if_dlts = FunctionType((lambda job: None + 1).__code__, {"__name__": "dlt.destinations.insert_job_client"})
    monkeypatch.setattr("dlt.destinations.insert_job_client.InsertValuesLoadJob.run", as_if_dlts)

    [error] = tries(site, lambda: visits({"id": 1}), 1)

    assert error.refusals[0].code == "dlt_fault"


def answering(status, text="", **headers):
    def rows():
        response = requests.Response()
        response.status_code, response.url, response._content = status, "https://api.test/v?key=k3y", text.encode()
        response.headers.update(headers)
        yield response.raise_for_status()

    return lambda: dlt.resource(rows)


@only("duckdb")
@pytest.mark.parametrize(
    ("source", "options", "stops"),
    [
        (answering(401, "token expired"), {}, True),
        (answering(422), {}, True),
        (answering(401), {"run_ids": ["monday", "tuesday"]}, False),
        (answering(401), {"keep_retrying": ["access_denied"]}, False),
        (answering(403, "API rate limit exceeded"), {}, False),
        (answering(403, **{"Retry-After": "5"}), {}, False),
        (answering(404), {}, False),
    ],
)
def test_a_request_that_the_source_rejects_twice_stops(site, source, options, stops):
    errors = tries(site, source, **options)

    assert stopped(errors) == [False, stops]
    assert not stops or "from api.test/v\n" in str(errors[1])


@only("duckdb")
@pytest.mark.parametrize("how", ["query", "column", "reflection", "several", "cursor"])
def test_a_table_or_column_that_the_source_lacks_stops_at_once(site, tmp_path, how):
    sqlite3.connect(path := tmp_path / "shop.db").execute("CREATE TABLE visits (id INT)").connection.close()
    url = f"sqlite:///{path}"

    def query(sql):
        yield from sqlite3.connect(path).execute(sql)

    @dlt.resource(name="visits")
    def source():
        if how in ("query", "column"):
            yield from query("SELECT * FROM lost" if how == "query" else "SELECT lost FROM visits")
        elif how == "several":
            yield sql_database(url, table_names=["lost"])
        else:
            table = "lost" if how == "reflection" else "visits"
            yield from sql_table(url, table, incremental=dlt.sources.incremental("lost"))

    [error] = tries(site, source, 1)
    assert "lost" in error.refusals[0].cause
    assert stopped(tries(site, source, 1, keep_retrying=[error.refusals[0].code])) == [False]


@only("duckdb")
@pytest.mark.parametrize("reader", ["csv", "jsonl", "parquet", "pandas", "by hand"])
def test_a_file_that_cannot_be_parsed_is_named(site, tmp_path, reader):
    (folder := tmp_path / "in").mkdir()
    (path := folder / "broken.txt").write_text('a,b\n1,2\n1,2,3,"4\n')

    def own():
        if reader == "pandas":
            yield pd.read_csv(path)
        with path.open() as file:
            yield from map(json.loads, file)

    def source():
        read = {"csv": read_csv, "jsonl": read_jsonl, "parquet": read_parquet}.get(reader)
        return filesystem(str(folder)) | read() if read else dlt.resource(own)

    [error] = tries(site, source, 1)
    assert "broken.txt cannot be parsed" in error.refusals[0].cause


@only("duckdb")
def test_a_file_that_is_late_keeps_its_retries(site, tmp_path):
    def rows():
        yield pd.read_csv(tmp_path / "late.csv")

    assert stopped(tries(site, lambda: dlt.resource(rows))) == [False, False]


@pytest.mark.parametrize(
    ("text", "verdict"),
    [
        ("000606 (57P03): 01ab: The session has nothing to run on.", Verdict.PERMANENT),
        ("SQLSTATE 57P03", Verdict.TRANSIENT),
        ("cannot execute INSERT in a read-only transaction", Verdict.TRANSIENT),
        ("Failed to commit: write-write conflict on key: 7", Verdict.TRANSIENT),
        ("FATAL Error: Failed: database has been invalidated because of a previous fatal error", Verdict.TRANSIENT),
    ],
)
def test_codes_are_read_for_the_warehouse_that_sent_them(text, verdict):
    assert classify(text).verdict is verdict


@only("duckdb")
@pytest.mark.parametrize(
    ("name", "value", "secret"),
    [
        ("SOURCES__PIN", "7Qx-made\\n-up", "7Qx-made"),
        ("SOURCES__OTHER__PASSWORD", "swordfish", "swordfish"),
        ("SOURCES__OTHER__CREDENTIALS", "postgresql://ann:p%40ss-w0rd@db/shop", "p@ss-w0rd"),
    ],
)
def test_a_configured_secret_is_masked_by_its_value(site, monkeypatch, name, value, secret):
    monkeypatch.setattr(redaction, "_known", set())
    monkeypatch.setenv("SOURCES__PIN", "unused")
    monkeypatch.setenv(name, value)

    @dlt.resource(name="visits", columns={"at": {"data_type": "bigint"}})
    def source(pin=dlt.secrets.value):
        yield pa.table({"at": [f"ann/{pin if 'PIN' in name else secret}"]})

    site.heal(visits({"at": 1}))
    [error] = tries(site, source, 1)

    assert "ann/***" in str(error)
    assert secret not in f"{error} {site.history()}"


def test_a_password_that_is_also_a_name_does_not_hide_the_column(monkeypatch):
    monkeypatch.setattr(redaction, "_known", set())
    redaction.remember("shop")

    assert (classify("Required field shop cannot be null").column, redact("shops, shop")) == ("shop", "shops, ***")


@only("duckdb")
def test_following_the_advice_on_a_frozen_contract_loads_the_row(site):
    site.heal(visits({"id": 1}, schema_contract={"columns": "freeze"}))
    [error] = tries(site, lambda: visits({"id": 2, "room": 3}, schema_contract={"columns": "freeze"}), 1)

    site.heal(visits({"id": 2, "room": 3}, schema_contract={"columns": "evolve"}), on_pending=error.remedies[0].name)

    assert [row["room"] for row in site.table("visits")] == [None, 3]


@only("bigquery")
def test_following_the_advice_on_a_name_that_changes_case_loads_the_row(site, monkeypatch):
    monkeypatch.setenv("SCHEMA__NAMING", "direct")
    site.heal(visits({"Room": 1}))
    [error] = tries(site, lambda: visits({"room": 2}), 1)

    site.heal(visits({"Room": 2}), on_pending=error.remedies[0].name)

    assert (error.column, sorted(row["Room"] for row in site.table("visits"))) == ("room", [1, 2])


@only("duckdb", "postgres")
def test_an_arrow_integer_that_outgrows_its_width_is_widened(site):
    site.heal(visits(pa.table({"n": pa.array([7], pa.int32())})))
    site.heal(visits(pa.table({"n": [2**40]})))
    site.heal(visits(pa.table({"n": pa.array([8], pa.int32())})))

    assert sorted(row["n"] for row in site.table("visits")) == [7, 8, 2**40]


@only("duckdb")
def test_a_flat_merge_gains_a_row_id_but_nested_tables_need_one_in_every_row(site, monkeypatch):
    def merged(item):
        return visits(item, primary_key="id", write_disposition="merge")

    site.heal(merged(pa.table({"id": [1, 2]})))
    monkeypatch.setenv("NORMALIZE__PARQUET_NORMALIZER__ADD_DLT_ID", "true")
    site.heal(merged(pa.table({"id": [2, 3]})))
    [error] = tries(site, lambda: merged({"id": 1, "rooms": [1]}), 1)

    assert (error.column, sorted(row["id"] for row in site.table("visits"))) == ("_dlt_id", [1, 2, 3])


@only("duckdb")
def test_the_column_with_nanoseconds_is_named(site):
    times = {name: pa.array([at], pa.timestamp("ns", "UTC")) for name, at in (("fine", 7000), ("finer", 7001))}

    assert tries(site, lambda: visits(pa.table(times)), 1)[0].column == "finer"


def test_advice_on_too_few_or_too_many_columns_names_what_works(bq):
    client = bq.client()
    client.create_dataset("widths")
    client.query_and_wait("CREATE TABLE widths.t (id INT64, farm STRING)")

    def load(**options):
        run_job_with_heal(client, {"load": options}, source=io.BytesIO(b"1\n"), destination="widths.t")

    with pytest.raises(UnhealableError, match=r"(?s)column farm.*allowJaggedRows"):
        load()
    load(allowJaggedRows=True)
    with pytest.raises(UnhealableError, match="Name the columns in the INSERT"):
        run_job_with_heal(client, {"query": {"query": "INSERT widths.t SELECT *, 1 FROM widths.t"}})
    assert [tuple(row) for row in client.list_rows("widths.t")] == [(1, None)]
