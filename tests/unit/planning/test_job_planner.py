"""The planner of plain BigQuery jobs, with no warehouse."""

import pytest

from airflow_dlt_lineage import HealPolicy
from airflow_dlt_lineage.model.schema import TableRef
from airflow_dlt_lineage.planning.jobs.job_planner import Incoming, plan_job
from airflow_dlt_lineage.planning.jobs.sizes import widenings
from airflow_dlt_lineage.planning.jobs.table_edit import TableSchema
from airflow_dlt_lineage.warehouses.bigquery.types import TYPES
from tests.jobs.dataset import field, required

REF = TableRef("shop", "t")


def planned(had, sent, key=(), **policy):
    table = TableSchema(REF, had, primary_key=frozenset(key))
    incoming = Incoming(fields=sent, sent=sent, widen=tuple(widenings(table, sent, TYPES)))
    plan = plan_job(HealPolicy(**policy), REF, table, incoming).plan
    return [r.code for r in plan.refusals] or [f"{c.kind} {c.column} {c.after}" for c in plan.changes]


def number(kind="NUMERIC", **sizes):
    return field("a", kind=kind, **sizes)


@pytest.mark.parametrize(
    ("had", "sent", "outcome"),
    [
        ([required("a")], [field("a")], ["drop_not_null a STRING NULLABLE"]),
        ([field("a")], [required("a")], ["amend_request a NULLABLE in the job's schema"]),
        (
            [field("r", fields=[field("a")])],
            [field("r", fields=[field("a"), field("b")])],
            ["add_column r.b STRING NULLABLE"],
        ),
        ([field("a")], [number()], ["type_changed"]),
        ([field("a", maxLength="6")], [field("a", maxLength="24")], ["widen a STRING(24)"]),
        ([field("a", maxLength="6")], [field("a")], []),
        ([field("a", maxLength="6")], [field("a", maxLength="2")], []),
        ([number(precision="10", scale="2")], [number(precision="10", scale="4")], ["widen a NUMERIC(12,4)"]),
        ([number()], [number("BIGNUMERIC")], ["widen a BIGNUMERIC"]),
        (
            [field("r", fields=[field("a", maxLength="6")])],
            [field("r", fields=[field("a", maxLength="9")])],
            ["type_grew"],
        ),
    ],
)
def test_the_least_change_that_lets_the_job_in(had, sent, outcome):
    assert planned(had, sent) == outcome


@pytest.mark.parametrize(
    ("policy", "code"), [({"widen_types": False}, "type_grew"), ({"protect_columns": ["t.a"]}, "protected")]
)
def test_the_policy_holds_a_widening_back(policy, code):
    assert planned([field("a", maxLength="6")], [field("a", maxLength="24")], **policy) == [code]


def test_a_primary_key_is_relaxed_only_by_name():
    assert planned([required("a")], [field("a")], ["a"]) == ["null_in_key"]
    assert planned([required("a")], [field("a")], ["a"], relax_columns=["t.a"]) == ["drop_not_null a STRING NULLABLE"]
