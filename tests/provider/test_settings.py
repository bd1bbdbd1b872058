"""dlt's settings: Variables, the ``.dlt`` folder and the data interval."""

from datetime import UTC, datetime

import pytest

from tests.provider.helpers import digest, ended, events

VAULT = "SELECT token, password, region, shelf FROM {0}.echo"
VARIABLES = {"dlt_secrets_toml": '[sources.vault]\ntoken = "from-toml"', "sources.vault.password": "from-its-own-key"}


@pytest.fixture
def variables(airflow):
    for key, value in VARIABLES.items():
        airflow.call("set_variable", key, value)
    yield
    for key in VARIABLES:
        airflow.call("set_variable", key, None)


@pytest.fixture
def setenv(airflow):
    names = []
    yield lambda **values: (names.extend(values), airflow.call("setenv", **values))
    airflow.call("setenv", **dict.fromkeys(names))


def variable_calls(run):
    return [call for call in run.tasks["load"].api_calls if "/variables" in call]


def test_a_healthy_task_makes_at_most_10_api_calls(load):
    calls = load("default", events(1)).tasks["load"].api_calls

    assert 0 < len(calls) <= 10, calls


def test_secrets_in_variables_are_found_without_asking_for_the_rest(load, select, variables, setenv):
    setenv(AIRFLOW_VAR_REGION="from-environment")

    run = load("default", {"function": "vault"})

    assert ended(run) == ("success", 1), run.log
    assert select(VAULT) == [tuple(map(digest, ("from-toml", "from-its-own-key", "from-environment", "unset")))]
    assert len(variable_calls(run)) == 3, variable_calls(run)


def test_a_secret_of_dlts_that_an_error_quotes_is_masked_in_the_log(load, setenv):
    setenv(SOURCES__LEAKS__PIN="pin-83Kd-made-up")

    run = load("default", {"function": "leaks_a_setting"})

    assert ("the shop refused ***" in run.log, "83Kd" in run.log) == (True, False)


def test_other_tasks_in_the_process_ask_as_before_and_do_not_slow_ours(load, setenv):
    load("default", events(1))
    setenv(AIRFLOW_VAR_TOKEN="a", AIRFLOW_VAR_PASSWORD="b")

    plain = load("plain", {"function": "vault"})

    assert ended(plain) == ("success", 1), plain.log
    assert len(variable_calls(plain)) > 20
    assert len(variable_calls(load("default", events(2)))) <= 2


def test_every_key_is_asked_for_when_variables_cannot_be_listed(load, setenv):
    setenv(AIRFLOW__DLT_LINEAGE__LIST_VARIABLES="false")

    run = load("default", events(1))

    assert ended(run) == ("success", 1), run.log
    assert len(variable_calls(run)) > 20


def test_the_dlt_folder_beside_the_dags_is_read(airflow, load, select, tmp_path):
    (tmp_path / ".dlt").mkdir()
    (tmp_path / ".dlt/secrets.toml").write_text('[sources.vault]\ntoken = "a"\npassword = "b"')
    (tmp_path / ".dlt/config.toml").write_text('[sources.vault]\nregion = "c"')
    dags_folder = airflow.call("evaluate", "os:getenv", "AIRFLOW__CORE__DAGS_FOLDER")
    airflow.call("setenv", AIRFLOW__CORE__DAGS_FOLDER=str(tmp_path))
    try:
        run = load("default", {"function": "vault"})
    finally:
        airflow.call("setenv", AIRFLOW__CORE__DAGS_FOLDER=dags_folder)

    assert ended(run) == ("success", 1), run.log
    assert select(VAULT) == [tuple(map(digest, ("a", "b", "c", "unset")))]


def test_an_incremental_loads_the_data_interval(load, select):
    run = load("interval", {"function": "by_interval"}, logical_date=datetime(2024, 5, 3, tzinfo=UTC))

    assert ended(run) == ("success", 1), run.log
    assert select("SELECT `at` FROM {0}.visits") == [(datetime(2024, 5, 2, 12, tzinfo=UTC),)]


@pytest.mark.parametrize("logical_date", [datetime(2024, 5, 3, tzinfo=UTC), None], ids=["empty", "absent"])
def test_an_empty_or_absent_interval_is_refused(load, logical_date):
    run = load("empty_interval", {"function": "by_interval"}, logical_date=logical_date)

    assert ended(run) == ("failed", 1), run.log
    assert "CronDataIntervalTimetable" in run.tasks["load"].report["refusals"][0]["way_out"]
