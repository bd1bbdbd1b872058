"""https://docs.cloud.google.com/bigquery/docs/transactions"""

import pytest
from google.api_core.exceptions import BadRequest
from google.cloud.bigquery import ConnectionProperty

ABORTED = "Transaction is aborted due to concurrent update against table"
MERGE = "MERGE t USING (SELECT {0} AS a) s ON t.a = s.a WHEN MATCHED THEN UPDATE SET a = s.a WHEN NOT MATCHED THEN INSERT ROW"  # noqa: E501
MUTATIONS = ["UPDATE t SET a = 5 WHERE a = 1", "DELETE t WHERE a = 1", "TRUNCATE TABLE t", MERGE.format(1)]


@pytest.fixture(autouse=True)
def _table(db):
    db.run("CREATE TABLE t AS SELECT 1 AS a")


def script(*statements):
    return ";\n".join(["BEGIN TRANSACTION", *statements, "COMMIT TRANSACTION"])


@pytest.fixture
def paused(bq, db):
    """Starts a transaction, and holds it after `before`."""

    def start(before, after=()):
        bq.hold("query", "BEGIN", statements=1 + len(before))
        return db.start(script(*before, *after))

    return start


def finish(bq, job):
    bq.release()
    return job.result(job_retry=None)


@pytest.mark.parametrize("first", MUTATIONS)
@pytest.mark.parametrize("second", MUTATIONS)
def test_the_second_transaction_to_mutate_a_table_is_cancelled(bq, db, paused, first, second):
    job = paused([first], ["INSERT t VALUES (7)"])
    with pytest.raises(BadRequest, match=ABORTED):
        db.run(script("INSERT t VALUES (9)", second))
    finish(bq, job)

    assert db.rows("SELECT a FROM t WHERE a > 5") == [(7,)]


def test_a_transaction_cannot_mutate_rows_that_changed_after_its_start(bq, db, paused):
    job = paused([], ["UPDATE t SET a = 5 WHERE a = 1"])
    db.run("UPDATE t SET a = 2 WHERE TRUE")
    with pytest.raises(BadRequest, match=ABORTED):
        finish(bq, job)

    assert db.rows() == [(2,)]


@pytest.mark.parametrize(
    ("first", "second", "left"),
    [
        ("INSERT t VALUES (2)", "INSERT t VALUES (3)", [1, 2, 3]),
        ("INSERT t VALUES (2)", "DELETE t WHERE TRUE", [2]),
        ("TRUNCATE TABLE t", "INSERT t VALUES (3)", [3]),
        (MERGE.format(2), MERGE.format(2), [1, 2, 2]),
        ("DELETE t WHERE a = 2; INSERT t VALUES (2)", "DELETE t WHERE a = 2; INSERT t VALUES (2)", [1, 2, 2]),
    ],
)
def test_added_rows_conflict_with_nothing(bq, db, paused, first, second, left):
    job = paused(first.split(";"))
    db.run(script(second))
    finish(bq, job)

    assert db.rows() == [(a,) for a in left]


def test_a_commit_keeps_a_load_a_label_and_a_column_that_came_meanwhile(bq, db, paused):
    job = paused(["UPDATE t SET a = 5 WHERE TRUE"])
    db.load([{"a": 2}]).result()
    db.run("ALTER TABLE t ADD COLUMN b INT64; ALTER TABLE t SET OPTIONS (labels = [('k', 'v')])")
    before = db.table()
    finish(bq, job)

    assert (db.rows(), db.table().labels) == ([(2, None), (5, None)], {"k": "v"})
    assert db.table().modified > before.modified


def test_reads_and_the_clock_stay_at_the_start(bq, db, paused):
    db.run("CREATE TABLE seen (n INT64, moment TIMESTAMP)")
    look = "INSERT seen SELECT COUNT(*), CURRENT_TIMESTAMP() FROM t"
    job = paused([], [look, look])
    db.run("INSERT t VALUES (2)")
    [(later,)] = db.rows("SELECT CURRENT_TIMESTAMP()")
    finish(bq, job)

    [(count, moment)] = db.rows("SELECT DISTINCT * FROM seen")
    assert (count, moment < later) == (1, True)


@pytest.mark.parametrize(("cancel", "left"), [(False, 6), (True, 2)])
def test_other_dml_waits_for_the_transaction(bq, db, paused, cancel, left):
    job = paused(["UPDATE t SET a = 5 WHERE TRUE"])
    waiting = db.start("UPDATE t SET a = a + 1 WHERE TRUE")
    assert (waiting.state, db.rows()) == ("RUNNING", [(1,)])

    job.cancel() if cancel else bq.release()
    waiting.result()
    assert db.rows() == [(left,)]


def test_compare_and_set_lets_one_script_through(db):
    publish = script(
        "UPDATE t SET a = 2 WHERE a = 1",
        "ASSERT @@row_count = 1 AS 'somebody was first'",
        "CREATE TEMP TABLE fresh AS SELECT 7 AS a",
        "INSERT t SELECT a FROM fresh",
        "DROP TABLE fresh",
        "SELECT 1",
    )
    assert db.rows(publish) == []
    with pytest.raises(BadRequest, match="somebody was first"):
        db.run(publish)

    assert db.rows() == [(2,), (7,)]


@pytest.mark.parametrize("end", ["SELECT 1", "ASSERT FALSE"])
def test_a_script_that_does_not_commit_rolls_back_and_blocks_nobody(db, end):
    db.start(f"BEGIN TRANSACTION; DELETE t WHERE TRUE; {end}")
    db.run(script("UPDATE t SET a = a + 1 WHERE TRUE"))

    assert db.rows() == [(2,)]


def test_a_session_blocks_its_table_until_it_is_aborted(db):
    session = db.start("BEGIN TRANSACTION; DELETE t WHERE TRUE", create_session=True).session_info.session_id
    with pytest.raises(BadRequest, match=ABORTED):
        db.run(script("DELETE t WHERE TRUE"))
    db.run("CALL BQ.ABORT_SESSION()", connection_properties=[ConnectionProperty("session_id", session)])
    db.run(script("UPDATE t SET a = 2 WHERE TRUE"))

    assert db.rows() == [(2,)]


def test_a_transaction_changes_only_so_many_tables(bq, db):
    bq.configure(max_tables_per_transaction=1)
    db.run("CREATE TABLE u (a INT64)")
    db.run(script("INSERT t VALUES (2)", "CREATE TEMP TABLE x (a INT64)", "INSERT x VALUES (1)", "INSERT t VALUES (3)"))
    with pytest.raises(BadRequest, match="at most 1 tables"):
        db.run(script("TRUNCATE TABLE t", "INSERT u VALUES (1)"))

    assert db.rows() == [(1,), (2,), (3,)]
