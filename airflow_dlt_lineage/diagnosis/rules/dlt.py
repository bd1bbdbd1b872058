"""dlt's own errors. Its words "Transient" and "Terminal" on a warehouse's error prove nothing, and are not read."""

import re

from airflow_dlt_lineage.diagnosis.chain import attribute, class_names, message
from airflow_dlt_lineage.diagnosis.rules.base import Code, Rule, Weight
from airflow_dlt_lineage.model.error_kinds import Kind

_CLASSES = {
    f"dlt.{name}": kind
    for kind, names in {
        Kind.CONTRACT: ("DataValidationError",),
        Kind.TYPE_CHANGE: ("CannotCoerceColumnException", "IncompatibleArrowSchema", "UnsupportedArrowTypeException"),
        Kind.BAD_VALUE: (
            "IncrementalCursorPathHasValueNone",
            "IncrementalCursorPathMissing",
            "IncrementalPrimaryKeyMissing",
            "PyToArrowConversionException",
        ),
        Kind.MERGE_SETUP: ("MergeDispositionException",),
        Kind.INVALID_NAME: (
            "SchemaIdentifierNormalizationCollision",
            "IdentifierTooLongException",
            "InvalidSchemaName",
            "NameNormalizationCollision",
        ),
        Kind.LIMIT: ("LoadJobFileTooBig",),
        Kind.CONFIGURATION: (
            "ConfigFieldMissingException",
            "ConfigValueCannotBeCoercedException",
            "DestinationCapabilitiesException",
            "DestinationIncompatibleLoaderFileFormatException",
            "InvalidNativeValue",
            "MissingDependencyException",
            "PipelineConfigMissing",
            "UnknownDestinationModule",
            "UnsupportedDataType",
        ),
    }.items()
    for name in names
}
_COLUMN_ATTRIBUTES = ("column_name", "column", "field_name", "cursor_path", "json_path", "primary_key_column")


def read_class(error: BaseException) -> Code | None:
    """Read the exceptions whose class says it all."""
    for name in sorted(class_names(error) & _CLASSES.keys()):
        return Code(_CLASSES[name], *place_of(error))
    return None


def place_of(error: BaseException) -> tuple[str | None, str | None]:
    """The column and the table that one of dlt's or Arrow's errors is about."""
    column, table = (
        next((value for name in names if isinstance(value := attribute(error, name), str)), None)
        for names in (_COLUMN_ATTRIBUTES, ("table_name",))
    )
    return column or _differing_column(message(error)[:100_000]), table


def _differing_column(text: str) -> str | None:
    """Arrow prints two schemas, a column a line, with "vs" between them."""
    first, found, second = text.partition("\nvs\n")
    ours, theirs = (re.findall(r"^(\S[^:\n]{0,300}): (\S.*)", half, re.M) for half in (first, second))
    differing = [name for name, kind in theirs if (name, kind) not in ours]
    differing += [name for name, _ in ours[-len(theirs) - 1 :] if name not in dict(theirs) and " " not in name]
    return differing[0] if found and differing else None


def is_from_source(error: BaseException) -> bool:
    """Whether the error arose while extracting, when the destination is not being written to."""
    names = class_names(error)
    return "dlt.ResourceExtractionError" in names or (
        "dlt.PipelineStepFailed" in names and attribute(error, "step") == "extract"
    )


SOURCE_WORDINGS = ("failed at `step=extract`", "failed at stage extract", "extraction of resource ")
SCHEMA_UPDATE_WORDINGS = ("dlt cannot update tables ", "dlt cannot create the ")

_UNBOUND = (
    r"columns in table <table> did not receive any data during this load: (?:- )?<column> \(marked as non-nullable"
)

RULES = (
    Rule(
        Kind.NULL_IN_REQUIRED,
        r"cannot coerce null in table <table> column <column>",
        _UNBOUND + " and",
        r"column <column> is declared non-nullable but contains nulls",
        r"casting field <column> with null values to non-nullable",
    ),
    Rule(
        Kind.CONTRACT,
        _UNBOUND + " (?:primary|merge) key",
        r"\(marked as non-nullable (?:primary|merge) key",
        r"in table: <table> (?:column: <column>)? ?\. contract on ",
    ),
    Rule(Kind.MERGE_SETUP, r"merge sql job for .{0,600}?could not be generated"),
    Rule(Kind.CONFIGURATION, r"configfieldmissingexception\b"),
    *(
        Rule(kind, rf"dlt\.[\w.]{{1,80}}{name.removeprefix('dlt.').lower()}\b", weight=Weight.CODE)
        for name, kind in _CLASSES.items()
    ),
)
