"""Reads Airflow Variables for dlt, which asks for hundreds that do not exist."""

import os
from functools import cached_property

from airflow_dlt_lineage.provider import compat


class Variables:
    """Lists the keys once, and then asks only for those that exist."""

    def get(self, key: str) -> str | None:
        if self._keys is None or key in self._keys or f"AIRFLOW_VAR_{key.upper()}" in os.environ:
            return compat.get_variable(key)
        return None

    @cached_property
    def _keys(self) -> set[str] | None:
        conf = compat.conf
        # A secrets backend cannot be listed, and a setting that is silently missed changes what is loaded.
        if conf.get("secrets", "backend", fallback="") or conf.get("workers", "secrets_backend", fallback=""):
            return None
        if not conf.getboolean("dlt_lineage", "list_variables", fallback=True):
            return None
        return compat.variable_keys()
