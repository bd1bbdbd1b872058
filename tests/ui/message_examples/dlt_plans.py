"""What the planner of dlt loads refuses or gives notice of."""

from dataclasses import replace

from airflow_dlt_lineage import HealPolicy, Sql
from airflow_dlt_lineage.model.changes import Widen
from airflow_dlt_lineage.model.schema import (
    Chain,
    LiveColumn,
    LiveTable,
    Role,
    TableRef,
    WantedColumn,
    WantedTable,
    Write,
)
from airflow_dlt_lineage.planning.notices import refusals_of
from airflow_dlt_lineage.planning.planner import make_plan
from airflow_dlt_lineage.planning.situation import Situation
from airflow_dlt_lineage.warehouses.base import warehouse_for

ORDERS, ITEMS = TableRef("raw", "orders"), TableRef("raw", "orders__items")
ROLES = {"key": Role.PRIMARY_KEY, "row_key": Role.ROW_KEY, "parent_key": Role.PARENT_KEY}
ID, NESTED = "id bigint key", "_dlt_parent_id text parent_key"
#: What the query of a check is taken to count.
ROWS = 1204


def planned(stored, sent, *, on="postgres", write="delete-insert", was=None, nested=None, table=(), known=(), **policy):
    """Columns are "name type", then "required" or a role. ``was`` is the write strategy of the last load."""
    warehouse = warehouse_for(on)

    def columns(text):
        for name, kind, *flags in map(str.split, text.split(", ")):
            yield WantedColumn(
                name, warehouse.parse_type(kind), not flags, frozenset(ROLES[f] for f in flags if f in ROLES)
            )

    def chain(text, write):
        children = [WantedTable(ITEMS, tuple(columns(NESTED)), ORDERS)] if nested else []
        strategy = Write(write.removesuffix(" active"))
        return Chain((WantedTable(ORDERS, tuple(columns(text))), *children), strategy, active_timestamp=" " in write)

    def live(ref, text):
        return LiveTable(
            ref, tuple(LiveColumn(c.name, c.type, c.nullable) for c in columns(text)), size_bytes=5 * 10**9
        )

    tables = {ORDERS: replace(live(ORDERS, stored), **dict(table))} | ({ITEMS: live(ITEMS, nested)} if nested else {})
    facts = {"chains": (chain(sent, write),), "live": tables, "previous": {ORDERS: chain(stored, was or write)}}
    types = {"abilities": warehouse.abilities, "holding_both": warehouse.types.holding_both}
    return make_plan(HealPolicy(**policy), Situation(**facts | types | dict(known)))


def refusal(*args, **kwargs):
    return planned(*args, **kwargs).plan.refusals[0]


def notice(*args, **kwargs):
    return planned(*args, **kwargs).plan.notices[0]


def failed_check(*args, position=0, **kwargs):
    return planned(*args, **kwargs).proofs[position].refusal(ROWS, None)


def examples(request):
    with_region, with_row_key = f"{ID}, region text key", f"{ID}, _dlt_id text row_key"
    eu = {"fill_columns": {"orders.region": "eu"}}
    yield "A new key column", failed_check(ID, with_region)
    yield "A new key in place of the old", failed_check(ID, "id bigint, order_id bigint key")
    yield "A key column was dropped", refusal(with_region, with_region, table={"columns": ()})
    yield "Existing rows have no key", failed_check(f"{ID}, region text", with_region)
    yield "A fill would give rows one key", failed_check(ID, with_region, position=-1, **eu)
    yield "New rows have no key", refusal(with_region, ID)
    others = {"keys_of_others": {(ORDERS, "code"): "crm"}}
    yield "New rows lack another source's key", refusal(f"{ID}, code text required", ID, known=others)
    yield "NOT NULL may not be dropped", refusal(f"{ID}, email text required", ID, drop_not_null=False)
    yield "Two names differ only in case", refusal("id INT64", "id INT64, ID INT64", on="bigquery")

    cents, finer = "price numeric(10,2)", "price numeric(14,4)"
    yield "Another type", refusal("zip bigint", "zip text")
    yield "A type that cannot be converted", refusal("zip jsonb", "zip bigint")
    yield "A key that becomes text", refusal("id float8 key", "id text key")
    yield (
        "A hashed key of another type",
        refusal(with_row_key, "id text key, _dlt_id text row_key", write="upsert", nested=NESTED),
    )
    yield "A conversion would damage values", failed_check("zip text", "zip bigint")
    yield "Widening is turned off", refusal(cents, finer, widen_types=False)
    yield "No type is wide enough", refusal("price DECIMAL(38,2)", "price DECIMAL(38,4)", on="duckdb")
    yield "A protected column", refusal(cents, finer, protect_columns=["orders.price", "orders.id"])
    [widening] = [change for change in planned(cents, finer).plan.changes if isinstance(change, Widen)]
    yield "A view is in the way", refusal(cents, finer, known={"obstacles": {widening: ("view raw.sales",)}})
    yield "A change is too large", refusal(cents, finer, max_backfill_bytes=10**9)

    yield "A view has the table's name", refusal(ID, ID, table={"kind": "view"})
    yield "A table was dropped", refusal(ID, ID, known={"live": {}})
    yield "A table is created again", notice(ID, ID, known={"live": {}}, recreate_tables=True)
    yield "A column is added again", notice("email text", "email text", table={"columns": ()})
    rooted = f"{NESTED}, _dlt_root_id text required"
    yield "New nested rows have no root key", refusal(with_row_key, with_row_key, nested=rooted)
    yield "A move to upsert", refusal(with_row_key, with_row_key, write="upsert", was="append", nested=NESTED)
    yield "A move to scd2 with a timestamp", refusal(ID, ID, write="scd2 active", was="append")
    yield "A move from scd2 with no row key", refusal(ID, ID, was="scd2", nested=NESTED)
    yield "A move to scd2", (versions := notice(ID, ID, write="scd2", was="append"))
    yield "A notice that is in fail_on", refusals_of([versions], [versions.kind])[0]

    def fill(**values):
        return {"fill_columns": {f"orders.{name}": value for name, value in values.items()}}

    def rename(**names):
        return {"rename_columns": {f"orders.{old}": new for old, new in names.items()}}

    yield "A fill of the wrong type", refusal(ID, f"{ID}, age bigint", **fill(age="abc"))
    yield "A fill whose results do not fit", failed_check(ID, f"{ID}, age smallint", **fill(age=Sql("id * 1000")))
    yield "Fills that read each other", refusal(ID, f"{ID}, a text, b text", **fill(a=Sql("b"), b=Sql("a")))
    yield "A fill of dlt's own column", refusal(ID, with_row_key, **fill(_dlt_id="x"))
    yield "A fill under scd2", failed_check(ID, f"{ID}, region text", write="scd2", **eu)
    yield "A rename to another type", refusal("mail jsonb", "email bigint", **rename(mail="email"))
    yield "Renames that share a name", refusal("a text, b text", "b text, c text", **rename(a="b", b="c"))
    yield "A rename of a column that is not there", notice("mail text", "email text", **rename(maill="email"))
    variant = "zip bigint, zip__v_text text"
    yield "A variant stays behind", notice(variant, "zip text", convert_columns=["orders.zip"])
