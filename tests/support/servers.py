"""Real servers on loopback, with neither Docker nor root. Run as a module, it says whether they are installed."""

import glob
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import pytest


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def _find(name):
    debian = sorted(glob.glob("/usr/lib/postgresql/*/bin"), reverse=True)
    return shutil.which(name, path=os.pathsep.join([*debian, f"{sys.prefix}/servers/bin", os.environ["PATH"]]))


def program(name):
    return Path(_find(name) or (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{name} is not installed"))


def wait_for(what, condition, seconds=400):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"Gave up waiting for {what}"
        time.sleep(0.5)
    return result


def kill_tree(process):
    """SIGKILL a child and all that it started, stopping them first so that none sees another die."""
    with suppress(psutil.NoSuchProcess):
        family = [psutil.Process(process.pid), *psutil.Process(process.pid).children(recursive=True)]
        for number in (signal.SIGSTOP, signal.SIGKILL):
            for member in family:
                with suppress(psutil.NoSuchProcess):
                    member.send_signal(number)
    process.wait()


@contextmanager
def running(command, log, **options):
    with open(log, "ab") as output:
        process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=output, stderr=output, **options)
    try:
        yield process
    finally:
        if process.poll() is None:
            kill_tree(process)


@contextmanager
def redis_server(folder):
    port = free_port()
    with running(
        [program("redis-server"), "--bind", "127.0.0.1", "--port", str(port), "--save", ""], folder / "redis.log"
    ):
        yield f"redis://127.0.0.1:{port}/0"


@contextmanager
def postgres_server():
    """Yields the URL of a database."""
    binaries, port = program("initdb").resolve().parent, free_port()
    user = "nobody" if os.geteuid() == 0 else None  # the server refuses to run as root
    with tempfile.TemporaryDirectory(prefix="pg") as folder:
        if user:
            shutil.chown(folder, user)

        def run(name, *arguments):
            subprocess.run([binaries / name, *arguments], user=user, cwd=folder, check=True, capture_output=True)

        run("initdb", "-D", "data", "-U", "loader", "-A", "trust", "-E", "UTF8", "--locale=C", "--no-sync")
        run(
            "pg_ctl", "-D", "data", "-l", "log", "-o", f"-p {port} -h 127.0.0.1 -k {folder} -c fsync=off", "-w", "start"
        )
        try:
            yield f"postgresql://loader:unused@127.0.0.1:{port}/postgres"
        finally:
            run("pg_ctl", "-D", "data", "-m", "immediate", "stop")


@contextmanager
def mysql_server():
    """Yields the URL of a database."""
    port = free_port()
    with tempfile.TemporaryDirectory(prefix="my") as folder:
        small = ["--innodb-buffer-pool-size=32M", "--performance-schema=OFF", "--innodb-flush-log-at-trx-commit=0"]
        mysqld = [program("mysqld"), "--no-defaults", f"--datadir={folder}/data", *small]
        mysqld += ["--user=root"] * (os.geteuid() == 0)
        subprocess.run([*mysqld, "--initialize-insecure"], check=True, capture_output=True)
        listen = ["--bind-address=127.0.0.1", f"--port={port}", f"--socket={folder}/socket", "--mysqlx=OFF"]
        log = Path(folder, "log")
        with running([*mysqld, *listen, "--skip-log-bin"], log) as server:
            wait_for("MySQL", lambda: "ready for connections" in log.read_text() or server.poll() is not None)
            assert server.poll() is None, log.read_text()
            yield f"mysql+pymysql://root@127.0.0.1:{port}/mysql"


if __name__ == "__main__":
    missing = [name for name in ("initdb", "redis-server", "mysqld") if not _find(name)]
    sys.exit(f"Not installed: {', '.join(missing)}" if missing else 0)
