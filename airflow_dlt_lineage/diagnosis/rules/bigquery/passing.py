"""Errors that pass with time, and those that may."""

from airflow_dlt_lineage.diagnosis.rules.base import Rule, Weight
from airflow_dlt_lineage.model.error_kinds import Kind

_TRANSIENT = (
    Rule(
        Kind.RATE_LIMIT,
        r"exceeded rate limit",
        r"sheets service (?:is )?overloaded",
        r"too many table (?:update|dml insert) operations",
        r"too many dml statements outstanding",
        r"too many concurrent (?:quer|request|job|dml|api)",
        r"exceeded quota for (?:table update operations|concurrent|.{0,80}? per (?:second|minute))",
        r"quota exceeded for quota metric .{0,200}? per (?:second|minute)",
        r"exceeded quota for max number of jobs that can be queued",
        r"exceeded quota for (?:table dml insert operations|total number of dml jobs writing)",
        r"exceeds '[\w ]{0,40}(?:throughput|concurrent connections|requests)' quota",
    ),
    Rule(
        Kind.CONFLICT,
        r"could not serialize access to table <table>",
        r"due to concurrent update(?: against table <table>)?",
        r"concurrent jobs in the same session are not allowed",
        r"table is (?:truncated|re-?created)\b",
        r"was modified concurrently",
        r"destination deleted/expired during ",
    ),
    Rule(
        Kind.CONFLICT,
        r"precondition (?:check )?failed",
        r"preconditionfailed",
        r"did not meet condition if_match",
        r"conditionnotmet\b",
        weight=Weight.GENERAL,
    ),
    Rule(
        Kind.STREAMING_BUFFER,
        r"over table <table> would affect rows in the streaming buffer",
        r"would affect rows in the streaming buffer",
        r"because it has streaming data",
    ),
    Rule(
        Kind.BACKEND,
        r"retrying (?:the job )?may solve the problem",
        r"encountered an (?:internal )?error during execution",
        r"an internal error occurred and the request could not be completed",
        r"the service is currently unavailable",
        r"encountered a temporary error",
        r"request couldn't be served",
        r"visibility check was unavailable",
        r"retrying the job with back-?off",
        r"unknown upload notification",
        r"invalid euc header",
    ),
)

_UNDECIDED = (
    Rule(Kind.QUOTA, r"quota exceeded: ", r"custom quota exceeded", weight=Weight.GENERAL),
    Rule(
        Kind.UNKNOWN,
        r"job execution was cancel",
        r"not found: job ",
        r"is missing in new schema",
        r"schema update\. field \S{1,600} is missing",
    ),
)

RULES = (*_TRANSIENT, *_UNDECIDED)
