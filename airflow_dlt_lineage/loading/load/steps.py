"""Numbers the writes of a package, and describes it for the journal."""

import hashlib
from collections.abc import Collection
from itertools import count

from dlt.common.storages.load_package import ParsedLoadJobFileName

from airflow_dlt_lineage.loading.load.first_rows import count_rows, first_value
from airflow_dlt_lineage.loading.packages import DataFile, Package
from airflow_dlt_lineage.model.schema import Chain, Role, Write
from airflow_dlt_lineage.recovery.batch import Append, AppendedTable, Load, Replacement


class Steps:
    """Any worker that has the package gives it the same numbers."""

    def __init__(self, package: Package, setup: int) -> None:
        self.package = package
        self.setup = setup
        numbers = count(setup + 1)
        self._files = {file.key: next(numbers) for file in sorted(package.files(), key=lambda file: file.key)}
        self._by_table: dict[str, list[int]] = {}
        for key, step in self._files.items():
            self._by_table.setdefault(key.partition(".")[0], []).append(step)
        #: By table: the job that dlt makes once a chain's files are in.
        self._followups = {name: next(numbers) for root in package.chains for name in self._with_followups(root)}
        self.completion = next(numbers)

    def of(self, name: ParsedLoadJobFileName) -> int:
        return self._files.get(f"{name.table_name}.{name.file_id}") or self._followups[name.table_name]

    def needed(self, root: str) -> list[int]:
        """The steps that put a chain's rows into their own tables."""
        names = self.package.tables.get(root, [root])
        followups = [self._followups[name] for name in names if name in self._followups]
        return followups or [step for name in names for step in self._by_table.get(name, ())]

    def of_files(self, keys: Collection[str]) -> set[int]:
        """The steps that are done if these files need no more loading."""
        roots = {self.package.root_of(file) for file in self.package.files() if file.key in keys}
        whole = (root for root in roots if not self.package.appends_directly(root))
        return {self._files[key] for key in keys if key in self._files} | {
            s for root in whole for s in self.needed(root)
        }

    def kept(self, done: Collection[int]) -> set[str]:
        """The files that need no more loading. dlt empties staged and replaced tables when a package starts."""
        package = self.package
        # A refresh empties its tables whether or not they have jobs left.
        finished = {
            root
            for root, chain in package.chains.items()
            if not chain.truncated and set(self.needed(root)) <= set(done)
        }
        return {
            file.key
            for file in package.files()
            if (root := package.root_of(file)) in finished
            or (package.appends_directly(root) and self._files[file.key] in done)
        }

    def described(self) -> Load:
        package, chains = self.package, self.package.chains
        roots = {package.root_of(file) for file in package.files()}
        files: dict[str, list[DataFile]] = {}
        for file in package.files():
            files.setdefault(file.name.table_name, []).append(file)
        emptied = package.dropped | package.truncated | {root for root, chain in chains.items() if not chain.keeps_rows}
        return Load(
            package.load_id,
            package.schema.name,
            package.schema.stored_version_hash,
            package.dataset_suffix,
            digest(package.files()),
            self.setup,
            self.completion,
            needed=sorted(step for root in roots for step in self.needed(root)),
            roots=sorted(map(package.root_name, {*chains, *emptied})),
            empties=sorted(map(package.root_name, emptied)),
            appends=[self._append(r, chain, files.get(r, [])) for r, chain in chains.items() if not chain.repeatable],
            replacements=[
                Replacement(chain.root.ref.name, package.schema.tables[root].get("resource") or root, self.needed(root))
                for root, chain in chains.items()
                if chain.write is Write.REPLACE
            ],
        )

    def _with_followups(self, root: str) -> list[str]:
        chain, client = self.package.chains[root], self.package.client
        if chain.root.staging:
            return [root]
        is_atomic_replace = chain.write is Write.REPLACE and not client.should_truncate_table_before_load(root)
        return self.package.tables[root] if is_atomic_replace else []

    def _append(self, root: str, chain: Chain, files: list[DataFile]) -> Append:
        """``files`` are those of the root table."""
        package = self.package
        tables = [
            AppendedTable(
                table.ref.name,
                self.needed(root) if chain.root.staging else self._by_table[name],
                table.parent.name if table.parent else None,
                table.name_of(Role.PARENT_KEY) if table.parent else None,
            )
            for name, table in zip(package.tables[root], chain.tables, strict=True)
            if name in self._by_table
        ]
        column = package.schema.naming.normalize_identifier("_dlt_load_id")
        # Arrow rows have no load id, or bring the one of the dataset that they were copied from.
        has_ids = all(first_value(file, column) == package.load_id or count_rows(file) == 0 for file in files)
        load_id_column = chain.root.name_of(Role.LOAD_ID) if has_ids and files else None
        return Append(package.load_id, package.dataset_suffix, tables, chain.id_column, load_id_column)


def digest(files: Collection[DataFile]) -> str:
    """A heal may rewrite a Parquet file, which checks its own length."""
    sizes = sorted((file.key, file.name.file_format != "parquet" and file.path.stat().st_size) for file in files)
    return hashlib.sha256(repr(sizes).encode()).hexdigest()[:16]
