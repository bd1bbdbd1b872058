"""What the DAGs of these tests need, on Airflow 2 and 3."""

import json
import os
from datetime import datetime, timedelta

try:
    from airflow.sdk import DAG, task
except ImportError:
    from airflow import DAG
    from airflow.decorators import task

__all__ = ["ARGUMENTS", "DAG", "crash_once", "new_dag", "task"]

ARGUMENTS = json.loads(os.environ["COMPAT_ARGUMENTS"])


def new_dag(dag_id, **defaults):
    defaults["retry_delay"] = timedelta(0)
    return DAG(dag_id, schedule=None, start_date=datetime(2026, 1, 1), default_args=defaults)


def crash_once(context, _result):
    if context["ti"].try_number == 1:
        raise OSError("the worker is gone")
