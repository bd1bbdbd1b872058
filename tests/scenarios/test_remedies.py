"""Every refusal of a heal, followed along each remedy that is a setting or an action."""

from dataclasses import dataclass, field, replace
from decimal import Decimal as D

import pytest

from airflow_dlt_lineage import HealPolicy, UnhealableError
from tests.support.orders import orders, typed
from tests.support.sites import only

REQUIRED, OPTIONAL = typed("text", nullable=False), typed("text", nullable=True)
LINES = {"lines": [{"k": 1}]}


@dataclass(frozen=True)
class Story:
    code: str
    #: Each is the value of ``v`` in a batch's one row, and the other arguments of ``orders``.
    first: tuple
    second: tuple
    remedies: str
    policy: dict = field(default_factory=dict)
    by_hand: str = ""


CENTS, FINE = (D("1.25"), {"columns": typed("decimal", 10, 2)}), (D("3.1234"), {"columns": typed("decimal", 14, 4)})
SEVEN, HALF = (7, {}), (1.5, {"columns": typed("double")})
GIVEN, ALLOWED = ("a", {"columns": REQUIRED}), (None, {"columns": OPTIONAL})
STORIES = [
    Story("type_grew", CENTS, FINE, "widen set_aside refresh", {"widen_types": False}),
    Story("protected", CENTS, FINE, "unprotect", {"protect_columns": ["orders.v"]}),
    Story("too_costly", CENTS, FINE, "raise_limit refresh", {"max_backfill_bytes": 1}),
    Story("max_heals", CENTS, FINE, "raise_limit", {"max_heals": 0}),
    Story("dry_run", CENTS, FINE, "apply", {"mode": "dry_run"}),
    Story("approval_needed", CENTS, FINE, "apply", {"mode": "ask"}),
    Story("type_too_wide", (D("1.25"), {"columns": typed("decimal", 38, 2)}), FINE, "set_aside refresh"),
    Story("type_changed", SEVEN, HALF, "convert set_aside refresh"),
    Story("lossy", (2**53 + 1, {}), HALF, "set_aside refresh"),
    Story("null_in_required", GIVEN, (None, {"columns": REQUIRED}), "relax quarantine set_aside"),
    Story("not_null_kept", GIVEN, ALLOWED, "relax quarantine set_aside", {"drop_not_null": False}),
    Story("null_in_key", ("a", {"key": "v"}), (None, {"key": "v"}), "quarantine set_aside"),
    Story("new_key", SEVEN, (8, {"key": "number"}), "rename fill set_aside refresh"),
    Story("null_in_stored_key", (None, {"columns": OPTIONAL}), ("b", {"key": ["id", "v"]}), "fill refresh"),
    Story("hashed_key", SEVEN, (8, {"write": "upsert"}), "delete_insert set_aside refresh"),
    Story("table_dropped", SEVEN, (8, {}), "refresh recreate", by_hand="DROP TABLE {orders}"),
]


def batch(number, value, hints):
    row = {"id": number, "v": value} | ({"number": number} if hints.get("key") == "number" else {})
    return orders([row | LINES], **hints)


@only("duckdb")
@pytest.mark.parametrize("story", STORIES, ids=lambda story: story.code)
def test_each_remedy_ends_green_with_the_rows_that_it_promises(site, story):
    for name in story.remedies.split():
        victim, policy = site.twin().plain(batch(1, *story.first)), HealPolicy(**story.policy)
        if story.by_hand:
            victim.sql(story.by_hand)
        with pytest.raises(UnhealableError) as raised:
            victim.heal(batch(2, *story.second), policy)
        offered = {remedy.name: remedy for remedy in raised.value.remedies if remedy.name != "by_hand"}
        assert (raised.value.refusals[0].code, list(offered)) == (story.code, story.remedies.split())

        remedy, expected = offered[name], {1: story.first[0], 2: story.second[0]}
        if name == "refresh":
            victim.heal(batch(2, *story.second), policy, refresh="drop_resources")
        elif name in ("set_aside", "delete_insert"):  # the source is put right, and extracted again
            corrected = (story.second[0], {"write": "delete-insert"}) if name == "delete_insert" else story.first
            expected[2] = corrected[0]
            victim.heal(batch(2, *corrected), policy, on_pending="set_aside")
            if story.code == "null_in_key":  # the same key again
                del expected[1]
        elif name == "fill":
            [column] = remedy.policy["fill_columns"]
            victim.heal(None, replace(policy, fill_columns={column: "1"}))
            expected[1] = expected[1] or "1"
        else:
            victim.heal(None, replace(policy, **remedy.policy))

        if name == "quarantine":
            assert victim.counts("_dlt_rejected_rows") == [1]
            del expected[2]
        if name in ("refresh", "recreate"):
            assert remedy.loses
            del expected[1]
        assert {row["id"]: row["v"] for row in victim.table("orders")} == expected, name
