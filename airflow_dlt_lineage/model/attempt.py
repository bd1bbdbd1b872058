"""Who is loading: enough to tell a retry from a later run, and both from a rerun by hand."""

import hashlib
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any, Protocol, TypedDict


class Memory(Protocol):
    """One small JSON value that the scheduler keeps from try to try, on whichever worker."""

    def get(self) -> dict[str, Any] | None: ...

    def set(self, value: dict[str, Any]) -> None: ...


class Limits(TypedDict):
    """What a task forbids or asks leave for. It stays with the task's load, which another task may come to finish."""

    task: str
    #: Equal for tasks with the same limits.
    digest: str
    fail_on: list[str]


@dataclass(frozen=True, kw_only=True)
class Attempt:
    dag_id: str | None = None
    task_id: str | None = None
    #: With no run id, every call is a run of its own.
    run_id: str | None = None
    map_index: int = -1
    try_number: int | None = None
    #: Changes when the task is cleared, and only then: Airflow's ``max_tries``.
    epoch: int = 0
    #: The run was triggered to put a refusal right.
    is_remedy: bool = False
    #: The task group that named the pipeline after its resources. Another group may have come to the same name.
    group: str | None = None
    #: The task's ``map_key``. Each tenant has cursors of its own.
    tenant: str | None = None
    #: The run's data interval, and a digest of the source's arguments and the run's conf.
    interval: tuple[datetime, datetime] | None = None
    arguments: str = ""
    #: The source's arguments hold the run's date.
    is_given_date: bool = False
    #: For a task that was cleared, when its run was due. It may have loaded before there were any records.
    cleared_run_due_at: datetime | None = None
    memory: Memory | None = field(default=None, compare=False)
    limits: Limits | None = field(default=None, compare=False)

    @property
    def key(self) -> str | None:
        """The same for all tries of one task in one run."""
        if self.run_id is None:
            return None
        return "/".join((self.dag_id or "", self.task_id or "", self.run_id, str(self.map_index)))

    @property
    def run_key(self) -> str | None:
        """``key``, short enough for an index."""
        return self.key and short_key(self.key)

    @property
    def work_key(self) -> str | None:
        """The same for all runs of this task that have one interval, the same arguments and the same conf."""
        if self.interval is None:
            return None
        bounds = (moment.astimezone(UTC).isoformat() for moment in self.interval)
        return short_key("/".join((self.task, *bounds, self.arguments)))

    @property
    def task(self) -> str:
        return f"{self.dag_id}.{self.task_id}"

    def unshared(self, limits: Limits | None) -> Limits | None:
        """``limits``, if they are another task's and differ from this one's."""
        ours = self.limits["digest"] if self.limits else None
        is_shared = limits and (limits["task"] == self.task or limits["digest"] == ours)
        return None if is_shared else limits

    @property
    def is_retry(self) -> bool:
        return (self.try_number or 1) > 1


def short_key(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:20]


@dataclass(frozen=True)
class Decision:
    """What a person said about a plan or a refusal, for the history."""

    #: ``approved``, ``rejected``, ``timed out`` or ``remedy``.
    outcome: str
    detail: str
    sql: tuple[str, ...] = ()
    table: str | None = None
    column: str | None = None

    @property
    def is_a_no(self) -> bool:
        return self.outcome in ("rejected", "timed out")
