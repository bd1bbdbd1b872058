"""The ``preview`` command. Airflow is imported only in child processes."""

import json
import os
import subprocess
import sys
from datetime import UTC, datetime
from types import SimpleNamespace

import dlt
import pytest
from dlt.sources.filesystem import filesystem
from dlt.sources.rest_api import rest_api_source
from dlt.sources.sql_database import sql_database, sql_table
from markdown_it import MarkdownIt

from airflow_dlt_lineage.cli.preview_output import Entry, markdown
from airflow_dlt_lineage.cli.result import Exit
from airflow_dlt_lineage.loading.dlt_compat.own_sources import is_safe_to_call, reads_only
from airflow_dlt_lineage.model.preview import Preview
from tests.support.orders import orders, typed
from tests.support.sites import make_destination, only

SOURCES = """
import datetime, dlt, os

def rows(column="v", kind="bigint", password=None, token=dlt.secrets.value):
    columns = {"v": {"data_type": kind}}
    return dlt.resource([[{"id": 2, column: 2}]], name="orders", columns=columns, primary_key="id")

@dlt.resource
def events(cursor=dlt.sources.incremental("at")):
    yield {"at": datetime.datetime(2026, 1, 1), "code": os.system("echo noise")}

@dlt.resource
def failing():
    yield int("card-4242")

@dlt.resource
def by_interval(cursor=dlt.sources.incremental[datetime.datetime]("at", allow_external_schedulers=True)):
    yield {"at": cursor.start_value}

@dlt.source(section="sources")
def configured(column=dlt.config.value):
    return rows(column)

def misplaces(password):
    return dlt.resource([{"id": 1}], name="orders", write_disposition=password)
"""
DAGS = """
from airflow.sdk import DAG, task
from airflow_dlt_lineage import BigQueryRelaxColumnsOperator, DltRunWithSchemaHealOperator as Load, HealPolicy
import shop_sources

common = dict(pipeline_name="shop", dataset_name="{{ var.value.dataset }}", destination="duckdb", conn_id="duck")
common["preview"] = True
with DAG("shop", params={"column": "note"}):
    rows = dict(common, source="shop_sources:rows")
    Load(task_id="adds", source_kwargs={"column": "{{ params.column }}"}, pipelines_dir="{{ run_id }}",
         refresh="{{ dag_run.conf.get('refresh', '') }}", source_connections={"password": "duck:password"}, **rows)
    Load(task_id="refused", source_kwargs={"kind": "text"}, **rows)
    Load(task_id="converts", source_kwargs={"kind": "text"}, policy=HealPolicy(convert_columns=["orders.v"]), **rows)
    Load(task_id="dated", source_kwargs={"column": "{{ ds | default('v') }}"}, **rows)
    Load(task_id="after", source_kwargs={"column": task(lambda: "v", task_id="other")()}, **rows)
    Load(task_id="fails", source=shop_sources.failing, **common)
    Load(task_id="interval", source=shop_sources.by_interval, **common)
    Load(task_id="configured", source=shop_sources.configured, **common)
    Load(task_id="misplaces", source=shop_sources.misplaces, source_connections={"password": "duck:password"}, **common)
    Load.partial(task_id="mapped", **rows).expand(source_kwargs=[{"column": "a"}, {"column": "b"}])
    Load.partial(task_id="mapped_late", **rows).expand(source_kwargs=task(lambda: [{}], task_id="lister")())
    BigQueryRelaxColumnsOperator(task_id="plain", table="a.b", columns=["c"])

    @task.dlt_heal(**common)
    def decorated(params=None):
        return shop_sources.rows(params["column"])

    @task.dlt_heal(**common)
    def takes_date(ds=None):
        return shop_sources.rows()

    decorated(), takes_date()

    @task.dlt_heal(**common)
    def expanded(column):
        return shop_sources.rows(column)

    expanded.expand(column=["c"])

from airflow.timetables.interval import CronDataIntervalTimetable
from dlt.sources.filesystem import filesystem, read_jsonl
import os

def own_files():
    return (filesystem(os.environ["FILES"]) | read_jsonl()).with_name("orders")

with DAG("daily", schedule=CronDataIntervalTimetable("@yearly", "UTC")):
    Load(task_id="dated", source_kwargs={"column": "d{{ ds_nodash }}"}, **rows)
    Load(task_id="interval", source=shop_sources.by_interval, **common)
    del common["preview"]
    Load(task_id="queue", source=lambda: [{"id": os.remove(os.environ["FILES"] + "/rows")}], **common)
    Load(task_id="never", source=own_files, preview=False, **common)
    Load(task_id="files", source=own_files, **common)
"""


def child(folder, *args, **environ):
    (folder / "shop_sources.py").write_text(SOURCES)
    environ = {k: v for k, v in os.environ.items() if not k.startswith(("AIRFLOW", "PROVIDERS__"))} | environ
    command = [sys.executable, "-X", "importtime", "-m", "airflow_dlt_lineage.cli", "preview", *args, "--json"]
    done = subprocess.run(command, cwd=folder.parent, env=environ, capture_output=True, text=True, timeout=300)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines() if line.startswith("import time")}
    progress = "\n".join(line for line in done.stderr.splitlines() if not line.startswith("import time"))
    return done.returncode, json.loads(done.stdout), progress, imported


@only("duckdb")
def test_each_task_is_previewed_with_its_own_settings_or_named(site, tmp_path):
    site.heal(orders([{"id": 1, "v": 1}], typed("bigint"), write="append"))
    (dags := tmp_path / "dags").mkdir()
    (dags / "shop.py").write_text(DAGS)
    (dags / "broken.py").write_text("import airflow, no_such_module  # a DAG")
    (dags / "tells.py").write_text("import airflow, os; float(os.environ['AIRFLOW_VAR_API_SECRET'])  # a DAG")
    (files := tmp_path / "files").mkdir()
    (files / "rows").write_text('{"id": 2, "filed": 1}')
    code, document, progress, _ = child(
        dags,
        "--dags",
        "dags",
        AIRFLOW_HOME=str(tmp_path / "airflow"),
        AIRFLOW_CONN_DUCK=json.dumps({"conn_type": "generic", "host": site.address, "password": "pw-91Zk"}),
        FILES=str(files),
        AIRFLOW_VAR_API_SECRET="key-91Zk",
        AIRFLOW_VAR_DATASET=site.dataset,
        AIRFLOW_VAR_DLT_SECRETS_TOML='[sources]\ncolumn = "from_variable"',
    )
    found = {entry["name"].removeprefix("shop."): entry for entry in document["previews"]}
    why = {name: found.pop(name)["error"] for name in list(found) if found[name]["outcome"] == "not_previewed"}
    expected = {
        "broken.py": "no_such_module",
        "tells.py": "could not convert",
        "dated": "source_kwargs needs ds",
        "after": "source_kwargs needs the result of another task",
        "fails": "ValueError at shop_sources.py, line 14",
        "interval": "DLT_INTERVAL_START",
        "mapped_late": "mapped",
        "daily.queue": "preview=True",
        "daily.never": "says preview=False",
        "plain": "plain BigQuery task",
        "takes_date": "takes ds",
    }
    assert {
        name: expected[name] if expected.get(name, "\0") in text else text for name, text in why.items()
    } == expected
    table = f"{site.dataset}.orders"
    assert {name: (entry["outcome"], list(entry["new_columns"].get(table, ()))) for name, entry in found.items()} == {
        "refused": ("refused", []),
        "misplaces": ("refused", []),
        "converts": ("healed", []),
        "adds": ("loaded", ["note"]),
        "decorated": ("loaded", ["note"]),
        "configured": ("loaded", ["from_variable"]),
        "mapped[0]": ("loaded", ["a"]),
        "mapped[1]": ("loaded", ["b"]),
        "expanded[0]": ("loaded", ["c"]),
        "daily.dated": ("loaded", [f"d{datetime.now(UTC).year}0101"]),
        "daily.interval": ("loaded", []),
        "daily.files": ("loaded", ["filed"]),
    }
    assert (code, (files / "rows").exists()) == (3, True)
    assert progress.count("Previewing shop.adds") == 1
    assert not [secret for secret in ("card-4242", "91Zk", "Traceback") if secret in progress + json.dumps(document)]


def test_a_source_is_previewed_without_airflow(tmp_path):
    (folder := tmp_path / "project").mkdir()
    arguments = ("--source=project.shop_sources:events", "--pipeline=shop", "--dataset=raw", "--destination=duckdb")
    code, document, _, imported = child(folder, *arguments)
    assert (code, list(document["previews"][0]["new_tables"])) == (0, ["raw.events"])
    assert "airflow" not in imported


@only("duckdb")
def test_exit_codes_and_text(cli, site, monkeypatch):
    site.heal(orders([{"id": 1, "v": 1}], typed("bigint")))
    project = SimpleNamespace(
        warehouse=lambda: make_destination(site.kind, site.address),
        text=lambda: orders([{"id": 2, "v": "card-4242"}], typed("text")),
        needs=lambda shop: [],
        fails=lambda: dlt.resource((int(n) for n in ["card-4242"]), name="orders"),
    )
    monkeypatch.setitem(sys.modules, "my_project", project)

    def run(name, *args):
        place = ("--pipeline=shop", f"--dataset={site.dataset}", "--destination=my_project:warehouse")
        answer = cli("preview", f"--source=my_project:{name}", *place, *args)
        assert "card-4242" not in answer.out + answer.err
        return answer.code, answer.out

    code, out = run("text")
    assert (code, "would be refused" in out, "convert_columns" in out) == (3, True, True)
    code, out = run("text", "--convert-column=orders.v", "--markdown")
    assert (code, "```sql\nALTER TABLE" in out) == (1, True)
    code, out = run("fails")
    assert (code > 1, "1 could not be previewed" in out) == (True, True)
    assert run("absent")[0] == 2
    code, out = run("needs")
    assert (code, "'shop'" in out) == (2, True)
    (site.folder / "warehouse.duckdb").write_text("no database" * 999)
    assert "not a valid DuckDB database" in run("text")[1]


@pytest.mark.parametrize(
    ("args", "named"),
    [
        ([], "--dags"),
        (["--source=a:b"], "--pipeline"),
        (["--source=a:b", "--task=t"], "--dags"),
        (["--dags=no/such"], "no/such"),
        (["--dags=.", "--relax-column=a.b"], "policy"),
        (["--dags=.", "--markdown"], "--markdown"),
    ],
)
def test_bad_options(cli, args, named):
    answer = cli("preview", *args, "--json")
    assert (answer.code, named in answer.json["error"]) == (2, True)


def test_names_stay_text_in_markdown_and_a_comment_stays_short():
    name = "`x` @team <img src=x>\n\n# [a](http://b)\r```\n````\n<b>"
    found = Preview(outcome="healed", sql=(name,), new_columns={name: {name: "TEXT"}})
    [comment] = markdown([Entry(name, Exit.BAD_INPUT, error=name), Entry(name, Exit.NEEDS_FIX, found)])
    tokens = [part for token in MarkdownIt().parse(comment) for part in token.children or [token]]
    assert {token.type for token in tokens if "@team" in token.content or "<b>" in token.content} == {
        "code_inline",
        "fence",
    }
    [long] = markdown([Entry("t", Exit.NEEDS_FIX, Preview(outcome="healed", sql=("x" * 99_999,)))] * 50)
    assert len(long) < 65_536
    assert "Left out for length: 45 would be healed" in long


def test_only_dlts_own_sources_count_as_read_only(tmp_path):
    def api(method):
        resources = [{"name": "a", "endpoint": {"path": "a", "method": method}}]
        return rest_api_source({"client": {"base_url": "http://127.0.0.1:1"}, "resources": resources})

    def imports():
        import queue

        return queue.Queue().get()

    def tables():
        return [sql_table("sqlite://", "t", incremental=dlt.sources.incremental("at"))]

    assert all(map(is_safe_to_call, (sql_table, sql_database, api, tables, dlt.source(tables))))
    assert not any(map(is_safe_to_call, (imports, orders([]), lambda: orders([]), lambda: open("queue"))))  # noqa: SIM115
    assert all(map(reads_only, (api("GET"), [filesystem(str(tmp_path))])))
    assert not any(map(reads_only, (api("POST"), filesystem(str(tmp_path)).add_map(os.remove), [{"id": 1}])))
