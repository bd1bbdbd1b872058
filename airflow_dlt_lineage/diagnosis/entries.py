"""Finds the column that a rule's wording does not capture: in its sentence, a label after it, or a `location`."""

import re
from dataclasses import replace

from airflow_dlt_lineage.diagnosis.patterns import lazy
from airflow_dlt_lineage.diagnosis.rules.base import Finding
from airflow_dlt_lineage.diagnosis.text import Text
from airflow_dlt_lineage.model.error_kinds import Kind, Verdict

_REACH = 400
_ROW_KINDS = {Kind.MISSING_COLUMN, Kind.NULL_IN_REQUIRED, Kind.BAD_VALUE, Kind.REPEATED_CHANGE, Kind.TYPE_CHANGE}
_MAY_NAME_ONE = {Kind.INVALID_REQUEST, Kind.INVALID_SQL, Kind.UNRECOGNIZED_NAME}
_BOUNDARY = lazy(r"[{}]|#<|row index|error at row|error while reading")
_PATH = r"[^\W\d][\w.\[\]]{0,600}+"
_LOCATION = lazy(rf"(?:\blocation['\"\]]? ?(?:=>|[:=\[]) ?|\(location )(?:u?['\"])?(?:field:)?({_PATH})(?![:/-])")
_LABEL = lazy(rf"\b(?:field:|column_name:|for field|in writing field) (?:['\"]([^'\"]{{1,600}})['\"]|({_PATH}))")
_NOT_COLUMNS = {"q", "query", "null", "none", "nil", "us", "eu"}
_FILE_NAME = lazy(r"\.(?:csv|tsv|(?:nd)?jsonl?|parquet|avro|orc|txt|gz)$", re.IGNORECASE)
_STREAMED = lazy(r"debug_?info|row index|at row|insert_?errors|\bindex\b|partialfailure")
# "Column x": x is a name if it is quoted, is no English word, or is followed as the subject of a sentence would be.
_MENTION = lazy(
    r"\b(?:field|column)(?: name(?:d|:)?| with name)?:? (?:['\"`]([^'\"`]{1,600})['\"`]"
    rf"|(?=[a-z]*+(?:[_\d]|\.\w))({_PATH})"
    r"|(?!(?:name|type|list|value|mode|count|access|path|alias|reference|definition|description|option|that|which"
    r"|[a-z]{2,20}(?:ed|ing)|is|in|of|and|or)s?\b)"
    r"([a-z]{1,300}+)(?= (?:is|has|was|does|cannot|must|of type|with type|because|in table|at \[)|[.,;]?$))"
)
# Where PostgreSQL's COPY, Snowflake's COPY and ClickHouse say, after the sentence, which column they were reading.
_DETAIL = lazy(
    r"line \d{1,12}, column (\w{1,300}):|column \"[^\"]{1,300}\"\[\"([^\"]{1,300})\""
    r"|(?:source column|value of key|column \d{1,5}, name:) [`'\"]?([\w.]{1,300})"
)


def with_column(finding: Finding, text: Text) -> Finding:
    """Name the column where the sentence does not, or names only the last part of its path."""
    about_a_row = finding.kind in _ROW_KINDS
    if not about_a_row and finding.kind not in _MAY_NAME_ONE:
        return finding
    start, end = _entry(text.plain, finding)
    column = finding.column
    if about_a_row:
        column = column or _name(text, _LABEL.search(text.plain, finding.end, end))
    if finding.kind.verdict is Verdict.PERMANENT:
        column = column or _mentioned(text, finding)
    if about_a_row or _STREAMED.search(text.plain, max(0, start - _REACH), end):
        location = _location(text, start, end)
        if location and (not column or location.endswith(f".{column}")):
            column = location
    return replace(finding, column=column)


def _mentioned(text: Text, finding: Finding) -> str | None:
    start, end = text.sentence_span(finding.start, finding.end)
    # In "numeric field overflow" the last word is part of the wording, and no name.
    mentions = (m for m in _MENTION.finditer(text.plain, start, end) if not (m[3] and m.end() == finding.end))
    found = next(mentions, None) or _LABEL.match(text.plain, end + 1)
    return _name(text, found or _DETAIL.search(text.plain, finding.end, finding.end + _REACH))


def _location(text: Text, start: int, end: int) -> str | None:
    location = _name(text, _LOCATION.search(text.plain, start, end)) if "reason" in text.plain[start:end] else None
    return None if not location or location.lower() in _NOT_COLUMNS or _FILE_NAME.search(location) else location


def _entry(plain: str, finding: Finding) -> tuple[int, int]:
    floor, ceiling = max(0, finding.start - _REACH), finding.end + _REACH
    start = max((match.start() for match in _BOUNDARY.finditer(plain, floor, finding.start)), default=floor)
    following = _BOUNDARY.search(plain, finding.end, ceiling)
    return start, following.start() if following else ceiling


def _name(text: Text, match: re.Match[str] | None) -> str | None:
    if match is None:
        return None
    name = text.shown[slice(*match.span(match.lastindex or 0))].replace("\n", " ")
    return re.sub(r"\[\d*\]", "", name).rstrip(".]") or None
