"""``check``, on datasets that were repaired by hand or damaged on purpose."""

import dlt
import sqlglot
from dlt.destinations.adapters import bigquery_adapter

from airflow_dlt_lineage.healing.audit import audit
from airflow_dlt_lineage.model.policy import HealPolicy
from airflow_dlt_lineage.offline.dataset import open_dataset
from airflow_dlt_lineage.warehouses.bigquery.tables import UNFINISHED
from airflow_dlt_lineage.warehouses.mssql import SqlServer
from tests.support.shop import TABLES, events, orders, shop
from tests.support.sites import only

NESTED = TABLES[1:]


def add_by_hand(site, tables=NESTED):
    for table in tables:
        site.sql(f'ALTER TABLE {{{table}}} ADD COLUMN "_dlt_root_id" {"STRING" if site.is_bigquery else "varchar"}')


def counts(answer, *names):
    return [tuple(table[name] for name in names or ("null", "wrong", "orphaned")) for table in answer.json["tables"]]


def run_all(site, statements):
    with site.pipeline("reader").sql_client() as client:
        for statement in statements:
            client.execute_sql(statement)


def test_the_damage_of_a_repair_by_hand_is_found_and_mended_to_the_twins_rows(site, on_site):
    site.plain(shop(orders([1, 2, 3])))
    add_by_hand(site)
    site.plain(shop(orders([3, 4], "b"), "delete-insert"))
    twin = site.twin().plain(shop(orders([1, 2, 3]), root_key=True), shop(orders([3, 4], "b"), "delete-insert"))

    found = on_site("check", "--json")
    assert (found.code, counts(found)) == (1, [(4, 0, 2), (8, 0, 4), (16, 0, 8)])
    assert not site.columns("_dlt_schema_heals")

    fixed = on_site("check", "--fix", "--json")
    assert (fixed.code, counts(fixed)) == (1, [(0, 0, 2), (0, 0, 4), (0, 0, 8)])
    assert fixed.json["fixed"]["sql"] == found.json["fix_sql"]
    assert {row["outcome"] for row in site.history()} == {"healed"}

    run_all(site, fixed.json["delete_sql"])
    assert site.rows(*TABLES) == twin.rows(*TABLES)
    assert on_site("check").code == 0


def test_wrong_ids_are_neither_rewritten_nor_copied_down(site, on_site):
    site.plain(shop(orders([1, 2])))
    add_by_hand(site)
    site.sql('UPDATE {orders__items} SET "_dlt_root_id" = "_dlt_parent_id" WHERE 1 = 1')
    site.sql('UPDATE {orders__items__parts} SET "_dlt_root_id" = "_dlt_parent_id" WHERE 1 = 1')  # right at depth 1 only
    before = site.rows(*TABLES)

    found = on_site("check", "--fix", "--json")

    assert (found.code, counts(found)) == (1, [(0, 0, 0), (0, 8, 0), (16, 0, 0)])
    assert found.json["postponed"] == [NESTED[2]]
    assert site.rows(*TABLES) == before
    assert f"  {found.json['rewrite_sql'][0]};" in on_site("check").out

    run_all(site, found.json["rewrite_sql"])
    assert on_site("check", "--fix").code == 0
    assert site.rows(*TABLES) == site.twin().plain(shop(orders([1, 2]), root_key=True)).rows(*TABLES)


def test_scd2s_repeated_ids_are_counted_once_and_missing_columns_added(site, on_site):
    site.plain(*(shop(orders([1], version), "scd2", root_key=False) for version in "aba"))
    ids = [row["_dlt_id"] for row in site.table("orders")]
    assert len(set(ids)) < len(ids)
    add_by_hand(site, NESTED[:1])

    found = on_site("check", "--json")

    rows = site.counts(*NESTED)
    assert counts(found, "rows", "null", "missing") == list(zip(rows, rows, [False, True, True], strict=True))
    assert on_site("check", "--fix").code == 0
    linked = site.rows(*TABLES)
    assert all(by_parents == by_key for table in NESTED for _, by_parents, by_key in linked[table])
    assert "_dlt_root_id" in site.columns(NESTED[2], staging=True)


@only("duckdb")
def test_every_schema_of_a_dataset_is_read_and_tables_without_a_root_key_are_named(site, on_site):
    site.plain(shop(orders([1]), "upsert"))
    site.pipeline(name="other").run(events([1]))

    answer = on_site("check", "--json")

    assert (answer.code, counts(answer, "rows"), answer.json["without_root_key"]) == (0, [(2,), (4,), (8,)], ["events"])
    assert on_site("check", "--table", "events", "--json").json["tables"] == []
    assert "Those in this dataset: events, orders." in on_site("check", "--table", "order").err


@only("duckdb")
def test_a_root_key_that_repeats_another_column_is_compared_with_that(site, on_site):
    source = shop(orders([1, 2]), "delete-insert", columns={"label": {"data_type": "text", "row_key": True}})
    site.plain(source)
    site.sql("UPDATE {orders__items} SET _dlt_root_id = 'a2' WHERE label = 'a1.0'")

    assert counts(on_site("check", "--json")) == [(0, 1, 0), (0, 0, 0), (0, 0, 0)]


def test_a_naming_convention_is_found_without_being_configured(site, on_site, monkeypatch):
    with monkeypatch.context() as loading:
        loading.setenv("SCHEMA__NAMING", "tests.support.upper")
        site.plain(shop(orders([1], depth=2)))
        add = f'ADD COLUMN "_DLT_ROOT_ID" {"STRING" if site.is_bigquery else "varchar"}'
        site.sql(f"ALTER TABLE {{ORDERS__ITEMS}} {add}")

    assert counts(on_site("check", "--json"), "column", "null") == [("_DLT_ROOT_ID", 2), ("_DLT_ROOT_ID", 4)]
    assert on_site("check", "--fix").code == 0
    assert on_site("history", "--json").json["total"] == 1


@only("bigquery")
def test_tables_that_require_a_partition_filter(site, on_site, bq):
    source = shop([{**row, "day": 1} for row in orders([1, 2], depth=2)])
    bigquery_adapter(source.orders, partition="day")
    site.plain(source)
    add_by_hand(site, NESTED[:2])
    site.sql('DELETE FROM {orders} WHERE "id" = 2')
    site.sql("""UPDATE {orders__items__parts} SET "_dlt_root_id" = 'x' WHERE "label" = 'a1.0.0'""")
    table = bq.client().get_table(f"{site.dataset}.orders")
    table.require_partition_filter = True
    bq.client().update_table(table, ["require_partition_filter"])

    found = on_site("check", "--fix", "--json")

    assert counts(found) == [(0, 0, 2), (0, 1, 4)]
    run_all(site, found.json["rewrite_sql"] + found.json["delete_sql"])
    assert on_site("check").code == 0


@only("bigquery")
def test_an_interrupted_heal_is_finished(site, on_site):
    site.plain(shop(orders([1], depth=1), root_key=True))
    site.sql(f"""ALTER TABLE {{orders__items}} ALTER COLUMN "_dlt_root_id" SET OPTIONS(description='{UNFINISHED}')""")

    assert "a heal was interrupted" in on_site("check").out
    assert on_site("check", "--fix").code == 0


@only("duckdb")
def test_rows_under_a_dropped_table_are_not_offered_for_deletion(site, on_site):
    site.plain(shop(orders([1]), root_key=True))
    site.sql("DROP TABLE {orders__items}")

    answer = on_site("check", "--fix", "--json")

    assert (answer.code, answer.json["delete_sql"]) == (1, [])
    assert counts(answer, "unchecked") == [(f"{site.dataset}.orders__items does not exist",)] * 2


def test_a_dataset_that_is_not_there_is_an_error(site, on_site):
    site.plain(dlt.resource([{"id": 1}], name="flat"))

    assert on_site("check").code == 0
    answer = on_site("check", site=site.twin())
    assert answer.code == 2
    assert "no _dlt_version table" in answer.err


@only("duckdb")
def test_sql_servers_statements_parse_and_compare_ids_by_case(site, monkeypatch):
    site.plain(shop(orders([1]), root_key=True))
    monkeypatch.setenv("DESTINATION__DUCKDB__CREDENTIALS", site.address)
    with open_dataset(site.dataset, "duckdb", "reader", HealPolicy()) as dataset:
        chains, sent = dataset.chains(), []
        live = dataset.target.warehouse.inspect(chains[0].refs)

    class Recording(SqlServer):
        def open_cursor(self):
            return None

        def inspect(self, refs):
            return live

        def query(self, sql):
            sent.append(sql)
            return [(3, 0, 1, 1)]

    found = audit(Recording(None), chains)

    statements = [*sent, *found.rewrite_sql, *found.delete_sql]
    assert len(statements) == 9
    for statement in statements:
        for comparison in sqlglot.parse_one(statement, read="tsql").find_all(sqlglot.exp.EQ, sqlglot.exp.NEQ):
            if comparison.find(sqlglot.exp.Column) and not isinstance(comparison.parent, sqlglot.exp.Update):
                assert comparison.find(sqlglot.exp.Collate)
