"""A large load into DuckDB is staged as Parquet, and stores the values that plain dlt's INSERT statements store."""

import datetime as dt
from decimal import Decimal

import dlt
import pytest
from dlt.common import Wei
from hypothesis import HealthCheck, Phase, example, given, settings
from hypothesis import strategies as st

from airflow_dlt_lineage import UnhealableError
from airflow_dlt_lineage.loading.extract import file_format
from tests.support.sites import only

pytestmark = only("duckdb")
ZONES = st.sampled_from([None, dt.UTC, dt.timezone(dt.timedelta(hours=5, minutes=30))])
TEXT = st.text(st.sampled_from("a'\"\\\n\r\t é💥,;%"), max_size=5)
VALUES = {
    "text": TEXT,
    "number": st.integers(-(2**63), 2**63 - 1),
    "real": st.floats(),
    "flag": st.booleans(),
    "bytes": st.binary(max_size=4),
    "exact": st.decimals(-(10**28), 10**28, places=9),
    "wei": st.integers(0, 10**37).map(Wei),
    "moment": st.datetimes(dt.datetime(1000, 1, 1), dt.datetime(9000, 1, 1), timezones=ZONES),
    "naive": st.datetimes(dt.datetime(1000, 1, 1), dt.datetime(9000, 1, 1), timezones=ZONES),
    "day": st.dates(),
    "time": st.times(),
    "document": st.dictionaries(TEXT, st.none() | st.integers(-9, 9) | TEXT, max_size=2),
    "variant": st.integers(0, 9) | st.just("n/a") | st.just(1.5),
}
ROWS = st.lists(
    st.fixed_dictionaries({}, optional={n: st.none() | v for n, v in VALUES.items()}), min_size=20, max_size=40
)
COLUMNS = {"document": {"data_type": "json"}, "naive": {"data_type": "timestamp", "timezone": False}}


@pytest.fixture(autouse=True)
def _every_load_is_large(monkeypatch):
    monkeypatch.setattr(file_format, "LEAST_BYTES", 0)
    monkeypatch.setenv("DATA_WRITER__BUFFER_MAX_ITEMS", "7")  # so that columns appear in the middle of a file


def formats(run):
    jobs = run.load_info.load_packages[0].jobs["completed_jobs"]
    return {job.job_file_info.file_format for job in jobs if job.job_file_info.table_name == "rows"}


def data(rows, columns=COLUMNS):
    return dlt.resource([{"id": number, **row} for number, row in enumerate(rows)], name="rows", columns=columns)


def stored(site):
    columns = ", ".join(f'CAST("{name}" AS VARCHAR)' for name in sorted(site.columns("rows")) if name[0] != "_")
    return site.sql(f"SELECT {columns} FROM {{rows}} ORDER BY id")


@settings(
    max_examples=6,
    phases=[Phase.explicit, Phase.generate],
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
@example([{"text": ""}, {"text": None}, {"real": float("nan")}, {"real": float("inf")}, {"real": 0.1}, {"bytes": b""}])
@given(ROWS)
def test_every_type_is_stored_as_plain_dlt_stores_it(site, rows):
    ours, plain = site.twin(), site.twin().plain(data(rows))
    assert formats(ours.heal(data(rows))) == {"parquet"}
    assert stored(ours) == stored(plain)


def test_a_nul_character_is_stored_as_plain_dlt_stores_it(site):
    site.heal(data([{"text": "a\0b"}]))
    assert stored(site) == stored(site.twin().plain(data([{"text": "a\0b"}])))


@pytest.mark.parametrize(
    ("rows", "hints", "expected"),
    [
        ([{"id": 1}, {"id": 2}], {}, "parquet"),
        ([{"id": 1}, {"id": 2}, {"id": 1, "note": "new"}], {}, "insert_values"),
        ([{"ID": 1}, {"id": "1"}], {}, "insert_values"),
        ([{"ID": 1}, {"ID": 2}], {}, "parquet"),
        ([{"id": 1, "n": 1}, {"id": 1, "n": 2}], {"primary_key": ["id", "n"]}, "parquet"),
        ([{"id": 1, "n": 1}, {"id": 1, "n": 2}], {"columns": {"n": {"dedup_sort": "desc"}}}, "parquet"),
        ([{"id": 1}, {"id": 1}], {"write_disposition": "append"}, "parquet"),
    ],
)
def test_a_merge_that_repeats_a_key_leaves_the_choice_of_its_row_to_dlts_default_format(site, rows, hints, expected):
    resource = dlt.resource(rows, name="rows", **{"write_disposition": "merge", "primary_key": "id"} | hints)
    assert formats(site.heal(resource)) == {expected}


def test_a_format_that_the_user_names_is_kept(site):
    assert formats(site.heal(data([{}]), loader_file_format="jsonl")) == {"jsonl"}


def test_a_value_that_parquet_cannot_hold_is_judged_as_in_a_small_load(site):
    with pytest.raises(UnhealableError, match="exact"):
        site.heal(data([{"exact": Decimal(10**40)}]))
