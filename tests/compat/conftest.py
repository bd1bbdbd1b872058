"""Runs DAGs in other environments: the oldest that we support, or those that ``make compat`` builds."""

import json
import os
import shutil
import subprocess
import sys
from dataclasses import dataclass, replace
from pathlib import Path

import pytest

from airflow_dlt_lineage.testing import LocalBigQuery
from demo.local_airflow import ROOT, environment
from tests.jobs.conftest import db  # noqa: F401

ENVIRONMENTS = [Path(path).absolute() for path in os.environ.get("DLT_LINEAGE_ENVIRONMENTS", "").split()]


@dataclass(frozen=True)
class OtherAirflow:
    python: Path
    home: Path
    bq: LocalBigQuery
    version: tuple[int, ...] = ()

    def call(self, action, **arguments):
        """The result of a function in ``__main__.py``, and what was logged."""
        environ = environment(self.home, self.bq) | {
            "AIRFLOW__CORE__DAGS_FOLDER": str(self.home / "dags"),
            "AIRFLOW__CORE__SIMPLE_AUTH_MANAGER_ALL_ADMINS": "true",
            "AIRFLOW__API_AUTH__JWT_SECRET": "only for this test " * 4,
            "AIRFLOW_VAR_PRESENT": "yes",
            "COMPAT_ARGUMENTS": json.dumps(arguments),
        }
        if (3, 0) <= self.version < (3, 3):  # these cannot list Variables, and dlt asks for hundreds in each task
            environ["PROVIDERS__ENABLE_AIRFLOW_SECRETS"] = "false"
        command = [self.python, "-m", "tests.compat", action, self.home / "result"]
        with (self.home / "log").open("w") as log:
            done = subprocess.run(command, cwd=ROOT, env=environ, stdout=log, stderr=log, timeout=800)
        output = (self.home / "log").read_text()
        assert done.returncode == 0, output[-5000:]
        return json.loads((self.home / "result").read_text()), output

    def run(self, dag_id, action="run", **arguments):
        (self.home / "dags").mkdir()
        shutil.copy(Path(__file__).with_name("dags") / f"{dag_id}.py", self.home / "dags")
        return self.call(action, **arguments)


@pytest.fixture(scope="session", params=ENVIRONMENTS or [Path(sys.prefix, "compat", "oldest")], ids=lambda p: p.name)
def _migrated(request, tmp_path_factory, _stand_in):
    python = request.param / "bin" / "python"
    if not python.exists():
        (pytest.fail if ENVIRONMENTS or os.environ.get("CI") else pytest.skip)(f"`make test` builds {request.param}")
    airflow = OtherAirflow(python, tmp_path_factory.mktemp("migrated"), _stand_in)
    return replace(airflow, version=tuple(map(int, airflow.call("migrate")[0].split(".")[:2])))


@pytest.fixture
def on_airflow(_migrated, bq, tmp_path):
    shutil.copy(_migrated.home / "airflow.db", tmp_path)
    return replace(_migrated, home=tmp_path)
