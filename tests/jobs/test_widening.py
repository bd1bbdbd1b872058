"""A job's schema declares a column larger than its table has it."""

from decimal import Decimal

import pytest

from airflow_dlt_lineage import HealPolicy, run_job_with_heal
from tests.jobs.dataset import field, jsonl, required


@pytest.mark.parametrize(
    ("had", "sent", "old", "new"),
    [
        (required("a", maxLength="2"), required("a", maxLength="9"), "ab", "abcdefghi"),
        (field("a", kind="NUMERIC"), field("a", kind="BIGNUMERIC"), Decimal("1.5"), Decimal("2.123456789012")),
    ],
    ids=["length", "bignumeric"],
)
def test_the_column_is_widened_and_every_value_is_exact(db, had, sent, old, new):
    db.create([had], [{"a": str(old)}])
    run = run_job_with_heal(db.client, db.load(schema={"fields": [sent]}), source=jsonl([{"a": str(new)}]))
    assert [change.kind for heal in run.heals for change in heal.plan.changes] == ["widen"]
    assert sorted(row["a"] for row in db.client.list_rows(db.path())) == [old, new]


@pytest.mark.parametrize(("length", "policy"), [("2", HealPolicy()), ("9", HealPolicy(widen_types=False))])
def test_a_value_too_long_for_an_unchanged_or_held_size_is_refused(db, refused, length, policy):
    db.create([field("a", maxLength="2")])
    job = db.load(schema={"fields": [field("a", maxLength=length)]})
    assert refused(job, source=jsonl([{"a": "abcdef"}]), policy=policy).column == "a"


def test_more_decimal_places_are_made_before_the_job_would_round(db):
    had, sent = (field("a", kind="NUMERIC", precision="10", scale=scale) for scale in "24")
    db.create([had], [{"a": "1.25"}])
    job = db.load([sent])
    run_job_with_heal(db.client, job, source=jsonl([{"a": "3.1234"}]))
    assert sorted(row["a"] for row in db.client.list_rows(db.path())) == [Decimal("1.25"), Decimal("3.1234")]


@pytest.mark.parametrize("dag_id", ["insert", "gcs"])
def test_an_operator_makes_them_too(airflow, bq, db, dag_id):
    had, sent = (field("a", kind="NUMERIC", precision="10", scale=scale) for scale in "24")
    db.create([had], [{"a": "1.25"}])
    bq.upload(f"gs://{db.name}/rows", '{"a": "3.1234"}')
    job = db.load([sent], sourceUris=[f"gs://{db.name}/rows"])

    run = airflow.trigger(dag_id, {"configuration": job, "dataset": db.name, "set": {"schema_fields": [sent]}})

    assert db.values() == [(Decimal("1.25"),), (Decimal("3.1234"),)], run.log
    assert [change["kind"] for change in run.tasks["job"].xcom["schema_heal"]["heals"][0]["changes"]] == ["widen"]
