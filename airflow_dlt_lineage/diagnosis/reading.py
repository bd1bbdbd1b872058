"""Finds every known wording in a text, and decides which of them is the error."""

from collections.abc import Sequence

from airflow_dlt_lineage.diagnosis.entries import with_column
from airflow_dlt_lineage.diagnosis.patterns import lazy
from airflow_dlt_lineage.diagnosis.redaction import redact
from airflow_dlt_lineage.diagnosis.rules import DLT_RULES, RULES
from airflow_dlt_lineage.diagnosis.rules.base import Finding, Rule, Weight
from airflow_dlt_lineage.diagnosis.rules.dlt import SCHEMA_UPDATE_WORDINGS, SOURCE_WORDINGS
from airflow_dlt_lineage.diagnosis.text import Text, readings
from airflow_dlt_lineage.model.error_kinds import Diagnosis, Kind, Verdict

# Faults of the data or the schema: they would fail the load again after any heal.
_OUTLAST_A_HEAL = {
    Kind.TYPE_CHANGE,
    Kind.REPEATED_CHANGE,
    Kind.BAD_VALUE,
    Kind.COLUMN_COUNT,
    Kind.INVALID_NAME,
    Kind.CONTRACT,
    Kind.LIMIT,
}
_MADE_UP_NAME = lazy(r"(?:string|int64|double|bool|date|time|timestamp)_field_\d+")
_TABLE = lazy(r"does not match table ([\w$.:-]{1,1300})")


def diagnosis(kind: Kind, message: str, column: str | None = None, table: str | None = None) -> Diagnosis:
    return Diagnosis(kind.verdict, kind, column, table, redact(message), kind.advice)


def read(raw: str, *, from_source: bool = False, also: Sequence[Rule] = ()) -> tuple[Diagnosis, bool]:
    """Diagnose a text. The flag tells whether any rule recognised it."""
    texts = list(readings(raw))
    from_source = from_source or any(wording in texts[0].plain for wording in SOURCE_WORDINGS)
    decided = [(finding, text) for text in texts if (finding := _decide(_findings(text, texts, from_source, also)))]
    if not decided:
        return diagnosis(Kind.UNKNOWN, texts[0].sentence(0, min(len(texts[0].shown), 200))), False
    finding, text = max(
        decided, key=lambda pair: (pair[0].weight, pair[0].kind in _OUTLAST_A_HEAL, bool(pair[0].column))
    )
    column = finding.column
    kind = in_context(finding.kind, text.plain)
    if kind is Kind.MISSING_COLUMN and column and _MADE_UP_NAME.fullmatch(column):
        kind = Kind.INVALID_REQUEST
    table = finding.table or _table(text, finding)
    return diagnosis(kind, text.sentence(finding.start, finding.end), column, table), True


def in_context(kind: Kind, lowered: str) -> Kind:
    """Correct a kind for dlt's schema update, which writes no rows and creates only what it saw to be missing."""
    if any(wording in lowered for wording in SCHEMA_UPDATE_WORDINGS):
        return {Kind.NULL_IN_REQUIRED: Kind.ADD_REQUIRED_COLUMN, Kind.ALREADY_EXISTS: Kind.CONFLICT}.get(kind, kind)
    return kind


def _findings(text: Text, all_readings: Sequence[Text], from_source: bool, also: Sequence[Rule]) -> list[Finding]:
    rules = [rule for rule in (*RULES, *also) if not from_source or _holds_for_a_source(rule)]
    findings = []
    for rule in rules:
        found = list(rule.find(text.plain, text.shown))
        if found and not any(rule.is_ruled_out(reading.gist) for reading in all_readings):
            findings += [with_column(finding, text) for finding in found]
    return findings


def _holds_for_a_source(rule: Rule) -> bool:
    """A source's error may quote any database's words, but they are not about the destination."""
    return rule.kind.verdict is Verdict.TRANSIENT or (rule in DLT_RULES and rule.kind.verdict is Verdict.PERMANENT)


def _decide(findings: Sequence[Finding]) -> Finding | None:
    """The heaviest findings count, and of those the last, as a log ends with what it died of."""
    if not findings:
        return None
    weight = max(finding.weight for finding in findings)
    heaviest = [finding for finding in findings if finding.weight == weight]
    last = max(heaviest, key=lambda finding: finding.start)
    if weight < Weight.SPECIFIC:
        quotas = (finding for finding in heaviest if finding.kind is Kind.QUOTA)
        named = (finding for finding in heaviest if finding.column and finding.kind.verdict is last.kind.verdict)
        return next(quotas, None) or next(named, last)
    peers = [finding for finding in heaviest if finding.kind.verdict is last.kind.verdict]
    if last.kind.verdict is Verdict.FIXABLE:
        peers = [finding for finding in heaviest if finding.kind in _OUTLAST_A_HEAL] or peers
    elif last.kind not in _OUTLAST_A_HEAL:
        peers = [finding for finding in peers if finding.kind is last.kind]
    return min(peers, key=lambda finding: (finding.column is None, finding.start, finding.table is None))


def _table(text: Text, finding: Finding) -> str | None:
    matches = list(_TABLE.finditer(text.plain, max(0, finding.start - 1400), finding.start))
    return text.shown[slice(*matches[-1].span(1))].rstrip(".:") if matches else None
