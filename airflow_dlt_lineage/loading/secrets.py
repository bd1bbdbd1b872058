"""Tells the masking of messages which values in dlt's configuration are secret."""

import os

import dlt
from dlt.common.configuration.specs.base_configuration import is_secret_hint
from dlt.common.configuration.utils import get_resolved_traces

from airflow_dlt_lineage.diagnosis.redaction import remember, remember_by_name


def remember_configured_secrets() -> None:
    """Those that dlt has handed out, and those that it could: a package may hold one from an earlier try."""
    for trace in get_resolved_traces().resolved_traces:
        if is_secret_hint(trace.hint) and isinstance(trace.value, str) and trace.key != "credentials":
            remember(trace.value)
        else:
            remember_by_name(trace.key, trace.value)
    remember_by_name("", {name: value for name, value in os.environ.items() if "__" in name})
    for provider in dlt.secrets.config_providers:
        remember_by_name("", getattr(provider, "_config_doc", None))
