"""The assets that a task emits are made without Airflow's normalizers, which import Google's libraries."""

import subprocess
import sys

_CODE = """
import sys
from airflow_dlt_lineage.provider import compat

uris = ["postgres://Db-1.example:5432/app/shop/a%20b", "bigquery://x.com:p/shop/t", "duckdb://localhost/a/b.db/shop/t"]
ours = [compat.Asset(uri) for uri in uris]
print("google.cloud.storage" in sys.modules)
uris.append("postgres://localhost/app/shop/t")
print([*ours, compat.Asset(uris[-1])] == [type(ours[0])(uri) for uri in uris])
"""


def test_an_asset_equals_airflows_own_and_costs_no_import_of_google(tmp_path, monkeypatch):
    monkeypatch.setenv("AIRFLOW_HOME", str(tmp_path))
    assert subprocess.check_output([sys.executable, "-c", _CODE], text=True).split()[-2:] == ["False", "True"]
