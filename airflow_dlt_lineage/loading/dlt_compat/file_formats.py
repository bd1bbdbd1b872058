"""Changes which file format dlt's normalize step chooses."""

from collections.abc import Callable, Collection, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from typing import Any

from dlt import Pipeline
from dlt.common.destination import DestinationCapabilitiesContext


def preferring(pipeline: Pipeline, file_format: str) -> AbstractContextManager[None]:
    """Inside, tables for which no file format is named are normalized to this one."""
    return _with_capabilities(pipeline, lambda found: setattr(found, "preferred_loader_file_format", file_format))


def without_parquet(pipeline: Pipeline, roots: Collection[str]) -> AbstractContextManager[None]:
    """Inside, these root tables and their nested tables get another format, even if they name Parquet."""

    def change(found: Any) -> None:
        found.loader_file_format_selector = partial(_select, found.loader_file_format_selector, roots)

    return _with_capabilities(pipeline, change)


def _select(usual: Any, roots: Collection[str], preferred: Any, supported: Any, *, table_schema: Any) -> Any:
    """At the top level, since dlt may send it to another process."""
    if usual:
        preferred, supported = usual(preferred, supported, table_schema=table_schema)
    if table_schema["name"] in roots and (others := [name for name in supported if name not in ("parquet", "model")]):
        return preferred if preferred in others else others[0], others
    return preferred, supported


@contextmanager
def _with_capabilities(pipeline: Pipeline, change: Callable[[DestinationCapabilitiesContext], None]) -> Iterator[None]:
    original = pipeline._get_destination_capabilities

    def capabilities() -> DestinationCapabilitiesContext:
        change(found := original())
        return found

    vars(pipeline)["_get_destination_capabilities"] = capabilities
    try:
        yield
    finally:
        del vars(pipeline)["_get_destination_capabilities"]
