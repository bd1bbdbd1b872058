"""The child process and its socket."""

import json
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

from google.cloud import bigquery
from google.oauth2.credentials import Credentials

from airflow_dlt_lineage.testing import LocalBigQuery, local_bigquery

PARENT = """
import sys
from airflow_dlt_lineage.testing import local_bigquery
with local_bigquery() as bq:
    print(bq.url, flush=True)
    sys.stdin.read()
"""


def connect(url):
    return socket.create_connection(("127.0.0.1", urlsplit(url).port), timeout=60)


def test_the_child_ends_when_its_parent_is_killed():
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen([sys.executable, "-c", PARENT], text=True, **pipes) as parent:
        url = parent.stdout.readline().strip()
        with connect(url):
            parent.kill()
            # The child shares this pipe, so the read returns only once it has gone.
            assert parent.stderr.read() == ""


def test_the_module_serves_one():
    command = [sys.executable, "-m", "airflow_dlt_lineage.testing", "--host", "127.0.0.1", "--port", "0"]
    with subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, text=True) as server:
        try:
            client = LocalBigQuery(server.stdout.readline().strip()).client()
            assert [row.n for row in client.query_and_wait("SELECT 1 AS n")] == [1]
        finally:
            server.kill()


def test_importing_it_is_light():
    code = "import sys, airflow_dlt_lineage.testing; print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())

    assert not loaded & {"dlt", "google.auth", "duckdb", "pyarrow", "bqemulator", "airflow"}


def test_a_plain_client_finds_it_through_the_environment(bq, db, monkeypatch):
    for name, value in bq.environ().items():
        monkeypatch.setenv(name, value)
    bigquery.Client(bq.project, Credentials("mine")).get_dataset(db.name)

    assert bq.requests()[-1].token == "mine"


def test_half_a_request_has_no_effect(bq, db):
    body = json.dumps({"query": f"CREATE TABLE {db.name}.t (a INT64)"})
    head = f"POST /bigquery/v2/projects/{bq.project}/queries HTTP/1.1\r\nContent-Length: {len(body) + 1}\r\n\r\n"
    with connect(bq.url) as connection:
        connection.sendall((head + body).encode())
        connection.shutdown(socket.SHUT_WR)
        assert connection.recv(1) == b""

    assert list(db.client.list_tables(db.name)) == []


def test_concurrent_writers_lose_nothing(db):
    db.run("CREATE TABLE t AS SELECT 0 AS n")
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(db.run, ["UPDATE t SET n = n + 1 WHERE TRUE"] * 40))

    assert db.rows() == [(40,)]


def test_the_sql_log_has_each_statement_that_ran_with_its_tables_as_they_were(tmp_path):
    script = ["ALTER TABLE d.a ADD COLUMN y STRING", "CREATE TABLE IF NOT EXISTS d.b LIKE `d`.`a`"]
    with local_bigquery(sql_log=tmp_path / "log") as bq, bq.client() as client:
        client.query_and_wait("CREATE SCHEMA d; CREATE TABLE d.a (x INT64); CREATE TABLE d.b (z INT64)")
        client.query("; ".join([*script, "SELECT missing FROM d.a"]))

    records = [json.loads(line) for line in (tmp_path / "log").read_text().splitlines()][3:]
    seen = [(r["sql"], [field["name"] for field in r["tables"][f"{bq.project}.d.a"]]) for r in records]
    assert seen == [(script[0], ["x"]), (script[1], ["x", "y"])]
