import pytest

from airflow_dlt_lineage.bigquery_jobs.sql import dml_target, is_script, is_select


@pytest.mark.parametrize("project", ["my-project", "my-project-123", "shop-7a-eu", "shop-1e5", "select-9"])
@pytest.mark.parametrize("form", ["INSERT INTO {} (a) VALUES (1)", "UPDATE {} t SET a = 1", "MERGE {} USING s ON TRUE"])
def test_an_unquoted_project_stays_whole(project, form):
    assert dml_target(form.format(f"{project}.shop.orders")) == [project, "shop", "orders"]


@pytest.mark.parametrize("sql", ["SELECT 'open; DELETE t", "BEGIN TRANSACTION", "CALL p()", "SELECT r'\\';'; SELECT 2"])
def test_what_may_half_run_is_a_script(sql):
    assert (is_script(sql), is_select(sql)) == (True, False)
