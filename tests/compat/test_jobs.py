from tests.jobs.dataset import field, required

HEALED = ("loaded", "deferred", "crashed", "copied")


def test_the_operators_run(bq, db, on_airflow):
    schema = [field("a"), required("n", "INTEGER")]
    for table in (*HEALED, "refused", "relaxed"):
        db.create([required("a"), field("n", kind="INTEGER")], table=table)
    db.create(schema, [{"n": 1}], "source")
    bq.upload(f"gs://{db.name}/rows", '{"n": 1}')
    copy, mistyped = db.copy("source", table="copied"), db.query("SELECT 1 AS a", "refused")

    tasks, output = on_airflow.run("jobs", dataset=db.name, schema=schema, copy=copy, mistyped=mistyped)

    ended = {task_id: rest for task_id, *rest in tasks}
    green = {task_id: ["success", 1] for task_id in (*HEALED, "relaxed")}
    assert ended == green | {"crashed": ["success", 2], "refused": ["failed", 1]}, output
    assert [db.values(table) for table in HEALED] == [[(None, 1)]] * 4
    assert (db.required("relaxed"), db.required("refused")) == ([], ["a"])
