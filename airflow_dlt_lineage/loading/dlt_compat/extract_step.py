"""Calls us before each source that ``Pipeline.extract`` has made of its data, and gives each its own cursors."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import dataclass, field
from types import SimpleNamespace
from typing import Any

from dlt import Pipeline, Schema
from dlt.common.configuration.container import Container
from dlt.common.pipeline import StateInjectableContext
from dlt.extract import DltSource
from dlt.pipeline.helpers import prepare_refresh_source

_STATE_NAMES = ("_dlt_pipeline_state", "_dlt_loads", "_dlt_load_id", "pipeline_name", "version_hash")


@dataclass
class SourceBySource:
    """Left to itself, dlt sends the cursors of all sources in one package, which may arrive before or after the others.

    ``prepare`` returns ``None`` to leave a source out. Otherwise it gives nothing, or a refresh's mode followed by
    the resources to refresh.
    """

    pipeline: Pipeline
    prepare: Callable[[DltSource], Sequence[str] | None]
    sources: list[DltSource] = field(default_factory=list)
    state_is_split: bool = True

    @contextmanager
    def hooked(self) -> Iterator[None]:
        pipeline = self.pipeline
        self.state_is_split = bool(pipeline.config.restore_from_destination)
        self._extract, self._bump = pipeline._extract_source, pipeline._bump_version_and_extract_state
        vars(pipeline).update(_extract_source=self._extract_source, _bump_version_and_extract_state=self._extract_state)
        try:
            yield
        finally:
            del vars(pipeline)["_extract_source"], vars(pipeline)["_bump_version_and_extract_state"]

    def _extract_source(self, step: Any, source: DltSource, *args: Any, **options: Any) -> Any:
        if "refresh" not in options:  # dlt's own resource, with the state
            return self._extract(step, source, *args, **options)
        pipeline, name = self.pipeline, source.schema.name
        if self.sources and self.sources[-1].schema.name != name and self._last_schema():
            self._extract_state(Container()[StateInjectableContext].state, True, step)
        if (owed := self.prepare(source)) is None:
            return None
        if owed[:1] == ["drop_sources"]:
            options["refresh"] = "drop_sources"
        elif owed and pipeline.schemas.has_schema(name):
            resources = SimpleNamespace(extracted=[SimpleNamespace(name=resource) for resource in owed[1:]])
            part: Any = SimpleNamespace(schema=pipeline.schemas[name], resources=resources)
            mode: Any = owed[0]
            options["load_package_state_update"] = deepcopy(prepare_refresh_source(pipeline, part, mode))
        load_id = self._extract(step, source, *args, **options)
        self.sources.append(source)
        return load_id

    def _extract_state(self, state: Any, extracts: bool, step: Any = None, **options: Any) -> None:
        if step and not options.get("schema"):
            options["schema"] = self._last_schema()
        self._bump(state, extracts, step, **options)

    def _last_schema(self) -> Schema | None:
        """The schema whose package takes the state now, unless dlt would not find it under that one's names."""
        if not self.sources:
            return None
        last, default = self.sources[-1].schema, self.pipeline.default_schema
        self.state_is_split &= all(
            last.naming.normalize_path(n) == default.naming.normalize_path(n) for n in _STATE_NAMES
        )
        return last if self.state_is_split else None
