"""A fixed handful of the simulator's histories. ``make soak`` plays many more."""

import subprocess
import sys

import pytest


def simulate(*arguments):
    done = subprocess.run([sys.executable, "-m", "tests.simulator", *arguments], capture_output=True, text=True)
    return done.returncode, done.stdout + done.stderr


@pytest.mark.server
@pytest.mark.parametrize(
    "seeds",
    [
        "duckdb:24-32",
        "duckdb:2038",
        "duckdb:20278",
        "duckdb:40938",
        "duckdb:60031",
        "duckdb:102219",
        "postgres:40920",
        "mysql:108",
        "mariadb:240",
        "postgres:516-524",
        "bigquery:1057-1059",
        "bigquery:1148",
        "bigquery:74529",
        "bigquery:74535",
    ],
)
def test_histories_end_with_the_twins_rows_and_cursors(seeds):
    code, told = simulate(seeds)
    assert code == 0, told


@pytest.mark.server
def test_it_fails_when_the_publish_has_no_guard():
    code, told = simulate("--without-guard", "postgres:4756")
    assert (code, "1 showed part of a load" in told) == (1, True), told
