from dataclasses import replace

from tests.support.shop import TABLES, orders, shop
from tests.support.sites import only


@only("bigquery")
def test_loads_heal_retry_and_refuse(site, bq, on_airflow, tmp_path):
    bq.fail("load", r"_flaky\w*\.\w+_orders__items$", message="Exceeded rate limits: too many table update operations")

    conf = {"dlt_remedy": {"name": "fill", "column": f"{site.dataset}_keys.orders.region", "value": "eu"}}

    ended, log = on_airflow.run("loads", dataset=site.dataset, store=str(tmp_path / "store"), conf=conf)

    assert ended == [
        *([["asks", "failed", 1]] if on_airflow.version < (3, 3) else []),
        ["crashed", "success", 2],
        ["first", "success", 1],
        ["group.shop_events", "success", 1],
        ["group.shop_orders", "success", 1],
        ["healed", "success", 1],
        ["mapped", "success", 1],
        ["mapped", "success", 1],
        ["new_key", "success", 1],
        ["old_key", "success", 1],
        ["refused", "failed", 1],
        ["transient", "success", 2],
    ], log
    assert on_airflow.version >= (3, 3) or "needs Airflow 3.3 or newer" in log
    keyed = replace(site, dataset=f"{site.dataset}_keys").table("orders")
    assert sorted((row["id"], row["region"]) for row in keyed) == [(1, "eu"), (2, "us")]
    loaded = {name: replace(site, dataset=f"{site.dataset}_{name}") for name in ("shop", "flaky", "crashed", "mapped")}
    batches = [([1, 2], "append"), ([2, 3], "delete-insert")]
    twin = site.twin().plain(*(shop(orders(ids, write, 2), write, True) for ids, write in batches))
    assert loaded.pop("shop").rows(*TABLES[:3]) == twin.rows(*TABLES[:3])
    assert [dataset.counts(*TABLES[:3]) for dataset in loaded.values()] == [[1, 2, 4], [1, 2, 4], [2, 4, 8]]
