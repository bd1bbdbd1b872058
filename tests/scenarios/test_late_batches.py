"""A batch that comes late or was given up, and what later runs and its own retry make of its tables."""

import dlt
import pytest

from airflow_dlt_lineage import UnhealableError
from tests.scenarios.test_retries import TWO, counting, ids
from tests.support.faults import NESTED, load_fails_at
from tests.support.shop import orders, shop
from tests.support.sites import only


def rows(write, *numbers, **values):
    columns = {"gone": {"hard_delete": True, "data_type": "bool"}} if values else {}
    data = [{"id": number, **values} for number in numbers]
    resource = dlt.resource(data, name="orders", write_disposition=write, primary_key="id", columns=columns)
    return dlt.source(lambda: resource, name="shop")()


@only("duckdb", "bigquery")
def test_a_replace_that_a_merge_has_passed_is_extracted_again(site):
    with load_fails_at("^orders"):
        site.heal(rows("replace", 1, 2, 3), run_id="monday")
    site.heal(rows("merge", 4), worker="second")

    site.heal(rows("replace", 1, 2, 3, 4), run_id="monday")

    assert ids(site) == [1, 2, 3, 4]


@only("duckdb")
@pytest.mark.parametrize(
    ("later", "left"),
    [(lambda: rows("merge", 1, gone=True), [2]), (lambda: rows("replace", 2), [2]), (lambda: rows("replace"), [])],
    ids=["hard delete", "replace", "replace with nothing"],
)
def test_a_row_that_a_later_load_removed_does_not_come_back(site, later, left):
    site.heal(rows("merge", 2))
    with load_fails_at("^orders"):
        site.heal(rows("merge", 1, 2), run_id="monday")
    site.heal(later(), worker="second")

    if "gone" in site.columns("orders"):
        with pytest.raises(UnhealableError, match="could bring them back"):
            site.heal(rows("merge", *left), run_id="monday")
        site.heal(None, on_pending="set_aside")
    site.heal(rows("merge", *left), run_id="monday")

    assert ids(site) == left


@only("duckdb")
@pytest.mark.parametrize("at", [r"^orders\.", NESTED])
@pytest.mark.parametrize("then", [{"on_pending": "set_aside"}, {"worker": "second"}], ids=["set aside", "given up"])
def test_an_abandoned_replace_moves_neither_rows_nor_cursor(site, at, then):
    site.heal(counting(2))
    with load_fails_at(at):
        site.heal(counting(3), write_disposition="replace", run_id="monday")

    site.heal(counting(4), **then)
    site.heal(counting(5), worker="third")

    assert (ids(site), site.counts(TWO[1])) == ([1, 2, 3, 4, 5], [10])


@only("duckdb")
def test_an_abandoned_replace_costs_no_rows_that_it_had_not_removed(site, monkeypatch):
    monkeypatch.setenv("DESTINATION__REPLACE_STRATEGY", "insert-from-staging")
    site.heal(rows("append", 1))
    with load_fails_at("^orders"):
        site.heal(rows("replace", 2))

    site.heal(rows("append", 3), on_pending="set_aside")

    assert ids(site) == [1, 3]


@only("duckdb")
def test_a_replace_that_was_made_up_for_empties_nothing_later(site):
    with load_fails_at("^orders"):
        site.heal(rows("replace", 1), run_id="monday")
    site.heal(rows("replace", 1), run_id="monday", worker="second")

    site.heal(rows("append", 2), worker="second")

    assert ids(site) == [1, 2]


@only("duckdb")
def test_a_replace_that_was_given_up_and_then_finished_empties_nothing_later(site):
    with load_fails_at("^orders"):
        site.heal(rows("replace", 1), run_id="monday")
    with load_fails_at("^orders"):
        site.heal(dlt.source(lambda: dlt.resource([{"id": 1}], name="orders_2"), name="other")(), worker="second")
    site.heal(rows("replace", 1), run_id="monday")

    site.heal(rows("append", 2))

    assert ids(site) == [1, 2]


@only("duckdb")
def test_a_worker_forgets_the_nested_table_that_a_refresh_elsewhere_dropped(site):
    site.heal(shop(orders([1], depth=1), "delete-insert"))
    site.heal(shop(orders([2], depth=2), "delete-insert"), worker="second")
    site.heal(shop(orders([3], depth=1), "delete-insert"), refresh="drop_resources")

    site.heal(shop(orders([4], depth=1), "delete-insert"), worker="second")

    assert (ids(site), site.counts("orders__items")) == ([3, 4], [4])


@only("duckdb")
def test_a_worker_learns_of_the_nested_table_that_came_back_after_its_refresh(site):
    site.heal(shop(orders([1], depth=2), "delete-insert"))
    site.heal(shop(orders([2], depth=1), "delete-insert"), refresh="drop_resources")
    site.heal(shop(orders([3], depth=2), "delete-insert"), worker="second")

    site.heal(shop(orders([3], depth=1), "delete-insert"))

    assert (ids(site), site.counts("orders__items__parts")) == ([2, 3], [0])
