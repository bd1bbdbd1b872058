"""SET DATA TYPE and clones, by BigQuery's documented rules."""

import pytest
from google.api_core.exceptions import BadRequest


@pytest.mark.parametrize(
    ("old", "new", "accepted"),
    [
        ("INT64", "NUMERIC", True),
        ("NUMERIC(10, 2)", "FLOAT64", True),
        ("NUMERIC(10, 2)", "BIGNUMERIC(14, 4)", True),
        ("STRING(4) NOT NULL", "STRING NOT NULL", True),
        ("STRING(4) NOT NULL", "STRING", False),
        ("STRING", "STRING(4)", False),
        ("NUMERIC(10, 2)", "NUMERIC(10, 4)", False),
        ("BIGNUMERIC", "NUMERIC", False),
        ("INT64", "STRING", False),
        ("DATE", "TIMESTAMP", False),
    ],
)
def test_a_type_only_gets_wider(db, old, new, accepted):
    db.run(f"CREATE TABLE t (a {old})")
    alter = f"ALTER TABLE t ALTER COLUMN a SET DATA TYPE {new}"
    if accepted:
        db.run(alter)
        assert db.rows("SELECT data_type FROM INFORMATION_SCHEMA.COLUMNS") == [(new.removesuffix(" NOT NULL"),)]
    else:
        with pytest.raises(BadRequest):
            db.run(alter)


def test_streamed_rows_block_a_change_of_type_and_are_left_out_of_a_clone(db):
    db.run("CREATE TABLE t AS SELECT 1 AS a")
    db.client.insert_rows_json(db.ref(), [{"a": 2}])
    with pytest.raises(BadRequest, match="streaming"):
        db.run("ALTER TABLE t ALTER COLUMN a SET DATA TYPE FLOAT64")
    db.run("CREATE TABLE c CLONE t")
    assert (db.rows("SELECT a FROM c"), db.table("c").clone_definition.base_table_reference.table_id) == ([(1,)], "t")


def test_clones_chain_three_deep_and_a_copy_starts_afresh(db):
    db.run("CREATE TABLE c0 AS SELECT 1 AS a;" + "".join(f"CREATE TABLE c{n + 1} CLONE c{n};" for n in range(3)))
    with pytest.raises(BadRequest, match="depth"):
        db.run("CREATE TABLE c4 CLONE c3")
    db.run("CREATE TABLE plain COPY c3; CREATE TABLE t CLONE plain")
    assert db.rows() == [(1,)]
