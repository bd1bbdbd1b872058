"""The journal as a value."""

import time
from dataclasses import replace

from airflow_dlt_lineage.runs.journal import Holder, Journal, Permit, Receipt

from airflow_dlt_lineage.runs import journal as module
from airflow_dlt_lineage.runs.batch import Append, AppendedTable, Batch, Load, Origin

ORDERS = Append("2.0", "", [AppendedTable("t", [6]), AppendedTable("t__n", [7], "t", "p")], "id", "load")
LOADS = [
    Load("1.0", "north", "hash1", setup_step=1, completion_step=4, needed=[2, 3]),
    Load("2.0", "south", "hash2", setup_step=5, completion_step=8, needed=[6, 7], appends=[ORDERS]),
]
BATCH = Batch(Origin(["1.0", "2.0"], "monday", refreshes={"south": ["drop_data", "t"]}), LOADS)
JOURNAL = Journal(
    "id", False, holder=Holder("token", "us", 1.5), permit=Permit("p", 8, [".t"], "here", 1.5), batch=BATCH
)


def closed_after(done, begun=(), **options):
    return replace(JOURNAL, batch=BATCH.with_steps(done, begun)).closed(**options)


def test_it_reads_back_as_it_was_written():
    journal = replace(closed_after([4, 6], [5]), batch=BATCH.with_steps([2], [1]), permit=JOURNAL.permit)
    assert Journal.from_dict(journal.to_dict()) == journal


def test_closing_half_a_batch_keeps_what_completed_and_owes_the_rest():
    journal = closed_after([4, 6], [5], unasked=True)
    assert journal.receipt("monday")[2:4] == ({"1.0": "north"}, False)
    assert (journal.leftovers, journal.refreshes) == ([replace(ORDERS, unasked=True)], {"south": ["drop_data", "t"]})
    assert journal.has_superseded(BATCH.origin)


def test_a_batch_that_wrote_nothing_leaves_nothing():
    journal = closed_after([])
    assert (journal.leftovers, journal.refreshes, journal.receipt("monday")) == ([], {}, None)
    assert not journal.has_superseded(BATCH.origin)


def test_nested_rows_that_came_before_their_parents_are_never_deleted_unasked():
    [left] = closed_after([7], unasked=True).leftovers
    assert (left.orphans, left.unasked) == (True, False)


def test_a_batch_older_than_the_receipts_is_not_revived(monkeypatch):
    monkeypatch.setattr(module, "MAX_RECEIPTS", 2)
    journal = JOURNAL
    for revision in (1, 2, 3):
        journal = journal.with_receipt(f"run {revision}", Receipt(revision, int(time.time()), {"1.0": "north"}, True))
    assert [bool(journal.receipt(f"run {revision}")) for revision in (1, 2, 3)] == [False, True, True]
    assert [journal.has_superseded(Origin(["9.0"], "run 1", revision)) for revision in (0, 1)] == [True, False]
