"""Sentences that no rule lists: what makes one a refusal, what forbids that, and which column it blames."""

import csv

import pytest

from airflow_dlt_lineage.diagnosis import Kind, Verdict, classify

JOBS = "https://bigquery.googleapis.com/bigquery/v2/projects/acme-dw/jobs"
FRAMES = (
    "\n  job.result(timeout=timeout)\n  at java.util.concurrent.FutureTask.run\n  at com.google.api.gax.retrying.Run"
)
ENVELOPES = [
    "BadRequest: 400 {}",
    "BadRequest: 400 {}" + FRAMES,
    '{{"reason": "invalid", "message": "{}"}}',
    '{{"message": "{}", "domain": "global", "reason": "invalidQuery"}}',
    f'<HttpError 400 when requesting {JOBS} returned "{{}}">',
    "LoadError: 400 {}\n\nLocation: EU\nJob ID: 7",
    "JobError: {} [invalid]",
    "SQLException: [Simba][BigQueryJDBCDriver](100032) Error executing query job. Message: {}",
    "StatusRuntimeException: INVALID_ARGUMENT: {} Entity: projects/acme-dw/datasets/zoo/tables/pens",
    "AirflowException: BigQuery job feed_7 failed: {}",
    "Database Error in model pens (models/pens.sql)\n  {}",
    "JobError: Error while reading table: zoo.pens, error message: {}",
]
REFUSALS = [
    "Cannot feed a view",
    "A pen must name its keeper",
    "Invalid gate option",
    "The gate option is invalid",
    "gate_width requires gate_height",
    "Gates are accepted only in scripts",
    "Expected 3 gates but found 4",
    "No keeper was specified",
    "The gate list exceeds the maximum of 9",
    "Failed to decode the gate list",
    "The gate doesn't exist",
    "A view shouldn't name a gate",
]
MAY_PASS = [
    "Something odd happened",
    "The request cannot be completed",
    "Unexpected error while opening the table",
    "Cannot read the sheet: the service is overloaded",
    "Cannot copy the table while a restore is in progress",
    "Cannot alter a table that has a streaming buffer",
    "Cannot run beside a concurrent script",
    "Cannot read the table: its file was modified during the query",
    "Cannot append to the table: the stream has been finalized",
    "The table cannot be queried yet",
    "The table cannot be written to right now",
    "Cannot load the table, you can retry the job",
    "Cannot insert into the table in a read-only transaction",
    "Invalid table-valued function EXTERNAL_QUERY: Failed to connect to the database at [1:15]",
    "Resources exceeded during query execution: the sort cannot get a slot",
]
HIDE_THEIR_CAUSE = [
    "JSON table encountered too many errors, giving up. Rows: 9; errors: 1; max bad: 0",
    "Provided Schema does not match Table acme-dw:zoo.pens",
    "Invalid schema update. Field gate is missing.",
    "Errors found while processing rows. See row_errors. The list may not be complete",
]


@pytest.mark.parametrize("envelope", ENVELOPES)
@pytest.mark.parametrize("sentence", REFUSALS)
def test_a_refusal_is_permanent(envelope, sentence):
    found = classify(envelope.format(sentence))
    assert (found.kind, found.column) == (Kind.INVALID_REQUEST, None)
    assert sentence in found.message


@pytest.mark.parametrize("envelope", ["{}", *ENVELOPES])
@pytest.mark.parametrize("sentence", MAY_PASS + HIDE_THEIR_CAUSE)
def test_what_may_pass_or_be_healed_is_never_permanent(envelope, sentence):
    assert classify(envelope.format(sentence)).verdict in (Verdict.UNKNOWN, Verdict.TRANSIENT)


def test_the_words_of_a_stack_trace_refuse_nothing():
    text = 'BadRequest: 400 Odd\nTraceback (most recent call last):\n  File "a.py"\n    raise X("must be set")'
    assert classify(text).verdict is Verdict.UNKNOWN


@pytest.mark.parametrize("sentence", ["Sorted views are not supported", "400 A label must have a key"])
def test_a_bare_sentence_counts_unless_another_program_raised_it(sentence):
    class StepFailed(Exception):
        pass

    assert classify(sentence).kind is Kind.INVALID_REQUEST
    assert classify(f"in feed\nKeyError: {sentence}").verdict is Verdict.UNKNOWN
    for error in (ValueError, Exception, StepFailed, csv.Error):
        assert classify(error(sentence)).verdict is Verdict.UNKNOWN


def test_a_bare_sentence_must_be_about_a_warehouse():
    assert classify("The gate must be shut").verdict is Verdict.UNKNOWN


@pytest.mark.parametrize(
    ("sentence", "column"),
    [
        ("Column Gate of type JSON cannot be used in a key at [2:8]", "Gate"),
        ("Field pen.gate must have a member", "pen.gate"),
        ("Unsupported shape for field 'gate width'", "gate width"),
        ("Cannot drop column gate_id because a key uses it", "gate_id"),
        ("Cannot access field gate on a value with type INT64 at [1:9]", "gate"),
        ("Name gate is ambiguous inside pens at [1:9]", "gate"),
        ("A nested table cannot be sorted. Field: gate", "gate"),
        ("Field gate is type RECORD but has no schema", "gate"),
        ("Column 4 in EXCEPT ALL has incompatible types at [3:1]", None),
        ("The column list must not be empty", None),
        ("A field name is required", None),
        ("Field access is not allowed here", None),
        ("Read column gate_id. The table must have a key", None),
    ],
)
def test_the_column_that_a_refusal_blames(sentence, column):
    found = classify(f"BadRequest: 400 {sentence}")
    assert (found.verdict, found.column) == (Verdict.PERMANENT, column)


@pytest.mark.parametrize(
    ("entry", "column"),
    [
        ({"reason": "invalid", "location": "gate", "debugInfo": "", "message": "Too wide: must be under 9"}, "gate"),
        ({"reason": "invalid", "location": "load.options", "message": "Too wide: must be under 9"}, None),
    ],
)
def test_only_a_streamed_rows_location_is_a_column(entry, column):
    found = classify(entry)
    assert (found.verdict, found.column) == (Verdict.PERMANENT, column)
