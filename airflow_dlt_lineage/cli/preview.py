"""``preview``: what the next run of a source, or of each task in some DAGs, would do."""

import logging
import os
from argparse import Namespace
from dataclasses import replace
from functools import partial
from pathlib import Path

from airflow_dlt_lineage.cli import preview_output
from airflow_dlt_lineage.cli.policy_options import policy_settings
from airflow_dlt_lineage.cli.preview_output import Entry
from airflow_dlt_lineage.cli.result import EXIT_OF_VERDICT, Exit, Result
from airflow_dlt_lineage.diagnosis import Verdict, redact
from airflow_dlt_lineage.errors import SetupError
from airflow_dlt_lineage.model.policy import HealPolicy
from airflow_dlt_lineage.model.preview import Skipped, Subject
from airflow_dlt_lineage.previewing.by_name import preview_named
from airflow_dlt_lineage.previewing.errors import described

log = logging.getLogger(__name__)

_EXIT_OF_OUTCOME = {"loaded": Exit.OK, "healed": Exit.NEEDS_FIX, "refused": Exit.REFUSED}
#: The first of these that any entry has is the command's.
_WORST_FIRST = (Exit.REFUSED, Exit.BAD_INPUT, Exit.UNKNOWN, Exit.TRANSIENT, Exit.NEEDS_FIX, Exit.OK)


def preview(args: Namespace) -> Result:
    if args.json and args.markdown:
        raise SetupError("Give --json or --markdown, not both.")
    subjects, entries = _tasks(args) if args.dags else [_source(args)], []
    for number, subject in enumerate(subjects, 1):
        log.info("Previewing %s (%d of %d)", subject.name, number, len(subjects))
        entries.append(_entry(subject, args.limit or None))
    entries.sort(key=lambda entry: _WORST_FIRST.index(entry.exit))
    lines = preview_output.markdown(entries) if args.markdown else preview_output.text(entries)
    return Result(entries[0].exit, lines, {"previews": list(map(preview_output.data, entries))})


def _source(args: Namespace) -> Subject:
    if args.dag or args.task:
        raise SetupError("--dag and --task go with --dags.")
    if not (args.pipeline and args.dataset):
        raise SetupError("--source needs --pipeline and --dataset: the stored cursors and tables are found by them.")
    place, policy = (args.pipeline, args.dataset, args.destination or "bigquery"), HealPolicy(**policy_settings(args))
    return Subject(args.source, partial(preview_named, args.source, *place, policy))


def _tasks(args: Namespace) -> list[Subject]:
    if args.pipeline or args.dataset or args.destination or policy_settings(args):
        raise SetupError("With --dags each task brings its own pipeline, dataset, destination and policy.")
    if not (path := Path(args.dags).resolve()).exists():
        raise SetupError(f"There is no file or folder {args.dags}.")
    log.info("Parsing %s", args.dags)
    # Airflow logs a traceback for each error that we go on to report, and would repeat our progress.
    os.environ.setdefault("AIRFLOW__LOGGING__LOGGING_LEVEL", "CRITICAL")
    logging.getLogger("airflow_dlt_lineage").propagate = False
    from airflow_dlt_lineage.provider.preview.dags import subjects

    return subjects(path, args.dag or (), args.task or ())


def _entry(subject: Subject, limit: int | None) -> Entry:
    try:
        found = subject.preview(limit)
    except Skipped as why:
        return Entry(subject.name, Exit.OK, error=str(why))
    except SystemExit:
        return Entry(subject.name, Exit.UNKNOWN, error="The source called sys.exit().")
    except Exception as error:
        verdict, text = described(error)
        code = Exit.REFUSED if verdict is Verdict.FIXABLE else EXIT_OF_VERDICT[verdict] if verdict else Exit.BAD_INPUT
        return Entry(subject.name, code, error=redact(subject.masked(text)))
    found = replace(found, refusals=tuple(refusal.edited(subject.masked) for refusal in found.refusals))
    return Entry(subject.name, _EXIT_OF_OUTCOME[found.outcome], found)
