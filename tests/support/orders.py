"""One merged table, ``orders``, whose column ``v`` is declared in different ways."""

import copy

import dlt

from airflow_dlt_lineage import UnhealableError


def orders(rows, columns=None, key="id", write="merge"):
    write = write if write in ("merge", "append", "replace") else {"disposition": "merge", "strategy": write}
    hints = {"columns": copy.deepcopy(columns), "primary_key": key, "write_disposition": write}
    return dlt.resource([copy.deepcopy(rows)], name="orders", **hints)


def typed(data_type, precision=None, scale=None, name="v", **hints):
    sizes = {key: value for key, value in (("precision", precision), ("scale", scale)) if value is not None}
    return {name: {"data_type": data_type, **sizes, **hints}}


def values(site, *columns):
    return sorted((tuple(row[name] for name in ("id", *columns)) for row in site.table("orders")), key=repr)


def refused(site, *args, **kwargs):
    """The refusal of a load, which must leave ``orders`` as it was."""
    before = sorted(map(repr, site.table("orders"))), site.columns("orders")
    try:
        site.heal(*args, **kwargs)
    except UnhealableError as error:
        assert (sorted(map(repr, site.table("orders"))), site.columns("orders")) == before
        return error
    raise AssertionError("the load was not refused")


def remedy(error, name):
    return next(remedy for remedy in error.remedies if remedy.name == name)
