"""How the benchmarks pair their sides and judge a target. Nothing here is timed."""

import math
from functools import partial

import pytest

from benchmarks.measure import Effort
from benchmarks.rows import HEADER, compared, counted, estimate


def test_every_other_round_runs_the_sides_in_reverse():
    order = []

    def side(name):
        order.append(name)
        return {"turn": len(order)}

    results = Effort().interleave({name: partial(side, name) for name in "ab"}, seconds=0, least=3)

    assert "".join(order) == "abbaab"
    assert results == {"a": {"turn": [1, 4, 5]}, "b": {"turn": [2, 3, 6]}}


def test_the_interval_is_students_on_the_logarithms_of_the_pairs():
    half = 4.303 / math.sqrt(3)  # the logarithms are -1, 0 and 1
    assert estimate([2 / math.e, 5, 7 * math.e], [2, 5, 7]) == pytest.approx((1, math.exp(-half), math.exp(half)))


@pytest.mark.parametrize(
    ("limit", "verdict"), [(1.2, "met"), (1.06, "undecided"), (1.04, "undecided"), (0.9, "**missed**")]
)
def test_only_the_whole_interval_decides_a_target(limit, verdict):
    ours, theirs = {"seconds": [2.06, 2.1, 2.14], "cpu": [1, 1, 1]}, {"seconds": [2, 2, 2], "cpu": [2, 2, 2]}
    row = str(compared("Ours", "theirs", ours, theirs, limit))
    assert row == f"|Ours|theirs: 2.00 s|1.05x (1.00-1.10)|0.500x|3|{limit}x|{verdict}|"
    assert row.count("|") == HEADER.splitlines()[0].count("|")


def test_counts_must_agree_in_every_round():
    assert counted("queries", "few", [4, 4, 5], [5, 4, 4]).verdict == "**missed**"
    assert counted("queries", "few", [4, 4], [4, 4]).verdict == "met"
