"""Credentials that cannot be used on loopback. No client is opened: we check what dlt would hand to one."""

import dlt
import pytest
from google.auth import compute_engine, impersonated_credentials
from google.oauth2.credentials import Credentials

from airflow_dlt_lineage.loading.setup.credentials import dlt_credentials

EMAIL = "loader@shop.example"


@pytest.mark.parametrize(
    "make",
    [
        lambda: impersonated_credentials.Credentials(Credentials("token"), EMAIL, target_scopes=["scope"]),
        lambda: compute_engine.Credentials(EMAIL, universe_domain="googleapis.com"),
    ],
    ids=["impersonated", "metadata-server"],
)
def test_the_warehouse_and_its_bucket_get_the_same_identity(make, tmp_path):
    native = make()
    credentials = dlt_credentials(native, "my-project")
    pipeline = dlt.pipeline(
        "adapter",
        pipelines_dir=str(tmp_path),
        destination=dlt.destinations.bigquery(credentials=credentials),
        staging=dlt.destinations.filesystem("gs://bucket", credentials=credentials),
    )

    config = pipeline.destination_client().config

    assert config.credentials.to_native_credentials() is native
    assert config.staging_config.credentials.to_gcs_credentials() == {"project": "my-project", "token": native}
