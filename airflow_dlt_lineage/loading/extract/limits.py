"""How large a load may be. Past these, a source is almost certainly making tables out of its values."""

from collections.abc import Iterable

from airflow_dlt_lineage.errors import UnhealableError
from airflow_dlt_lineage.loading.packages import Package
from airflow_dlt_lineage.model import advice
from airflow_dlt_lineage.model.refusal import Refusal

#: In one package: the root tables that it has rows for, and all of their nested tables.
MAX_TABLES = 10_000
#: Levels of nested tables below a root table.
MAX_DEPTH = 64

_FLATTEN = "Set max_table_nesting on the source or resource, which keeps what lies deeper as JSON"


def check_size(packages: Iterable[Package]) -> None:
    """Reads only the packages' schemas and file names, so it refuses before any table is looked at."""
    for package in packages:
        if (count := sum(map(len, package.tables.values()))) > MAX_TABLES:
            cause = (
                f"Source `{package.schema.name}` writes {count:,} tables, above the limit of {MAX_TABLES:,}. "
                "None was changed."
            )
            remedies = [advice.set_aside(f"{_FLATTEN}, or split the source over several pipelines")]
            raise UnhealableError(Refusal(cause, code="too_many_tables", remedies=remedies))
        for root, *nested in package.tables.values():
            depths = {root: 0}
            for name in nested:
                depths[name] = depths[str(package.schema.tables[name]["parent"])] + 1
            if (depth := max(depths.values())) > MAX_DEPTH:
                cause = (
                    f"`{root}` has lists nested {depth} levels deep, above the limit of {MAX_DEPTH}. It is unchanged."
                )
                raise UnhealableError(Refusal(cause, "", root, code="too_deep", remedies=[advice.set_aside(_FLATTEN)]))
