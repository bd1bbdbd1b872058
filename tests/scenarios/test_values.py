"""Conversions and renames whose rows, or whose advice, depend on what the load brings."""

from decimal import Decimal as D

from airflow_dlt_lineage import HealPolicy
from tests.support.orders import orders, refused, remedy, typed, values
from tests.support.sites import only

pytestmark = only("duckdb")


def test_a_double_key_that_becomes_a_decimal_finds_its_row(site):
    site.plain(orders([{"id": 1, "v": 4000123456789.0}], key="v"))
    site.heal(orders([{"id": 2, "v": D(4000123456789)}], typed("decimal"), "v"), HealPolicy(convert_columns=["v"]))
    assert values(site, "v") == [(2, D(4000123456789))]


def test_a_name_that_still_arrives_is_no_link_of_a_chain(site):
    site.plain(orders([{"id": 1, "a": "x"}]), orders([{"id": 2, "b": "y"}]))
    error = refused(site, orders([{"id": 3, "b": "z", "c": "z"}]), HealPolicy(rename_columns={"a": "b", "b": "c"}))
    site.heal(None, HealPolicy(**remedy(error, "rename").policy))
    assert values(site, "c") == [(1, "x"), (2, "y"), (3, "z")]


def test_a_key_that_arrives_as_another_type_is_told_so(site):
    site.plain(orders([{"id": 1}]))
    error = refused(site, orders([{"id": "A7"}]))
    assert ("id__v_text" in error.refusals[0].cause, "convert_columns" in error.remedies[-1].summary) == (True, True)
    policy = HealPolicy(convert_columns=["orders.id"])
    site.heal(orders([{"id": "A7"}], typed("text", name="id")), policy, on_pending="set_aside")
    assert values(site) == [("1",), ("A7",)]


def test_advice_to_declare_another_type_comes_with_setting_the_load_aside(site):
    site.plain(orders([{"id": 1, "v": 1}], typed("bigint", 16)))
    for value, policy in (("n/a", HealPolicy(fail_on=["variant_column"])), (99999, HealPolicy())):
        error = refused(site, orders([{"id": 2, "v": value}], typed("bigint", 16)), policy, on_pending="set_aside")
        assert [way.name for way in error.remedies if "declare a type" in way.summary] == ["set_aside"]
    site.heal(orders([{"id": 2, "v": 99999}], typed("bigint", 64)), on_pending="set_aside")
    assert values(site, "v") == [(1, 1), (2, 99999)]
