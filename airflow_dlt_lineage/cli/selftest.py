"""``selftest``: tries the heals in scratch datasets."""

import platform
import textwrap
from argparse import Namespace
from importlib.metadata import version

from tabulate import tabulate

from airflow_dlt_lineage import __version__
from airflow_dlt_lineage.cli.result import Exit, Result, count
from airflow_dlt_lineage.errors import SetupError
from airflow_dlt_lineage.selftest.run import run_selftest


def selftest(args: Namespace) -> Result:
    try:
        warehouse, checks = run_selftest(args.destination, args.pipeline, args.package_store)
    except SetupError:
        if args.json:  # its text may name a file or a bucket
            raise SetupError("An option or dlt's configuration is wrong. Run it without --json to see which.") from None
        raise
    failed = [check for check in checks if not check.passed]
    missing = sorted({permission for check in failed for permission in check.missing_permissions})
    lines = [tabulate([("ok" if c.passed else "FAILED", c.name, c.result) for c in checks], tablefmt="plain"), ""]
    lines += [f"{check.name}:\n{textwrap.indent(check.message, '  ')}\n" for check in failed if check.message]
    lines += [f"Missing permission: {permission}" for permission in missing]
    lines.append(
        f"{len(failed)} of {count(len(checks), 'check')} failed." if failed else f"All is right on {warehouse}."
    )
    versions = {"airflow-dlt-lineage": __version__, "python": platform.python_version()}
    data = {
        "warehouse": warehouse,
        "versions": versions | {name: version(name) for name in ("dlt", "google-cloud-bigquery", "pyarrow")},
        "checks": [check.shareable() for check in checks],
        "missing_permissions": missing,
    }
    return Result(Exit.NEEDS_FIX if failed else Exit.OK, lines, data)
