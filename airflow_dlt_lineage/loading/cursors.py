"""Gives each source the right cursors when only part of an extraction is set aside.

dlt makes a package for each source and, left to itself, sends the state of all of them in one. If that one was loaded,
the others' cursors are past rows that never arrived. If it was not, the loaded sources would be read again.
"""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from dlt import Pipeline
from dlt.common import json

from airflow_dlt_lineage.loading.dlt_compat import internals
from airflow_dlt_lineage.loading.packages import tables_with_jobs
from airflow_dlt_lineage.recovery.store import Folder

log = logging.getLogger(__name__)

_NAME = "cursors.json"


class Cursors:
    """A correction of the pipeline's state. It is kept until a completed load has taken it to the destination."""

    def __init__(self, pipeline: Pipeline, home: Folder) -> None:
        self._pipeline = pipeline
        self._home = home

    def note(self, abandoned: Sequence[str]) -> None:
        """Call while the working directory still has the packages of these load ids, and the state after them."""
        state = self._pipeline.state
        after = state.get("sources") or {}
        infos = [self._pipeline.get_load_package_info(load_id) for load_id in sorted(abandoned)]
        try:
            befores = [internals.state_before(Path(info.package_path)).get("sources") or {} for info in infos]
        except FileNotFoundError:
            log.warning("This package does not say where the cursors were before it. Check for missing rows.")
            return
        right = dict(after)
        for info, before in reversed(list(zip(infos, befores, strict=True))):
            right[info.schema.name] = before.get(info.schema.name, {})
        # dlt's own rewinding is right when the packages hold the state and all that moved it.
        holds_state = any(info.schema.state_table_name in tables_with_jobs(info) for info in infos)
        if holds_state and _filled(right) == _filled(befores[0]):
            return
        if infos and _filled(after) != _filled(befores[0]):
            self._home.write(_NAME, {"state_version": state["_state_version"], "sources": json.typed_dumps(right)})

    def correct(self) -> None:
        """Call after the state has been restored from the destination."""
        if (noted := self._home.read(_NAME)) is None:
            return
        state, sources = self._pipeline.state, json.typed_loads(noted["sources"])
        if state["_state_version"] <= noted["state_version"]:
            log.info("Moving back the cursors of the sources that were set aside.")
            internals.set_source_states(self._pipeline, sources)
        elif state.get("sources") != sources:
            log.warning(
                "Another run has gone on from the cursors of a load that was set aside. Check for missing rows."
            )

    def forget(self) -> None:
        self._home.delete(_NAME)


def _filled(sources: dict[str, Any]) -> dict[str, Any]:
    return {name: state for name, state in sources.items() if state}
