"""No rows are written twice."""

import threading

import pytest
from google.api_core.exceptions import GoogleAPICallError
from google.cloud.bigquery import LoadJob

from airflow_dlt_lineage import UnhealableError, run_job_with_heal
from airflow_dlt_lineage.bigquery_jobs.sql import dml_target, is_script
from tests.jobs.dataset import field, jsonl, required
from tests.jobs.tasks import started

BUSY = {
    "status": 403,
    "reason": "rateLimitExceeded",
    "message": "Exceeded rate limits: too many table update operations",
}


@pytest.fixture
def load(bq, db):
    db.create([required("a"), field("b")])
    job = db.load([field("a"), required("b")])
    return lambda: run_job_with_heal(db.client, job, source=jsonl([{"b": "1"}]), job_id=db.name)


@pytest.mark.parametrize("on_post", [False, True])
def test_a_second_call_with_the_same_id_finds_the_healed_job(bq, db, load, on_post):
    bq.configure(schema_mismatch_on_post=on_post)

    first, second = load(), load()

    assert first.job.job_id == second.job.job_id == f"{db.name}_heal_1"
    assert (len(first.heals), second.heals, db.values()) == (1, (), [(None, "1")])


def test_a_second_call_waits_for_the_healed_job_that_still_runs(bq, db, load, monkeypatch):
    wait = LoadJob.result

    def die_while_waiting(job, **options):
        if job.state != "DONE":
            raise KeyboardInterrupt
        return wait(job, **options)

    bq.hold("load", r"\.t$", after=1)
    monkeypatch.setattr(LoadJob, "result", die_while_waiting)
    with pytest.raises(KeyboardInterrupt):
        load()
    assert bq.held() == [f"{db.name}_heal_1"]
    monkeypatch.setattr(LoadJob, "result", lambda job, **options: bq.release() or wait(job, **options))

    load()

    assert (len(started(bq, db)), db.values()) == (2, [(None, "1")])


def test_a_transient_error_is_raised_as_it_is_and_the_next_call_takes_new_ids(bq, db, load):
    bq.fail("load", r"\.t$", after=1, **BUSY)

    with pytest.raises(GoogleAPICallError, match="rate limits"):
        load()
    load()

    names = [db.name, *(f"{db.name}_heal_{n}" for n in (1, 2, 3))]
    assert started(bq, db) == list(zip(names, (True, True, True, False), strict=True))
    assert db.values() == [(None, "1")]


def test_an_unknown_error_changes_nothing(bq, db, load):
    bq.fail("load", message="Something odd")

    with pytest.raises(GoogleAPICallError, match="Something odd"):
        load()

    assert (db.required(), db.tables()) == (["a"], ["t"])


def test_jobs_that_heal_one_table_at_once_each_load_once(bq, db):
    db.create([required("a"), field("n")])
    job = db.load([field("a"), field("n")])
    bq.latency(0.02)
    threads = [
        threading.Thread(target=run_job_with_heal, args=(bq.client(), job), kwargs={"source": jsonl([{"n": n}])})
        for n in "1234"
    ]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()

    assert db.values() == [(None, n) for n in "1234"]


@pytest.mark.parametrize(
    "sql",
    [
        "INSERT INTO t (a, b) VALUES (NULL, 'x;y'); -- done; really",
        "/* first; */ insert `{path}` SELECT NULL, 'x;y'",
        "MERGE t USING (SELECT 'x;y' AS b) s ON FALSE WHEN NOT MATCHED THEN INSERT (a, b) VALUES (NULL, s.b)",
    ],
)
def test_one_dml_statement_is_healed(db, sql):
    db.create([required("a"), required("b")])

    run_job_with_heal(db.client, db.statement(sql.format(path=db.path())))

    assert (db.values(), db.required()) == ([(None, "x;y")], ["b"])


def test_a_script_is_never_sent_again(db):
    db.create([required("a")])
    script = db.statement("INSERT t (a) VALUES ('first half'); INSERT t (a) VALUES (NULL)")

    for _ in range(2):
        with pytest.raises(UnhealableError, match="may have half run"):
            run_job_with_heal(db.client, script, job_id=db.name)

    assert (db.values(), db.required()) == ([("first half",)], ["a"])


@pytest.mark.parametrize(
    ("sql", "expected"),
    [
        ("INSERT t VALUES (1);;\n# note; more", False),
        ("INSERT t VALUES ('''it's; fine''', \"a\\\";\", `b;`)", False),
        ("INSERT t VALUES ('--'); INSERT t VALUES (2)", True),
        ("INSERT t VALUES (r'\\\\'); INSERT t VALUES ('')", True),
        ("INSERT t SELECT a--it's\n; INSERT t VALUES ('')", True),
        ("call d.load_all()", True),
        ("EXECUTE IMMEDIATE 'INSERT t VALUES (1); INSERT t VALUES (2)'", True),
    ],
)
def test_what_is_a_script(sql, expected):
    assert is_script(sql) is expected


@pytest.mark.parametrize(
    ("sql", "expected"),
    [
        ("UPDATE my-project-1.d.t SET a = 1 WHERE TRUE", ["my-project-1", "d", "t"]),
        ("MERGE INTO `example.com:p`.`d.t 2` AS x", ["example.com:p", "d", "t 2"]),
        ("CREATE TABLE t (a STRING NOT NULL) AS SELECT NULL", None),
        ("", None),
    ],
)
def test_the_table_that_dml_writes(sql, expected):
    assert dml_target(sql) == expected
