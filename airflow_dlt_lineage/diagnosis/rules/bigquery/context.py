"""What the rest of a text must show, or must not, for a wording to count."""

BIGQUERY = r"bigquery|big query|googleapi|google[.:]|gbq|bqjob|bq[ :]|bigrquery"
# The Storage Write API speaks gRPC, and names BigQuery only through its resources.
STREAM = r"entity: projects/|append_?rows|stream_?writer|write_?stream"
REASON = r"reason\W{1,6}"
ROW_ERROR = BIGQUERY + r"|json parsing error|while reading data|\breason\W{1,6}invalid|row index|insert_?errors"
# For words that any program might use: BigQuery is named, or at least no exception class of another program is.
# Node's client calls its own ApiError.
NOT_FOREIGN = ROW_ERROR + r"|badrequest|^(?!.{0,2000}?\w(?<!\bapi)(?:error|exception)\b ?[:('])"
# A retry gets a new access token.
EXPIRED_TOKEN = r"token[ _](?:has |is )?expired|expired (?:access )?token"

# The words of a stack trace (`timeout=timeout`, `java.util.concurrent`, `retry.py`) say nothing about the error.
_TIME = (
    r"try again|(?:please|can|may|should|safe to) re-?try|retry (?:later|after|the|your)|retrying(?<!\.retrying)"
    r"|temporar(?!y (?:table|function|dataset|udf))|transient (?:issue|error)|timed out|timeout\b(?<!=timeout)(?!=)"
    r"|deadline(?<!=deadline)(?!=)|\byet\b(?! (?:supported|implemented))|right now|at (?:this|the) (?:time|moment)"
    r"|in progress|not ready|is being |propagat|\bexpired\b|\bstale\b"
)
_LOAD = (
    r"quota|rate ?limit|throttl|overloaded|resources? ?_?(?:exceeded|exhausted)|capacity|simultaneous|\bbusy\b"
    r"|memory limit|(?:out of|enough|insufficient|allocate) memory|disk (?:is )?full|no space|\bis full\b"
    r"|too many (?:conn|parts\b|open)"
)
_OTHER_WRITERS = (
    r"concurren(?<![./\\]concurren)|streaming (?:buffer|data)|in use\b|(?:already|still) running"
    r"|\b(?:dead)?lock(?:ed)?\b|\bfinalized\b"
    r"|(?:changed|modified|updated|deleted|replaced|dropped) (?:during|while|since|after)"
)
_HEALTH = (
    r"unavailable|unreachable|internal error|maintenance|read-only transaction|(?:to|not|n't) connect|reconnect"
    r"|response code (?:429|5)|(?:getting|refreshing|requesting) access token|metadata (?:server|service)"
    r"|\b(?:ssl|tls|certificate|proxy)\b|\[errno \d|shutting down"
    r"|\b(?<!failed or was )cancell?ed\b|\binterrupted\b|\bincident\b|cannot read all data"
    r"|closed (?:database|connection|cursor)|(?:connection|cursor|session) (?:is |has been |already )*closed"
)
MAY_PASS = "|".join((_TIME, _LOAD, _OTHER_WRITERS, _HEALTH, EXPIRED_TOKEN))
