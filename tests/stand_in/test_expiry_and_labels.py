"""https://docs.cloud.google.com/bigquery/docs/reference/rest/v2/datasets"""

from datetime import timedelta

import pytest
from google.api_core.exceptions import BadRequest, PreconditionFailed

DAY = 86_400_000
HISTORY = "SELECT DATE '2001-01-01' AS day UNION ALL SELECT CURRENT_DATE() UNION ALL SELECT NULL"


def set_defaults(db, **defaults):
    dataset = db.client.get_dataset(db.path)
    for name, value in defaults.items():
        setattr(dataset, name, value)
    db.client.update_dataset(dataset, list(defaults))


@pytest.mark.parametrize(
    "create",
    [
        lambda db: db.client.create_table(db.ref()),
        lambda db: db.run("CREATE TABLE t (a INT64)"),
        lambda db: db.run("CREATE TABLE t CLONE old"),
        lambda db: db.load([{"a": 1}], autodetect=True).result(),
        lambda db: db.copy("old").result(),
    ],
)
def test_only_a_new_table_inherits_the_default_expiry(db, create):
    db.run("CREATE TABLE old (a INT64)")
    set_defaults(db, default_table_expiration_ms=DAY)
    create(db)
    db.run("INSERT old VALUES (1)")

    assert (db.table().expires - db.table().created, db.table("old").expires) == (timedelta(days=1), None)


@pytest.mark.parametrize(
    ("options", "days", "rows"), [("", 7, 2), ("OPTIONS (partition_expiration_days = 36500)", 36500, 3)]
)
def test_a_replaced_table_loses_partitions_older_than_the_default(db, options, days, rows):
    db.run(f"CREATE TABLE t PARTITION BY day AS {HISTORY}")
    set_defaults(db, default_table_expiration_ms=DAY, default_partition_expiration_ms=7 * DAY)
    db.run(f"CREATE OR REPLACE TABLE t PARTITION BY day {options} AS SELECT * FROM t")

    table = db.table()
    assert (table.time_partitioning.expiration_ms, table.expires, table.num_rows) == (days * DAY, None, rows)


def test_labels_are_patched_by_etag_and_listed(db):
    db.run("CREATE TABLE t (a INT64) OPTIONS (labels = [('kept', 'a'), ('gone', 'b')])")
    table = db.table()
    table.labels = {"gone": None, "new": "c"}
    patched = db.client.update_table(table, ["labels"])
    with pytest.raises(PreconditionFailed):
        db.client.update_table(table, ["labels"])

    [listed] = db.client.list_tables(db.path)
    assert (listed.labels, listed.created) == ({"kept": "a", "new": "c"}, table.created)
    assert patched.modified > table.modified
    patched.labels = {"new": "Not Allowed"}
    with pytest.raises(BadRequest, match="invalid characters"):
        db.client.update_table(patched, ["labels"])
