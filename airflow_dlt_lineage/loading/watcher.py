"""Calls us back from inside dlt's load step, through its progress collector."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from dlt import Pipeline
from dlt.common.runtime.collector import Collector

from airflow_dlt_lineage.healing.healer import is_interrupt


class Watcher(Collector):
    """Passes everything on to the user's collector. Every call comes from the thread that starts dlt's jobs."""

    def __init__(
        self,
        inner: Collector,
        on_package: Callable[[str], None],
        on_job: Callable[[], None],
        on_interrupt: Callable[[], None],
    ) -> None:
        self._inner = inner
        self._on_package = on_package
        self._on_job = on_job
        self._on_interrupt = on_interrupt

    @contextmanager
    def watching(self, pipeline: Pipeline) -> Iterator[None]:
        pipeline.collector = self
        try:
            yield
        finally:
            pipeline.collector = self._inner

    def _start(self, step: str) -> None:
        self._on_package(step.rpartition(" ")[2])
        self._inner(step).__enter__()

    def update(self, name: str, *args: Any, **kwargs: Any) -> None:
        self._inner.update(name, *args, **kwargs)
        if name == "Jobs" and not args and not kwargs:  # a job has ended, and its follow-ups have not started
            self._on_job()

    def __exit__(self, exc_type: Any, exc_val: BaseException, exc_tb: Any) -> None:
        # dlt waits for its running jobs right after this.
        if exc_val is not None and is_interrupt(exc_val):
            self._on_interrupt()
        self._stop()

    def _stop(self) -> None:
        self._inner.__exit__(None, None, None)  # type: ignore[arg-type]

    def on_start_trace(self, *args: Any) -> None:
        self._inner.on_start_trace(*args)

    def on_start_trace_step(self, *args: Any) -> None:
        self._inner.on_start_trace_step(*args)

    def on_end_trace_step(self, *args: Any) -> None:
        self._inner.on_end_trace_step(*args)

    def on_end_trace(self, *args: Any) -> None:
        self._inner.on_end_trace(*args)
