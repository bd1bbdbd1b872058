from decimal import Decimal

from tests.provider.helpers import ended


def test_move_types_and_names(airflow, dataset, select):
    run = airflow.trigger("move_types_and_names", {"dataset": dataset})

    assert ended(run, "second_load") == ("success", 1), run.log
    assert select("SELECT region, email, price FROM {0}.orders ORDER BY region") == [
        ("eu", "ann@example.com", Decimal("1.25")),
        ("us", "bo@example.com", Decimal("3.1234")),
    ]
    kinds = {change["kind"] for change in run.tasks["second_load"].report["heals"][0]["changes"]}
    assert kinds == {"widen", "add_column", "rename", "fill"}
