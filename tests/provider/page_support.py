"""The page of the shared Airflow, and tasks whose source a test can change between tries."""

import pickle
import re
from dataclasses import dataclass
from html import unescape

import httpx

from tests.support.faults import load_fails_at
from tests.support.orders import orders
from tests.support.sites import Site


@dataclass(frozen=True)
class Server:
    airflow: object
    url: str

    def token(self, user="ada", role="admin"):
        return self.airflow.call("evaluate", "tests.provider.api_server:token", user, role)

    def client(self, *user):
        headers = {"Authorization": f"Bearer {self.token(*user)}", "Connection": "close"}
        return httpx.Client(base_url=f"{self.url}/schema-heals/", headers=headers, timeout=120, trust_env=False)

    def go_on(self, run):
        """Runs what has been cleared, as a scheduler would."""
        self.airflow.begin("go_on", run.dag_id, run.run_id)
        return self.airflow.finish()


@dataclass(frozen=True)
class Shop:
    airflow: object
    site: Site

    def loaded(self, *rows, **hints):
        self.site.plain(orders(list(rows), **hints))

    def sends(self, *rows, **hints):
        (self.site.folder / "source").write_bytes(pickle.dumps({"rows": list(rows), **hints}))

    def run(self, settings="default", **conf):
        conf |= {"dataset": self.site.dataset, "file": str(self.site.folder / "source")}
        return self.airflow.trigger(f"{settings}_{self.site.kind}", conf)


def key_of(run):
    return {"dag_id": run.dag_id, "run_id": run.run_id, "task_id": "load"}


def text_of(answer):
    assert answer.status_code == 200, answer.text
    return " ".join(unescape(re.sub(r"</?(?:b|code)>|(<[^>]*>)", lambda tag: " " * bool(tag[1]), answer.text)).split())


def half_loaded(site, row):
    """Plain dlt appends a root row without its nested rows, and that batch is then given up."""
    with load_fails_at("^orders__lines"):
        site.plain(orders([row], write="append"))
    site.heal(None, on_pending="set_aside")
