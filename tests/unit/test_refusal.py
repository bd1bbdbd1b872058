import json
import pickle
from dataclasses import dataclass

import pytest

from airflow_dlt_lineage import UnhealableError
from airflow_dlt_lineage.model import advice
from airflow_dlt_lineage.model.changes import AddColumn
from airflow_dlt_lineage.model.plan import Plan
from airflow_dlt_lineage.model.refusal import Refusal, Remedy
from airflow_dlt_lineage.model.schema import TableRef
from airflow_dlt_lineage.warehouses.duckdb import DuckDb

RELAX = advice.setting("relax", "allow NULL", relax_columns=["t.c"])
REFUSAL = Refusal("a secret.", "Fix the secret.", "t", "c", ["SELECT 1"], code="x", remedies=[advice.refresh(), RELAX])


def test_plain_text_is_a_remedy_by_hand():
    refusal = Refusal("cause", "Do it.", "t", "c", ("SELECT 1",))
    assert (refusal.way_out, refusal.remedies) == ("Do it.", (Remedy("by_hand", "Do it.", ("SELECT 1",)),))


def test_remedies_that_lose_nothing_come_first():
    error = UnhealableError(Refusal("other", remedies=[advice.refresh()]), REFUSAL)
    assert [remedy.name for remedy in error.remedies] == ["relax", "by_hand", "refresh"]
    assert REFUSAL.way_out.startswith("(1) To allow NULL, set HealPolicy(relax_columns=['t.c']) and rerun. (2) Fix")


def test_a_refusal_reads_back_from_json_and_from_a_pickle():
    assert Refusal(**json.loads(json.dumps(REFUSAL.to_dict()))) == REFUSAL == pickle.loads(pickle.dumps(REFUSAL))


def test_an_edit_reaches_all_prose():
    assert "secret" not in str(REFUSAL.edited(lambda text: text.replace("secret", "***")).to_dict())


def test_an_unknown_kind_of_change_is_an_error():
    @dataclass(frozen=True)
    class Shuffle(AddColumn):
        pass

    with pytest.raises(TypeError, match="Shuffle"):
        DuckDb(None).render(Plan((Shuffle(TableRef("d", "t"), "c", "TEXT"),)))
