"""Run by the interpreter of another Airflow: ``python -m tests.compat ACTION RESULT_FILE``."""

import json
import os
import re
import sys
from datetime import datetime, timedelta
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


def run_days():
    """A day that has run is deleted and run again, which is as near as ``dag.test()`` comes to a clear."""
    from airflow_dlt_lineage.provider import compat

    if compat.VERSION >= (3, 0):
        command("dags", "reserialize")
    else:
        import_module("airflow.providers.fab.auth_manager.models")  # a run's note refers to its table of users
    arguments, dag, states = json.loads(os.environ["COMPAT_ARGUMENTS"]), import_module("days").dag, []
    for day, source in arguments["days"]:
        Path(arguments["folder"], "source.json").write_text(json.dumps(source))
        ended = datetime.fromisoformat(f"{day}T00:00Z") + timedelta(days=1)
        states.append(dag.test(**{"logical_date" if compat.VERSION >= (3, 0) else "execution_date": ended}).state)
    return states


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


def signed_in():
    from airflow.api_fastapi.app import create_app
    from fastapi.testclient import TestClient

    client = TestClient(create_app("core"))
    client.headers["Authorization"] = f"Bearer {client.get('/auth/token').json()['access_token']}"
    return client


def page():
    """What the page says of refused tasks, and of them once all but the first mapped one are put right there."""
    from airflow.models.taskinstance import TaskInstance
    from airflow.sdk.definitions.dag import _run_task
    from airflow.utils.session import create_session

    from airflow_dlt_lineage.provider import compat

    run()
    client = signed_in()

    def statuses():
        return [row["status"] for row in client.get("/schema-heals/api/status").json()["pipelines"]]

    entries = client.get("/schema-heals/api/heals").json()["entries"]
    found = {"before": statuses(), "timeline": [entry["report"]["outcome"] for entry in entries], "tabs": []}
    for entry in (entry for entry in entries if compat.CAN_KEEP_STATE and entry["map_index"] != 0):
        key = {name: entry[name] for name in ("dag_id", "run_id", "task_id", "map_index")}
        offer = entry["report"]["offers"][0]["conf"]["refusal"]
        review = client.post(
            "/schema-heals/review", params=key, data={"try": 1, "remedy-0": offer, f"value-{offer}": "eu"}
        )
        ticket = re.search('name="ticket" value="(.*?)"', review.raise_for_status().text)[1]
        client.post("/schema-heals/confirm", data={"ticket": ticket}).raise_for_status()
        with create_session(scoped=False) as session:
            ti = session.query(TaskInstance).filter_by(**key).one()
            ti.dag_run.state = "running"
            ti.dag_run.dag = import_module("airflow.models.serialized_dag").SerializedDagModel.get_dag("page")
            ti.dag_run.schedule_tis(ti.dag_run.update_state(session=session)[0], session=session)
            session.commit()
            session.refresh(ti)
        _run_task(ti=ti, task=import_module("page").dag.get_task(key["task_id"]))
        found["tabs"].append(client.get("/schema-heals/task", params=key).text)
    return found | {"after": statuses()}


def served():
    client = signed_in()
    paths = {
        "api": "/api/v2/plugins",
        "page": "/schema-heals/",
        "task": "/schema-heals/task?dag_id=a&run_id=b&task_id=c",
    }
    answers = {name: client.get(path) for name, path in paths.items()}
    return {name: [answer.status_code, answer.text] for name, answer in answers.items()}


sys.addaudithook(loopback_only)
sys.path.append(os.environ["AIRFLOW__CORE__DAGS_FOLDER"])
action = {"migrate": migrate, "run": run, "run_days": run_days, "features": features, "page": page}[sys.argv[1]]
Path(sys.argv[2]).write_text(json.dumps(action()))
