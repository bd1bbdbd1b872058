"""Runs the sides of a comparison in turn."""

import gc
import time
import tracemalloc
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import count

#: What one run of one side measured, by name: "seconds", "cpu", "queries"…
Reading = dict[str, float]
#: The readings of one side: for each name, a value a round.
Series = Mapping[str, Sequence[float]]


@dataclass(frozen=True)
class Effort:
    """Scales how long each comparison goes on. With 0 it is one round, which only shows that a benchmark works."""

    factor: float = 1

    def interleave(
        self, sides: Mapping[str, Callable[[], Reading]], seconds: float, least: int = 3
    ) -> dict[str, Series]:
        """Attempts until ``seconds`` have passed. Each runs every side once, and every other runs them in reverse."""
        results: dict[str, dict[str, list[float]]] = {name: defaultdict(list) for name in sides}
        deadline = time.monotonic() + seconds * self.factor
        for number in count(1):
            for name in list(sides)[:: 1 if number % 2 else -1]:
                for key, value in sides[name]().items():
                    results[name][key].append(value)
            if number >= least * self.factor and time.monotonic() >= deadline:
                break
        return {name: dict(series) for name, series in results.items()}


@contextmanager
def stopwatch() -> Iterator[Reading]:
    reading: Reading = {}
    gc.collect()
    start, cpu = time.perf_counter(), time.process_time()
    yield reading
    reading.update(seconds=time.perf_counter() - start, cpu=time.process_time() - cpu)


def peak_memory(action: Callable[[], object]) -> Reading:
    """Python's own. Tracing slows the action, so a run that is timed must not do this."""
    gc.collect()
    tracemalloc.start()
    try:
        action()
        return {"KiB": tracemalloc.get_traced_memory()[1] / 1024}
    finally:
        tracemalloc.stop()


def require(holds: object, what: str) -> None:
    """A side that did other work than it claims has no figure worth printing."""
    if not holds:
        raise RuntimeError(f"The benchmark is void: expected {what}")
