"""What every warehouse must do for the healer."""

import threading
from dataclasses import replace
from datetime import UTC, datetime
from unittest.mock import Mock

import pytest

from airflow_dlt_lineage import HealPolicy, UnhealableError
from airflow_dlt_lineage.errors import BusyError
from airflow_dlt_lineage.healing.healer import Healer
from airflow_dlt_lineage.loading.target import Target, table_ref
from airflow_dlt_lineage.model.changes import AddColumn, Backfill, Convert, DropNotNull, Lookup
from airflow_dlt_lineage.model.plan import Plan
from tests.support.sites import only


@pytest.fixture
def target(site):
    pipeline = site.pipeline()
    pipeline.run([{"id": 1}], table_name="seed")
    with Target(pipeline, HealPolicy()) as target:
        yield target


@pytest.fixture
def warehouse(target):
    return target.warehouse


@pytest.fixture
def text(warehouse, target):
    return target.client.capabilities.get_type_mapper().to_destination_type({"data_type": "text"}, {})


@pytest.fixture
def make(target, warehouse, text):
    def make(name, columns, rows=()):
        ref = table_ref(target.client, name)
        definitions = ", ".join(f"{warehouse.quote(column)} {text} NOT NULL" for column in columns)
        warehouse.execute(f"CREATE TABLE {warehouse.table(ref)} ({definitions})")
        for row in rows:
            warehouse.execute(f"INSERT INTO {warehouse.table(ref)} VALUES ({', '.join(map(warehouse.literal, row))})")
        return ref

    return make


def apply(warehouse, *changes, **policy):
    return Healer(warehouse, HealPolicy(**policy)).apply(warehouse.render(Plan(changes)))


def test_inspect_tells_tables_from_views_and_leaves_out_what_is_absent(target, warehouse, make):
    full, empty = make("full", ["a"], [["x"]]), make("empty", ["a"])
    view, absent = (table_ref(target.client, name) for name in ("a_view", "absent"))
    warehouse.execute(f"CREATE VIEW {warehouse.table(view)} AS SELECT a FROM {warehouse.table(full)}")

    live = warehouse.inspect([full, empty, view, absent])

    assert {ref: table.kind for ref, table in live.items()} == {full: "table", empty: "table", view: "view"}
    assert (live[full].has_rows, live[empty].has_rows, live[full].size_bytes > 0) == (True, False, True)
    assert (live[full].column("A").nullable, live[full].column("a").type.family) == (False, "text")


def test_a_type_reads_back_as_dlt_wrote_it(target, warehouse, make):
    kinds = ["text", "bigint", "double", "bool", "timestamp", "date", "time", "decimal", "json", "binary", "wei"]
    hints = [{"data_type": kind} for kind in kinds]
    hints += [{"data_type": kind, "precision": 16} for kind in ("text", "binary", "bigint", "decimal")]
    hints += [{"data_type": "time", "precision": 3}, {"data_type": "decimal", "precision": 38, "scale": 2}]
    hints += [{"data_type": "timestamp", "precision": p, "timezone": z} for p in (0, 3) for z in (True, False)]
    ref, mapper = make("typed", ["a"]), target.client.capabilities.get_type_mapper()
    types = [warehouse.parse_type(mapper.to_destination_type({"name": "b", **h}, {"name": "typed"})) for h in hints]
    apply(warehouse, *(AddColumn(ref, f"c{n}", kind.sql) for n, kind in enumerate(types)))
    live = [column.type for column in warehouse.inspect([ref])[ref].columns[1:]]
    assert [replace(found, sql=kind.sql) for found, kind in zip(live, types, strict=True)] == types


@only("postgres", "duckdb")
def test_a_conversion_is_proved_again_in_its_transaction(warehouse, make, text):
    ref = make("late", ["a"], [["7"], ["007"]])
    with pytest.raises(UnhealableError, match="1 stored value"):
        apply(warehouse, Convert(ref, "a", warehouse.parse_type(text), warehouse.parse_type("bigint")))
    assert warehouse.count(ref, "a = '007'") == 1


@only("bigquery")
def test_a_rewrite_does_not_drop_a_column_that_came_after_its_plan(warehouse, make):
    ref = make("raced", ["a"], [["7"]])
    plan = warehouse.render(Plan((Convert(ref, "a", warehouse.parse_type("STRING"), warehouse.parse_type("INT64")),)))
    apply(warehouse, AddColumn(ref, "b", "STRING"))
    with pytest.raises(BusyError):
        Healer(warehouse, HealPolicy()).apply(plan)
    assert warehouse.inspect([ref])[ref].column("b")


@only("duckdb")
def test_a_heal_whose_run_has_lost_its_turn_does_not_commit(warehouse, make, text):
    ref, turns = make("lost", ["a"]), Mock(side_effect=[None, BusyError])
    with pytest.raises(BusyError):
        Healer(warehouse, HealPolicy(), turns).apply(warehouse.render(Plan((AddColumn(ref, "b", text),))))
    assert warehouse.inspect([ref])[ref].column("b") is None


@pytest.mark.parametrize("name", ["select", "größe", "名前"])
def test_a_plan_with_odd_names_applies_twice_and_rewrites_no_value(warehouse, make, text, name):
    parents = make(f"{name}_p", ["id", "root"], [["p1", "r1"], ["p1", "r1"], ["p2", "r2"]])
    children = make(f"{name}_c", ["from", "order"], [["p1", "x"], ["p2", "x"], ["gone", "x"]])
    changes = (
        AddColumn(children, name, text),
        DropNotNull(children, "order", text),
        Backfill(children, name, "from", 2, Lookup(parents, "id", "root")),
    )
    table, column = warehouse.table(children), warehouse.quote(name)

    first = apply(warehouse, *changes)
    warehouse.execute(f"UPDATE {table} SET {column} = 'mine' WHERE {column} = 'r2'")
    second = apply(warehouse, *changes)

    assert [(heal.rows_backfilled, heal.orphans) for heal in (first, second)] == [(2, 1), (0, 1)]
    assert {row[0] for row in warehouse.query(f"SELECT {column} FROM {table}")} == {"r1", "mine", None}
    assert warehouse.inspect([children])[children].column("order").nullable


def test_text_stays_text(target, warehouse):
    value = "it's \\' \"100%\" `x`;\n-- ?"
    ref = table_ref(target.client, "notes")
    warehouse.append_rows(ref, {"note": str, "at": datetime}, [{"note": value, "at": datetime.now(UTC)}])
    assert warehouse.count(ref, f"note = {warehouse.literal(value)}") == 1


@only("bigquery")
@pytest.mark.parametrize("name", ["a`b", "a\\", "a\nb"])
def test_bigquery_refuses_by_name_what_it_cannot_quote(warehouse, make, name):
    with pytest.raises(UnhealableError) as refusal:
        apply(warehouse, AddColumn(make("t", ["a"]), name, "STRING"))
    assert repr(name) in str(refusal.value)


@only("postgres", "duckdb")
def test_add_and_backfill_commit_together(warehouse, make, text):
    ref = make('odd "name" `', ["a"], [["x"]])
    with pytest.raises(Exception, match="nowhere"):
        apply(warehouse, AddColumn(ref, "root", text), Backfill(ref, "root", "nowhere", 1))
    assert warehouse.inspect([ref])[ref].column("root") is None


@only("postgres")
def test_a_heal_gives_way_to_a_long_query_and_then_goes_on(site, warehouse, make, text):
    import psycopg2

    ref = make("busy", ["a"])
    reader = psycopg2.connect(site.address)
    reader.cursor().execute(f"SELECT * FROM {warehouse.table(ref)}")  # its transaction stays open
    with pytest.raises(psycopg2.errors.LockNotAvailable):
        apply(warehouse, AddColumn(ref, "b", text), max_wait_seconds=0)

    threading.Timer(2.5, reader.close).start()
    apply(warehouse, AddColumn(ref, "b", text))
    assert warehouse.inspect([ref])[ref].column("b")


@only("postgres")
def test_postgres_errors_are_read_by_their_code(warehouse, make, text):
    from airflow_dlt_lineage import classify

    ref = make("coded", ["a"], [["x"]])
    for sql, kind in [
        (f"ALTER TABLE {warehouse.table(ref)} ADD b text NOT NULL", "add_required_column"),
        (f"INSERT INTO {warehouse.table(ref)} VALUES (NULL)", "null_in_required"),
        (f"SELECT b FROM {warehouse.table(ref)}", "unrecognized_name"),
    ]:
        with pytest.raises(Exception) as error:  # noqa: PT011
            warehouse.execute(sql)
        assert classify(error.value).kind == kind
