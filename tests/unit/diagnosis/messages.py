"""Messages in the warehouses' wordings, as (text, kind, column)."""

from airflow_dlt_lineage.diagnosis import Kind

MISMATCH = "Provided Schema does not match Table acme-dw:zoo.animals. "
ROW = "Error while reading data, error message: JSON parsing error in row starting at position 77: "
ADD_REQUIRED = MISMATCH + "Cannot add required fields to an existing schema. (field: keeper_id)"
TYPE_CHANGE = MISMATCH + "Field legs has changed type from INTEGER to STRING"
NULL_VALUE = ROW + "Only optional fields can be set to NULL. Field: species; Value: NULL"
RATE_LIMIT = "400 Job exceeded rate limits: Your table exceeded quota for table update operations."
NOT_FOUND = "404 Not found: Table acme-dw:zoo.pens was not found in location US"

BIGQUERY = [
    (ADD_REQUIRED, Kind.ADD_REQUIRED_COLUMN, "keeper_id"),
    (NULL_VALUE, Kind.NULL_IN_REQUIRED, "species"),
    ("400 Query error: Required field Größe cannot be null at [2:1]", Kind.NULL_IN_REQUIRED, "Größe"),
    (ROW + "Missing required fields: pen, diet.", Kind.NULL_IN_REQUIRED, "pen"),
    (MISMATCH + "Field pen.gate has changed mode from REQUIRED to NULLABLE", Kind.TABLE_STRICTER, "pen.gate"),
    (MISMATCH + "Field timeout has changed mode from NULLABLE to REQUIRED", Kind.REQUEST_STRICTER, "timeout"),
    (ROW + "No such field: meals[2].rate_limit. File: gs://zoo/a.json", Kind.MISSING_COLUMN, "meals.rate_limit"),
    ("[{'reason': 'invalid', 'location': 'Tail', 'message': 'no such field.'}]", Kind.MISSING_COLUMN, "Tail"),
    (MISMATCH + "Cannot add fields (field: string_field_3)", Kind.INVALID_REQUEST, "string_field_3"),
    (TYPE_CHANGE, Kind.TYPE_CHANGE, "legs"),
    (MISMATCH + "Field toys has changed mode from REQUIRED to REPEATED", Kind.REPEATED_CHANGE, "toys"),
    ("Could not parse 'many' as INT64 for field legs (position 2)", Kind.BAD_VALUE, "legs"),
    ('Invalid field name "pen/size". Fields must contain the allowed characters', Kind.INVALID_NAME, "pen/size"),
    ("400 Unrecognized name: backendError; Did you mean backend? at [1:8]", Kind.UNRECOGNIZED_NAME, "backendError"),
    ("Column pen is not present in table acme-dw.zoo.animals at [1:30]", Kind.MISSING_COLUMN, "pen"),
    ("400 Name pen not found inside s at [4:9]", Kind.UNRECOGNIZED_NAME, "pen"),
    ("Syntax error: Unexpected keyword FROM at [1:8]", Kind.INVALID_SQL, None),
    ("BadRequest: 400 Snapshots of a view are not supported", Kind.INVALID_REQUEST, None),
    ("403 Access Denied: Dataset acme-dw:zoo: Permission bigquery.tables.create denied", Kind.ACCESS_DENIED, None),
    ("403 Billing has not been enabled for this project.", Kind.BILLING, None),
    ("500 Query exceeded limit for bytes billed: 1000. 10485760 or higher required.", Kind.BYTES_LIMIT, None),
    (NOT_FOUND, Kind.NOT_FOUND, None),
    ("Cannot replace a table with a different partitioning spec.", Kind.PARTITIONING, None),
    ("400 Too many fields: 10400", Kind.LIMIT, None),
    ("400 Column already exists: pen at [1:40]", Kind.ALREADY_EXISTS, "pen"),
    (RATE_LIMIT, Kind.RATE_LIMIT, None),
    ("Could not serialize access to table acme-dw:zoo.pens due to concurrent update at [3:1]", Kind.CONFLICT, None),
    (
        "UPDATE or DELETE statement over table zoo.pens would affect rows in the streaming buffer",
        Kind.STREAMING_BUFFER,
        None,
    ),
    ("500 An internal error occurred and the request could not be completed.", Kind.BACKEND, None),
    ("Post https://bigquery.googleapis.com/jobs: read: connection reset by peer", Kind.NETWORK, None),
    ("403 Quota exceeded: Your table exceeded quota for imports or query appends per table at [1:1]", Kind.QUOTA, None),
    ("Job execution was cancelled: User requested cancellation", Kind.UNKNOWN, None),
    ("BadRequest: 400 Snapshots are not allowed during maintenance, try again later", Kind.BACKEND, None),
    ("400 JSON table encountered too many errors, giving up. Rows: 9; errors: 1.", Kind.UNKNOWN, None),
]

OTHERS = [
    ('column "pen" of relation "animals" contains null values', Kind.ADD_REQUIRED_COLUMN, "pen"),
    ('null value in column "a b" of relation "animals" violates not-null constraint', Kind.NULL_IN_REQUIRED, "a b"),
    ('column "pen" of relation "animals" does not exist', Kind.MISSING_COLUMN, "pen"),
    ("canceling statement due to lock timeout", Kind.LOCK_TIMEOUT, None),
    ("Column 'pen' cannot be added to non-empty table 'animals' because", Kind.ADD_REQUIRED_COLUMN, "pen"),
    ("Non-nullable column 'PEN' cannot be added to non-empty table 'ANIMALS'", Kind.ADD_REQUIRED_COLUMN, "PEN"),
    ("Cannot add a NOT NULL column with default value NULL", Kind.ADD_REQUIRED_COLUMN, None),
    ("(1048, \"Column 'pen' cannot be null\")", Kind.NULL_IN_REQUIRED, "pen"),
    ("NOT NULL constraint violated for column: pen.", Kind.NULL_IN_REQUIRED, "pen"),
]
