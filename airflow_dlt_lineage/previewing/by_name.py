"""Previews for a caller that has names, and no pipeline object."""

import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pkgutil import resolve_name
from typing import Any

import dlt
from dlt import Pipeline
from dlt.extract import DltResource, DltSource

from airflow_dlt_lineage.errors import SetupError
from airflow_dlt_lineage.loading.setup.destinations import as_destination, with_settings
from airflow_dlt_lineage.model.policy import HealPolicy
from airflow_dlt_lineage.model.preview import Preview
from airflow_dlt_lineage.offline.connect import named_destination, setting_up
from airflow_dlt_lineage.previewing.api import preview_load


@contextmanager
def bare_pipeline(name: str, dataset_name: str, settings: Mapping[str, Any]) -> Iterator[Pipeline]:
    """As on a worker that has never run it. dlt writes its own name into a destination, so it gets a copy."""
    with tempfile.TemporaryDirectory(prefix="dlt-preview-") as scratch:
        with setting_up("The pipeline cannot be set up"):
            own: dict[str, Any] = {**settings, "destination": with_settings(as_destination(settings["destination"]))}
            pipeline = dlt.pipeline(name, scratch, dataset_name=dataset_name, **own)
        try:
            yield pipeline
        finally:
            if pipeline.is_active:
                pipeline.deactivate()


def preview_named(
    source: str, pipeline_name: str, dataset_name: str, destination: str, policy: HealPolicy, limit: int | None
) -> Preview:
    """``source`` is ``package.module:name`` of data, or of a function that gives it."""
    with setting_up(f"The source {source!r} cannot be imported"):
        found = resolve_name(source)

    def make_data() -> Any:
        data = found
        if callable(found) and not isinstance(found, DltResource | DltSource):
            try:
                data = found()
            except TypeError as error:
                if error.__traceback__ and error.__traceback__.tb_next:  # raised inside it, so it may quote a row
                    raise
                raise SetupError(f"{source} is called with no arguments: {error}") from None
        if data is None:
            raise SetupError(f"{source} gives None. Return a dlt source, a resource or rows from it.")
        return data

    with bare_pipeline(pipeline_name, dataset_name, {"destination": named_destination(destination)}) as pipeline:
        return preview_load(pipeline, make_data, policy, limit, {})
