import pytest

from tests.support.shop import shop
from tests.support.sites import only


@only("bigquery")
def test_the_page_shows_what_is_blocked_and_an_approvers_choice_loads_it(site, on_airflow):
    if on_airflow.version < (3, 2):
        pytest.skip("this Airflow has no page")
    sites = [site.twin().plain(shop([{"id": 1}], "delete-insert")) for _ in range(3)]

    found, log = on_airflow.run("page", action="page", datasets=[each.dataset for each in sites])

    assert (found["before"], found["timeline"]) == (["blocked"] * 3, ["refused"] * 3), log
    if on_airflow.version >= (3, 3):
        assert found["after"] == ["blocked", "healthy", "healthy"], log
        assert all("Settled." in tab and "Schema fixed" in tab for tab in found["tabs"])
        rows = [sorted((row["id"], row.get("region")) for row in each.table("orders")) for each in sites]
        assert rows == [[(1, "eu"), (2, "us")], [(1, None)], [(1, "eu"), (2, "us")]]
