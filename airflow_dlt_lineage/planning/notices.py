"""Turns the notices that a policy fails on into refusals."""

from collections.abc import Collection, Iterable

from airflow_dlt_lineage.model import advice
from airflow_dlt_lineage.model.notice import Notice, NoticeKind
from airflow_dlt_lineage.model.refusal import Refusal, Remedy


def refusals_of(notices: Iterable[Notice], fail_on: Collection[str]) -> tuple[Refusal, ...]:
    return tuple(_refusal(notice, fail_on) for notice in notices if notice.kind in fail_on)


def _refusal(notice: Notice, fail_on: Collection[str]) -> Refusal:
    # dlt has already split a waiting load's values between a column and its variant.
    needs_extraction = notice.kind is NoticeKind.VARIANT_COLUMN
    remedies = [Remedy("by_hand", notice.way_out)] if notice.way_out and not needs_extraction else []
    remedies += [
        advice.without_entries("allow", "load the batch as it is", "fail_on", [*map(str, fail_on)], [str(notice.kind)])
    ]
    if needs_extraction:
        remedies.append(advice.set_aside(notice.way_out.removesuffix(".")))
    elif notice.kind is NoticeKind.POSSIBLE_RENAME:
        remedies.append(advice.set_aside("If that is a mistake, correct the source"))
    cause = notice.text.removesuffix(notice.way_out).strip()
    return Refusal(cause, "", notice.table, notice.column, code=str(notice.kind), remedies=remedies)
