"""One Airflow, started as `make ui` starts it but with the FAB auth manager, and Chromium."""

import os
import re
import shutil
import signal
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import httpx
import psutil
import pytest

from tests.support.servers import running, wait_for

ROOT = Path(__file__).parents[2]
SETTINGS = {
    "AIRFLOW__CORE__DAGS_FOLDER": Path(__file__).with_name("dags"),
    "AIRFLOW__API__AUTO_REFRESH_INTERVAL": 600,
    "AIRFLOW__CORE__AUTH_MANAGER": "airflow.providers.fab.auth_manager.fab_auth_manager.FabAuthManager",
    "AIRFLOW__FAB__AUTH_RATE_LIMITED": "false",
}
PASSWORD = "only for these tests"
LOOPBACK_ONLY = [
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    "--no-proxy-server",
    "--disable-quic",
    "--disable-background-networking",
    "--disable-component-update",
]
PATIENCE_MS = 180_000


@dataclass(frozen=True)
class Airflow:
    url: str
    bigquery_url: str
    home: Path
    process: psutil.Process

    def client(self, user=None):
        # A connection that is kept alive may be closed by the server just as it is used again.
        headers = {"Connection": "close"}
        if user:
            with self.client() as anonymous:
                token = anonymous.post("/auth/token", json={"username": user, "password": PASSWORD})
            headers["Authorization"] = f"Bearer {token.json()['access_token']}"
        return httpx.Client(base_url=self.url, headers=headers, timeout=PATIENCE_MS / 1000, trust_env=False)


@pytest.fixture(scope="module")
def chromium():
    if path := shutil.which("chromium") or shutil.which("chromium-browser"):
        return path
    (pytest.fail if os.environ.get("CI") else pytest.skip)("chromium is not on PATH")


@pytest.fixture(scope="module")
def airflow(chromium, tmp_path_factory):
    log = tmp_path_factory.mktemp("ui") / "make-ui.log"
    command = [sys.executable, "-m", "demo.ui", "--port", "0", *(f"{k}={v}" for k, v in SETTINGS.items())]
    with running(command, log, cwd=ROOT) as process:
        wait_for("Airflow to start", lambda: "Ctrl-C" in log.read_text() or process.poll() is not None, 700)
        printed = log.read_text()
        assert process.poll() is None, printed
        facts = dict(re.findall(r"^(\w+) {2,}(\S+)$", printed, re.MULTILINE))
        environ = os.environ | {name: str(value) for name, value in SETTINGS.items()} | {"AIRFLOW_HOME": facts["Logs"]}
        subprocess.run([sys.executable, "-m", "tests.ui.users"], cwd=ROOT, env=environ, check=True, timeout=300)
        yield Airflow(facts["Airflow"], facts["BigQuery"], Path(facts["Logs"]), psutil.Process(process.pid))
        if process.poll() is None:
            process.send_signal(signal.SIGINT)
            process.wait(120)


@pytest.fixture(scope="module")
def browser(chromium):
    from playwright.sync_api import expect, sync_playwright

    expect.set_options(timeout=PATIENCE_MS)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=chromium, args=["--disable-gpu", *LOOPBACK_ONLY], timeout=PATIENCE_MS
        )


@pytest.fixture
def page(browser, airflow, tmp_path):
    """Signed out. A picture of it is left in ``tmp_path``."""
    options = {
        "viewport": {"width": 1280, "height": 800},
        "locale": "en-US",
        "timezone_id": "UTC",
        "reduced_motion": "reduce",
    }
    with browser.new_context(base_url=airflow.url, **options) as context:
        context.set_default_timeout(PATIENCE_MS)
        page = context.new_page()
        yield page
        page.screenshot(path=tmp_path / "last.png")
