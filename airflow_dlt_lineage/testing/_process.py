"""Starts and stops the child process."""

import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from ._handle import LocalBigQuery


@contextmanager
def local_bigquery(*, sql_log: str | os.PathLike[str] | None = None) -> Iterator[LocalBigQuery]:
    """Runs an empty stand-in on a free loopback port. It ends with the block, or with this process.

    :param sql_log: a file that gets a line of JSON for each statement that succeeds, with the schemas of its tables.
    """
    command = [sys.executable, "-m", __name__.rpartition(".")[0], "--port", "0", "--parent", str(os.getpid())]
    command += ["--sql-log", os.fspath(sql_log)] if sql_log else []
    # A session of its own keeps it out of signals that a test sends to its process group.
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, start_new_session=True) as child:
        try:
            url = child.stdout.readline().decode().strip() if child.stdout else ""
            if not url:
                raise RuntimeError(f"The BigQuery stand-in did not start (exit status {child.wait()}); see its stderr")
            yield LocalBigQuery(url)
        finally:
            child.kill()
