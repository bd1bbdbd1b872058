"""What a status, a reason code or a position in the input says when no listed wording names the cause."""

from airflow_dlt_lineage.diagnosis.rules.base import Rule, Weight
from airflow_dlt_lineage.diagnosis.rules.bigquery.context import BIGQUERY, MAY_PASS, REASON, STREAM
from airflow_dlt_lineage.model.error_kinds import Kind

_STATUS_LABELS = ("error", "code", "status", "http")


def _status(codes: str) -> list[str]:
    """An HTTP status, as the client libraries print it."""
    return [
        *(rf"{label}\W{{1,5}}(?:{codes})\b(?![.,]\d)" for label in _STATUS_LABELS),
        *(
            rf"{code}(?<!\w{code}) (?:(?:get|post|put|patch|delete) https?:|when requesting)"
            for code in codes.split("|")
        ),
        rf"exception: (?:{codes})\b",
    ]


def _grpc_status(name: str) -> list[str]:
    """A gRPC status, as the client libraries print it."""
    return [rf"code(?: = |\.| |=){name}\b", rf"{name}(?<![\w.]{name}): "]


_MAY_BE_RETRIED = (
    Rule(Kind.RATE_LIMIT, r"ratelimitexceeded\b", weight=Weight.GENERAL),
    Rule(Kind.RATE_LIMIT, *_status("429"), weight=Weight.GENERAL, needs=BIGQUERY),
    Rule(
        Kind.BACKEND,
        r"backend ?error\b",
        r"internalerror\b",
        r"internal error encountered",
        r"tableunavailable\b",
        *_status("500|502|503|504"),
        weight=Weight.GENERAL,
        needs=BIGQUERY + r"|reason|backend|jobinternal|\[internalerror|internal error encountered",
    ),
    Rule(
        Kind.BACKEND,
        r"error 50[0234] \(server error\)",
        r"\Aerror:? 50[0234]\b",
        r"14 unavailable: ",
        r"13 internal: ",
        r"closing the stream because ",
        weight=Weight.GENERAL,
    ),
    Rule(
        Kind.BACKEND,
        *(wording for name in ("unavailable", "aborted", "internal") for wording in _grpc_status(name)),
        weight=Weight.GENERAL,
        needs=rf"{STREAM}|bigquery\W?storage",
    ),
    Rule(Kind.BACKEND, REASON + r"timeout\b", weight=Weight.HINT, needs=BIGQUERY + r"|index|insert_?errors"),
    Rule(Kind.NETWORK, *_status("408"), weight=Weight.GENERAL, needs=BIGQUERY),
    Rule(Kind.NETWORK, r"unable to connect", r"timeout exceeded", weight=Weight.HINT, needs=BIGQUERY),
)

_FINAL = (
    Rule(
        Kind.BAD_VALUE,
        r"json parsing error in row starting at position \d{1,20}: \w{2,30} \w",
        r"line_number: \d{1,20} byte_offset_to_start_of_line",
        r"error detected while parsing row starting at position",
        weight=Weight.HINT,
    ),
    Rule(
        Kind.INVALID_SQL,
        r"at (?<=\sat )\[(?:[a-z][\w.-]{1,300}+:)?\d{1,7}:\d{1,7}\]",
        weight=Weight.HINT,
        unless=MAY_PASS,
    ),
    Rule(Kind.INVALID_SQL, r"syntax error: ", weight=Weight.HINT, needs=BIGQUERY + "|invalidquery", unless=MAY_PASS),
    Rule(
        Kind.ACCESS_DENIED,
        REASON + r"(?:accessdenied|autherror|insufficientpermissions|accessnotconfigured)\b",
        r"\[(?:accessdenied|autherror)\]",
        weight=Weight.HINT,
        unless=MAY_PASS,
    ),
    Rule(
        Kind.ACCESS_DENIED,
        *_status("401"),
        r"access denied\b",
        r"permission[_ ]?denied\b(?<!errno 13\] permission denied)",
        r"insufficient permission",
        r"invalid credentials",
        r"project \S{1,100} (?:has been|is) (?:deleted|suspended)",
        weight=Weight.HINT,
        needs=rf"{BIGQUERY}|{STREAM}|googlejson",
        unless=MAY_PASS,
    ),
    Rule(Kind.ALREADY_EXISTS, r"already exists\b", weight=Weight.HINT, needs=r"bigquery error in ", unless=MAY_PASS),
    Rule(Kind.LIMIT, r"responsetoolarge\b", r"billingtierlimitexceeded\b", weight=Weight.HINT),
    Rule(Kind.LIMIT, *_status("413"), weight=Weight.HINT, needs=BIGQUERY),
    Rule(Kind.BILLING, r"billingnotenabled", weight=Weight.HINT),
    Rule(Kind.BYTES_LIMIT, r"bytesbilledlimitexceeded", weight=Weight.HINT),
)

RULES = (*_MAY_BE_RETRIED, *_FINAL)
