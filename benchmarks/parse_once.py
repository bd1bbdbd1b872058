"""A child process of ``parsing``: runs an empty DAG file and then another, and prints what the second cost."""

import json
import runpy
import sys

import psutil

from benchmarks.measure import require, stopwatch


def main(empty: str, measured: str) -> None:
    runpy.run_path(empty)
    process = psutil.Process()
    before = process.memory_info().rss
    with stopwatch() as reading:
        dag = runpy.run_path(measured)["dag"]
    require(len(dag.tasks) == 20, "20 tasks")
    print(json.dumps(reading | {"MiB": (process.memory_info().rss - before) / 2**20}))


if __name__ == "__main__":
    main(*sys.argv[1:])
