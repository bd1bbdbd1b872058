import pytest

from airflow_dlt_lineage import HealPolicy, UnhealableError
from airflow_dlt_lineage.loading.api import run_load
from airflow_dlt_lineage.model.attempt import Attempt
from tests.support.shop import TABLES, orders, shop
from tests.support.sites import only


def test_heals_and_refusals_are_recorded_with_who_and_what(site):
    run_id = "it's 100% `odd`\n'); DROP TABLE x; --"
    attempt = Attempt(dag_id="shop", task_id="load", run_id=run_id, try_number=2)
    site.plain(shop(orders([1], depth=2)))
    data = shop(orders([2], depth=2), "delete-insert")
    run = run_load(site.pipeline(), lambda: data, policy=HealPolicy(preflight=False), attempt=attempt)
    with pytest.raises(UnhealableError):
        site.heal(shop(orders([2], depth=2), "upsert"))

    items, parts, refusal = site.history()

    assert {
        name: parts[name]
        for name in parts
        if name not in ("event_id", "recorded_at", "error", "statements", "bytes_billed", "detail")
    } == {
        "format_version": 1,
        "dag_id": "shop",
        "task_id": "load",
        "run_id": run_id,
        "map_index": -1,
        "try_number": 2,
        "pipeline_name": "shop",
        "load_id": run.load_ids[0],
        "table_name": f"{site.dataset}.{TABLES[2]}",
        "column_name": "_dlt_root_id",
        "rows_backfilled": 4,
        "orphans": 0,
        "outcome": "healed",
    }
    assert parts["error"] == run.heals[0].trigger
    assert "UPDATE" in parts["statements"]
    assert (parts["bytes_billed"] > 0) == site.is_bigquery
    assert items["event_id"] == parts["event_id"]
    assert (refusal["outcome"], refusal["table_name"]) == ("refused", f"{site.dataset}.orders")


@only("bigquery")
def test_a_record_that_meets_a_rate_limit_is_written_again(site, bq):
    site.plain(shop(orders([1], depth=1)))
    bq.fail(
        "load",
        "_dlt_schema_heals",
        status=403,
        reason="rateLimitExceeded",
        message="Exceeded rate limits: too many table update operations for this table",
    )
    site.heal(shop(orders([2], depth=1), "delete-insert"))
    assert [row["outcome"] for row in site.history()] == ["healed"]


@only("duckdb")
def test_the_first_releases_words_still_mark_a_table_as_shared(site):
    site.plain(shop(orders([1], depth=1)))
    site.heal(shop(orders([2], depth=1), "delete-insert"))
    site.sql("UPDATE {_dlt_schema_heals} SET detail = 'x. It is searched for NULL root keys before every merge.'")
    site.sql("UPDATE {orders__items} SET _dlt_root_id = NULL")
    assert site.heal(shop(orders([1], "b", 1), "delete-insert")).heals[0].rows_backfilled == 4
