"""What dlt or Arrow raise on data in hand is refused. What the user's code or the machine raise is left to retries."""

import errno
import io
from decimal import Decimal
from types import FunctionType

import dlt
import pandas as pd
import pyarrow as pa
import pytest
from dlt.pipeline.exceptions import PipelineStepFailed

from airflow_dlt_lineage import HealPolicy, UnhealableError, run_job_with_heal
from airflow_dlt_lineage.loading.failures import final_error
from airflow_dlt_lineage.model.attempt import Attempt
from tests.support.sites import only


def arrow(nullable):
    return pa.table({"id": [1], "room": [2]}, pa.schema([("id", pa.int64()), pa.field("room", pa.int64(), nullable)]))


def visits(*items, **hints):
    return dlt.resource((item for item in items), name="visits", **hints)


def sized(data_type, value, **size):
    columns = {"fits": {"data_type": "decimal", "precision": 8, "scale": 2}, "big": {"data_type": data_type, **size}}
    return visits({"note": "a, 'b')", "fits": Decimal("999999.99"), "big": value}, columns=columns)


HOPELESS = {
    "batches differ": (lambda: visits(arrow(True), arrow(False)), "room"),
    "arrow cursor": (lambda: visits(arrow(True), incremental=dlt.sources.incremental("room", "first")), "room"),
    "row cursor": (lambda: visits({"room": 1}, incremental=dlt.sources.incremental("room", "first")), "room"),
    "no cursor": (lambda: visits({"id": 1}, incremental=dlt.sources.incremental("room")), "room"),
    "unwritable": (lambda: visits({"id": object()}), None),
    "mixed frame": (lambda: visits(pd.DataFrame({"room": [1, "a"]})), "room"),
    "nested decimal": (lambda: visits({"a": [{"Mass": Decimal("7" * 45)}]}, file_format="parquet"), "mass"),
    "decimal": (lambda: sized("decimal", Decimal("1000000"), precision=8, scale=2), "big"),
    "integer": (lambda: sized("bigint", 2**15, precision=16), "big"),
}


@only("duckdb")
@pytest.mark.parametrize("case", HOPELESS)
def test_an_error_about_data_in_hand_is_refused_with_its_column(site, case):
    data, column = HOPELESS[case]
    with pytest.raises(UnhealableError) as refused:
        site.heal(data())
    assert refused.value.column == column


@only("postgres")
@pytest.mark.parametrize("file_format", ["insert_values", "csv"])
@pytest.mark.parametrize(("kind", "value"), [("decimal", Decimal(10**9)), ("text", "it's long")])
def test_the_column_is_named_although_postgres_names_none(site, kind, value, file_format):
    size = {"precision": 8} | ({"scale": 2} if kind == "decimal" else {})
    with pytest.raises(UnhealableError) as refused:
        site.heal(sized(kind, value, **size), loader_file_format=file_format)
    assert refused.value.column == "big"
    assert [remedy.name for remedy in refused.value.remedies] == ["quarantine", "set_aside"]  # no table to alter yet


@only("duckdb")
def test_an_error_in_another_process_is_refused_in_its_own_words(site, monkeypatch):
    monkeypatch.setenv("NORMALIZE__WORKERS", "2")
    row = {"a": [{"Mass": Decimal("7" * 45)}], "note": "only Parquet keeps a \0"}
    with pytest.raises(UnhealableError) as refused:
        site.heal(visits(row, file_format="parquet"))
    assert refused.value.column == "mass"
    assert refused.value.refusals[0].cause.startswith("Rescaling Decimal")


def converts_badly():
    yield pa.table({"room": [1, "a"]})


MAY_PASS = {
    "arrow in a generator": lambda: dlt.resource(converts_badly),
    "a generator with no frame": lambda: dlt.resource(map(int, ["1x"]), name="visits"),
    "a map": lambda: visits({"id": "x"}).add_map(lambda row: int(row["id"])),
    "a hint": lambda: visits({"id": 1}, table_name=lambda row: row["kind"]),
    "a cursor's function": lambda: visits(
        {"id": 1}, incremental=dlt.sources.incremental("id", 0, last_value_func=lambda ids: int("x"))
    ),
}


@only("duckdb")
@pytest.mark.parametrize("case", MAY_PASS)
def test_an_error_of_the_users_code_keeps_its_type(site, case):
    with pytest.raises(PipelineStepFailed):
        site.heal(MAY_PASS[case]())


@only("duckdb")
@pytest.mark.parametrize("error", [OSError(errno.ENOSPC, "full"), MemoryError()])
def test_the_machines_trouble_while_normalizing_is_retried(site, monkeypatch, error):
    def fail(*args, **kwargs):
        raise error

    as_if_dlts = FunctionType(fail.__code__, {"__name__": "dlt.normalize.worker"}, closure=fail.__closure__)
    monkeypatch.setattr("dlt.common.data_writers.writers.InsertValuesWriter.write_data", as_if_dlts)
    with pytest.raises(PipelineStepFailed, match="normalize"):
        site.heal(visits({"id": 1}))


@pytest.mark.parametrize("frame", [{"id": [1]}, {"id": [1], "fare": [3.5]}], ids=["lacks", "mistyped"])
def test_a_frame_that_does_not_fit_its_schema_is_refused(bq, frame):
    fields = [{"name": "id", "type": "INT64"}, {"name": "fare", "type": "NUMERIC"}]
    with pytest.raises(UnhealableError) as refused:
        run_job_with_heal(
            bq.client(), {"load": {"schema": {"fields": fields}}}, source=pd.DataFrame(frame), destination="d.fares"
        )
    assert refused.value.column == "fare"


@pytest.mark.parametrize("line", [b"1,a,b\n", b"1\n"])
def test_a_csv_of_another_width_is_told_so(bq, line):
    client = bq.client()
    client.create_dataset("crates", exists_ok=True)
    client.query_and_wait("CREATE TABLE IF NOT EXISTS crates.t (id INT64, fruit STRING)")
    with pytest.raises(UnhealableError, match="the same columns as the file"):
        run_job_with_heal(client, {"load": {"sourceFormat": "CSV"}}, source=io.BytesIO(line), destination="crates.t")


@only("duckdb")
def test_a_later_try_says_that_the_same_unknown_error_came_back(site, monkeypatch):
    def fail(job):
        raise RuntimeError("the moon is down")

    monkeypatch.setattr("dlt.destinations.insert_job_client.InsertValuesLoadJob.run", fail)
    notes = []
    for worker in ("first", "second"):
        with pytest.raises(PipelineStepFailed) as raised:
            site.heal(visits({"id": 1}), worker=worker, run_id="one", package_store=site.folder / "store")
        notes.append(" ".join(getattr(raised.value, "__notes__", ())))
    assert ["2 times in a row" in note for note in notes] == [False, True]


class Notes(dict):
    read, write = dict.get, dict.__setitem__


def test_only_the_same_unknown_error_from_the_same_package_is_told_as_repeated():
    notes = Notes()

    def told(error, load_id="1.1"):
        run = {"attempt": Attempt(), "policy": HealPolicy(), "notes": notes}
        assert final_error(error, from_source=False, load_ids=[load_id], **run) is error
        return " ".join(getattr(error, "__notes__", ()))

    assert told(RuntimeError("job 4f1a broke")) == ""
    assert "2 times in a row" in told(RuntimeError("job 9c02 broke"))
    assert told(RuntimeError("job 9c02 broke"), "2.2") == ""
    assert told(RuntimeError("job 9c02 froze"), "2.2") == ""
    assert [told(ConnectionResetError()) for _ in range(2)] == ["", ""]
    assert "broke" not in str(notes)
