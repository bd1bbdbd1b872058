"""The same errors as other client libraries print them."""

import pytest
from google.api_core.exceptions import Forbidden

from airflow_dlt_lineage.diagnosis import Kind, Verdict, classify
from tests.unit.diagnosis.messages import MISMATCH, ROW

JOBS = "https://bigquery.googleapis.com/bigquery/v2/projects/acme-dw/jobs"
STREAM = "Entity: projects/acme-dw/datasets/zoo/tables/pens/streams/_default"


@pytest.mark.parametrize(
    ("text", "column"),
    [
        ("[row index 3] (location pen.gate, reason: invalid): no such field.", "pen.gate"),
        ("[row index 3]: reason: invalid: no such field. [row index 4] (location pen, reason: stopped)", None),
        ("Message[no such field.] Location[pen] Reason[invalid]", "pen"),
        ("[reason] => invalid [location] => pen [message] => no such field.", "pen"),
        ("{reason=invalid, location=meals[1].kcal, message=no such field: kcal.}", "meals.kcal"),
        ("{reason=invalid, location=meals, message=no such field: kcal.}", "kcal"),
        (
            "{message: 'no such field.', reason: 'invalid'} {location: 'pen', message: 'no such field.', reason: 1}",
            "pen",
        ),
        (ROW + "Could not convert value 'string_value: \"many\"' to integer. Field: legs; Value: many", "legs"),
        (ROW + "Some new complaint. Field: legs; Value: many", "legs"),
        (ROW + "Some new complaint. " + ROW.split("JSON")[0] + "Gave up. Field: legs", None),
        ('Odd; line_number: 2 byte_offset_to_start_of_line: 9 column_index: 1 column_name: "Leg count"', "Leg count"),
        ("Could not parse 'many' as INT64 for field Leg count (position 2)", "Leg count"),
        (MISMATCH + "Field Leg count has changed type from INTEGER to STRING", "Leg count"),
        ('Invalid field name "Pen no.". Fields must contain the allowed characters', "Pen no."),
        ("reason: invalid, location: pens.json, message: Failed to parse JSON: no opening brace", None),
        ('Invalid NUMERIC value: 1e99; line_number: 2 column_name: "Weight" column_type: NUMERIC', "Weight"),
        ("Invalid time value -7 for field 'fed_at' of type 'INT64'", "fed_at"),
        (ROW + "Required field pen.gate is missing", "pen.gate"),
    ],
)
def test_the_column_comes_from_the_errors_own_entry(text, column):
    found = classify(text)
    assert found.verdict is not Verdict.UNKNOWN
    assert found.column == column


@pytest.mark.parametrize(
    ("text", "kind"),
    [
        (f"<HttpError 401 when requesting {JOBS} returned 'Who are you'>", Kind.ACCESS_DENIED),
        ("{'message': 'Not for you', 'reason': 'accessDenied'}", Kind.ACCESS_DENIED),
        ("401 Request had invalid authentication credentials.", Kind.ACCESS_DENIED),
        ("401 Request had invalid authentication credentials. [reason: ACCESS_TOKEN_EXPIRED]", Kind.UNKNOWN),
        ("HTTP 401 from https://api.example.com/pens", Kind.UNKNOWN),
        (f"{JOBS} answered with status: 504", Kind.BACKEND),
        (f"429 POST {JOBS}", Kind.RATE_LIMIT),
        ("BigQuery loaded 1500 rows, then stopped with code 5003", Kind.UNKNOWN),
        ("Quota exceeded: Your table exceeded quota for total number of dml jobs writing to a table", Kind.RATE_LIMIT),
        (f'Post "{JOBS}": EOF', Kind.NETWORK),
        (f"cURL error 52 for {JOBS}", Kind.NETWORK),
        (f"cURL error 60: bad certificate for {JOBS}", Kind.UNKNOWN),
        ("java.net.UnknownHostException: bigquery.googleapis.com", Kind.NETWORK),
        ("Expects partitioning specification interval(type:hour)", Kind.PARTITIONING),
        ("14 UNAVAILABLE: the backend is restarting", Kind.BACKEND),
        (f"status = StatusCode.ABORTED details = gone. {STREAM}", Kind.BACKEND),
        (f"rpc error: code = Internal desc = odd. {STREAM}", Kind.BACKEND),
        ("ABORTED: Closing the stream because it has been inactive for 600 seconds", Kind.BACKEND),
        (f"RESOURCE_EXHAUSTED: Exceeds 'OpenStream requests' quota. {STREAM}", Kind.RATE_LIMIT),
        (f"Permission 'TABLES_GET' denied on resource 'pens'. {STREAM}", Kind.ACCESS_DENIED),
        ("{'index': 4, 'errors': [{'reason': 'timeout', 'message': ''}]}", Kind.BACKEND),
        ("BigQuery: the sheet is temporarily unavailable", Kind.BACKEND),
        ("BigQuery: correct the name and try again", Kind.UNKNOWN),
        (f"408 PUT {JOBS}", Kind.NETWORK),
        ("ConnectTimeout: no answer in 5 s", Kind.NETWORK),
        ("<title>Error 503 (Server Error)</title>", Kind.BACKEND),
        (f"403 GET {JOBS}: Project 7 has been deleted.", Kind.ACCESS_DENIED),
        (f"403 GET {JOBS}: Forbidden", Kind.UNKNOWN),
        ("Access denied: User lacks the reader role for a policy tag", Kind.ACCESS_DENIED),
        ("RefreshError: ('invalid_scope: no such scope', {})", Kind.ACCESS_DENIED),
        ("BigQuery error in mk operation: Table 'zoo.pens' already exists.", Kind.ALREADY_EXISTS),
        ("Query error: too few legs at [acme-dw.zoo.count_legs:4:2]", Kind.INVALID_SQL),
        ("Error 503: something gave way", Kind.BACKEND),
        ("500 rows were odd", Kind.UNKNOWN),
        ("Resources exceeded: the Sheets service is overloaded", Kind.RATE_LIMIT),
        ("RetryError: Deadline of 9.5s exceeded", Kind.NETWORK),
        ("Dataset acme-dw:zoo is still in use", Kind.INVALID_REQUEST),
        ("Who are you [authError]", Kind.ACCESS_DENIED),
        ("Resource acme-dw:zoo.pens did not meet condition IF_MATCH", Kind.CONFLICT),
        ("{'reason': 'conditionNotMet', 'message': 'Stale'}", Kind.CONFLICT),
        (f"413 POST {JOBS}", Kind.LIMIT),
        ("StreamError: Sent message larger than max (9 vs. 4)", Kind.LIMIT),
        ("BigQuery: unable to connect", Kind.NETWORK),
        ("Timeout exceeded while waiting for BigQuery", Kind.NETWORK),
        ("ApiError: Invalid date: '31 June'", Kind.BAD_VALUE),
    ],
)
def test_statuses_reasons_and_network_faults(text, kind):
    assert classify(text).kind is kind


@pytest.mark.parametrize("said", ["Permission denied", "Access Denied: Table raw.orders: Permission x.y denied"])
@pytest.mark.parametrize("keys", [("reason",), ("reason", "message"), ("message", "domain", "reason")])
def test_the_message_is_what_google_said_and_no_fragment_of_its_error_entry(said, keys):
    entry = {key: {"reason": "accessDenied", "domain": "global", "message": said}[key] for key in keys}

    found = classify(Forbidden(said, errors=[entry]))

    assert (found.kind, found.message.removeprefix("Forbidden: 403 ")) == (Kind.ACCESS_DENIED, said)
    assert classify([entry]).message == (said if "message" in keys else '{"reason": "accessDenied"}')
