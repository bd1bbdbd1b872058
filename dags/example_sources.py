"""The sources of the example DAGs. A DAG names them by path, so parsing it does not import dlt."""

import dlt

BATCHES = {
    1: [
        {"id": 1, "name": "foo", "children": [{"k": "v1"}]},
        {"id": 2, "name": "bar", "children": [{"k": "v2"}]},
    ],
    2: [
        {"id": 1, "name": "foo-updated", "children": [{"k": "v1b"}]},
        {"id": 3, "name": "baz", "children": [{"k": "v3"}]},
    ],
}


def repro(batch: int, root_key: bool) -> dlt.sources.DltSource:
    """Turning ``root_key`` on makes dlt add a NOT NULL column to a nested table, which BigQuery refuses."""

    @dlt.source(name="repro", root_key=root_key)
    def source() -> dlt.sources.DltResource:
        scd2 = {"disposition": "merge", "strategy": "scd2"}
        return dlt.resource(BATCHES[batch], name="parent", primary_key="id", write_disposition=scd2)

    return source()


def customers(rows: list[dict], email_required: bool) -> dlt.sources.DltResource:
    columns = {"email": {"data_type": "text", "nullable": not email_required}}
    return dlt.resource(rows, name="customers", columns=columns)


def orders(rows: list[dict], primary_key: list[str]) -> dlt.sources.DltResource:
    return dlt.resource(rows, name="orders", primary_key=primary_key, write_disposition="merge")


def priced_orders(rows: list[dict], key: list[str], scale: int) -> dlt.sources.DltResource:
    return orders(rows, key).apply_hints(columns={"price": {"data_type": "decimal", "precision": 10, "scale": scale}})


def shop(night: int) -> dlt.sources.DltSource:
    """On the second night an order has a price with three decimals, and a visit comes twice."""
    prices, visits = (["9.50"], [1]) if night == 1 else (["4.25", "1.256"], [2, 2])
    upsert = {"disposition": "merge", "strategy": "upsert"}
    resources = [
        priced_orders([{"id": 10 * night + n, "price": price} for n, price in enumerate(prices)], ["id"], scale=2),
        dlt.resource([{"id": n} for n in visits], name="visits", primary_key="id", write_disposition=upsert),
    ]
    return dlt.source(lambda: resources, name="shop")()


def plain_destination() -> dlt.destinations.bigquery:
    """BigQuery for plain dlt, which cannot take the hook's credentials as they are, and gets a token instead."""
    from airflow.providers.google.common.hooks.base_google import GoogleBaseHook
    from google.auth.transport.requests import Request
    from google.oauth2.credentials import Credentials

    credentials, project = GoogleBaseHook().get_credentials_and_project_id()
    credentials.refresh(Request())
    return dlt.destinations.bigquery(credentials=Credentials(credentials.token, quota_project_id=project))
