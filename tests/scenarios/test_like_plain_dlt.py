"""``run_with_heal`` leaves the state and the trace that ``pipeline.run`` leaves, and raises what it raises."""

import random
from contextlib import suppress

import dlt
import pytest

from airflow_dlt_lineage import run_with_heal
from tests.support.servers import free_port
from tests.support.sites import only

pytestmark = only("duckdb")


def agree(site, observe):
    plain = observe(site.twin(), dlt.Pipeline.run)
    assert observe(site, run_with_heal) == plain
    return plain


def test_state_kept_in_the_body_of_a_source_that_is_passed_uncalled(site):
    @dlt.source
    def shelves():
        state = dlt.current.source_state()
        state["page"] = state.get("page", 0) + 1
        return dlt.resource([{"id": state["page"]}], name="pages")

    def observe(site, run):
        for _ in range(2):
            run(site.pipeline(), shelves)
        return sorted(row["id"] for row in site.table("pages"))

    assert agree(site, observe) == [1, 2]


def test_the_trace_is_of_the_last_run_alone(site):
    def broken():
        raise LookupError
        yield

    def observe(site, run):
        pipeline, traces = site.pipeline(), []
        for data in ([{"id": 1}], [{"id": 2}], broken()):
            with suppress(Exception):
                run(pipeline, data, table_name="t")
            traces.append([step.step for step in pipeline.last_trace.steps])
        return traces

    assert agree(site, observe)[1:] == [["extract", "normalize", "load", "run"], ["extract", "run"]]


def test_a_schema_that_is_passed_in_and_does_not_change(site):
    lender = site.twin().pipeline(name="lender")
    lender.run([{"id": 0}], table_name="t")

    def observe(site, run):
        for number in (1, 2, 3):
            run(site.pipeline(), [{"id": number}], table_name="t", schema=lender.default_schema)
        return site.counts("t")

    assert agree(site, observe) == [3]


def test_the_errors_of_a_source_and_of_a_destination_that_is_down(site):
    @dlt.source
    def broken():
        raise LookupError

    def observe(site, run):
        with pytest.raises(Exception) as source:  # noqa: PT011
            run(site.pipeline(), broken)
        with pytest.raises(Exception) as down:  # noqa: PT011
            run(
                site.pipeline("second"),
                [1],
                table_name="t",
                destination=dlt.destinations.postgres(f"postgresql://a:b@127.0.0.1:{free_port()}/c"),
            )
        return [(type(error.value).__name__, error.value.step) for error in (source, down)]

    assert agree(site, observe) == [("PipelineStepFailed", "extract"), ("PipelineStepFailed", "sync")]


def _loans(source, upto, write):
    def read(cursor=dlt.sources.incremental("id")):  # noqa: B008
        yield [{"id": number, "tags": [number]} for number in range(1, upto + 1)]

    return dlt.source(
        lambda: dlt.resource(read, name="loans", primary_key="id", write_disposition=write), name=source
    )()


@pytest.mark.parametrize("seed", range(6))
def test_the_same_calls_give_the_same_rows_datasets_state_schemas_and_results(site, tmp_path, seed):
    def observe(name, run):
        chance, upto, seen = random.Random(seed), 1, []
        destination, is_split = dlt.destinations.duckdb(str(tmp_path / f"{name}.duckdb")), seed % 2
        write = chance.choice(["append", "merge", "replace"])
        for step in range(6):
            # Plain dlt restores a split pipeline's state only from its first dataset.
            worker = "a" if is_split else chance.choice("ab")
            pipeline = dlt.pipeline(
                "desk", str(tmp_path / name / worker), destination=destination, dataset_name="first"
            )
            pipeline.config.use_single_dataset = not is_split
            upto += chance.choice([0, 1])
            source = chance.choice(["library", "annex"]) if is_split else "library"
            data = None if step and chance.random() < 0.2 else _loans(source, upto, write)
            info = run(pipeline, data)
            cursors = {
                name: state["resources"]["loans"]["incremental"]["id"]["last_value"]
                for name, state in pipeline.state["sources"].items()
            }
            tables = {name: sorted(pipeline.schemas[name].data_table_names()) for name in pipeline.schema_names}
            seen.append((info and (len(info.loads_ids), info.dataset_name), cursors, tables))
        with pipeline.sql_client() as client:
            found = (
                "SELECT schema_name FROM duckdb_tables() WHERE table_name = 'loans' AND schema_name NOT LIKE '%staging'"
            )
            ids = "SELECT id FROM {0}.loans UNION ALL SELECT -value FROM {0}.loans__tags ORDER BY 1"
            return seen, {name: client.execute_sql(ids.format(name)) for (name,) in client.execute_sql(found)}

    assert observe("healed", lambda *args: run_with_heal(*args).load_info) == observe("plain", dlt.Pipeline.run)
