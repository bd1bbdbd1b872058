"""Fits to a table the fields that nobody declared: those of a query's result, of a file, or of autodetect."""

from collections.abc import Collection

from airflow_dlt_lineage.planning.jobs.fields import (
    NULLABLE,
    REPEATED,
    Field,
    Fields,
    by_name,
    children,
    mode_of,
    type_of,
)

#: Pairs of a found type and a column's. A file's logical types leave these open.
FILE_COERCIONS = {("TIMESTAMP", "DATETIME"), ("NUMERIC", "BIGNUMERIC"), ("BIGNUMERIC", "NUMERIC")}
#: Text does not say which kind of number it is, nor whether it is an instant, bytes, a place or a document.
TEXT_COERCIONS = {
    *((found, column) for found in ("INTEGER", "FLOAT") for column in ("FLOAT", "NUMERIC", "BIGNUMERIC")),
    *(("STRING", column) for column in ("BYTES", "GEOGRAPHY", "JSON")),
    ("TIMESTAMP", "DATETIME"),
    ("RECORD", "JSON"),
}


def fitted(
    found: Fields,
    table: Fields,
    nulls: Collection[str],
    coercions: Collection[tuple[str, str]] = (),
    empty: Collection[str] = (),
    prefix: str = "",
) -> list[Field]:
    """``found``, each field as the table defines it where that can hold it, and NULLABLE at the paths in ``nulls``.

    ``empty`` are the paths that hold nothing but NULL, and so fit any type.
    """
    columns, result = by_name(table), []
    for field in found:
        path, column = prefix + field["name"].lower(), columns.get(field["name"].lower())
        if column is None or not (path in empty or _holds(column, field, coercions)):
            result.append(field)
            continue
        loosened = path in nulls and mode_of(column) != REPEATED
        fit = {**column, "name": field["name"], "mode": NULLABLE if loosened else mode_of(column)}
        if children(field) and children(column):
            fit["fields"] = fitted(children(field), children(column), nulls, coercions, empty, f"{path}.")
        result.append(fit)
    return result


def known_to(table: Fields, found: Fields) -> list[Field]:
    """``found`` without the fields that the table lacks."""
    columns, result = by_name(table), []
    for field in found:
        if column := columns.get(field["name"].lower()):
            nested = children(column) and children(field)
            inner = known_to(children(column), nested) or children(column)[:1] if nested else None  # none may be empty
            result.append({**field, "fields": inner} if inner else field)
    return result


def _holds(column: Field, field: Field, coercions: Collection[tuple[str, str]]) -> bool:
    types = type_of(field), type_of(column)
    return (mode_of(field) == REPEATED) == (mode_of(column) == REPEATED) and (
        types[0] == types[1] or types in coercions
    )
