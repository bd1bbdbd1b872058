"""What codes cannot tell of dlt's other destinations, and the network faults that any client can meet."""

from airflow_dlt_lineage.diagnosis.rules.base import Rule, Weight
from airflow_dlt_lineage.model.error_kinds import Kind

RULES = (
    Rule(
        Kind.ADD_REQUIRED_COLUMN,
        r"non-nullable column <column> cannot be added to non-empty table <table>",  # Snowflake
        r"add column defined as not null must have a non-null default",  # Redshift
        r"cannot add a not null column with default value null",  # SQLite
        r"not null in alter table add columns`? is not supported",  # Databricks
        r"table must be empty to add mandatory \(not null\) column",  # Oracle
        r"incompatible change: cannot add required column: <column>",  # Iceberg
        r"non-nullable column <column> is missing from the physical schema",  # Delta
        r"connector does not support adding not null columns",  # Trino
    ),
    Rule(
        Kind.NULL_IN_REQUIRED,
        r"failed on column <column> with error: null result in a non-nullable column",  # Snowflake
        r"null result in a non-nullable column",
        r"cannot insert a null value into column <column>",  # Redshift
        r"missing data for not-null field",
        r"column '(?P<column>[^']{1,64})' cannot be null",  # MySQL
        r"field '(?P<column>[^']{1,64})' doesn't have a default value",
        r"not null constraint violated for column: <column>",  # Databricks
        r"null value not allowed for not null column: <column>",  # Trino, Athena
        r"cannot convert null value to non-nullable type",  # ClickHouse
    ),
    Rule(
        Kind.MISSING_COLUMN,
        r"no such column <column> in table <table>",  # ClickHouse
        r"table <table> has no column named <column>",  # SQLite
    ),
    Rule(
        Kind.UNRECOGNIZED_NAME,
        r"invalid identifier '\"?(?P<column>[^'\"]{1,300})",  # Snowflake
        r"unknown column <column> in '",  # MySQL
        r"no such column: <column>",  # SQLite
    ),
    Rule(Kind.UNKNOWN, r"db::exception: empty query"),  # ClickHouse calls a request that lost its body a syntax error
    Rule(Kind.CONFIGURATION, r"no active warehouse selected"),  # Snowflake
    Rule(Kind.NOT_FOUND, r"no such table: <table>"),  # SQLite
    Rule(Kind.LOCK_TIMEOUT, r"database (?:table )?is locked", r"lock wait timeout", r"has locked table "),
    Rule(
        Kind.CONFLICT,
        r"serializable isolation violation",
        r"concurrent transaction",
        r"deadlock found",
        r"conflict with recovery",
    ),
    Rule(
        Kind.NETWORK,
        r"connection (?:reset|aborted|refused|timed out|broken|closed|lost|was (?:reset|closed|forcibly closed))",
        r"connection(?:reset|aborted|refused)?error\b",
        r"remote end closed connection",
        r"remote host (?:closed|terminated) ",
        *(rf"{step} (?:has )?timed out" for step in ("read", "connect", "operation", "request", "handshake")),
        r"timeout(?:error|exception)\b",
        r"timeout (?:was reached|awaiting|exceeded while awaiting)",
        r"readtimeout\b(?!=)",
        r"connecttimeout\b(?!=)",
        r"408\W{1,3}request time-?out",
        r"deadline (?:exceeded|expired)",
        r"i/o timeout",
        r"handshake timeout",
        r"broken pipe",
        r"unexpected eof",
        r"deadline_?exceeded\b",
        r"statusruntimeexception: unavailable",
        r"code = unavailable",
        r"unable to find the server at ",
        r"failed to establish a new connection",
        r"could not connect with bigquery server",
        r"timeout of [\d.]{1,10}s exceeded",
        r"deadline of [\d.]{1,10}s exceeded",
        r"failed to connect to all addresses",
        r"socket (?:hang up|disconnected|closed|is closed)",
        r"econn(?:reset|refused|aborted)\b",
        r"e(?:socket)?timedout\b",
        r"eai_again\b",
        r"temporary failure in name resolution",
        r"network is unreachable",
        r"eof occurred in violation of protocol",
        r"incompleteread\(",
        r"chunkedencodingerror\b",
        r"ssl(?:eof|zeroreturn)error\b",
        r"bad record mac",
        r"premature (?:eof|close|end of (?:chunk|content))",
        r"unexpected end of (?:file from server|stream on)",
        r"nohttpresponseexception",
        r"error writing (?:request body )?to server",
        r"server disconnected",
        r"write epipe",
        r"transport is closing",
        r"server sent goaway",
        r"stream error: stream id",
        r"received rst_stream",
        r"curl error (?:6|7|18|28|52|55|56)\b",
        r"could not resolve host",
        r"unknownhostexception",
        r"getaddrinfo (?:enotfound|failed)",
        r"no route to host",
        r"socket is not connected",
        r"cannot read all data",
        r"lost connection to ",
        r"gone away",
        r"(?:query|login|connection) timeout expired",
        r"connection (?:is |has been |already )+closed",
        r": no such host",
        r"https?://\S{1,500}+ eof\b",
        weight=Weight.GENERAL,
    ),
    Rule(
        Kind.BACKEND,
        r"bad gateway",
        r"service ?unavailable",
        r"gateway time-?out",
        r"internal ?server ?error",
        weight=Weight.GENERAL,
    ),
    Rule(Kind.RATE_LIMIT, r"too many requests", r"toomanyrequests\b", r"rate limit exceeded", weight=Weight.GENERAL),
    Rule(
        Kind.BACKEND,
        r"temporar(?:y (?:error|failure|problem)|ily (?:unavailable|unable))",
        r"transient (?:error|issue|failure)",
        r"try (?:again )?(?:later|in a (?:few|moment|while)|in \d|after some)",
        r"authentication token has expired",
        r"connection (?:attempt )?fail(?:ed|ure)",
        r"(?:could not|couldn't|can't|failed to) (?:connect|get a connection)",
        r"communications? (?:error|link)",
        r"(?:statement|warehouse|query) timeout",
        r"throttl(?:ed|ing)",
        weight=Weight.HINT,
    ),
    Rule(
        Kind.RATE_LIMIT,
        r"too many (?:simultaneous|concurrent|connections|parts\b)",
        r"rate exceeded",
        r"reduce your request rate",
        weight=Weight.GENERAL,
    ),
)
