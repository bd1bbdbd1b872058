"""A whole Airflow on loopback, with scheduler, DAG processor and triggerer. `airflow standalone` listens everywhere."""

import json
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from http.client import HTTPConnection, HTTPException
from pathlib import Path

import psutil

from airflow_dlt_lineage.testing import LocalBigQuery
from demo.local_airflow import ROOT, environment

_COMMANDS = {
    "api-server": (),
    "scheduler": ("--skip-serve-logs",),
    "dag-processor": (),
    "triggerer": ("--skip-serve-logs",),
}
_START_SECONDS = 600
_STOP_SECONDS = 10


class ServerError(Exception):
    pass


@dataclass(frozen=True)
class Servers:
    home: Path
    port: int
    processes: dict[str, "subprocess.Popen[bytes]"]

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self.port}"

    @property
    def passwords(self) -> dict[str, str]:
        """Another auth manager than the simple one has none until users are added."""
        file = self.home / "simple_auth_manager_passwords.json.generated"
        return json.loads(file.read_text()) if file.exists() else {}

    def require_running(self) -> None:
        for name, process in self.processes.items():
            if process.poll() is not None:
                raise self.failure(name, f"ended with code {process.returncode}")

    def failure(self, name: str, what: str) -> ServerError:
        log = (self.home / f"{name}.log").read_text(errors="replace")
        return ServerError(f"Airflow's {name} {what}. Its log ends:\n{log[-3000:]}")

    def is_healthy(self) -> bool:
        connection = HTTPConnection("127.0.0.1", self.port, timeout=30)
        try:
            connection.request("GET", "/api/v2/monitor/health")
            health = json.load(connection.getresponse())
            return all(health[part]["status"] == "healthy" for part in ("scheduler", "dag_processor", "triggerer"))
        except (OSError, HTTPException, ValueError, KeyError):
            return False
        finally:
            connection.close()


@contextmanager
def airflow_servers(home: Path, bq: LocalBigQuery, port: int, settings: Mapping[str, str]) -> Iterator[Servers]:
    """Returns once all four answer, and stops them and their children on the way out."""
    servers = Servers(home, port, {})
    variables = {
        **environment(home, bq),
        "AIRFLOW__API__BASE_URL": servers.url,
        "AIRFLOW__CORE__EXECUTION_API_SERVER_URL": f"{servers.url}/execution/",
        "AIRFLOW__CORE__PARALLELISM": "2",
        "AIRFLOW__DAG_PROCESSOR__PARSING_PROCESSES": "1",
        "AIRFLOW__DAG_PROCESSOR__MIN_FILE_PROCESS_INTERVAL": "300",
        "AIRFLOW__DAG_PROCESSOR__DAG_FILE_PROCESSOR_TIMEOUT": "300",
        **settings,
        "AIRFLOW__API__HOST": "127.0.0.1",
        "AIRFLOW__API__PORT": str(port),
    }

    def start(name: str, *arguments: str) -> None:
        with (home / f"{name}.log").open("ab") as log:
            # In a session of its own, so that Ctrl-C reaches only us, and we stop everything in order.
            servers.processes[name] = subprocess.Popen(
                [sys.executable, "-m", "airflow", name, *arguments],
                cwd=ROOT,
                env=variables,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )

    try:
        start("db", "migrate")
        if servers.processes["db"].wait():
            raise servers.failure("db", "could not be migrated")
        del servers.processes["db"]
        for name, arguments in _COMMANDS.items():
            start(name, *arguments)
        deadline = time.monotonic() + _START_SECONDS
        while not servers.is_healthy():
            servers.require_running()
            if time.monotonic() > deadline:
                raise servers.failure("api-server", f"did not report health within {_START_SECONDS} s")
            time.sleep(0.5)
        yield servers
    finally:
        _stop([psutil.Process(process.pid) for process in servers.processes.values() if process.poll() is None])


def _stop(parents: list[psutil.Process]) -> None:
    """Tasks run in process groups of their own, so children are found by descent."""
    processes = list(parents)
    for end in (psutil.Process.terminate, psutil.Process.kill):
        for process in list(processes):
            with suppress(psutil.NoSuchProcess):
                processes += process.children(recursive=True)
        for process in set(processes):
            with suppress(psutil.NoSuchProcess):
                end(process)
        _, processes = psutil.wait_procs(set(processes), _STOP_SECONDS)
