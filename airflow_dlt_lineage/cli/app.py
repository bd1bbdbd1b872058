"""Runs a command, and turns whatever happens into output and an exit code."""

import io
import json
import logging
import os
import signal
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from pkgutil import resolve_name

from airflow_dlt_lineage.cli.arguments import parser
from airflow_dlt_lineage.cli.result import (
    EXIT_OF_VERDICT,
    FORMAT_VERSION,
    Exit,
    Result,
    printable,
    refusal_data,
    refusal_lines,
)
from airflow_dlt_lineage.diagnosis import Verdict, classify, redact
from airflow_dlt_lineage.errors import BusyError, SetupError, UnhealableError


def main(argv: Sequence[str] | None = None) -> int:
    argv = sys.argv[1:] if argv is None else argv
    as_json, failed = "--json" in argv, False
    try:
        args = parser().parse_args(argv)
        as_json = args.json
        with _surroundings(uses_airflow=bool(getattr(args, "dags", None))):
            result = resolve_name(f"{__package__}.{args.run}")(args)
    except (Exception, KeyboardInterrupt) as error:
        result, failed = _failure(error), True
    if as_json:
        document = {"format_version": FORMAT_VERSION, "exit_code": result.exit, **result.data}
        _print(json.dumps(document, indent=2, default=str), to_stderr=False)
    else:
        _print(printable("\n".join(result.lines)), to_stderr=failed)
    return result.exit


def _failure(error: BaseException) -> Result:
    if isinstance(error, UnhealableError):
        lines = list(refusal_lines(error.refusals))
        if error.incomplete_tables:
            lines.append(f"Left incomplete until the load is finished: {', '.join(error.incomplete_tables)}")
        data = {"refusals": refusal_data(error.refusals), "incomplete_tables": error.incomplete_tables}
        return Result(Exit.REFUSED, lines, {"error": redact(error.refusals[0].cause), **data})
    if isinstance(error, KeyboardInterrupt):
        code, text = Exit.INTERRUPTED, "interrupted. It is safe to run the command again."
    elif isinstance(error, SetupError):
        code, text = Exit.BAD_INPUT, str(error)
    elif isinstance(error, BusyError):
        code, text = Exit.TRANSIENT, str(error)
    elif (found := classify(error)).verdict is Verdict.UNKNOWN:
        code, text = Exit.UNKNOWN, f"{type(error).__name__}: {str(error).strip()}"
    else:
        code = Exit.REFUSED if found.verdict is Verdict.FIXABLE else EXIT_OF_VERDICT[found.verdict]
        text = f"{found.message}\nWhat to do: {found.advice}"
    return Result(code, [f"Error: {redact(text)}"], {"error": redact(text)})


def _print(text: str, *, to_stderr: bool) -> None:
    stream = sys.stderr if to_stderr else sys.stdout
    if isinstance(stream, io.TextIOWrapper):
        stream.reconfigure(errors="backslashreplace")
    try:
        print(text, file=stream, flush=True)
    except BrokenPipeError:  # as under `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


class _Progress(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        _print(printable(redact(record.getMessage())), to_stderr=True)


def _unheard(record: logging.LogRecord) -> bool:
    return False


@contextmanager
def _surroundings(*, uses_airflow: bool) -> Iterator[None]:
    """Standard output is kept for the result, and SIGTERM cancels running jobs as Ctrl-C does."""
    if not uses_airflow:  # otherwise dlt imports it, to look for settings in its Variables
        os.environ.setdefault("PROVIDERS__ENABLE_AIRFLOW_SECRETS", "false")
    ours, dlts, progress = logging.getLogger("airflow_dlt_lineage"), logging.getLogger("dlt"), _Progress()
    level, folder = ours.level, os.getcwd()
    ours.addHandler(progress)
    ours.setLevel(logging.INFO)
    dlts.addFilter(_unheard)  # it logs a traceback, with no redaction, for each error that we go on to report
    sys.path.append(folder)  # where a project keeps its destination or its naming convention
    on_sigterm = signal.signal(signal.SIGTERM, signal.default_int_handler)
    result_stream = os.dup(1)
    os.dup2(2, 1)  # a source's child processes and C libraries write there directly
    try:
        with redirect_stdout(sys.stderr):
            yield
    finally:
        os.dup2(result_stream, 1)
        os.close(result_stream)
        signal.signal(signal.SIGTERM, on_sigterm)
        sys.path.remove(folder)
        dlts.removeFilter(_unheard)
        ours.setLevel(level)
        ours.removeHandler(progress)
