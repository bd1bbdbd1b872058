"""SQL Server's SQL, read by a T-SQL parser. No server takes part."""

from datetime import datetime
from functools import partial

import pytest
import sqlfluff
import sqlglot
from sqlglot import exp

from airflow_dlt_lineage.model.changes import AddColumn, Backfill, Convert, DropNotNull, Fill, Lookup, Widen
from airflow_dlt_lineage.model.plan import Plan
from airflow_dlt_lineage.model.schema import TableRef
from airflow_dlt_lineage.warehouses.mssql import SqlServer


class Connection:
    """Notes what it is sent, and describes every column as ``extras`` does: collation, SPARSE and mask."""

    def __init__(self, *extras):
        self.autocommit, self.sent, self.rowcount = True, [], 0
        self.cursor, self.fetchall = lambda: self, lambda: [extras] if "masking_function" in self.sent[-1][0] else []
        self.commit, self.rollback = (partial(self.execute, name) for name in ("commit()", "rollback()"))

    def execute(self, sql):
        self.sent.append((sql, self.autocommit))


SERVER = SqlServer(Connection("Latin1_General_CS_AS", False, None))
CHILD, PARENT = TableRef("shop", "odd]name"), TableRef("shop", "order")


def parsed(*changes):
    return [sqlglot.parse_one(sql, "tsql") for sql in SERVER.render(Plan(changes)).sql]


def test_columns_are_added_as_nullable_in_one_statement():
    [alter] = parsed(AddColumn(CHILD, "a", "nvarchar(max)"), AddColumn(CHILD, "select", "bigint"))
    assert alter.this.name == "odd]name"
    columns = list(alter.find_all(exp.ColumnDef))
    assert [column.name for column in columns] == ["a", "select"]
    assert all(column.find(exp.NotNullColumnConstraint).args["allow_null"] for column in columns)


def test_relaxing_restates_type_length_and_collation():
    exact = "nvarchar(200) COLLATE Latin1_General_CS_AS"
    [sql] = SERVER.render(Plan((DropNotNull(PARENT, "email", exact),))).sql
    assert sql == f"ALTER TABLE [shop].[order] ALTER COLUMN [email] {exact} NULL"
    assert "alter_table_statement" in str(sqlfluff.parse(sql, "tsql"))  # sqlglot does not know this form


def test_backfills_touch_only_nulls():
    copy, join = parsed(
        Backfill(PARENT, "root", "parent", 1), Backfill(CHILD, "root", "parent", 2, Lookup(PARENT, "id", "root"))
    )
    assert {table.name for table in join.find_all(exp.Table)} == {"t", "odd]name", "order"}
    assert all("[root] IS NULL" in update.args["where"].sql("tsql") for update in (copy, join))


def test_the_catalog_query_keeps_its_name_as_text():
    select = sqlglot.parse_one(SERVER.columns_sql("it's", ["orders"]), "tsql")
    assert len(select.expressions) == 7
    assert "it's" in {literal.name for literal in select.find_all(exp.National)}


def test_the_history_table_is_created_once():
    guard, _, create = SERVER.create_sql(PARENT, f"[at] {SERVER.sql_types[datetime]}").partition(" CREATE")
    assert guard == "IF OBJECT_ID(N'[shop].[order]') IS NULL"
    assert "create_table_statement" in str(sqlfluff.parse(f"{guard} CREATE{create}", "tsql"))


def test_types_are_compared_without_their_collation():
    families = [
        SERVER.parse_type(sql).family for sql in ("nvarchar(max) COLLATE X", "json", "datetimeoffset(7)", "bit")
    ]
    assert families == ["text", "text", "timestamp", "boolean"]
    assert SERVER.parse_type("decimal(38,9)").scale == 9


def test_a_transaction_is_the_drivers_own():
    server = SqlServer(connection := Connection())
    with server.transaction():
        server.execute("A")
    with pytest.raises(KeyError), server.transaction():
        raise KeyError
    sent = [entry for entry in connection.sent if "LOCK_TIMEOUT" not in entry[0]]
    assert (sent, connection.autocommit) == ([("A", False), ("commit()", False), ("rollback()", False)], True)


def test_a_widened_column_keeps_its_collation_sparseness_and_mask_and_a_masked_one_is_not_converted():
    server = SqlServer(Connection("Latin1_General_CS_AS", True, 'partial(1, "x", 0)'))
    old, new = server.parse_type("nvarchar(4) COLLATE Latin1_General_CS_AS"), server.parse_type("nvarchar(9)")
    alter, mask = server.render(Plan((Widen(PARENT, "v", old, new),))).sql
    assert alter.endswith("ALTER COLUMN [v] nvarchar(9) COLLATE Latin1_General_CS_AS NULL SPARSE")
    assert mask.endswith("""ALTER COLUMN [v] ADD MASKED WITH (FUNCTION = 'partial(1, "x", 0)')""")
    assert server.obstacles(Convert(PARENT, "v", old, server.parse_type("bigint"))) == ["the mask on v"]
    assert all(isinstance(sqlglot.parse_one(sql, "tsql"), exp.Query) for sql, _ in server.connection.sent)


def test_a_conversion_and_a_fill_parse():
    change = Convert(PARENT, "v", SERVER.parse_type("bigint"), SERVER.parse_type("float"), nullable=False)
    fill = Fill(PARENT, "region", SERVER.parse_type("nvarchar(max)"), "it's")
    statements = [change.losses_sql(SERVER), *SERVER.render(Plan((change, fill))).sql]
    assert statements[1].endswith("[v] float NOT NULL")
    assert all(sqlfluff.parse(sql, "tsql") for sql in statements)


@pytest.mark.parametrize(("new", "condition"), [("decimal(38,9)", "<= 15"), ("nvarchar(max)", "NOT LIKE '%e%'")])
def test_a_float_is_stored_only_where_the_plain_cast_gives_what_a_load_gives(new, condition):
    kind = SERVER.parse_type(new)
    proof = Convert(PARENT, "v", SERVER.parse_type("float"), kind).losses_sql(SERVER)
    fits = f"SELECT 1 FROM t WHERE {' AND '.join(SERVER.fits('v', kind))}"
    assert condition in proof
    assert all(isinstance(sqlglot.parse_one(sql, "tsql"), exp.Query) for sql in (proof, fits))
