"""Splits a source into parts that can be loaded apart."""

from collections.abc import Sequence
from typing import Any

from dlt.common.normalizers.naming.snake_case import NamingConvention
from dlt.extract import DltSource


def is_source(data: Any) -> bool:
    return isinstance(data, DltSource)


def selected_resources(source: Any) -> list[str]:
    return list(source.selected_resources)


def components(source: Any) -> list[list[str]]:
    """The selected resources, grouped so that each one is extracted once."""
    return [selected_resources(part) for part in source.decompose("scc")]


def is_incremental(source: Any, resources: Sequence[str]) -> bool:
    """Whether any of the resources, or one that feeds them, keeps a cursor."""
    return any(resource.incremental for resource in source.with_resources(*resources).resources.extracted)


def pipeline_name_for(task_name: str) -> str:
    return NamingConvention().normalize_identifier(task_name)
