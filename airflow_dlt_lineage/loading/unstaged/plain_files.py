"""Finds the files of an append that did not finish, in a bucket's tables that are neither Delta nor Iceberg."""

import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from functools import cached_property
from string import Formatter
from typing import cast

from dlt.common.destination.exceptions import DestinationUndefinedEntity
from dlt.destinations.impl.filesystem.filesystem import FilesystemClient

from airflow_dlt_lineage.loading.packages import Package
from airflow_dlt_lineage.loading.unstaged import half_done
from airflow_dlt_lineage.loading.unstaged.stored_rows import finished_loads
from airflow_dlt_lineage.model import advice
from airflow_dlt_lineage.model.refusal import Refusal


def is_plain(package: Package, root: str) -> bool:
    """Whether it is such a table, and its files have their load's id in their path, as they do by default."""
    client = package.client
    return (
        isinstance(client, FilesystemClient)
        and "{load_id}" in client.config.layout
        and client.prepare_load_table(root).get("table_format") not in ("delta", "iceberg")
    )


class PlainFiles:
    """Those of a root table and its nested tables."""

    def __init__(self, package: Package, root: str) -> None:
        self._package, self._root = package, root
        self._client = cast("FilesystemClient", package.client)

    def own_refusals(self) -> Iterator[Refusal]:
        """A file that is written again replaces itself, unless its path depends on the time of day."""
        package, config, jobs = self._package, self._client.config, half_done.jobs_of(self._package)

        def is_sound(table: str) -> bool:
            done = sum(job.is_done for job in jobs if job.name.table_name == table)
            found = len(self._by_load.get(package.load_id, {}).get(table, ()))
            expected = done if "{file_id}" in config.layout else min(done, 1)
            return found == expected if config.current_datetime else found >= expected

        if not all(map(is_sound, package.tables[self._root])):
            cause = (
                f"The {half_done.named(package.load_id)} was interrupted, and the files of `{self._root}` in the "
                "bucket are not those that it is known to have written. Going on could lose or double rows, so nothing "
                "more was written."
            )
            remedies = [advice.set_aside(self._delete(package.load_id)), advice.trust()]
            yield Refusal(cause, table=self._root, code=half_done.CODE, remedies=remedies)

    def earlier_refusals(self, after: str, waiting: Collection[str]) -> Iterator[Refusal]:
        """For loads later than ``after``, other than those that are ``waiting`` on this worker."""
        recent = {load_id for load_id in self._by_load if load_id > after and load_id not in waiting}
        for load_id in sorted(recent and recent - finished_loads(self._client)):
            files = sorted(file for files in self._by_load[load_id].values() for file in files)
            count = f"{files[0]}" if len(files) == 1 else f"{len(files):,} files, such as {files[0]},"
            cause = (
                f"The {half_done.named(load_id)} wrote {count} and did not finish. This run would write the same rows "
                "again, so it loaded nothing."
            )
            way_out = f"Make sure that no task is still running that load. {self._delete(load_id)}. Then rerun."
            yield Refusal(cause, way_out, self._root, code=half_done.CODE, remedies=[advice.trust()])

    def _delete(self, load_id: str) -> str:
        tables = ", ".join(self._package.tables[self._root])
        return f"In the bucket, delete the files of {tables} that have {load_id} in their path"

    @cached_property
    def _by_load(self) -> dict[str, dict[str, list[str]]]:
        """Paths below the dataset's folder, by load id and table."""
        client, found = self._client, dict[str, dict[str, list[str]]]()
        for table in self._package.tables[self._root]:
            pattern = _pattern(client.config.layout, table)
            with suppress(DestinationUndefinedEntity):
                for file in client.list_table_files(table):
                    path = file.removeprefix(client.dataset_path).replace("\\", "/")
                    if match := pattern.match(path):
                        found.setdefault(match[1], {}).setdefault(table, []).append(path)
        return found


def _pattern(layout: str, table: str) -> re.Pattern[str]:
    known = {None: "", "table_name": re.escape(table), "load_id": r"(\d{10}\.\d+)"}
    return re.compile("".join(re.escape(text) + known.get(name, ".*?") for text, name, *_ in Formatter().parse(layout)))
