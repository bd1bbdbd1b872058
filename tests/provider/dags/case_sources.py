"""Sources for the test DAGs. Each prints EXTRACTING when it is read."""

import hashlib
import os
import time
from datetime import UTC, datetime
from importlib import import_module

import dlt
from dlt.common import logger
from example_sources import plain_destination, repro

NOT_CALLABLE = 42
ONE_ROW = iter([{"id": 5, "region": "eu"}])

# dlt sleeps a second before it first looks at a load job.
import_module("dlt.destinations.impl.bigquery.bigquery").sleep = lambda _: time.sleep(0.01)


def batch(number, root_key):
    print("EXTRACTING")
    return repro(number, root_key)


def events(rows, disposition="append", incremental=False):
    @dlt.resource(name="events", write_disposition=disposition, primary_key="id" if disposition == "merge" else None)
    def resource(cursor=dlt.sources.incremental("id") if incremental else None):  # noqa: B008
        print("EXTRACTING")
        yield rows

    return resource()


def orders(rows, key, required=()):
    print("EXTRACTING")
    columns = {name: {"data_type": "text", "nullable": False} for name in required}
    return dlt.resource(rows, name="orders", write_disposition="merge", primary_key=key, columns=columns)


def read_once():
    return orders(ONE_ROW, ["id", "region"])


def two(number):
    resources = [dlt.resource([{"id": number}], name=name) for name in ("events", "orders")]
    return dlt.source(lambda: resources, name="two")()


def named(function, **kwargs):
    return globals()[function](**kwargs)


def nothing():
    return None


def leaky(api_key):
    raise ConnectionError(f"the shop refused {api_key}")


@dlt.source(section="leaks")
def leaks_a_setting(pin=dlt.secrets.value):
    return leaky(pin)


def digest(value):
    return hashlib.sha256(str(value).encode()).hexdigest()


def echo(**given):
    """Loads a digest of each argument, so that no secret is in a row, and whether the environment holds one."""
    in_environment = any(str(v) in text for v in given.values() if len(str(v)) > 8 for text in os.environ.values())
    return dlt.resource([{k: digest(v) for k, v in given.items()} | {"in_environment": in_environment}], name="echo")


@dlt.source(section="vault")
def vault(token=dlt.secrets.value, password=dlt.secrets.value, region="unset", shelf="unset"):
    return echo(token=token, password=password, region=region, shelf=shelf)


def by_interval(zip_type=None):
    more = {"zip": 7} if zip_type else {}
    days = [{"at": datetime(2024, 5, day, 12, tzinfo=UTC), **more} for day in (1, 2, 3)]
    start = datetime(2024, 1, 1, tzinfo=UTC)

    @dlt.resource(columns=zip_type and {"zip": {"data_type": zip_type}})
    def visits(at=dlt.sources.incremental("at", start, allow_external_schedulers=True)):  # noqa: B008
        yield days

    return visits()


def plain_run(dataset, data):
    """Plain dlt, in its default directory."""
    dlt.pipeline(f"p_{dataset}", destination=plain_destination(), dataset_name=dataset).run(data)


def odbc_settings(conn_id):
    """What dlt would give the ODBC driver. Nothing connects."""
    from airflow_dlt_lineage.provider.operators.connections import database

    destination = dlt.destinations.mssql(credentials=database("mssql", conn_id))
    config = destination.configuration(destination.spec()._bind_dataset_name("any"))
    return config.credentials.get_odbc_dsn_dict()


def drifting(row):
    logger.warning("dlt has a doubt")
    return events([row])


def print_metrics():
    """From now on, in this process."""
    from airflow_dlt_lineage.provider import compat

    def send(name, *timer, count=None, tags):
        print(f"METRIC {name} {count} {tags['outcome']} {tags.get('kind')}")

    compat.stats().incr = compat.stats().timing = send
    compat.stats().gauge = lambda name, value, tags: print(f"GAUGE {name} {value} {tags.get('dataset')}")
