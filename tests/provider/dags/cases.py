"""One DAG for each way to set the operator up. A run's conf gives the dataset and the source's arguments."""

from datetime import timedelta

from airflow.sdk import DAG, BaseNotifier, task
from airflow.timetables.interval import CronDataIntervalTimetable

from airflow_dlt_lineage import DltRunWithSchemaHealOperator, HealPolicy

DEFAULTS = {
    "pipeline_name": "p_{{ dag_run.conf.dataset }}",
    "dataset_name": "{{ dag_run.conf.dataset }}",
    "retries": 3,
    "retry_delay": timedelta(0),
}
GIVEN = {"source": "case_sources:named", "source_kwargs": "{{ dag_run.conf.source }}"}


def dag(dag_id, schedule=None):
    return DAG(dag_id, schedule=schedule, default_args=DEFAULTS, render_template_as_native_obj=True)


def case(dag_id, schedule=None, **kwargs):
    with dag(dag_id, schedule):
        DltRunWithSchemaHealOperator(task_id="load", **GIVEN | kwargs)


class Shout(BaseNotifier):
    template_fields = ("text",)

    def __init__(self, text):
        super().__init__()
        self.text = text

    def notify(self, context):
        print(self.text)


def broken_callback(context):
    raise RuntimeError("the pager is down")


def destination_with_credentials():
    import os

    from airflow_dlt_lineage.testing import LocalBigQuery

    return LocalBigQuery(os.environ["BIGQUERY_EMULATOR_HOST"]).destination()


case("default")
case("no_retries", retries=0)
case("no_preflight", policy=HealPolicy(preflight=False))
case("notified", on_heal=[broken_callback, Shout("HEALED {{ heal.rows_backfilled }} rows in {{ ti.task_id }}")])
case(
    "watched",
    destination="duckdb",
    conn_id="duck",
    policy=HealPolicy(fail_on=["possible_rename"]),
    on_notice=Shout("NOTICED {{ notice.kind }} of {{ notice.column }}"),
    on_refusal=[broken_callback, Shout("REFUSED {{ refusal.column }} in {{ report.dataset }}")],
)
case("ask", policy=HealPolicy(mode="ask"))
case(
    "ask_briefly",
    policy=HealPolicy(mode="ask"),
    approvers=[{"id": "grace", "name": "Grace"}],
    approval_timeout=timedelta(milliseconds=1),
)
DUCK = {"destination": "duckdb", "conn_id": "duck"}
case("lenient", **DUCK, allow_remedies=["set_aside", "refresh"])
case("watched_types", **DUCK, policy=HealPolicy(fail_on=["variant_column"]))
case("guarded", **DUCK, approvers=[{"id": "ada", "name": "ada"}])
case("protected", **DUCK, policy=HealPolicy(protect_columns=["orders.region"]))
case("no_remedies", **DUCK, allow_remedies=[])
case("dry_run", policy=HealPolicy(mode="dry_run"))
case("stored", package_store="{{ dag_run.conf.store }}")
case("stored_no_retries", package_store="{{ dag_run.conf.store }}", retries=0)
case("timeout", execution_timeout=timedelta(seconds=15), retries=0)
case("staged", gcp_conn_id="other", staging="gs://{{ dag_run.conf.dataset }}/files", package_store="gs://parked/p")
case("own_credentials", destination=destination_with_credentials, gcp_conn_id="missing")
case("other_project", project_id="{{ dag_run.conf.project }}", location="EU")
case("duckdb", destination="duckdb", conn_id="duck")
case("postgres", destination="postgres", conn_id="pg")
case("filesystem", destination="filesystem")
case("connected", source_connections={"api_key": "shop:password"})
case("connected_fields", source_connections={"url": "shop:url", "token": "shop:extra.token", "host": "shop:host"})
case("interval", CronDataIntervalTimetable("0 0 * * *", "UTC"))
case("interval_remedy", CronDataIntervalTimetable("0 0 * * *", "UTC"))
case("interval_reload", CronDataIntervalTimetable("0 0 * * *", "UTC"), refresh="drop_resources")
case("refreshed_with_records", pipeline_kwargs={"refresh": "drop_sources"}, save_load_info=True)
case("empty_interval", "0 0 * * *")
case(
    "options",
    table_name="renamed",
    write_disposition="replace",
    loader_file_format="parquet",
    save_load_info=True,
    save_trace_info=True,
    on_before_run=lambda: print("BEFORE THE RUN"),
)
case(
    "reloadable",
    source_resources="{{ dag_run.conf.get('reload', '') }}",
    refresh="{{ 'drop_resources' if dag_run.conf.get('reload') else '' }}",
)
case("contract", schema_contract={"columns": "freeze"}, refresh="{{ dag_run.conf.get('refresh') }}")

with DAG("bad_arguments", default_args=DEFAULTS | {"source": "case_sources:nothing"}):
    for task_id, kwargs in {
        "connection": {"gcp_conn_id": "missing"},
        "module": {"source": "no_such_module:source"},
        "attribute": {"source": "case_sources:no_such_source"},
        "path": {"source": "case_sources.nothing"},
        "named_value": {"source": "case_sources:NOT_CALLABLE"},
        "value": {"source": [{"id": 1}]},
        "kwargs": {"source_kwargs": {"colour": "red"}},
        "returns_none": {},
        "destination": {"destination": "nowhere"},
        "conn_id": {"conn_id": "shop"},
        "dataset": {"dataset_name": "{{ '' }}"},
        "policy": {"policy": {"preflight": False}},
        "on_pending": {"on_pending": "drop"},
        "store_connection": {"package_store": "s3://bucket/x", "package_store_conn_id": "missing"},
        "source_connection": {"source_connections": {"key": "missing:password"}},
    }.items():
        DltRunWithSchemaHealOperator(task_id=task_id, **kwargs)

with dag("plain"):

    @task(retries=0)
    def load(dag_run=None):
        from case_sources import named, plain_run

        plain_run(dag_run.conf["dataset"], named(**dag_run.conf["source"]))

    load()

with dag("mapped"):
    DltRunWithSchemaHealOperator.partial(task_id="load", source="case_sources:events", pipeline_name="shared").expand(
        dataset_name=["mapped_a", "mapped_b"], source_kwargs=[{"rows": [{"id": 1}, {"id": 2}], "incremental": True}]
    )

with dag("regions"):
    DltRunWithSchemaHealOperator.partial(task_id="load", pipeline_name="regions", **GIVEN, **DUCK).expand(
        dataset_name=["north", "south"]
    )

with dag("decorated"):

    @task
    def numbers():
        return [4, 5]

    @task.dlt_heal(source_connections={"host": "shop:host"})
    def items(ids, host, run_id=None) -> dict:
        yield [{"id": number, "host": host, "run": run_id} for number in ids]

    @task
    def after(report):
        return report["tables"]

    after(items(numbers()))

with dag("concurrency"):
    DltRunWithSchemaHealOperator(task_id="no_store", **GIVEN)
    DltRunWithSchemaHealOperator(task_id="store", package_store="/parked", **GIVEN)
    DltRunWithSchemaHealOperator(task_id="chosen", max_active_tis_per_dag=4, **GIVEN)
