"""Plain BigQuery jobs: their plans, and real jobs on the stand-in."""

import pytest

from airflow_dlt_lineage import HealPolicy, UnhealableError, run_job_with_heal
from airflow_dlt_lineage.bigquery_jobs.relaxing import relax_columns
from airflow_dlt_lineage.diagnosis import classify
from airflow_dlt_lineage.model import advice
from airflow_dlt_lineage.model.attempt import Attempt
from airflow_dlt_lineage.model.schema import TableRef
from airflow_dlt_lineage.planning.jobs.job_planner import Incoming, plan_job
from airflow_dlt_lineage.planning.jobs.relax_planner import plan_named
from airflow_dlt_lineage.planning.jobs.sizes import widenings
from airflow_dlt_lineage.planning.jobs.table_edit import TableSchema
from airflow_dlt_lineage.provider.operators.jobs import refusals
from airflow_dlt_lineage.warehouses.bigquery import BigQuery
from tests.jobs.dataset import Dataset, field, jsonl, required

ORDERS = TableRef("raw", "orders")
ID, EMAIL = required("id"), field("email")


def planned(stored, written, *, key=(), policy=None, **facts):
    table = TableSchema(ORDERS, stored, primary_key=frozenset(key), has_rows=True)
    incoming = Incoming(fields=written, widen=tuple(widenings(table, written, BigQuery.types)), **facts)
    plan = plan_job(HealPolicy(**policy or {}), ORDERS, table, incoming).plan
    return (plan.refusals or plan.notices)[0]


def _plans():
    number, strict = field("zip", kind="INTEGER"), [required("email")]
    yield "A job sends another type", planned([number], [field("zip")])
    yield "A job sends an array", planned([EMAIL], [field("email", "REPEATED")])
    yield "Autodetect guesses another type", planned([field("zip")], [number], guessed=True)
    yield "Autodetect finds no header", planned([ID], [field("string_field_0")], guessed=True)
    yield "Autodetect finds other columns", planned([EMAIL], [field("Berlin")], guessed=True)
    default = field("region", defaultValueExpression="'eu'")
    yield "A copy lacks a column with a default", planned([ID, default], [ID], sources=[TableSchema(ORDERS, [ID])])
    yield "A job may write NULL into the key", planned([ID], [field("id")], key=["id"])
    yield "A job's rows break its own schema", planned([EMAIL], [EMAIL], sent=strict, nulls=["email"])
    yield "REQUIRED may not be dropped", planned(strict, [EMAIL], policy={"drop_not_null": False})
    yield "A job's schema is protected", planned([EMAIL], strict, sent=strict, policy={"protect_columns": ["email"]})
    short, long = ([field("address", fields=[field("zip", maxLength=length)])] for length in ("5", "10"))
    yield "A nested column is too narrow", planned(short, long)
    yield "A job adds a REQUIRED column", planned([ID], [ID, *strict])
    yield "A job leaves out a REQUIRED column", planned([ID, *strict], [ID])
    yield "A job's schema is too strict", planned([EMAIL], strict, sent=strict)
    tables = [TableSchema(ORDERS, [ID, field("tags", "REPEATED")])]
    yield "A column to relax is not there", plan_named(HealPolicy(), tables, ["emial"]).plan.refusals[0]
    yield "A column to relax is REPEATED", plan_named(HealPolicy(), tables, ["tags"]).plan.refusals[0]
    yield "The same error twice", advice.repeated("BigQuery rejected this job", classify("Odd failure"), "raw.orders")


def _jobs(db, bq):
    def stopped(action, *args, **options):
        with pytest.raises(UnhealableError) as error:
            action(db.client, *args, **options)
        return error.value.refusals[0].edited(lambda text: text.replace(db.name, "raw"))

    def job(configuration, rows=None, **options):
        return stopped(run_job_with_heal, configuration, source=rows and jsonl(rows), **options)

    db.create([ID], table="orders")
    loose, row = db.load([field("id")], "orders"), {"id": "1"}
    yield "Rows have a field that no schema has", job(db.load([ID], "orders"), [row | {"zip": "1"}])
    yield "A job is rejected for good", job(db.statement("SELECT order_id FROM orders"))
    yield "A script fails", job(db.statement("SELECT 1; INSERT INTO orders (id) VALUES (NULL)"))
    run_job_with_heal(db.client, db.load([ID], "orders"), source=jsonl([row]), job_id=db.name)
    yield "A job's id is taken", job(db.load([ID], "orders"), [{"id": "2"}], job_id=db.name)
    denied = "Access Denied: Table raw.orders: Permission bigquery.tables.update denied"
    bq.fail("patch", message=denied, status=403)
    yield "A schema change is denied", job(loose, [row])
    db.create(
        [required("id", policyTags={"names": ["projects/p/locations/us/taxonomies/1/policyTags/2"]})], table="pay"
    )
    yield "A table has policy tags", job(db.query("SELECT CAST(NULL AS STRING) AS id", "pay"))
    for title, name in (
        ("A table to relax is not there", db.path("order")),
        ("No table matches", db.path("Orders_*")),
        ("A name lacks its dataset", "orders"),
    ):
        yield title, stopped(relax_columns, name, columns=["id"], policy=HealPolicy(), attempt=Attempt())


def _tasks():
    job_id, lacks = "airflow_shop_load_2026_03_01", classify("400 Unrecognized name: order_id at [1:12]")
    yield "The step after a job fails", refusals.after_the_job(job_id, ORDERS, lacks)
    yield "A cleared task would append again", refusals.appended_before(job_id, ORDERS)
    yield "A task's job has ended already", refusals.already_done(job_id, has_failed=False)


def examples(request):
    yield from _plans()
    yield from _tasks()
    bq = request.getfixturevalue("bq")
    with bq.client() as client:
        yield from _jobs(Dataset(client), bq)
