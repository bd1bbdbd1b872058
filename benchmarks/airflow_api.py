"""Runs a DAG of one task on a whole Airflow, through its REST API."""

import json
import re
import time
from collections.abc import Callable
from contextlib import closing
from datetime import datetime
from http.client import HTTPConnection
from typing import Any

import psutil

from benchmarks.measure import Reading, require
from demo.servers import Servers

_TASK_CALL = re.compile(rb"^.*(?:path=|\"\w+ )/execution/.*$", re.MULTILINE)
_WAIT_SECONDS = 300


class AirflowApi:
    """The servers must be set to take everyone for an administrator."""

    def __init__(self, servers: Servers) -> None:
        self._servers = servers
        self._headers = {"Content-Type": "application/json"}
        self._headers["Authorization"] = f"Bearer {self._call('GET', '/auth/token')['access_token']}"

    def wait_for_dags(self, count: int) -> None:
        self._wait("the DAGs to be parsed", lambda: self._call("GET", "/api/v2/dags")["total_entries"] == count)

    def run(self, dag_id: str, conf: dict[str, Any]) -> Reading:
        """The task's time from being queued, its duration as Airflow records it, its CPU time and its API calls."""
        log = self._servers.home / "api-server.log"
        start, runs = log.stat().st_size, f"/api/v2/dags/{dag_id}/dagRuns"
        cpu = self._workers_cpu()
        run_id = f"bench_{time.monotonic_ns()}"
        self._call("POST", runs, {"dag_run_id": run_id, "logical_date": None, "conf": conf})

        def ended() -> list[dict[str, Any]]:
            tasks = self._call("GET", f"{runs}/{run_id}/taskInstances")["task_instances"]
            return [task for task in tasks if task["state"] in ("success", "failed")]

        [task] = self._wait(f"the task of {dag_id} to end", ended)
        require((task["state"], task["try_number"]) == ("success", 1), f"{dag_id} to succeed on its first try")
        calls = [line for line in _TASK_CALL.findall(log.read_bytes()[start:]) if b"/heartbeat" not in line]
        require(calls, "the API server to log its requests")
        seconds = datetime.fromisoformat(task["end_date"]) - datetime.fromisoformat(task["queued_when"])
        return {
            "seconds": seconds.total_seconds(),
            "duration": task["duration"],
            "cpu": self._workers_cpu() - cpu,
            "calls": len(calls),
        }

    def _workers_cpu(self) -> float:
        """A task is a child of one of the executor's workers, which is told its CPU time once it has exited."""
        workers = psutil.Process(self._servers.processes["scheduler"].pid).children()
        self._wait("the task's process to exit", lambda: not any(worker.children() for worker in workers))
        return sum(sum(worker.cpu_times()[:4]) for worker in workers)

    def _wait(self, what: str, condition: Callable[[], Any]) -> Any:
        deadline = time.monotonic() + _WAIT_SECONDS
        while not (result := condition()):
            self._servers.require_running()
            require(time.monotonic() < deadline, f"{what} within {_WAIT_SECONDS} s")
            time.sleep(0.5)
        return result

    def _call(self, method: str, path: str, body: object = None) -> Any:
        with closing(HTTPConnection("127.0.0.1", self._servers.port, timeout=60)) as connection:
            connection.request(method, path, None if body is None else json.dumps(body), self._headers)
            response = connection.getresponse()
            text = response.read().decode()
        require(response.status < 300, f"an answer to {method} {path}, not {response.status} {text}")
        return json.loads(text)
