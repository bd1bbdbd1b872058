"""Parsing a DAG of 20 loads: time and memory above an empty DAG, beside PipelineTasksGroup."""

import json
import os
import subprocess
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from benchmarks.measure import Effort, Reading
from benchmarks.rows import Row, compared

_ROOT = Path(__file__).parent.parent
_DAGS = _ROOT / "benchmarks" / "dags" / "parsed"


def run(scratch: Path, effort: Effort) -> Iterator[Row]:
    _python(["airflow", "db", "migrate"], variables=False)
    # With Variables on, dlt's helper does all of this and asks for them as well.
    sides = {"ours": partial(_parse, "ours.py", variables=True), "theirs": partial(_parse, "group.py", variables=False)}
    ours, theirs = effort.interleave(sides, 0).values()
    yield compared("Parsing 20 loads", "Variables off", ours, theirs, 0.05)
    yield compared("Its memory", "Variables off", ours, theirs, 0.05, "MiB")


def _parse(name: str, *, variables: bool) -> Reading:
    output = _python(["benchmarks.parse_once", str(_DAGS / "empty.py"), str(_DAGS / name)], variables=variables)
    return dict(json.loads(output.splitlines()[-1]))


def _python(arguments: list[str], *, variables: bool) -> str:
    settings = {
        "AIRFLOW__CORE__LOAD_EXAMPLES": "false",
        "AIRFLOW__CORE__DAGS_FOLDER": str(_DAGS),
        "PROVIDERS__ENABLE_AIRFLOW_SECRETS": str(variables),
        "TMPDIR": os.environ["DLT_PROJECT_DIR"],
    }
    command = [sys.executable, "-m", *arguments]
    done = subprocess.run(command, cwd=_ROOT, env=os.environ | settings, capture_output=True, text=True, timeout=300)
    if done.returncode:
        raise RuntimeError(f"{arguments[0]} failed:\n{done.stderr[-3000:]}")
    return done.stdout
