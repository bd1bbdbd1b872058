"""Which resources read the data interval. One that does must not load nothing because that interval is empty."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from typing import Any

from dlt.common.configuration import configspec
from dlt.common.configuration.container import Container
from dlt.extract import DltResource
from dlt.extract.incremental.context import TimeIntervalContext
from dlt.extract.incremental.exceptions import ExternalSchedulerNotAvailable

from airflow_dlt_lineage.errors import UnhealableError
from airflow_dlt_lineage.model.plan import Refusal

_INTERVAL: Any = vars(TimeIntervalContext)["interval"]


@configspec(init=False)
class _NeverEmpty(TimeIntervalContext):
    """Reads an empty interval as none at all, which dlt refuses to bind an incremental to."""

    was_read: bool = False

    @property
    def interval(self) -> Any:
        found = _INTERVAL.fget(self)
        self.was_read |= self._interval is None and found is not None
        return found if found and found[0] < found[1] else None

    @interval.setter
    def interval(self, interval: Any) -> None:
        _INTERVAL.fset(self, interval)


@contextmanager
def refusing_empty_intervals() -> Iterator[None]:
    container = Container()
    previous = container[TimeIntervalContext]
    container[TimeIntervalContext] = _NeverEmpty(allow_external_schedulers=previous.allow_external_schedulers)
    try:
        yield
    except Exception as error:
        if cause := unbound_incremental(error):
            raise UnhealableError(_refusal(cause)) from None
        raise
    finally:
        container[TimeIntervalContext] = previous


def is_bound_to_interval() -> bool:
    """Whether a source has asked for the run's data interval, and not for one that it set itself."""
    return bool(getattr(Container().get(TimeIntervalContext), "was_read", False))


def is_set_in_code() -> bool:
    return Container()[TimeIntervalContext]._interval is not None


def current_interval() -> tuple[datetime, datetime] | None:
    found = Container()[TimeIntervalContext].interval
    return (found[0], found[1]) if found else None


def incremental_of(resource: DltResource) -> Any:
    found = resource.incremental
    return getattr(found, "incremental", found)


def parent_of(resource: DltResource) -> DltResource | None:
    return resource._parent if resource.is_transformer else None


def is_read_by(resource: DltResource) -> bool:
    """Whether its incremental takes its range from the scheduler. Call once it has been extracted."""
    if (incremental := incremental_of(resource)) is None or incremental.end_value is None:
        return False
    own = incremental.allow_external_schedulers
    return bool(Container()[TimeIntervalContext].allow_external_schedulers if own is None else own)


def unbound_incremental(error: BaseException | None) -> ExternalSchedulerNotAvailable | None:
    seen = set()
    while error is not None and id(error) not in seen:
        if isinstance(error, ExternalSchedulerNotAvailable):
            return error
        seen.add(id(error))
        error = error.__cause__ or error.__context__
    return None


def _refusal(error: ExternalSchedulerNotAvailable) -> Refusal:
    return Refusal(
        f"`{error.pipe_name}` reads the run's data interval, and this run has none, or an empty one. Nothing was "
        "extracted.",
        "In the DAG file, schedule it with CronDataIntervalTimetable or DeltaDataIntervalTimetable, and give a manual "
        "run a logical date. Or, in the source, call dlt.current.interval.set((start, end)) or remove "
        "allow_external_schedulers.",
    )
