"""Looks into what ``pipeline.run`` takes, without reading from it."""

from collections.abc import Iterator
from typing import Any

from dlt.extract import DltResource, DltSource


def resources_in(data: Any) -> list[DltResource]:
    """The selected ones. Plain rows have none."""
    if isinstance(data, DltSource):
        return list(data.selected_resources.values())
    if isinstance(data, list | tuple):
        return [found for part in data if isinstance(part, DltSource | DltResource) for found in resources_in(part)]
    return [data] if isinstance(data, DltResource) else []


def iterators_in(data: Any) -> list[Any]:
    """The parts that can be read only once."""
    parts: list[Any] = []
    for resource in resources_in(data):
        pipe = resource._pipe
        while pipe.parent is not None:
            pipe = pipe.parent
        parts += [] if pipe.is_empty else [pipe.gen]
    return [part for part in parts or [data] if isinstance(part, Iterator)]
