"""SIGKILL after some of the writes of a heal and its load. ``make soak`` kills after each."""

import os
from itertools import count

from tests.scenarios.test_crashes import COMPARED, first, lineage_free, load, second
from tests.support.doomed import dies_after
from tests.support.sites import only

STEP = int(os.environ.get("DLT_LINEAGE_KILL_STEP", "11"))


@only("mysql")
def test_the_next_try_ends_with_the_twins_rows(site, tmp_path):
    expected = lineage_free(site.twin().plain(first(True), second(True)).rows(*COMPARED))
    for writes in count(STEP, STEP):
        victim, store = site.twin().plain(first()), tmp_path / "store" if writes % 2 else None
        if not dies_after(writes, load, victim, "first", store):
            break
        load(victim, "second", store)
        assert lineage_free(victim.rows(*COMPARED)) == expected, f"killed after write {writes}"
    assert writes > 33
