import hashlib
import re

FIRST = {"function": "batch", "number": 1, "root_key": False}
SECOND = {"function": "batch", "number": 2, "root_key": True}
THE_400 = "Cannot add required fields to an existing schema"
#: Each nested row, with its root by `_dlt_root_id` and its root by `_dlt_parent_id`.
LINEAGE = (
    "SELECT c.k, r.name AS by_root, p.name AS by_parent FROM {0}.parent__children c "
    "LEFT JOIN {0}.parent r ON r._dlt_id = c._dlt_root_id LEFT JOIN {0}.parent p ON p._dlt_id = c._dlt_parent_id "
    "ORDER BY 1"
)
HEALED = [("v1", "foo", "foo"), ("v1b", "foo-updated", "foo-updated"), ("v2", "bar", "bar"), ("v3", "baz", "baz")]
IDS = "SELECT id FROM {0}.events ORDER BY id"


def events(*ids, **options):
    return {"function": "events", "rows": [{"id": number} for number in ids], **options}


def ended(run, task_id="load"):
    """The task's state and number of tries."""
    return run.tasks[task_id].state, run.tasks[task_id].tries


def extractions(run):
    return len(re.findall(r"^EXTRACTING$", run.log, re.MULTILINE))


def alterations(bq):
    """The ALTER statements that took effect."""
    return [r.sql for r in bq.requests() if r.sql and "ALTER TABLE" in r.sql and not r.failed]


def fail_one_try(bq, table):
    """Fails a table's load job as often as dlt repeats it within one try."""
    bq.fail("load", f"_{table}$", reason="backendError", status=503, message="Backend error", times=5)


def digest(value):
    """What the source ``echo`` loads for a value."""
    return hashlib.sha256(value.encode()).hexdigest()
