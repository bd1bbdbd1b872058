"""Whatever the documents and the history of hints: the twin's rows, or a refusal that touches nothing."""

from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st

from airflow_dlt_lineage import HealPolicy, UnhealableError
from tests.support.shop import shop

EXAMPLES = {"duckdb": 12, "postgres": 4, "bigquery": 4}


def nested(depth):
    lists = {name: st.lists(nested(depth - 1), max_size=2) for name in ("a", "b")[: 1 + depth % 2]} if depth else {}
    return st.fixed_dictionaries({"v": st.integers(0, 2)}, optional=lists)


@st.composite
def batches(draw):
    ids = draw(st.lists(st.integers(0, 3), min_size=1, max_size=3, unique=True))
    note = draw(st.sampled_from(["absent", "required", "nullable"]))
    rows = [
        {"id": i, "a": [draw(nested(3))], **draw(nested(4))} | ({"note": "x"} if note == "required" else {})
        for i in ids
    ]
    columns = None if note == "absent" else {"note": {"data_type": "text", "nullable": note == "nullable"}}
    write = draw(st.sampled_from(["append", "delete-insert", "replace", "scd2", "upsert", "insert-only"]))
    return {"rows": rows, "write": write, "columns": columns, "root_key": draw(st.sampled_from([None, True]))}


def tables_of(pipeline):
    return sorted(pipeline.default_schema.data_table_names(seen_data_only=True))


def without_root_key(rows):
    return {table: sorted(str(key[:2]) for key in counter.elements()) for table, counter in rows.items()}


def check(site, history):
    twin, has_root_key = site.twin(), False
    for number, batch in enumerate(history):
        tables = tables_of(twin.pipeline()) if number else []
        before = [site.columns(table) for table in tables], site.rows(*tables)
        try:
            site.heal(shop(**batch), HealPolicy(), worker=f"worker{number % 2}")
        except UnhealableError as refusal:
            if not refusal.incomplete_tables:
                assert ([site.columns(table) for table in tables], site.rows(*tables)) == before
            assert number > 0  # a first load has nothing to be refused for
            return
        twin.plain(shop(**batch | {"root_key": True, "columns": {"note": {"data_type": "text", "nullable": True}}}))
        tables = tables_of(twin.pipeline())
        has_root_key |= batch["root_key"] or batch["write"] not in ("append", "replace", "scd2")
        ours, theirs = site.rows(*tables), twin.rows(*tables)
        assert ours == theirs if has_root_key else without_root_key(ours) == without_root_key(theirs)


def test_the_outcome_is_the_twins_rows_or_a_refusal(site):
    @settings(
        max_examples=EXAMPLES[site.kind],
        derandomize=True,
        database=None,
        deadline=None,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )
    @given(st.lists(batches(), min_size=2, max_size=4))
    def run(history):
        check(site.twin(), history)

    run()
