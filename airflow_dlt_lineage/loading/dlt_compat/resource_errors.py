"""Lets an extraction go on when one resource raises. dlt would discard the files of all resources.

dlt's loop over the resources runs unchanged, also for those that run in parallel. It only gets an iterator and
extractors that we watch, and no other extraction in the process is affected.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from types import FunctionType, MethodType
from typing import Any

from dlt.common.typing import TDataItems
from dlt.extract import DltResource, DltSource
from dlt.extract.extract import Extract
from dlt.extract.pipe import Pipe
from dlt.extract.pipe_iterator import PipeIterator

_EXTRACTORS = ("ObjectExtractor", "ArrowExtractor", "ModelExtractor")


@dataclass
class ResourceErrors:
    """Resources are named ``source/resource``."""

    #: Says whether to go on after this error.
    goes_on: Callable[[Exception], bool]
    #: With no other source, an error that leaves no resource is raised as dlt raises it.
    has_one_source: bool
    #: For each selected resource that was stopped, the error: its own, or that of one that it is connected to.
    errors: dict[str, Exception] = field(default_factory=dict)
    #: The tables that each resource has sent rows to or, if it was stopped, was about to.
    tables: dict[str, set[str]] = field(default_factory=dict)

    def failed_tables(self, source: str) -> set[str]:
        return {table for key in self.errors if key.startswith(f"{source}/") for table in self.tables[key]}

    def watch(self, step: Extract, source: DltSource) -> None:
        """Call before ``step`` extracts ``source``."""
        original, watch = Extract._extract_single_source, _Watch(self, source)
        names = original.__globals__
        ours = {"PipeIterator": watch.iterator(), **{name: watch.extractor(names[name]) for name in _EXTRACTORS}}
        vars(step)["_extract_single_source"] = MethodType(FunctionType(original.__code__, names | ours), step)


class _Watch:
    def __init__(self, found: ResourceErrors, source: DltSource) -> None:
        self._found, self._source = found, source
        #: For each resource, the one that feeds all that it is connected to.
        self._firsts = {resource.name: _first(resource._pipe) for resource in source.resources.extracted}
        self._stopped: set[str] = set()
        #: The resources that have written to each table through each extractor.
        self._writers: dict[tuple[Any, str], set[str]] = {}

    def stop(self, name: str | None, error: Exception) -> bool:
        """Says whether the other resources go on."""
        found, selected = self._found, self._source.selected_resources
        if (first := self._firsts.get(name or "")) is None or not found.goes_on(error):
            return False
        self._stopped.add(first)
        stopped = [name for name in selected if self.is_stopped(name)]
        for key, table in ((f"{self._source.name}/{name}", selected[name].table_name) for name in stopped):
            found.errors.setdefault(key, error)
            named = [] if callable(table) else [self._source.schema.naming.normalize_tables_path(table)]
            found.tables.setdefault(key, set()).update(named)
        return len(stopped) < len(selected) or not found.has_one_source

    def is_stopped(self, name: str) -> bool:
        return self._firsts.get(name) in self._stopped

    def flush(self) -> None:
        """dlt writes the last rows of all tables at once, and one that cannot be written would discard them all."""
        for (extractor, table), names in self._writers.items():
            _, writer = extractor.item_storage.get_active_writer(extractor.load_id, extractor.schema.name, table)
            if writer is None or writer.closed:
                continue
            try:
                writer._flush_items()
            except Exception as error:
                if isinstance(error, OSError) or not all(self.stop(name, error) for name in sorted(names)):
                    raise
            if any(map(self.is_stopped, names)):  # the table is held back, and its file may be past finishing
                writer.close(skip_flush=True)

    def iterator(self) -> type:
        watch = self

        class Iterator(PipeIterator):
            def __next__(self) -> Any:
                while True:
                    if watch._stopped:
                        self._sources[:] = (
                            source._replace(item=iter(())) if watch.is_stopped(source.pipe.name) else source
                            for source in self._sources
                        )
                    try:
                        item = super().__next__()
                    except StopIteration:
                        watch.flush()
                        raise
                    except Exception as error:
                        if not watch.stop(getattr(error, "pipe_name", None), error):
                            raise
                    else:
                        if not watch.is_stopped(item.pipe.name):
                            return item

        return Iterator

    def extractor(self, base: Any) -> Callable[..., Any]:
        """No subclass, since dlt compares an extractor's class."""

        def make(*args: Any, **options: Any) -> Any:
            extractor = base(*args, **options)
            write_items = extractor.write_items

            def guarded(resource: DltResource, items: TDataItems, meta: Any) -> None:
                try:
                    write_items(resource, items, meta)
                except Exception as error:
                    if isinstance(error, OSError) or not self.stop(resource.name, error):  # a file may be half written
                        raise

            vars(extractor).update(
                write_items=guarded,
                _write_item=self._noting(extractor, extractor._write_item),
                _import_item=self._noting(extractor, extractor._import_item),
            )
            return extractor

        return make

    def _noting(self, extractor: Any, write: Callable[..., None]) -> Callable[..., None]:
        def noted(table_name: str, resource_name: str, *args: Any, **options: Any) -> None:
            self._found.tables.setdefault(f"{self._source.name}/{resource_name}", set()).add(table_name)
            self._writers.setdefault((extractor, table_name), set()).add(resource_name)
            write(table_name, resource_name, *args, **options)

        return noted


def _first(pipe: Pipe) -> str:
    return _first(pipe.parent) if pipe.parent else str(pipe.name)
