"""The DAGs in ``dags/``."""

from demo.local_airflow import ROOT
from tests.provider.helpers import HEALED, LINEAGE, THE_400, alterations, ended


def test_every_example_is_named_by_a_test(airflow):
    tests = "".join(path.read_text() for path in (ROOT / "tests").rglob("test_*.py"))
    dag_ids = airflow.call("parse", str(ROOT / "dags"))

    assert dag_ids
    assert [dag_id for dag_id in dag_ids if f'"{dag_id}"' not in tests] == []


def test_plain_dlt_gets_the_400_on_every_try(airflow, dataset, bq):
    run = airflow.trigger("plain_dlt", {"dataset": dataset})

    assert ended(run, "second_load") == ("failed", 4)
    assert sum(THE_400 in (request.error or "") for request in bq.requests()) == 4


def test_heal_root_key(airflow, dataset, select):
    run = airflow.trigger("heal_root_key", {"dataset": dataset})

    assert ended(run, "second_load") == ("success", 1), run.log
    assert select(LINEAGE) == HEALED


def test_heal_with_approval(airflow, dataset, select):
    run = airflow.trigger("heal_with_approval", {"dataset": dataset})
    run = airflow.answer(run, "second_load", run.tasks["second_load"].request["options"][0])

    assert ended(run, "second_load") == ("success", 1), run.log
    assert select(LINEAGE) == HEALED


def test_relax_column(airflow, dataset, select):
    run = airflow.trigger("relax_column", {"dataset": dataset})

    assert ended(run, "second_load") == ("success", 1), run.log
    assert select("SELECT id, email FROM {0}.customers ORDER BY id") == [(1, "ann@example.com"), (2, None)]
    (change,) = run.tasks["second_load"].report["heals"][0]["changes"]
    assert (change["column"], change["before"], change["after"]) == ("email", "STRING REQUIRED", "STRING NULLABLE")


def test_a_refusal_fails_on_try_1_and_its_package_can_be_set_aside_or_remedied(airflow, dataset, select, bq):
    run = airflow.trigger("refuse_new_key", {"dataset": dataset})

    assert ended(run, "second_load") == ("failed", 1), run.log
    report = run.tasks["second_load"].xcom["dlt_heal"]
    (refusal,) = report["refusals"]
    assert (report["outcome"], refusal["column"], alterations(bq)) == ("refused", "region", [])
    assert f"What to do:\n  1. {refusal['remedies'][0]['summary']}" in run.log
    assert "t=orders" in report["links"]["table"]

    assert ended(airflow.trigger("refuse_new_key", {"dataset": dataset}), "first_load") == ("failed", 1)
    run = airflow.trigger("refuse_new_key", {"dataset": dataset, "dlt_pending": "set_aside"})
    assert ended(run, "first_load") == ("success", 1), run.log
    assert select("SELECT id FROM {0}.orders") == [(1,)]

    fill = {"name": "fill", "column": "orders.region", "value": "eu"}
    run = airflow.trigger("refuse_new_key", {"dataset": dataset, "dlt_remedy": fill})
    assert (run.state, select("SELECT id, region FROM {0}.orders")) == ("success", [(1, "eu")]), run.log


def test_one_table_is_held_back_and_one_row_is_quarantined(airflow, dataset, select):
    run = airflow.trigger("bad_rows", {"dataset": dataset})

    assert ended(run, "second_load") == ("failed", 1), run.log
    assert select("SELECT id FROM {0}.orders ORDER BY id") == [(10,), (20,)]
    assert select("SELECT id FROM {0}.visits") == [(1,)]
    assert select("SELECT table_name, reason_code FROM {0}._dlt_rejected_rows") == [("orders", "bad_value")]


def test_mapped_shops_make_the_downstream_dag_due(airflow, select):
    assert "after_stock" not in airflow.call("dags_due_on_assets")

    run = airflow.trigger("mapped_shops")

    assert run.state == "success", run.log
    assert select("SELECT shop FROM shops.stock ORDER BY shop") == [("harbour",), ("north",)]
    assert "after_stock" in airflow.call("dags_due_on_assets")
    assert airflow.trigger("after_stock").state == "success"
    assert airflow.call("scheduler_sees", "mapped_shops", "max_active_tis_per_dag") == {"stock": 1}
