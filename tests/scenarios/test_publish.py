"""Readers see all of a load or none of it, and a job or a transaction whose answer is lost is not done twice."""

import re

import dlt
import pyarrow as pa
import pytest
from dlt.destinations.adapters import bigquery_adapter
from dlt.pipeline.exceptions import PipelineStepFailed

from airflow_dlt_lineage import run_with_heal
from tests.scenarios.test_retries import counting, ids, never
from tests.support.faults import NESTED, ROOT, connection_breaks, load_fails_at, publish_fails
from tests.support.shop import TABLES, orders, shop
from tests.support.sites import only

TWO = TABLES[:2]


def batch(write, *ids):
    keyless = write == "keyless"
    return shop(orders(ids, depth=1), "delete-insert" if keyless else write, primary_key=None if keyless else "id")


def matching(pattern, names):
    return len([name for name in names if re.search(pattern, name)])


@pytest.mark.parametrize(
    ("write", "at"),
    [("append", ROOT), ("append", NESTED), ("replace", NESTED), ("keyless", ROOT)],
)
def test_a_job_whose_answer_was_lost_is_not_done_twice(site, write, at):
    site.plain(batch(write, 1))
    with connection_breaks(at, after_the_work=True):
        site.heal(batch(write, 2, 3))
    assert site.rows(*TWO) == site.twin().plain(batch(write, 1), batch(write, 2, 3)).rows(*TWO)


@only("postgres")
def test_a_table_is_not_swapped_twice_for_its_staging_copy(site, monkeypatch):
    monkeypatch.setenv("DESTINATION__REPLACE_STRATEGY", "staging-optimized")
    site.plain(batch("replace", 1))
    with publish_fails("after"):
        site.heal(batch("replace", 2, 3))
    site.heal(None)
    assert site.counts(*TWO) == [2, 4]


@pytest.mark.parametrize("after_the_work", [True, False], ids=["written", "not-written"])
def test_rows_with_no_ids_arrive_once(site, tmp_path, after_the_work):
    def table():
        return dlt.resource([pa.table({"id": [1, 2]})], name="orders")

    site.plain(table())
    with connection_breaks(ROOT, after_the_work=after_the_work):
        site.heal(table(), package_store=tmp_path / "store")
    assert site.counts("orders") == [4]


@only("bigquery")
def test_a_keyless_merge_that_fails_halfway_does_not_insert_its_roots_again(site, bq):
    site.plain(batch("keyless", 1))
    site.sql("DELETE FROM {orders__items} WHERE TRUE")
    site.sql("DROP TABLE {orders__items}")
    site.sql(
        "CREATE TABLE {orders__items} (label STRING, note STRING NOT NULL, _dlt_root_id STRING NOT NULL, "
        "_dlt_parent_id STRING NOT NULL, _dlt_list_idx INT64 NOT NULL, _dlt_id STRING NOT NULL)"
    )
    run = site.heal(batch("keyless", 2, 3))
    assert (len(run.heals), site.counts(*TWO)) == (1, [3, 4])


@only("duckdb")
@pytest.mark.parametrize(("setting", "tries"), [(None, 5), ("2", 2)])
def test_a_job_is_tried_as_often_as_dlt_is_told_to(site, monkeypatch, setting, tries):
    if setting:
        monkeypatch.setenv("LOAD__RAISE_ON_MAX_RETRIES", setting)
    with connection_breaks(NESTED, after_the_work=False, times=9) as started, pytest.raises(PipelineStepFailed):
        site.heal(batch("append", 1))
    assert matching(NESTED, started) == tries


@pytest.mark.parametrize(
    "write", ["append", "replace", "delete-insert", "upsert", "scd2", "drop_resources", "drop_data"]
)
def test_a_publish_that_fails_changes_nothing_and_any_worker_finishes_it(site, write):
    options = {"refresh": write} if write.startswith("drop") else {}
    write = "append" if options else write
    before, stages = site.plain(batch(write, 1, 2)).rows(*TWO), site.stages() if not site.is_bigquery else set()

    with publish_fails("inside"):
        site.heal(batch(write, 2, 3), run_id="monday", **options)
    assert (site.rows(*TWO), site.counts("_dlt_loads")) == (before, [1])
    assert site.stages() > stages
    site.heal(shop(never), worker="second", run_id="monday", **options)
    site.heal(shop(never), run_id="monday", **options)

    twin = site.twin().plain(batch(write, 1, 2)).plain(batch(write, 2, 3), **options)
    assert (site.rows(*TWO), site.stages()) == (twin.rows(*TWO), stages)


def test_a_publish_whose_answer_was_lost_is_not_done_twice(site):
    site.heal(counting(1))
    with publish_fails("after"):
        site.heal(counting(2), run_id="monday")
    site.heal(shop(never), run_id="monday")
    site.heal(counting(3), run_id="tuesday")
    assert (ids(site), site.counts("_dlt_loads")) == ([1, 2, 3], [3])


@pytest.mark.parametrize("write", ["append", "replace"])
def test_a_stage_that_fails_half_way_shows_no_row(site, write):
    before = site.plain(batch(write, 1)).rows(*TWO)
    with load_fails_at(NESTED):
        site.heal(batch(write, 2))
    assert site.rows(*TWO) == before


def test_plain_dlt_goes_on_after_a_heal(site):
    site.plain(batch("delete-insert", 1), write_disposition="append")
    site.heal(batch("delete-insert", 1, 2))
    site.plain(batch("delete-insert", 2, 3))
    assert (ids(site), site.counts(TWO[1])) == ([1, 2, 3], [6])


@only("duckdb")
def test_a_refresh_that_was_given_up_deletes_nothing_later(site):
    site.heal(counting(2))
    with publish_fails():
        site.heal(counting(2), refresh="drop_resources")
    run_with_heal(site.pipeline("other", "other"), batch("append", 9))
    site.heal(counting(3), on_pending="set_aside")
    assert ids(site) == [1, 2, 3, 9]


@only("bigquery")
@pytest.mark.parametrize(("kind", "match"), [("load", r"_orders$"), ("query", "BEGIN TRANSACTION")])
def test_a_lost_answer_from_bigquery_doubles_nothing(site, bq, kind, match):
    site.heal(batch("append", 1))
    bq.fail(kind, match, answer_lost=True)
    site.heal(batch("append", 2), run_id="monday")
    assert (ids(site), site.counts("_dlt_loads")) == ([1, 2], [2])


@only("bigquery")
@pytest.mark.parametrize("hints", [{"insert_api": "streaming"}, {"autodetect_schema": True}], ids=str)
def test_streamed_and_autodetected_rows_are_staged_too(site, bq, hints):
    def data(**row):
        return bigquery_adapter(dlt.resource([row], name="orders"), **hints)

    site.heal(data(id=1))
    with publish_fails("inside"):
        site.heal(data(id=2, note="new"))
    assert ids(site) == [1]
    site.heal(None, worker="second")

    assert sorted((row["id"], row["note"]) for row in site.table("orders")) == [(1, None), (2, "new")]
    assert not [request for request in bq.requests() if request.kind == "stream"]


@only("bigquery")
def test_tables_beyond_one_transaction_stay_with_their_nested_ones(site, bq, monkeypatch):
    from dataclasses import replace

    from airflow_dlt_lineage.runs.records import Records
    from airflow_dlt_lineage.warehouses.bigquery.warehouse import BigQuery

    names, original, sent = ["a", "b", "c"], Records.commit, []
    monkeypatch.setattr(BigQuery, "abilities", replace(BigQuery.abilities, max_transaction_tables=8))

    def second_fails(*args, **options):
        sent.append(args)
        if len(sent) == 2:
            raise ConnectionResetError(104, "Connection reset by peer")
        return original(*args, **options)

    monkeypatch.setattr(Records, "commit", second_fails)
    with pytest.raises(PipelineStepFailed):
        site.heal([dlt.resource([{"id": 1, "items": [1]}], name=name) for name in names], run_id="monday")
    tables = [table for name in names for table in (name, f"{name}__items")]
    assert site.counts(*tables, "_dlt_loads") == [1, 1, 0, 0, 0, 0, 0]
    site.heal(None, worker="second")

    assert site.counts(*tables, "_dlt_loads") == [1] * 7


@only("bigquery")
def test_a_staging_bucket_is_left_empty(site, bq, monkeypatch):
    from gcsfs import GCSFileSystem
    from google.oauth2.credentials import Credentials

    for name, value in bq.environ().items():
        monkeypatch.setenv(name, value)
    with publish_fails():
        site.heal(batch("append", 1), staging=bq.staging(f"gs://{site.dataset}"))
    site.heal(batch("append", 2), staging=bq.staging(f"gs://{site.dataset}"))
    left = GCSFileSystem(token=Credentials("stand-in"), endpoint_url=bq.url, skip_instance_cache=True).find(
        site.dataset
    )
    assert (ids(site), left) == ([1, 2], [])


@only("postgres")
def test_a_stage_is_hidden_from_those_whom_default_grants_would_let_in(site):
    role = f"reader_{site.dataset}"
    site.plain(batch("append", 1))
    stages = site.stages()
    site.sql(f"CREATE ROLE {role}; ALTER DEFAULT PRIVILEGES GRANT USAGE ON SCHEMAS TO {role}")
    site.sql(f"ALTER DEFAULT PRIVILEGES GRANT SELECT ON TABLES TO {role}")
    try:
        with publish_fails():
            site.heal(batch("append", 2))
        [stage] = site.stages() - stages
        assert site.sql(f"SELECT id FROM {stage}.orders") == [(2,)]
        assert site.sql(f"SET ROLE {role}; SELECT id FROM {stage}.orders") == []
    finally:
        site.sql(f"DROP OWNED BY {role}")
