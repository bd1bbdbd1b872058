"""Fields that a job ignores, tables that hide rows, errors that repeat and jobs that do not end."""

import io

import pandas as pd
import pytest
from google.api_core.exceptions import GoogleAPICallError

from airflow_dlt_lineage import HealPolicy, UnhealableError, run_job_with_heal
from tests.jobs.dataset import field, jsonl, parquet, required

TAGS = {"names": ["projects/p/locations/us/taxonomies/1/policyTags/2"]}
ROW = {"a": "x", "note": "private", "n": 1}
COLUMNS = [field("a"), field("n", kind="INTEGER")]


@pytest.mark.parametrize(
    ("source_format", "file"),
    [
        ("NEWLINE_DELIMITED_JSON", jsonl([ROW])),
        ("PARQUET", parquet([ROW], [*COLUMNS, field("note")])),
        ("CSV", io.BytesIO(b"a,n,note\nx,1,private\n")),
    ],
)
def test_an_ignored_field_is_not_stored(db, source_format, file):
    db.create(COLUMNS)
    job = db.load(sourceFormat=source_format, autodetect=True, ignoreUnknownValues=True)

    run_job_with_heal(db.client, job, source=file)

    assert db.rows() == [{"a": "x", "n": 1}]


def test_an_ignored_field_in_a_record_is_not_stored(db):
    db.create([field("r", fields=COLUMNS)])

    run_job_with_heal(db.client, db.load(autodetect=True, ignoreUnknownValues=True), source=jsonl([{"r": ROW}]))

    assert db.rows() == [{"r": {"a": "x", "n": 1}}]


@pytest.mark.parametrize(
    ("options", "source"),
    [
        ({"sourceFormat": "CSV", "autodetect": True}, io.BytesIO(b"n,note,a\n1,private,x\n")),
        ({"sourceFormat": "PARQUET"}, pd.DataFrame([ROW])),
    ],
)
def test_a_field_that_cannot_be_left_out_is_refused(db, refused, options, source):
    db.create(COLUMNS)

    assert refused(db.load(ignoreUnknownValues=True, **options), source=source).column == "note"


@pytest.mark.parametrize("guard", ["policy tags", "row access policies", "row access policies, unlisted"])
def test_no_scratch_table_shows_what_the_destination_hides(bq, db, refused, guard):
    db.create([required("a", **({"policyTags": TAGS} if guard == "policy tags" else {}))])
    if guard != "policy tags":
        body = {"rowAccessPolicyReference": {"policyId": "eu"}, "filterPredicate": "TRUE"}
        db.client._connection.api_request("POST", f"{db.client.get_table(db.path()).path}/rowAccessPolicies", data=body)
    if "unlisted" in guard:
        call_api = db.client._call_api

        def without_the_right(*args, **options):
            if options["path"].endswith("/rowAccessPolicies"):
                bq.fail("get", status=403)
            return call_api(*args, **options)

        db.client._call_api = without_the_right

    error = refused(db.query("SELECT CAST(NULL AS STRING) AS a"))

    assert guard.removesuffix(", unlisted") in str(error)
    assert not [request for request in bq.requests() if "scratch" in (request.table or "")]


def test_a_scratch_table_gets_the_destinations_policy_tags(bq, db):
    db.create([required("a", policyTags=TAGS)])
    policy = HealPolicy(relax_columns=["a"])

    run_job_with_heal(db.client, db.load([required("a")]), source=jsonl([{"a": None}]), policy=policy)

    [scratch] = [r.job_id for r in bq.requests() if r.kind == "load" and "scratch" in r.table]
    assert db.client.get_job(scratch).schema[0].policy_tags.names == tuple(TAGS["names"])


@pytest.mark.parametrize(
    ("messages", "policy", "last"),
    [
        (["Wrong moon 1", "Wrong moon 2"], {}, UnhealableError),
        (["Wrong moon", "Wrong sun"], {}, GoogleAPICallError),
        (["Wrong moon"] * 2, {"keep_retrying": ["unknown"]}, GoogleAPICallError),
        (["The moon is busy"] * 2, {}, GoogleAPICallError),
    ],
)
def test_only_the_same_rejection_twice_is_hopeless(bq, db, messages, policy, last):
    db.create(COLUMNS)
    for message, raised in zip(messages, [GoogleAPICallError, last], strict=True):
        bq.fail("load", r"\.t$", reason="novel", message=message)
        with pytest.raises(raised):
            run_job_with_heal(db.client, db.load(), source=jsonl([{}]), job_id=db.name, policy=HealPolicy(**policy))


def test_a_job_that_outlasts_the_timeout_is_cancelled(bq, db):
    db.create(COLUMNS)
    job, source = db.load(), jsonl([{"a": "x"}])
    bq.hold("load")

    with pytest.raises(TimeoutError, match="cancel"):
        run_job_with_heal(db.client, job, source=source, job_id=db.name, timeout=0.3)

    assert (bq.cancelled(), db.rows()) == ([db.name], [])
