"""``explain``: what an error or a log means."""

import os
import re
import sys
import unicodedata
from argparse import Namespace
from dataclasses import asdict, replace
from typing import Any

from airflow_dlt_lineage.cli import logs
from airflow_dlt_lineage.cli.decoding import read_text
from airflow_dlt_lineage.cli.json_logs import as_plain_text
from airflow_dlt_lineage.cli.logged_refusals import refusals_in
from airflow_dlt_lineage.cli.result import EXIT_OF_VERDICT, Exit, Result, refusal_data, statements
from airflow_dlt_lineage.diagnosis import MAX_TEXT_LENGTH, Kind, Verdict, classify, redact
from airflow_dlt_lineage.diagnosis.text import shorten
from airflow_dlt_lineage.errors import SetupError
from airflow_dlt_lineage.model.plan import Refusal

_MEANINGS = {
    Verdict.FIXABLE: "a retry cannot help, and widening the schema can",
    Verdict.PERMANENT: "neither a retry nor a heal can help",
    Verdict.TRANSIENT: "a retry may succeed",
    Verdict.UNKNOWN: "this does not show whether a retry can help",
}
_PLAN_NEXT = "for a dlt pipeline, `airflow-dlt-lineage plan PIPELINE` shows the SQL, or why it is unsafe"
_COLOUR = re.compile(r"\x1b\[[0-9;]{0,30}m")
_FILE_NAME = re.compile(r"\S*[/\\]\S*|[^:\n]*\.(log|txt|gz|jsonl?|out)", re.IGNORECASE)


def explain(args: Namespace) -> Result:
    # Copying from a browser or a Mac brings no-break spaces, and accents apart from their letters.
    pasted = unicodedata.normalize("NFC", _input(args.text)).replace("\xa0", " ")
    text = as_plain_text(re.sub("\r\n?", "\n", pasted))
    if not text.strip():
        raise SetupError("There is nothing to explain: the input is empty.")
    text = _COLOUR.sub("", text[-MAX_TEXT_LENGTH:])
    raised = logs.exceptions(text)
    if refusals := refusals_in(text, raised):
        return _refused(refusals)
    found = classify(logs.without_healed_errors(text) if raised else text)
    if found.kind is Kind.UNKNOWN and (error := raised[-1].text if raised else logs.last_words(text)):
        found = replace(found, message=shorten(redact(error)))
    lines = _lines(asdict(found))
    if found.verdict is Verdict.FIXABLE:
        lines.append(_line("Next", _PLAN_NEXT))
    return Result(EXIT_OF_VERDICT[found.verdict], lines, asdict(found))


def _refused(refusals: list[Refusal]) -> Result:
    """The planner has had its say, so the verdict on the error that led there no longer holds."""
    data = refusal_data(refusals)
    first, *others = data
    found = {"verdict": Verdict.PERMANENT, "kind": "refused", "column": first["column"], "table": first["table"]}
    found |= {"message": first["cause"], "advice": first["way_out"]}
    lines = [*_lines(found), *statements(first["sql"]), *(f"\n{Refusal(**other)}" for other in others)]
    return Result(Exit.REFUSED, lines, found | {"refusals": data})


def _lines(found: dict[str, Any]) -> list[str]:
    facts = {
        "Verdict": f"{found['verdict']}: {_MEANINGS[found['verdict']]}",
        "Kind": found["kind"],
        "Table": found["table"],
        "Column": found["column"],
        "Message": found["message"],
        "What to do": found["advice"],
    }
    return [_line(label, value) for label, value in facts.items() if value]


def _line(label: str, value: str) -> str:
    return f"{label + ':':<12}{value}"


def _input(words: list[str]) -> str:
    if words in ([], ["-"]):
        if sys.stdin.isatty():
            print("Paste the error, then press Ctrl-D (on Windows, Ctrl-Z and Enter).", file=sys.stderr)
        return read_text(sys.stdin.buffer, "The input", MAX_TEXT_LENGTH)
    if len(words) > 1 and all(map(os.path.isfile, words)):
        raise SetupError(f"explain reads one file at a time, and was given {len(words)}.")
    text = " ".join(words)
    if not (os.path.exists(text) or (len(text) < 1000 and _FILE_NAME.fullmatch(text))):
        return text
    try:
        with open(text, "rb") as file:
            return read_text(file, text, MAX_TEXT_LENGTH)
    except OSError as error:
        raise SetupError(f"Cannot read {text}: {error.strerror}.") from None
