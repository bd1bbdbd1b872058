"""A job that started although its answer never came, in a region where a job is found only with its location."""

import pytest
from google.api_core.exceptions import Forbidden

from airflow_dlt_lineage import run_job_with_heal
from airflow_dlt_lineage.warehouses.bigquery import jobs
from tests.jobs.dataset import Dataset, field, jsonl, required
from tests.jobs.tasks import ended, finish_once_polled

#: Google's client repeats the request after the first and gets 409. It gives up at once after the second.
LOSSES = pytest.mark.parametrize("loss", [{"status": 503}, {"status": 501, "reason": "unknown"}], ids=["409", "5xx"])


@pytest.fixture
def db(bq):
    with bq.client() as client:
        dataset = Dataset(client, "europe-west1")
        dataset.create([required("a")])
        bq.upload(f"gs://{dataset.name}/rows", '{"a": "new"}')
        yield dataset


def script(db):
    return f"INSERT {db.path()} VALUES ('new'); SELECT 1"


def conf(db, **arguments):
    load = db.load(sourceUris=[f"gs://{db.name}/rows"])
    return {"configuration": load, "dataset": db.name, "set": {"schema_fields": [required("a")], **arguments}}


@LOSSES
@pytest.mark.parametrize("kind", ["load", "query"])
def test_a_call_goes_on_with_its_job(bq, db, kind, loss):
    bq.fail(kind, answer_lost=True, **loss)

    if kind == "load":
        run_job_with_heal(db.client, db.load(), source=jsonl([{"a": "new"}]))
    else:
        run_job_with_heal(db.client, {"query": {"query": script(db)}})

    assert db.values() == [("new",)]


def test_a_call_whose_job_never_started_gives_googles_error(bq, db):
    bq.fail("load", on_submit=True, status=501, reason="unknown", message="no such luck")

    with pytest.raises(Exception, match="no such luck"):
        run_job_with_heal(db.client, db.load(), source=jsonl([{"a": "new"}]))
    assert db.values() == []


def test_a_script_under_an_id_runs_once_even_if_it_could_not_run_again(db):
    once = {"query": {"query": f"CREATE TABLE {db.path('u')} (a INT64); {script(db)}"}}

    for _ in range(2):
        run_job_with_heal(db.client, once, job_id=db.name)

    assert db.values() == [("new",)]


@LOSSES
def test_a_statement_of_a_heal_goes_on_with_its_job(bq, db, loss):
    bq.fail("query", answer_lost=True, **loss)

    with bq.client(location="europe-west1") as client:
        job, _ = jobs.Jobs(client, None).run(f"INSERT {db.path()} VALUES ('new')")

    assert (job.num_dml_affected_rows, db.values()) == (1, [("new",)])


def test_a_plain_jobs_heal_survives_a_lost_answer(bq, db):
    bq.fail("query", "ALTER", answer_lost=True)

    run = run_job_with_heal(db.client, db.load([field("a")]), source=jsonl([{}]))

    assert (len(run.heals), db.values()) == (1, [(None,)])


def test_a_statement_that_never_ends_is_cancelled(bq, db, monkeypatch):
    monkeypatch.setattr(jobs, "_LONGEST_WAIT", 0.2)
    bq.hold("query")

    with pytest.raises(TimeoutError, match="was cancelled"):
        jobs.Jobs(db.client, None).run(script(db))

    assert (len(bq.cancelled()), bq.held()) == (1, [])


def test_the_wait_for_an_earlier_job_ends(bq, db, monkeypatch):
    monkeypatch.setattr(jobs, "_LONGEST_WAIT", -1)
    bq.hold("query")
    earlier = db.client.query("SELECT 1")

    with pytest.raises(TimeoutError, match="has not ended"):
        jobs.Jobs(db.client, None).succeeded(earlier.job_id)


def test_a_statement_whose_wait_broke_off_is_not_left_running(bq, db):
    bq.hold("query")
    bq.fail("job", status=403, times=None)

    with pytest.raises(Forbidden):
        jobs.Jobs(db.client, None).run(script(db))

    assert (len(bq.cancelled()), bq.held()) == (1, [])


@pytest.mark.parametrize(
    ("dag_id", "arguments", "loss"),
    [
        ("gcs", {}, {}),
        ("insert", {}, {"status": 501, "reason": "unknown"}),
        ("insert", {"force_rerun": False}, {}),
    ],
)
def test_a_task_goes_on_with_its_job(airflow, bq, db, dag_id, arguments, loss):
    bq.fail("load", answer_lost=True, **loss)

    run = airflow.trigger(dag_id, conf(db, **arguments))

    assert (ended(run), db.values()) == (("success", 1), [("new",)]), run.log


@pytest.mark.parametrize("is_script", [False, True])
def test_a_durable_retry_finds_its_job(airflow, db, is_script):
    query = {"configuration": {"query": {"query": script(db), "useLegacySql": False}}} if is_script else {}

    run = airflow.trigger("insert", conf(db) | {"crash": True} | query)

    assert (ended(run), db.values()) == (("success", 2), [("new",)]), run.log


def test_a_trigger_finds_its_job(airflow, bq, db):
    bq.hold("load")

    airflow.begin("trigger", "insert", conf(db, deferrable=True))
    run = finish_once_polled(airflow, bq)

    assert (ended(run), db.values()) == (("success", 1), [("new",)]), run.log
