"""Tells whether a cursor's value is a time in the future, be it a date, a text or a number."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from typing import Any

#: Clocks and time zones differ by less.
NEAR_FUTURE = timedelta(days=1)
#: A number is taken for a time only if the cursor's name says so. An id may be just as large.
_WORDS_OF_TIME = {"at", "ts", "dt", "day", "date", "since"}
_PARTS_OF_TIME = re.compile("time|stamp|epoch|creat|updat|modif|chang|edit")
_WORDS_OF_IDS = {"id", "key", "no", "nr", "num", "number", "seq", "sequence", "version", "count"}
#: In seconds since 1970, the years from 2001 to 5138.
_EARLIEST, _LATEST = 10**9, 10**11
_SPELLED_OUT = re.compile(
    r"(2\d{3}|[3-9]\d{3}(?=\d{4}$))(0[1-9]|1[0-2])([0-3]\d)(?:[0-2]\d(?:[0-5]\d){0,2}(?:\d{3})?)?"
)


@dataclass
class FutureValues:
    limit: datetime
    #: By resource: the earliest value beyond the limit.
    earliest: dict[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        # Nothing before this day is beyond the limit in any time zone, which is far quicker to see.
        day = self.limit.date() - timedelta(days=1)
        self._ordinal, self._text, self._seconds = day.toordinal(), day.isoformat(), self.limit.timestamp()

    def has(self, value: Any) -> bool:
        if isinstance(value, str):
            is_near = value >= self._text and value[4:5] == "-"
        else:
            is_near = isinstance(value, date) and value == value and value.toordinal() >= self._ordinal  # NaT is not
        return is_near and (moment := _at_least(value)) is not None and moment > self.limit

    def has_number(self, value: Any, other: Any) -> bool:
        """Its unit, from seconds to nanoseconds, is that of ``other``, or else goes by its size."""
        if (number := as_number(value)) is None:
            return False
        if moment := _spelled_out(number):
            return moment > self.limit
        return (unit := unit_of(other) or unit_of(number)) is not None and number > self._seconds * unit

    def note(self, resource: str, values: list[Any]) -> None:
        self.earliest[resource] = min([*values, self.earliest.get(resource, values[0])], key=_in_order)


def _in_order(value: Any) -> Any:
    return as_number(value) or _at_least(value)


def _at_least(value: Any) -> datetime | None:
    """Of a text such as "2099-01-01 00:00:00 UTC", the day counts."""
    return instant(value) or instant(value[:10])


def as_number(value: Any) -> float | None:
    is_digits = isinstance(value, str) and value.isascii() and value.replace(".", "", 1).isdigit()
    return float(value) if is_digits or isinstance(value, int | float | Decimal) else None


def unit_of(value: Any) -> int | None:
    """1 for a time in seconds since 1970, 1,000 for one in milliseconds, and so on."""
    number = as_number(value) or 0
    return next((unit for unit in (1, 10**3, 10**6, 10**9) if _EARLIEST <= number / unit < _LATEST), None)


def least_time(values: Sequence[Any]) -> Any:
    """The smallest that has a unit, if any has one."""
    with suppress(TypeError, ValueError):
        if unit_of(least := min(values)):
            return least
    return min(filter(unit_of, values), key=_in_order, default=None)


def _spelled_out(number: float) -> datetime | None:
    """For a number such as 20260301120000. As a count of milliseconds, that would be in the 27th century."""
    if found := _SPELLED_OUT.fullmatch(f"{number:.0f}"):
        year, month, day = map(int, found.groups())
        with suppress(ValueError):
            return datetime(year, month, day, tzinfo=UTC)
    return None


def names_a_time(cursor_path: str) -> bool:
    words = [word.lower() for word in re.findall("[A-Z]?[a-z]+|[A-Z]+", cursor_path)]
    if not _WORDS_OF_TIME.isdisjoint(words):
        return True
    return _WORDS_OF_IDS.isdisjoint(words[-1:]) and any(map(_PARTS_OF_TIME.search, words))


def instant(value: str | date) -> datetime | None:
    """A time with no zone is taken to be in UTC."""
    try:
        moment = datetime.fromisoformat(value) if isinstance(value, str) else value
    except ValueError:
        return None
    moment = moment if isinstance(moment, datetime) else datetime.combine(moment, time())
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)
