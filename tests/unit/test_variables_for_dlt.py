"""Remembering what the Variables lack must not change what dlt finds in them."""

import itertools

import pytest
from dlt.common.configuration.providers.airflow import AirflowSecretsTomlProvider
from dlt.common.typing import TSecretValue

from airflow_dlt_lineage.loading.dlt_compat.settings import _Variables

STORED = {"sources.shop.credentials": '[sources.shop.credentials]\nuser = "u"', "sources.shop.token": "t"}
QUESTIONS = [
    ("user", str, None, "sources", "shop", "credentials"),
    ("credentials", TSecretValue, None, "sources", "shop"),
    ("token", str, None, "sources", "shop"),
    ("token", TSecretValue, None, "sources", "shop"),
    ("absent", str, "shop", "sources"),
]


class DltsOwn(AirflowSecretsTomlProvider):
    def _look_vault(self, full_key, hint):
        return STORED.get(full_key)


@pytest.mark.parametrize("only_secrets", [False, True])
def test_every_order_of_questions_gets_dlts_own_answers(only_secrets):
    for order in itertools.permutations(QUESTIONS):
        ours = _Variables(STORED.get, only_secrets=only_secrets, only_toml_fragments=False)
        theirs = DltsOwn(only_secrets, False)
        answers = [ours.get_value(*question) for question in order * 2]
        assert answers == [theirs.get_value(*question) for question in order * 2]
        assert {"u", "t"} <= {value for value, _ in answers if isinstance(value, str)}
