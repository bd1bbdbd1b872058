"""``plan`` and ``apply``, on pipelines that plain dlt left stuck."""

import json
import shutil

import dlt
import pytest
from dlt.pipeline.exceptions import PipelineStepFailed

from airflow_dlt_lineage import HealPolicy, UnhealableError
from tests.support.shop import TABLES, orders, shop
from tests.support.sites import only


def stick(site, first, second, **options):
    site.plain(first)
    with pytest.raises(PipelineStepFailed):
        site.plain(second, **options)


def stick_on_root_key(site):
    stick(site, shop(orders([1, 2])), shop(orders([2, 3], "b"), "delete-insert"))


def files(site):
    folder = site.folder / site.dataset / "first"
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def customers(rows, nullable):
    return dlt.resource(rows, name="customers", columns={"email": {"data_type": "text", "nullable": nullable}})


def test_plan_touches_nothing_and_applying_it_gives_the_twins_rows(site, on_site, tmp_path):
    stick_on_root_key(site)
    before, saved = files(site), tmp_path / "plan.json"

    planned = on_site("plan", "--out", saved, "--json")

    assert planned.code == 1
    assert files(site) == before
    assert "_dlt_root_id" not in site.columns("orders__items")
    assert not site.columns("_dlt_schema_heals")
    assert json.loads(saved.read_text())["sql"] == planned.json["sql"]

    applied = on_site("apply", "--plan", saved, "--json")

    assert applied.code == 0
    assert [sql for heal in applied.json["heals"] for sql in heal["sql"]] == planned.json["sql"]
    twin = site.twin().plain(shop(orders([1, 2]), root_key=True), shop(orders([2, 3], "b"), "delete-insert"))
    for each in (site, twin):
        each.plain(shop(orders([1], "c"), "delete-insert"))
    assert site.rows(*TABLES) == twin.rows(*TABLES)
    after = on_site("plan")
    assert (after.code, after.out.splitlines()[-1]) == (0, "No load is waiting.")


@only("duckdb")
def test_apply_needs_no_saved_plan_and_tells_what_it_ran(site, on_site):
    stick_on_root_key(site)
    shown = [line for line in on_site("plan").out.splitlines() if line.endswith(";")]

    applied = on_site("apply")

    assert applied.code == 0
    assert len(shown) == 6
    assert [line for line in applied.out.splitlines() if line.endswith(";")] == shown
    assert f"Filled 16 rows of {site.dataset}.orders__items__parts__tags." in applied.out
    assert site.counts(*TABLES) == [3, 6, 12, 24]


@only("duckdb")
@pytest.mark.parametrize(
    ("edit", "code", "words"),
    [
        (lambda plan: plan | {"sql": [*plan["sql"], "DROP TABLE orders"]}, 3, "other SQL"),
        (lambda plan: plan | {"sql": plan["sql"][:-1]}, 3, "other SQL"),
        (lambda plan: plan | {"load_ids": ["1.5"]}, 3, "waiting loads were 1.5"),
        (lambda plan: plan | {"target": "postgres elsewhere"}, 3, "on postgres elsewhere, not"),
        (lambda plan: {"format_version": 2}, 3, "format version 2"),
        (lambda plan: plan | {"sql": "DROP TABLE orders"}, 2, "'sql' is missing or has the wrong type"),
        (lambda plan: plan | {"policy": {"relax_columns": 5}}, 2, "relax_columns"),
        (lambda plan: [plan], 2, "no format_version"),
    ],
)
def test_a_saved_plan_that_does_not_fit_is_not_applied(site, on_site, tmp_path, edit, code, words):
    stick_on_root_key(site)
    saved = tmp_path / "plan.json"
    on_site("plan", "--out", saved)
    saved.write_text(json.dumps(edit(json.loads(saved.read_text()))), encoding="utf-16")

    answer = on_site("apply", "--plan", saved)

    assert answer.code == code
    assert words in answer.err
    assert "_dlt_root_id" not in site.columns("orders__items")


def test_applying_a_saved_plan_twice_is_harmless(site, on_site, tmp_path):
    stick_on_root_key(site)
    (load_id,) = on_site("plan", "--out", tmp_path / "plan.json", "--json").json["load_ids"]
    on_site("apply", "--plan", tmp_path / "plan.json")

    again = on_site("apply", "--plan", tmp_path / "plan.json")

    assert (again.code, site.counts(*TABLES)) == (0, [3, 6, 12, 24])
    assert f"({load_id}) completed earlier" in again.out


@only("duckdb")
@pytest.mark.parametrize("fate", ["dropped", "elsewhere", "one of two"])
def test_a_saved_plan_whose_loads_are_not_known_to_be_complete_is_refused(site, on_site, tmp_path, fate):
    stick_on_root_key(site)
    saved = tmp_path / "plan.json"
    on_site("plan", "--out", saved)
    plan = json.loads(saved.read_text())
    if fate == "dropped":
        shutil.rmtree(site.folder / site.dataset / "first/shop/load/normalized" / plan["load_ids"][0])
    else:
        on_site("apply")
        plan |= {"target": "another"} if fate == "elsewhere" else {"load_ids": [*plan["load_ids"], "1.5"]}
    saved.write_text(json.dumps(plan))

    answer = on_site("apply", "--plan", saved)

    assert answer.code == 3
    assert ("on another, not" if fate == "elsewhere" else "does not show as complete") in answer.err


@only("duckdb")
def test_a_load_that_dlt_completed_without_a_failed_job_is_not_called_complete(site, on_site, tmp_path):
    stick_on_root_key(site)
    (load_id,) = on_site("plan", "--out", tmp_path / "plan.json", "--json").json["load_ids"]
    on_site("apply")
    package = site.folder / site.dataset / "first/shop/load/loaded" / load_id
    job = next((package / "completed_jobs").iterdir())
    job.rename(package / "failed_jobs" / job.name)

    assert on_site("apply", "--plan", tmp_path / "plan.json").code == 3


@only("postgres")
def test_a_saved_plan_is_refused_once_a_table_has_changed(site, on_site, tmp_path):
    stick_on_root_key(site)
    on_site("plan", "--out", tmp_path / "plan.json")
    site.sql('ALTER TABLE {orders__items} ADD COLUMN "_dlt_root_id" varchar')

    assert on_site("apply", "--plan", tmp_path / "plan.json").code == 3
    assert "_dlt_root_id" not in site.columns("orders__items__parts")


@only("postgres")
def test_a_need_that_only_the_waiting_rows_show_is_in_the_plan(site, on_site, tmp_path):
    stick(site, shop(orders([1])), shop([{**orders([2])[0], "label": None}], "append", root_key=True))
    site.sql('ALTER TABLE {orders} ALTER COLUMN "label" SET NOT NULL')
    saved = tmp_path / "plan.json"

    assert "DROP NOT NULL" in on_site("plan", "--out", saved).out
    assert on_site("apply", "--plan", saved).code == 0
    assert site.counts(*TABLES) == [2, 4, 8, 16]


def test_a_column_that_now_allows_null_is_relaxed(site, on_site, tmp_path):
    stick(site, customers([{"id": 1, "email": "a"}], False), customers([{"id": 2, "email": None}], True))

    assert "DROP NOT NULL" in on_site("plan", "--out", tmp_path / "plan.json").out
    assert on_site("apply", "--plan", tmp_path / "plan.json").code == 0
    assert site.counts("customers") == [2]


@only("duckdb")
@pytest.mark.parametrize("row", [{"id": 2}, {"id": 2, "email": None}], ids=["fails-in-load", "fails-in-normalize"])
def test_a_declared_not_null_is_relaxed_only_when_named(site, on_site, tmp_path, row):
    stick(site, customers([{"id": 1, "email": "a"}], False), customers([row], False))
    before, saved = files(site), tmp_path / "plan.json"

    refused = on_site("plan", "--out", saved)
    assert (refused.code, saved.exists()) == (3, False)
    assert "relax_columns is --relax-column" in refused.out

    assert on_site("plan", "--relax-column", "customers.email", "--out", saved).code == 1
    assert files(site) == before
    assert on_site("apply", "--plan", saved).code == 0
    assert site.counts("customers") == [2]


@only("duckdb")
def test_a_new_key_is_refused_by_both(site, on_site):
    stick(site, shop(orders([1], depth=0)), shop([{"id": 1, "region": "eu"}], primary_key=["id", "region"]))

    for command in ("plan", "apply"):
        answer = on_site(command, "--json")
        assert (answer.code, answer.json["refusals"][0]["column"]) == (3, "region")
    assert "region" not in site.columns("orders")


@only("duckdb")
def test_a_package_is_not_loaded_into_another_database(site, cli, monkeypatch, tmp_path):
    stick_on_root_key(site)
    command = ("apply", "shop", "--pipelines-dir", site.folder / site.dataset / "first")
    other = tmp_path / "other.duckdb"
    monkeypatch.setenv("DESTINATION__DUCKDB__CREDENTIALS", str(other))

    assert "There is no DuckDB file" in cli(*command).err
    assert not other.exists()

    dlt.pipeline("shop", str(tmp_path / "dev"), destination="duckdb", dataset_name=site.dataset).run(shop(orders([9])))
    elsewhere = cli(*command)
    assert elsewhere.code == 2
    assert f"was loading into duckdb:///{site.address}" in elsewhere.err

    shutil.copy(site.address, other)  # the same database under another address
    assert cli(*command).code == 0


@only("duckdb")
def test_a_load_that_a_package_store_holds_too_is_loaded_once(site, on_site, tmp_path):
    site.plain(shop(orders([1])))
    with pytest.raises(UnhealableError):
        site.heal(shop(orders([2]), root_key=True), HealPolicy(mode="dry_run"), package_store=tmp_path / "store")

    answer = on_site("apply")
    site.heal(None, worker="second", package_store=tmp_path / "store")

    assert (answer.code, site.counts("orders"), list((tmp_path / "store").rglob("*.zip"))) == (0, [2], [])


@only("duckdb")
def test_a_wrong_name_lists_the_pipelines_and_creates_none(site, cli):
    site.plain(shop(orders([1])))
    folder = site.folder / site.dataset / "first"

    answer = cli("plan", "shpo", "--pipelines-dir", folder)

    assert answer.code == 2
    assert "(found: shop)" in answer.err
    assert not (folder / "shpo").exists()


@only("duckdb")
def test_plan_and_apply_take_the_settings_that_move_types_and_names(site, on_site, tmp_path):
    site.plain(dlt.resource([{"id": 1, "mail": "a", "v": 7}], name="t"))
    rows = [{"id": 2, "email": "b", "v": "007", "region": "us", "twice": 0}]
    with pytest.raises(UnhealableError):
        site.heal(dlt.resource(rows, name="t", columns={"v": {"data_type": "text"}}))
    assert "convert_columns is --convert-column" in on_site("plan").out
    options = (
        "--convert-column t.v --rename-column t.mail=email --fill-column t.region=e=u --fill-column-sql t.twice=2*id"
    )

    assert on_site("plan", *options.split(), "--out", tmp_path / "plan.json").code == 1
    assert not site.columns("_dlt_schema_marks")
    assert on_site("apply", "--plan", tmp_path / "plan.json").code == 0

    assert site.sql("SELECT v, email, region, twice FROM {t} ORDER BY id") == [
        ("7", "a", "e=u", 2),
        ("007", "b", "us", 0),
    ]
