"""A dataset outside the US, and a destination that does not say where it is."""

import pytest
from google.cloud import bigquery

from airflow_dlt_lineage.loading.setup.location import adopt_dataset_location
from tests.support.shop import orders, shop
from tests.support.sites import only

pytestmark = only("bigquery")


def create(bq, name, location):
    dataset = bigquery.Dataset(f"{bq.project}.{name}")
    dataset.location = location
    with bq.client() as client:
        client.create_dataset(dataset)


def location_of(pipeline):
    adopt_dataset_location(pipeline)
    return pipeline.destination_client().config.location


def test_a_dataset_in_a_region_is_healed(site, bq):
    create(bq, site.dataset, "europe-west1")
    for name, write in (("first", "append"), ("second", "delete-insert")):
        site.heal(shop(orders([1], name, 1), write), worker=name)

    with bq.client() as client:
        labels = [row["label"] for row in client.list_rows(f"{site.dataset}.orders__items")]
    assert sorted(labels) == ["second1.0", "second1.1"]


def test_the_location_follows_the_dataset(site, bq):
    create(bq, site.dataset, "europe-west1")
    create(bq, f"{site.dataset}_eu", "EU")
    pipeline = site.pipeline()
    shared = pipeline.destination

    assert location_of(pipeline) == "europe-west1"
    assert pipeline.run([{"id": 1}], table_name="t").loads_ids
    pipeline.dataset_name = f"{site.dataset}_eu"
    assert location_of(pipeline) == "EU"
    pipeline.dataset_name = f"{site.dataset}_new"
    assert (location_of(pipeline), shared.config_params.get("location")) == ("US", None)


@pytest.mark.parametrize("variable", [None, "DESTINATION__BIGQUERY__LOCATION", "SHOP__DESTINATION__LOCATION"])
def test_a_location_that_is_set_stands_and_costs_nothing(site, bq, monkeypatch, variable):
    create(bq, site.dataset, "EU")
    pipeline = site.pipeline()
    if variable:
        monkeypatch.setenv(variable, "US")
    else:
        pipeline.destination = bq.destination(location="US")
    bq.reset()

    assert (location_of(pipeline), bq.requests()) == ("US", [])
