"""The difference between a table's fields and those that a job brings, at every depth."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from enum import Enum, auto

from airflow_dlt_lineage.planning.jobs.fields import (
    REPEATED,
    REQUIRED,
    Field,
    Fields,
    by_name,
    children,
    mode_of,
    type_of,
)


class Drift(Enum):
    TYPE = auto()
    REPETITION = auto()
    NEW = auto()
    ABSENT = auto()
    #: REQUIRED in the table, NULLABLE in the job.
    LOOSER = auto()
    #: NULLABLE in the table, REQUIRED in the job.
    STRICTER = auto()


@dataclass(frozen=True)
class Difference:
    drift: Drift
    #: In the table's spelling, as far as the table has it.
    path: str
    #: Empty for a new field.
    had: Field
    #: Empty for an absent field.
    brought: Field


def differences(
    table: Fields, job: Fields, coercions: Collection[tuple[str, str]] = (), prefix: str = ""
) -> Iterator[Difference]:
    """``coercions`` are the pairs of the job's type and the table's that do not count as different."""
    had_by_name, brought_by_name = by_name(table), by_name(job)
    for name, had in had_by_name.items():
        path, brought = prefix + had["name"], brought_by_name.get(name)
        if brought is None:
            yield Difference(Drift.ABSENT, path, had, {})
            continue
        modes, types = (mode_of(brought), mode_of(had)), (type_of(brought), type_of(had))
        if modes.count(REPEATED) == 1:
            yield Difference(Drift.REPETITION, path, had, brought)
        elif types[0] != types[1] and types not in coercions:
            yield Difference(Drift.TYPE, path, had, brought)
        else:
            if modes[0] != modes[1]:
                yield Difference(Drift.STRICTER if modes[0] == REQUIRED else Drift.LOOSER, path, had, brought)
            yield from differences(children(had), children(brought), coercions, f"{path}.")
    for name, brought in brought_by_name.items():
        if name not in had_by_name:
            yield Difference(Drift.NEW, prefix + brought["name"], {}, brought)
