"""Run by the interpreter of another Airflow: ``python -m tests.compat ACTION RESULT_FILE``."""

import json
import os
import sys
from importlib import import_module
from pathlib import Path


def loopback_only(event, args):
    if event == "socket.connect" and isinstance(args[1], tuple) and args[1][0] != "127.0.0.1":
        raise PermissionError(f"This test talks to loopback only, not to {args[1][0]}")


def command(*words):
    from airflow.cli.cli_parser import get_parser

    arguments = get_parser().parse_args(words)
    arguments.func(arguments)


def migrate():
    import airflow

    command("db", "migrate")
    return airflow.__version__


def run():
    """How each task of the one DAG file ended."""
    from airflow_dlt_lineage.provider import compat

    if compat.VERSION >= (3, 0):
        command("dags", "reserialize")
    [file] = Path(os.environ["AIRFLOW__CORE__DAGS_FOLDER"]).glob("*.py")
    dag = import_module(file.stem).dag
    conf = json.loads(os.environ["COMPAT_ARGUMENTS"]).get("conf")
    return sorted([ti.task_id, ti.state, ti.try_number] for ti in dag.test(run_conf=conf).get_task_instances())


def features():
    from airflow.providers_manager import ProvidersManager

    from airflow_dlt_lineage import BigQueryRetryPolicy
    from airflow_dlt_lineage.provider import compat

    found = {"provider": "airflow-dlt-lineage" in ProvidersManager().providers}
    compat.mask_secret("a long secret")
    found["masked"] = compat.masked("with a long secret")
    for name in compat._PLACES:
        compat._find(name)
    try:
        found["retry_policy"] = BigQueryRetryPolicy().serialize()
    except RuntimeError as error:
        found["retry_policy"] = str(error)
    from airflow.plugins_manager import get_plugin_info

    found["plugins"] = [plugin["name"] for plugin in get_plugin_info()]
    return found | (served() if compat.VERSION >= (3, 0) else {})


def served():
    from airflow.api_fastapi.app import create_app
    from fastapi.testclient import TestClient

    client = TestClient(create_app("core"))
    signed_in = {"Authorization": f"Bearer {client.get('/auth/token').json()['access_token']}"}
    paths = {
        "api": "/api/v2/plugins",
        "page": "/schema-heals/",
        "task": "/schema-heals/task?dag_id=a&run_id=b&task_id=c",
    }
    answers = {name: client.get(path, headers=signed_in) for name, path in paths.items()}
    return {name: [answer.status_code, answer.text] for name, answer in answers.items()}


sys.addaudithook(loopback_only)
sys.path.append(os.environ["AIRFLOW__CORE__DAGS_FOLDER"])
action = {"migrate": migrate, "run": run, "features": features}[sys.argv[1]]
Path(sys.argv[2]).write_text(json.dumps(action()))
