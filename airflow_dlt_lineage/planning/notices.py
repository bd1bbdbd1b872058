"""Turns the notices that a policy fails on into refusals."""

from collections.abc import Collection, Iterable

from airflow_dlt_lineage.model import advice
from airflow_dlt_lineage.model.notice import Notice, NoticeKind
from airflow_dlt_lineage.model.refusal import Refusal, Remedy

#: Those that come from what the source sent, which the waiting load keeps however the source changes.
_OF_THE_ROWS = (NoticeKind.VARIANT_COLUMN, NoticeKind.POSSIBLE_RENAME)


def refusals_of(notices: Iterable[Notice], fail_on: Collection[str]) -> tuple[Refusal, ...]:
    return tuple(_refusal(notice, fail_on) for notice in notices if notice.kind in fail_on)


def _refusal(notice: Notice, fail_on: Collection[str]) -> Refusal:
    others = [str(kind) for kind in fail_on if kind != notice.kind]
    remedies = [Remedy("by_hand", notice.way_out)] if notice.way_out else []
    remedies += [advice.setting("allow", f"load it in spite of {notice.kind}", fail_on=others)]
    if notice.kind in _OF_THE_ROWS:
        remedies.append(advice.set_aside("To extract these rows again, correct the source"))
    cause = notice.text.removesuffix(notice.way_out).strip()
    return Refusal(cause, "", notice.table, notice.column, code=str(notice.kind), remedies=remedies)
