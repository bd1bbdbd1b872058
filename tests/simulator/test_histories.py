"""A fixed handful of the simulator's histories. ``make soak`` plays many more."""

import subprocess
import sys

import pytest

from tests.upgrade.releases import checkout


def simulate(*arguments):
    done = subprocess.run([sys.executable, "-m", "tests.simulator", *arguments], capture_output=True, text=True)
    return done.returncode, done.stdout + done.stderr


@pytest.mark.server
@pytest.mark.parametrize(
    "seeds", ["duckdb:24-32", "duckdb:2042", "postgres:516-524", "bigquery:1057-1059", "bigquery:1148"]
)
def test_histories_end_with_the_twins_rows_and_cursors(seeds):
    code, told = simulate(seeds)
    assert code == 0, told


def test_it_finds_a_fault_of_the_first_release_and_tells_its_seed(tmp_path):
    code, told = simulate("--release", str(checkout(tmp_path)), "duckdb:86", "duckdb:104-106")
    assert (code, "ROWS duckdb:" in told) == (1, True), told
