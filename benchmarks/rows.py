"""Judges readings against a target, as rows of a Markdown table."""

import math
from collections.abc import Sequence
from statistics import fmean, median, stdev
from typing import NamedTuple

from benchmarks.measure import Series

HEADER = "|Work|Beside|Result (95%)|CPU|Pairs|Target|Verdict|\n|-|-|-|-|-|-|-|"
#: Ten times the work may take this many times as long and still count as linear,
LINEAR = 12.0
#: and this many times the memory and still count as flat.
FLAT = 1.2

#: Student's t for a two-sided 95% interval, by degrees of freedom. One between two entries takes the wider.
_T = {1: 12.706, 2: 4.303, 3: 3.182, 4: 2.776, 5: 2.571, 6: 2.447, 7: 2.365, 8: 2.306, 10: 2.228, 15: 2.131, 30: 2.042}


class Row(NamedTuple):
    work: str
    beside: str
    result: str
    cpu: str = ""
    pairs: str = ""
    target: str = ""
    verdict: str = ""

    def __str__(self) -> str:
        return f"|{'|'.join(self)}|"


def estimate(these: Sequence[float], those: Sequence[float]) -> tuple[float, float, float]:
    """The geometric mean of the pairs' ratios, and the ends of its 95% interval. One pair has no interval."""
    logs = [math.log(this / that) for this, that in zip(these, those, strict=True)]
    t = _T[max(freedom for freedom in _T if freedom < len(logs))] if len(logs) > 1 else 0
    middle, half = fmean(logs), t and t * stdev(logs) / math.sqrt(len(logs))
    return math.exp(middle), math.exp(middle - half), math.exp(middle + half)


def compared(work: str, beside: str, these: Series, those: Series, limit: float | None, key: str = "seconds") -> Row:
    """A target is met or missed only if the whole interval is on one side of it."""
    ratio, low, high = estimate(these[key], those[key])
    pairs, unit = len(these[key]), key if key.endswith("iB") else "s"
    return Row(
        work,
        f"{beside}: {_number(median(those[key]))} {unit}",
        f"{_number(ratio)}x" + f" ({_number(low)}-{_number(high)})" * (pairs > 1),
        f"{_number(estimate(these['cpu'], those['cpu'])[0])}x" if unit == "s" and "cpu" in these else "",
        str(pairs),
        "" if limit is None else f"{limit:g}x",
        "" if limit is None else _verdict(holds=high <= limit) if not low <= limit < high else "undecided",
    )


def counted(work: str, beside: str, these: Sequence[float], those: Sequence[float]) -> Row:
    """The two sides must have the same count in every round."""
    result, theirs = f"{max(these):g}", f"{beside}: {max(those):g}"
    return Row(work, theirs, result, target="same", verdict=_verdict(holds=list(these) == list(those)))


def limited(work: str, beside: str, these: Sequence[float], limit: int) -> Row:
    return Row(work, beside, f"{max(these):g}", target=str(limit), verdict=_verdict(holds=max(these) <= limit))


def _verdict(*, holds: bool) -> str:
    return "met" if holds else "**missed**"


def _number(value: float) -> str:
    return f"{value:,.0f}" if value >= 99.95 else f"{value:#.3g}"
