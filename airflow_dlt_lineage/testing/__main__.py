"""Serves one stand-in until it is interrupted."""

import argparse
import os
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path


def _exit_with(parent: int) -> None:
    """Standard input closes when the parent dies, unless a fork of it holds the pipe; hence the second watch."""

    def on_closed_input() -> None:
        while os.read(0, 1):
            pass
        os._exit(0)

    def on_new_parent() -> None:
        while os.getppid() == parent:
            time.sleep(1)
        os._exit(0)

    for watch in (on_closed_input, on_new_parent):
        threading.Thread(target=watch, daemon=True).start()


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m airflow_dlt_lineage.testing", description=__doc__)
    parser.add_argument("--host", default="127.0.0.1", help="the address to listen on; there is no authentication")
    parser.add_argument("--port", type=int, default=9050, help="0 takes a free one")
    parser.add_argument("--sql-log", type=Path, metavar="FILE", help="append each statement and its tables as JSON")
    parser.add_argument("--parent", type=int, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.parent:
        _exit_with(arguments.parent)
    try:
        from ._server.rest.server import Server
    except ModuleNotFoundError as error:
        sys.exit(f"{error}. Install the extra: pip install 'airflow-dlt-lineage[testing]'")
    try:
        server = Server(arguments.host, arguments.port, arguments.sql_log)
    except OSError as error:
        sys.exit(f"Cannot listen on {arguments.host}:{arguments.port}: {error}")
    with server, suppress(KeyboardInterrupt):
        print(f"http://{arguments.host}:{server.server_address[1]}", flush=True)
        server.serve_forever()


if __name__ == "__main__":
    main()
