"""Answers that are lost, and scripts that are stopped halfway."""

import pytest
from google.api_core.exceptions import Conflict, GoogleAPICallError, PreconditionFailed, ServiceUnavailable

SCRIPT = "CREATE TEMP TABLE new_rows AS SELECT 2 AS a; DELETE t WHERE TRUE; INSERT t SELECT a FROM new_rows"


@pytest.fixture(autouse=True)
def _table(db):
    db.run("CREATE TABLE t AS SELECT 1 AS a")


def test_a_query_whose_answer_was_lost_has_run_and_its_id_is_taken(bq, db):
    bq.fail("query", "INSERT", answer_lost=True)
    with pytest.raises(ServiceUnavailable):
        db.start("INSERT t VALUES (2)", db.name)
    with pytest.raises(Conflict):
        db.start("INSERT t VALUES (2)", db.name)

    assert (db.client.get_job(db.name).error_result, db.rows()) == (None, [(1,), (2,)])


def test_an_upload_that_the_client_repeats_by_itself_meets_its_own_job(bq, db):
    bq.fail("load", answer_lost=True)
    with pytest.raises(Conflict):
        db.load([{"a": 2}], job_id=db.name)

    assert db.rows() == [(1,), (2,)]


def test_a_patch_whose_answer_was_lost_has_moved_the_etag(bq, db):
    table = db.table()
    table.description = "mine"
    bq.fail("patch", answer_lost=True)
    with pytest.raises(PreconditionFailed):
        db.client.update_table(table, ["description"])

    assert db.table().description == "mine"


def test_a_new_table_is_matched_by_its_name(bq, db):
    bq.fail("create", r"\.second$", answer_lost=True)
    db.client.create_table(db.ref("first"), retry=None)
    with pytest.raises(ServiceUnavailable):
        db.client.create_table(db.ref("second"), retry=None)

    assert db.table("second").table_id == "second"


def test_a_job_can_be_held_and_its_answer_lost(bq, db):
    bq.hold("query", "INSERT")
    bq.fail("query", "INSERT", answer_lost=True)
    with pytest.raises(ServiceUnavailable):
        db.start("INSERT t VALUES (2)", db.name)

    assert (bq.held(), db.rows()) == ([db.name], [(1,)])


@pytest.mark.parametrize(("statements", "meanwhile"), [(1, [(1,)]), (2, []), (9, [(2,)])])
def test_a_released_script_goes_on_where_it_stood(bq, db, statements, meanwhile):
    bq.hold("query", "DELETE", statements=statements)
    job = db.start(SCRIPT)
    assert (job.state, db.rows()) == ("RUNNING", meanwhile)

    bq.release()
    job.result()
    assert db.rows() == [(2,)]


@pytest.mark.parametrize(("script", "left"), [(SCRIPT, []), ("BEGIN TRANSACTION; DELETE t WHERE TRUE; COMMIT", [(1,)])])
def test_a_cancelled_script_keeps_what_it_had_committed(bq, db, script, left):
    bq.hold("query", "DELETE", statements=2)
    job = db.start(script)
    job.cancel()
    with pytest.raises(GoogleAPICallError, match="cancelled"):
        job.result(job_retry=None)

    assert db.rows() == left


def test_a_script_that_fails_before_its_hold_is_done(bq, db):
    bq.hold("query", "missing", statements=1)
    job = db.start("DELETE missing WHERE TRUE; SELECT 1")

    assert (job.error_result["reason"], bq.held()) == ("notFound", [])
