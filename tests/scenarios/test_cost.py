"""What a healthy run costs above plain dlt's, in counts that do not depend on the machine."""

import subprocess
import sys

from dlt.common.destination import Destination

from airflow_dlt_lineage import run_with_heal
from tests.support.shop import orders, shop
from tests.support.sites import only

_LOAD = """
import sys, dlt
folder, url, dataset = sys.argv[1:]
pipeline = dlt.pipeline("shop", folder, destination=dlt.destinations.postgres(url), dataset_name=dataset)
for write in ("replace", "merge"):
    columns = {"code": {"nullable": False}}
    data = dlt.resource([{"id": 1, "code": "a", "items": [1]}], name=write, primary_key="id", columns=columns)
    RUN(pipeline, data, write_disposition=write)
print(*sys.modules)
"""


def _imported(site, run):
    command = [sys.executable, "-c", _LOAD.replace("RUN", run), site.folder / site.dataset, site.address, site.dataset]
    modules = subprocess.run(command, capture_output=True, text=True, check=True).stdout.split()
    return {name.partition(".")[0] for name in modules} - sys.stdlib_module_names


@only("postgres")
def test_a_load_of_dicts_imports_no_heavy_library_that_dlt_does_not(site):
    ours = _imported(site, "__import__('airflow_dlt_lineage').run_with_heal")
    plain = _imported(site.twin(), "dlt.Pipeline.run")
    assert {"airflow_dlt_lineage"} <= ours - plain <= {"airflow_dlt_lineage", "filelock", "tenacity"}


@only("duckdb")
def test_the_destination_is_resolved_less_often_than_by_plain_dlt(site, monkeypatch):
    resolve, resolved = Destination.configuration, []

    def counted(self, initial, accept_partial=False):
        resolved.append(not initial.is_resolved())
        return resolve(self, initial, accept_partial)

    def count(run):
        run(shop(orders([1]), "delete-insert"))
        resolved.clear()
        run(shop(orders([1]), "delete-insert"))
        return sum(resolved)

    monkeypatch.setattr(Destination, "configuration", counted)
    assert 0 < count(site.heal) < count(site.twin().plain)


@only("duckdb")
def test_a_run_leaves_the_pipeline_its_own_destination(site):
    pipeline = site.pipeline()
    destination, attributes = pipeline.destination, set(vars(pipeline.destination))
    run_with_heal(pipeline, shop(orders([1])))
    assert pipeline.destination is destination
    assert set(vars(destination)) == attributes
