"""A database of 20 tables is loaded each night while its team migrates it. Only the broken table ever falls behind."""

import json

import dlt
import pytest
import sqlalchemy as sa
from dlt.sources.sql_database import sql_database

from airflow_dlt_lineage import HealPolicy, UnhealableError
from tests.support.sites import only

TABLES = [f"t{number:02}" for number in range(20)]


class Shop:
    def __init__(self, site, url, backend):
        self.site, self.backend, self.schema = site, backend, f"{site.dataset}_source"
        self.engine = sa.create_engine(sa.make_url(url).set(drivername="postgresql+psycopg2"), poolclass=sa.NullPool)
        self.tables, self.nights = list(TABLES), 0
        self.sql(f"CREATE SCHEMA {self.schema}")
        columns = (
            "id int PRIMARY KEY, at date, amount numeric(10,2) DEFAULT 1.25, note text DEFAULT 'n', code int DEFAULT 7"
        )
        self.sql(*(f"CREATE TABLE {name} ({columns})" for name in TABLES))

    def sql(self, *statements):
        with self.engine.begin() as connection:
            connection.exec_driver_sql(f"SET search_path = {self.schema}")
            result = [connection.exec_driver_sql(statement) for statement in statements][-1]
            return [dict(row) for row in result.mappings()] if result.returns_rows else None

    def night(self, *statements, **policy):
        """Gives the notices, and the tables that then differ from the source."""
        night = self.nights = self.nights + 1
        self.sql(
            *(f"INSERT INTO {t} (id, at) VALUES ({night}, '2020-01-{night:02}')" for t in self.tables), *statements
        )
        source = sql_database(
            self.engine, self.schema, table_names=TABLES, backend=self.backend, defer_table_reflect=True
        )
        for resource in source.resources.values():
            resource.apply_hints(write_disposition="merge", incremental=dlt.sources.incremental("at"))
        try:
            run = self.site.heal(source, HealPolicy(**policy), run_id=f"night {night}")
            self.error = None
        except UnhealableError as error:
            run, self.error = error.published, error
        notices = {(notice.kind, notice.table[-3:], notice.column) for notice in run.notices}
        return notices, [name for name in self.tables if self._differs(name)]

    def _differs(self, name):
        theirs = self.sql(f"SELECT * FROM {name} ORDER BY id")
        ours = sorted(self.site.table(name), key=lambda row: row["id"])
        return theirs != [{column: row.get(column) for column in theirs[0]} for row in ours]


@only("postgres")
@pytest.mark.parametrize("backend", ["sqlalchemy", "pyarrow"])
def test_the_warehouse_follows_the_source_night_by_night(site, postgres_url, backend):
    shop = Shop(site, postgres_url, backend)
    assert shop.night() == (set(), [])

    renamed = {"rename_columns": {"t02.note": "remark"}}
    assert shop.night(
        "ALTER TABLE t00 ADD region text; ALTER TABLE t00 ALTER region SET DEFAULT 'eu'",
        "UPDATE t00 SET region = 'eu' WHERE id = 2",
        "ALTER TABLE t01 DROP note",
        "ALTER TABLE t02 RENAME note TO remark",
        "ALTER TABLE t03 ALTER amount TYPE numeric; UPDATE t03 SET amount = 1.23456 WHERE id = 2",
        "ALTER TABLE t04 ALTER code TYPE text",
        **renamed,
    ) == ({("new_column", "t00", "region"), ("column_stopped", "t01", "note")}, ["t04"])
    assert (shop.error.table[-3:], shop.error.column) == ("t04", "code")

    shop.tables.remove("t05")
    future = "UPDATE t06 SET at = '2262-01-03' WHERE id = 3"
    assert shop.night("DROP TABLE t05", future, **renamed, convert_columns=["t04.code"]) == (set(), ["t06"])
    assert all(name in str(shop.error) for name in ("t05", "t06"))

    assert shop.night(**renamed, bad_rows="quarantine") == ({("rejected_rows", "t06", None)}, ["t06"])
    assert sorted(row["id"] for row in site.table("t06")) == [1, 2, 4]
    assert [json.loads(row["row_data"])["id"] for row in site.table("_dlt_rejected_rows")] == [3]

    assert shop.night("UPDATE t06 SET at = '2020-01-05' WHERE id = 3", **renamed) == (set(), [])
