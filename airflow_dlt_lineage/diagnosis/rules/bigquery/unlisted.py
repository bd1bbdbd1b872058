"""Reads a sentence that no rule lists: one that refuses the request as such, with no word about time or load."""

from collections.abc import Iterator
from dataclasses import replace

from airflow_dlt_lineage.diagnosis.patterns import lazy
from airflow_dlt_lineage.diagnosis.rules.base import Finding, Rule, Weight
from airflow_dlt_lineage.diagnosis.rules.bigquery.context import BIGQUERY, MAY_PASS, REASON, STREAM
from airflow_dlt_lineage.diagnosis.text import Text
from airflow_dlt_lineage.model.error_kinds import Kind

_REACH = 600
_NOT = r"(?:\bnot|n't)"
_FORBIDDEN = (
    _NOT + r" (?:currently |be |been )?(?:an? )?(?:supported|allowed|permitted|valid|compatible|enabled|implemented"
    r"|applicable|accepted|expected|recogni[sz]ed|defined|specified|provided|set\b|assignable|coercible|empty|in \w)",
    r"\b(?:unsupported|violates|disallowed|prohibited|forbidden (?:in|for)|illegal (?!request)|reserved|no support)",
    r"\b(?:cannot|can not|can't) (?!(?:be )?(?:retr|complet|serv|reach|process|obtain|acquir|allocat|schedul))\w",
    r"\b(?:must|should)(?:n't)? \w",
    r"\b(?:may not (?!be complete)|needs? to be|ha(?:s|ve) to be|requires? \w|requirement)",
    r"\b(?:is|are) required\b",
    r"\b(?:can|may|is|are) only \w",
    r"\bonly (?:support|allow|valid|accept|available (?:in|for|with)|be |works? )",
    r"\b(?:supported|allowed|accepted|valid|permitted) only ",
    r"\bonly [^.]{1,120}? (?:(?:is|are) (?:supported|allowed|accepted)|can )",
)
_MISMATCHED = (
    r"\b(?:incompatible|inconsistent|mismatch|ambiguous|duplicate (?:column|field|name|alias|key)|more than once)",
    _NOT + r" (?:match(?! table )|support|allow|accept|contain|have|exist|belong|conform|fit|equal|refer|specify)",
    r"\b(?:expect(?:ed|s|ing)\b(?! and )|unexpected (?!error|exception|eof|end of|response|status|failure)\w)",
    r"\b(?:wrong|incorrect|different) (?:number|type|column|field|schema|location|format|partition|cluster)",
)
_MALFORMED = (
    r"\binvalid (?!message|location|debug|reason|snapshot|state|response|schema update|at |file \")[a-z]",
    r"\b(?:(?:is|are|was) invalid|malformed|unparse?able|unrecogni[sz]ed|undeclared|undefined (?:\w+ )?parameter)",
    r"\bunknown (?:name|field|column|type|option|function|format|location|region|value|time ?zone)",
    r"\b(?:failed to|unable to|could not|couldn't) "
    r"(?:parse|convert|cast|coerce|decode|infer|detect|expand|find the|be performed on)",
    r"\b(?:bad (?!request|gateway|record)[a-z]|out of (?:range|bounds)|outside (?:of )?the |overflow(?!\.com))",
)
_ABSENT = (
    r"\b(?:missing (?!or )\w|(?:is|are) (?:missing|empty)\b|empty (?:schema|struct|record|field|column|query))",
    r"\bno (?:\w+ ){1,3}(?:specified|provided|present|given|detected|defined|found|set\b)",
    r"\b(?:has|have|with|contains|matched) no \w",
    r"\b(?:unspecified \w|no (?:such )?(?:field|column|table|function) )",
    r"\b(?:type|function|procedure|parameter|variable|column|field|alias|table|view|schema)(?: \S{1,300})? "
    r"(?:is |was )?not found",
)
_TOO_BIG = (
    r"\btoo (?:long|large|big|wide|deep|complex|few)",
    r"\btoo many (?!errors|requests|connections|jobs|queries|open|retries|\w+ op)",
    r"\bexceed(?:s|ed|ing)? (?:the )?(?:maximum|max|allowed|limit of|size|length)",
    r"\b(?:larger|longer|greater) than (?:the )?(?:max|allowed|limit|\d)",
)
_REFUSAL = lazy("|".join((*_FORBIDDEN, *_MISMATCHED, *_MALFORMED, *_ABSENT, *_TOO_BIG)))
#: What a refusal is about, by the words of its sentence. The first that matches counts.
_SUBJECTS = {
    Kind.PARTITIONING: lazy(r"\b(?:partition|cluster)(?:s|ed|ing)?\b"),
    Kind.BAD_VALUE: lazy(
        r"\b(?:not|n't|cannot|to) (?:be )?(?:parse|convert|cast|coerce)\b|out of range|overflow|value too|\bsyntax for "
    ),
    Kind.LIMIT: lazy(r"\btoo (?:large|deep|complex|many)|\blarger than|exceeds? the (?:limit|maximum limit)"),
    Kind.INVALID_SQL: lazy(r" at \[\d{1,7}:\d{1,7}\]|\bsyntax\b|\bclause\b"),
}
_STACK_TRACE = lazy(r"traceback \(| file \"[^\"]{1,300}\"| at [\w$.]{1,200}\.[\w$<>]{1,80} ?\(|during handling")

_WAREHOUSE_WORDS = (
    r"\b(?:table|column|field|schema|dataset|view|partition|cluster(?:ed|ing)|quer(?:y|ie)|subquer|sql|statement|job"
    r"|function|argument|expression|operator|literal|alias|aggregat|struct|array|record|row|geography|polygon|json|csv"
    r"|parquet|avro|proto|int64|float64|(?:big)?numeric|timestamp|datetime|utf-?8|d[dm]l|(?:group|order) by|unnest"
    r"|type|value|parameter|clause|select|label|uri|location|region|project|string|format|source|parse_|stage\b|relation|database"
    r"|catalog|constraint|identifier|encoding|privilege|varchar|decimal|dataframe)"
)
# A short text that no exception class introduces: a message that someone has copied out of its wrapper.
_BARE = r"\A(?=.{1,1000}\Z)(?!(?!error: )[\w.]{1,200}: )(?!.*[a-z\d](?:error|exception)\b ?[:('])"


class _Refusal(Rule):
    """Its wordings are a client's envelopes. It finds the refusal that follows one, or precedes it."""

    def __init__(self, *envelopes: str, needs: str | None = None, trailing: bool = False) -> None:
        super().__init__(Kind.INVALID_REQUEST, *envelopes, weight=Weight.HINT, needs=needs, unless=MAY_PASS)
        self.trailing = trailing

    def find(self, plain: str, shown: str) -> Iterator[Finding]:
        for envelope in super().find(plain, shown):
            start, end = envelope.end, envelope.end + _REACH
            if self.trailing:
                floor = max(0, envelope.start - _REACH)
                start, end = max(floor, plain.rfind("{", floor, envelope.start)), envelope.start
            elif trace := _STACK_TRACE.search(plain, start, end):
                end = trace.start()
            if refusal := _REFUSAL.search(plain, start, end):
                sentence = plain[slice(*Text(shown, plain).sentence_span(*refusal.span()))]
                kind = next((kind for kind, words in _SUBJECTS.items() if words.search(sentence)), self.kind)
                yield replace(envelope, kind=kind, start=refusal.start(), end=refusal.end())


RULES = (
    _Refusal(
        r"badrequest(?:error|exception)?(?:: |\()",
        r"googleapi: error 40[03]",
        r"googlejsonresponseexception: 400",
        r"the service bigquery has thrown",
        r"invalidquery: ",
        r"query error: (?=invalid)",
        r"bigquery(?:exception:| error\b|[jo]dbcdriver\]|\] \(\d)",
        r"bigquery job \S{0,300} ?failed",
        r"error processing job ",
        r"database error in ",
        r"while reading (?:data|table: \S{1,1300}), error message",
        r"provided schema does not match table ",
        r"invalid schema update",
        REASON + r"invalid(?:query)?\b",
    ),
    _Refusal(
        r"400(?<![\w.:/-]400)\b",
        r"invalid_?argument\b",
        r"query error: ",
        r"prettyprint=false: ",
        needs=rf"{BIGQUERY}|{STREAM}|job id: |bqmessage",
    ),
    _Refusal(REASON + r"invalid(?:query)?\b", r"\[invalid(?:query)?\]", r", invalid(?:query)?$", trailing=True),
    _Refusal(_BARE, needs=_WAREHOUSE_WORDS),
    _Refusal(
        r"database(?:terminal|transient)exception\b",
        r"failed terminally with message: ",
        r"sql(?:server)?exception\b",
        r"db::exception: ",
        r"(?:delta|iceberg|snowflake|clickhouse|athena|duckdb|postgres|psql|trino|presto)\w{0,40}(?:error|exception)\b",
        r"(?:schema|cast|arrow|planning|runtime|db) error: ",
        r"(?:operational|database|internal)error_?\b(?<!jobinternalerror)",
        r"error: (?<![\w.]error: )",
        needs=_WAREHOUSE_WORDS,
    ),
)
#: A library's own check of its input. Only for a text: of an exception it is known whose code raised it.
CHECKS = _Refusal(
    r"(?:value|type|overflow|notimplemented|conversion)error(?:: |\()",
    r"exception\b(?<=[a-z]exception)(?<!ioexception)(?<!stateexception)",
    r"(?:schema|validation|query|sql|load|parse|cast|encode|database)\w{0,20}(?:error|failed)\b",
    needs=_WAREHOUSE_WORDS,
)
