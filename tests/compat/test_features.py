def test_each_feature_works_or_says_what_it_needs(on_airflow):
    found, log = on_airflow.call("features")

    version = on_airflow.version
    assert (found["provider"], found["masked"], "schema_heals" in found["plugins"]) == (True, "with ***", True), log
    if version >= (3, 3):
        assert found["retry_policy"] == {"keep_retrying": []}
    else:
        assert f"needs Airflow 3.3 or newer, and this is {version[0]}.{version[1]}" in found["retry_policy"]
    if version >= (3, 0):
        status, words = (200, "<html") if version >= (3, 2) else (501, "needs Airflow 3.2 or newer")
        assert (found["api"][0], found["page"][0], found["task"][0]) == (200, status, status), log
        assert words in found["page"][1]
