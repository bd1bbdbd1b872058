"""What BigQuery leaves out of an answer, and how much it takes."""

import pytest
from google.api_core.exceptions import BadRequest, NotFound, TooManyRequests
from google.cloud import bigquery, storage
from google.oauth2.credentials import Credentials


def test_num_rows_leaves_out_the_streaming_buffer(bq, db):
    db.run("CREATE TABLE t AS SELECT 1 AS a")
    db.client.insert_rows_json(db.ref(), [{"a": 2}, {"a": 3}])
    table = db.table()
    assert (table.num_rows, table.streaming_buffer.estimated_rows, len(db.rows())) == (1, 2, 3)
    assert db.rows("SELECT row_count FROM __TABLES__") == [(1,)]

    bq.streaming_buffer(db.ref(), 0)
    assert db.table().num_rows == 3


@pytest.mark.parametrize("location", ["US", "EU", "europe-west1"])
@pytest.mark.parametrize("call", ["get_job", "cancel_job"])
def test_a_job_outside_us_and_eu_is_found_only_with_its_location(db, location, call):
    dataset = bigquery.Dataset(f"{db.path}_there")
    dataset.location = location
    db.client.create_dataset(dataset)
    job = db.client.query(f"CREATE TABLE `{db.path}_there`.`t` (a INT64)")
    find = getattr(db.client, call)

    assert find(job.job_id, location=location).location == location
    with pytest.raises(NotFound):
        find(job.job_id, location="asia-east1")
    if location == "europe-west1":
        with pytest.raises(NotFound):
            find(job.job_id)
    else:
        assert find(job.job_id).job_id == job.job_id


def test_jobs_are_listed_in_pages_and_those_of_others_only_on_request(bq, db):
    project = db.name.replace("_", "-")
    mine, theirs = bq.client(project=project), bq.client(project=project, credentials=Credentials("token-of-a@b"))
    other = theirs.query("SELECT 1").job_id
    own = [mine.query("SELECT 1").job_id for _ in range(51)][::-1]

    pages = mine.list_jobs().pages
    first = [job.job_id for job in next(pages)]
    newest = mine.query("SELECT 1").job_id
    assert (first, [job.job_id for page in pages for job in page]) == (own[:50], own[50:])
    everyone = list(mine.list_jobs(all_users=True, page_size=7))
    assert ([job.job_id for job in everyone], everyone[-1].user_email) == ([newest, *own, other], "a@b")


def test_an_object_takes_one_write_in_an_interval(bq, db):
    client = storage.Client(bq.project, Credentials("stand-in"), client_options={"api_endpoint": bq.url})
    blob = client.bucket(db.name).blob("one")
    bq.configure(object_write_interval=3600)
    blob.upload_from_string("first", retry=None)
    client.bucket(db.name).blob("another").upload_from_string("first", retry=None)

    with pytest.raises(TooManyRequests, match="rate limit"):
        blob.upload_from_string("second", retry=None)
    with pytest.raises(TooManyRequests):
        blob.delete(retry=None)
    assert blob.download_as_text() == "first"


def test_descriptions_have_a_greatest_length(db):
    db.run(f"CREATE TABLE t (a INT64 OPTIONS(description='{'é' * 1024}')) OPTIONS(description='{'é' * 16384}')")
    table = db.table()
    table.description += "x"
    table.schema = [bigquery.SchemaField("a", "INTEGER", description="x" * 1025)]

    with pytest.raises(BadRequest, match="at most 16384 characters"):
        db.client.update_table(table, ["description"])
    with pytest.raises(BadRequest, match="maximum length is 1024"):
        db.client.update_table(table, ["schema"])
    with pytest.raises(BadRequest, match="maximum length is 1024"):
        db.run(f"ALTER TABLE t ADD COLUMN b INT64 OPTIONS(description='{'x' * 1025}')")
