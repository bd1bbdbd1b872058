"""``explain``, on errors as people copy and save them."""

import gzip
import io
import json
import random
import unicodedata

import pytest

ERROR = "400 Cannot add required fields to an existing schema. (field: größe)"
LOG = f"[2026-01-05, 10:00:01 UTC] INFO - Loading\n[2026-01-05, 10:00:02 UTC] ERROR - {ERROR}\nDone\n"


def record(*chain):
    details = [{"exc_type": kind, "exc_value": text, "is_cause": cause, "frames": []} for kind, text, cause in chain]
    return {"timestamp": "2026-01-05T10:00:02Z", "event": "Task failed with exception", "error_detail": details}


FAILED = record(("PipelineStepFailed", "Pipeline execution failed", False), ("BadRequest", ERROR, True))
FILES = {
    "utf-8": LOG.encode(),
    "bom": LOG.encode("utf-8-sig"),
    "utf-16": LOG.encode("utf-16"),
    "utf-16-le-no-bom": LOG.encode("utf-16-le"),
    "utf-16-be-no-bom": LOG.encode("utf-16-be"),
    "utf-32": LOG.encode("utf-32"),
    "windows": LOG.replace("\n", "\r\n").encode("cp1252"),
    "from-a-mac": unicodedata.normalize("NFD", LOG).replace(" ", "\xa0").replace("\n", "\r").encode(),
    "after-a-hole": bytes(5000) + LOG.encode(),
    "colours": LOG.replace("required", "\x1b[1;31mrequired\x1b[0m").encode(),
    "airflow-3": f'{{"event": "Loading"}}\r\n{json.dumps(FAILED)}\r\n{{"event": "cut sh'.encode(),
    "rest-api": json.dumps({"content": [{"event": "Loading"}, FAILED]}, indent=2).encode(),
}


@pytest.mark.parametrize("form", FILES)
def test_a_log_reads_the_same_from_a_file_and_from_a_pipe(cli, tmp_path, monkeypatch, form):
    (tmp_path / "task").write_bytes(FILES[form])
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(FILES[form])))

    for answer in (cli("explain", tmp_path / "task", "--json"), cli("explain", "--json")):
        assert (answer.code, answer.json["kind"], answer.json["column"]) == (1, "add_required_column", "größe")


@pytest.mark.parametrize(
    ("text", "code", "verdict"),
    [
        (ERROR, 1, "fixable"),
        ("403 Access Denied: Table p:d.t: Permission bigquery.tables.update denied", 3, "permanent"),
        ("403 Exceeded rate limits: too many table update operations for this table", 4, "transient"),
        ("it broke", 5, "unknown"),
    ],
)
def test_the_exit_code_is_the_verdict(cli, text, code, verdict):
    for answer in (cli("explain", text), cli("explain", *text.split())):
        assert answer.code == code
        assert answer.out.startswith(f"Verdict:    {verdict}")


def test_in_a_json_log_the_error_that_was_raised_outranks_one_that_was_being_handled(cli):
    denied = "403 Access Denied: Table p:d.t: Permission bigquery.tables.update denied"
    line = json.dumps(record(("Forbidden", denied, False), ("BadRequest", ERROR, False)))

    assert cli("explain", line, "--json").json["kind"] == "access_denied"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_a_gz_file_is_read_if_it_is_whole(cli, tmp_path, encoding):
    (path := tmp_path / "task.log.gz").write_bytes(gzip.compress(LOG.encode(encoding)))
    assert cli("explain", path, "--json").json["column"] == "größe"
    path.write_bytes(path.read_bytes()[:-12])
    assert "cut short" in cli("explain", path).err


def test_the_end_of_a_log_that_is_too_long_is_read(cli, tmp_path, monkeypatch):
    monkeypatch.setattr("airflow_dlt_lineage.cli.explain.MAX_TEXT_LENGTH", 1001)
    (tmp_path / "long.log").write_bytes(("Loading\n" * 200_000 + LOG).encode("utf-16"))

    assert cli("explain", tmp_path / "long.log", "--json").json["column"] == "größe"


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (None, "No such file"),
        (b"\xef\xbb\xbf \r\n", "empty"),
        (LOG.encode() + b"\x81\xff Done", "in one encoding"),
        (random.Random(1).randbytes(5000), "not text"),
    ],
    ids=["absent", "blank", "stray-bytes", "binary"],
)
def test_a_file_that_is_no_log_is_named(cli, tmp_path, content, words):
    if content is not None:
        (tmp_path / "task.log").write_bytes(content)

    answer = cli("explain", tmp_path / "task.log")

    assert (answer.code, answer.out) == (2, "")
    assert words in answer.err


def test_neither_secrets_nor_terminal_controls_are_printed(cli):
    answer = cli("explain", "cannot use postgresql://loader:hunter2@db/x \x1b]0;title\x07")

    assert "postgresql://loader:***@db/x \\x1b]0;title\\x07" in answer.out


CAUSE = "the primary key is new to a table that holds rows."
REFUSAL = f"table shop.orders, column region: {CAUSE}\nWhat to do: Add the column and fill it."
FRAMES = 'Traceback (most recent call last):\n  File "/opt/task.py", line 1, in execute\n    raise error\n'
STAMP = "[2026-01-05T10:00:02.123+0000] {taskinstance.py:3336}"


def json_log(kind, text, *before):
    events = ["::group::Log message source details", "/logs/attempt=1.log", "::endgroup::", *before]
    after = [{"event": "::group::Post Execute"}, {"event": "::endgroup::"}]
    return [*({"event": event} for event in events), record((kind, text, False)), *after]


def text_log(failure, *before):
    lines = ["::group::Pre task execution logs", "::endgroup::", *before]
    start = "".join(f"{STAMP} INFO - {line}\n" for line in lines)
    return f"{start}{STAMP} ERROR - Task failed with exception\n{failure}\n{STAMP} INFO - Marking task as FAILED.\n"


def pod_log(kind, text, *before):
    lines = [*before, *f"{FRAMES}{kind}: {text}".split("\n")]
    return "".join(f"[2026-01-05 10:00:{n:02}] INFO - [base] {line}\n" for n, line in enumerate(lines)) + "Pod ended"


LOGS = {
    "rest-api": lambda *failure: json.dumps({"content": json_log(*failure)}),
    "json-lines": lambda *failure: "\n".join(map(json.dumps, json_log(*failure))),
    "airflow-2": lambda kind, text, *before: text_log(f"{FRAMES}airflow.exceptions.{kind}: {text}", *before),
    "copied-from-the-ui": lambda kind, text, *before: text_log(f'{kind}: {text}\n\nFile "/t.py", line 1 in f', *before),
    "pod": pod_log,
}


@pytest.mark.parametrize("form", LOGS)
@pytest.mark.parametrize("kind", ["AirflowFailException", "UnhealableError"])
@pytest.mark.parametrize("trigger", ["", f"\nThe load failed with: {ERROR}"], ids=["alone", "after-a-fixable-error"])
def test_a_refusal_of_ours_is_permanent_and_keeps_its_way_out(cli, form, kind, trigger):
    found = cli("explain", LOGS[form](kind, REFUSAL + trigger), "--json").json

    assert (found["exit_code"], found["verdict"], found["kind"]) == (3, "permanent", "refused")
    assert (found["table"], found["column"]) == ("shop.orders", "region")
    assert (found["message"], found["advice"]) == (CAUSE, "Add the column and fill it.")


@pytest.mark.parametrize(
    "text",
    [
        REFUSAL,
        f"AirflowFailException: {REFUSAL}",
        "\n".join(f"{STAMP} WARNING - {line}" for line in f"== Stopped\nProblem: {REFUSAL}".split("\n")),
    ],
)
def test_a_refusal_that_is_pasted_alone(cli, text):
    found = cli("explain", text, "--json").json

    assert (found["exit_code"], found["message"], found["advice"]) == (3, CAUSE, "Add the column and fill it.")


TOLD = (
    f"== Stopped: no retry can help (pipeline p, dataset shop)\nProblem: table shop.orders, column region: {CAUSE}\n"
    "Changed: No heal altered any table. The load did not complete.\nWhat to do:\n  1. Fill it.\n"
    "       UPDATE orders\nSET region = 'eu';\n  2. Reload it. This loses old rows.\n"
    "Problem: So is this.\nWhat to do:\n  1. Wait."
)


@pytest.mark.parametrize(
    "log",
    [
        TOLD,
        json.dumps([{"event": f"Job failed\n{FRAMES}BadRequest: {ERROR}"}, {"event": TOLD, "level": "error"}]),
        text_log(f"{FRAMES}airflow.exceptions.AirflowFailException: {TOLD}"),
    ],
    ids=["pasted", "airflow-3", "airflow-2"],
)
def test_numbered_choices_are_read_back_from_a_tasks_log(cli, log):
    first, second = cli("explain", log, "--json").json["refusals"]

    assert (first["column"], first["cause"], second["way_out"]) == ("region", CAUSE, "Wait.")
    assert first["way_out"] == "(1) Fill it. (2) Reload it. This loses old rows."
    assert first["sql"] == ["UPDATE orders\nSET region = 'eu'"]
    assert cli("explain", f"{log}\n{text_log(f'{FRAMES}KeyError: 1')}", "--json").json["kind"] != "refused"


def test_every_refusal_is_shown_with_its_sql_and_without_secrets(cli):
    second = "postgresql://loader:hunter2@db/x is far.\nWhat to do: Run this:\n  ALTER TABLE t ADD a INT;"

    answer = cli("explain", LOGS["rest-api"]("AirflowFailException", f"{REFUSAL}\n{second}"))

    assert all(words in answer.out for words in (CAUSE, "loader:***@db/x is far.", "ALTER TABLE t ADD a INT;"))


def test_advice_on_a_transient_error_is_no_refusal(cli):
    printed = "Loading\nError: 403 Exceeded rate limits: too many\nWhat to do: Retry after a pause."

    assert cli("explain", printed).code == 4


@pytest.mark.parametrize(("later", "code"), [("Pod shop returned a failure.", 3), ("403 Exceeded rate limits", 4)])
def test_a_refusal_in_a_pod_counts_unless_a_later_error_says_more(cli, later, code):
    log = f"{pod_log('UnhealableError', REFUSAL)}\n{text_log(f'{FRAMES}AirflowException: {later}')}"

    assert cli("explain", log).code == code


@pytest.mark.parametrize("form", LOGS)
@pytest.mark.parametrize(
    "before",
    [
        (),
        (f"Problem: {REFUSAL}",),
        ("== Healed the schema and loaded (pipeline p, dataset d)", f"Cause: {ERROR}"),
        (f"Healed after: {ERROR}",),
    ],
    ids=["alone", "after-an-earlier-refusal", "after-a-heal", "after-a-heal-in-python"],
)
def test_an_unknown_error_in_a_log_is_the_message(cli, form, before):
    found = cli("explain", LOGS[form]("KeyError", "'shop_id'", *before), "--json").json

    assert (found["exit_code"], found["message"].removeprefix("airflow.exceptions.")) == (5, "KeyError: 'shop_id'")


@pytest.mark.parametrize(("level", "message"), [("error", "The moon is down"), ("info", "Done")])
def test_a_log_with_no_exception_shows_its_last_error_or_else_its_last_line(cli, level, message):
    records = [{"event": "::group::Log"}, {"event": "The moon is down", "level": level}, {"event": "Done"}]

    found = cli("explain", json.dumps([*records, {"event": "::endgroup::"}]), "--json").json

    assert (found["exit_code"], found["message"]) == (5, message)
