"""Gives a BigQuery destination that has no location the one of its dataset. dlt would assume the US."""

from typing import Any

from dlt import Pipeline
from dlt.common.configuration import inject_section
from dlt.common.configuration.specs import ConfigSectionContext

from airflow_dlt_lineage.loading.dlt_compat import internals
from airflow_dlt_lineage.loading.setup.destinations import kind_of, with_settings


class _Found(str):
    """A location that nobody set, so that it is looked up again when the pipeline turns to another dataset."""


def adopt_dataset_location(pipeline: Pipeline) -> None:
    """Costs one free request, and none where a location is set. A dataset that does not exist changes nothing."""
    destination = pipeline.destination
    if destination is None or kind_of(destination) != "bigquery":
        return
    if isinstance(destination.config_params.get("location"), _Found):
        pipeline.destination = destination = with_settings(destination)
        del destination.config_params["location"]
    if _is_set(pipeline):
        return
    from google.api_core.exceptions import Forbidden, NotFound

    with internals.job_client(pipeline) as client:
        sql = client.sql_client
        try:
            name = sql.fully_qualified_dataset_name(quote=False)
            location = sql.native_connection.get_dataset(name, timeout=sql.http_timeout).location
        except (NotFound, Forbidden):
            return
    if location != sql.location:
        pipeline.destination = with_settings(destination, location=_Found(location))


def _is_set(pipeline: Pipeline) -> bool:
    destination: Any = pipeline.destination
    initial = destination.spec()
    initial.dataset_name, initial.location = pipeline.dataset_name, ""
    with inject_section(ConfigSectionContext(pipeline_name=pipeline.pipeline_name)):
        return bool(destination.configuration(initial, accept_partial=True).location)
