"""The tutorial's scripts print what it says they print, and the DAGs of the README and the how-to pages parse."""

import os
import re
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]


def blocks(page):
    return re.findall(r"^```(\w+)\n(.*?)^```", (ROOT / page).read_text(), flags=re.S | re.M)


def test_the_tutorial(tmp_path):
    environ = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    environ.pop("PROVIDERS__ENABLE_AIRFLOW_SECRETS")
    steps, compared = blocks("docs/tutorial.md"), 0
    for (language, code), (next_language, printed) in zip(steps, [*steps[1:], ("", "")], strict=True):
        if language == "python":
            (tmp_path / (name := code.split()[1])).write_text(code)
        if language == "sh" or (language, next_language) == ("python", "text"):
            command = code if language == "sh" else f"python {name}"
            done = subprocess.run(command, shell=True, cwd=tmp_path, env=environ, capture_output=True, text=True)
            found = (done.returncode, "blocked" in done.stdout if language == "sh" else done.stdout)
            assert found == ((1, True) if language == "sh" else (0, printed)), done.stderr
            compared += 1
    assert compared == 6


def test_the_dags_in_the_manual(tmp_path):
    pages = ["README.md", "docs/reruns.md", "docs/tenants.md", "docs/change-a-column.md"]
    dags = [code for page in pages for language, code in blocks(page) if language == "python" and "with DAG(" in code]
    script = "\n".join(re.sub(r"(with DAG\(.*\)):", r"\1 as dag:", code) + "print(dag.task_ids)" for code in dags)
    (path := tmp_path / "dags.py").write_text(script)
    environ = os.environ | {"AIRFLOW_HOME": str(tmp_path)}
    done = subprocess.run([sys.executable, path], env=environ, capture_output=True, text=True)
    assert done.stdout.splitlines()[-4:] == ["['load']"] * 4, done.stderr
