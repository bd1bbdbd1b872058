"""Has ZetaSQL, Google's analyzer, check the statements that the product sent to the stand-in during the tests.

``python -m tests.zetasql_check FOLDER`` reads the stand-ins' SQL logs. Statements that differ only in their datasets
and literals are checked once.
"""

import json
import re
import sys
from pathlib import Path

import wasmtime
from zetasql import types
from zetasql.api import Analyzer, TypeFactory
from zetasql.core import wasm_client
from zetasql.core.exceptions import ZetaSQLError
from zetasql.core.local_service import ZetaSqlLocalService

from airflow_dlt_lineage.warehouses.bigquery.jobs import LABELS

KINDS = {"INTEGER": "INT64", "FLOAT": "DOUBLE", "FLOAT64": "DOUBLE", "BOOLEAN": "BOOL"}
PSEUDO_COLUMNS = [{"name": "_PARTITIONTIME", "type": "TIMESTAMP"}, {"name": "_PARTITIONDATE", "type": "DATE"}]
#: What BigQuery's DDL reference has, and ZetaSQL still counts as in development.
BIGQUERY_HAS = ("ALTER_COLUMN_SET_DATA_TYPE", "CREATE_TABLE_CLONE", "COLLATION_SUPPORT")
#: ZetaSQL refuses NOT NULL here. BigQuery's grammar has it, and users report that a REQUIRED column fails without it.
#: The rest of such a statement is checked, and the selftest tries it.
UNSETTLED = re.compile(r"(SET DATA TYPE .*) NOT NULL$")
#: DuckDB runs this and BigQuery does not. If it passes, nothing is being checked.
KNOWN_BAD = {
    "sql": "SELECT 1 FROM `p`.`d`.`t` WHERE a = 1",
    "tables": {"p.d.t": [{"name": "a", "type": "STRING"}]},
    "parameters": {},
    "variables": {},
}


def shapes(folder):
    found = {}
    for file in sorted(Path(folder).glob("*.jsonl")):
        for record in map(json.loads, file.read_text().splitlines()):
            if record["labels"].items() >= LABELS.items() or "schema-heal-effect" in record["labels"]:  # dlt's writes
                found.setdefault(shape(record), record)
    return list(found.values())


def shape(record):
    """The text and the types of the columns that it names, less what differs from test to test."""
    sql = re.sub(r"'(?:[^'\\]|\\.)*'", "''", record["sql"])
    words = set(re.findall(r"\w+", sql.lower()))
    columns = [f for fields in record["tables"].values() for f in fields if "*" in sql or f["name"].lower() in words]
    text = f"{sql} {[(f['name'], f['type'], f['mode']) for f in columns]} {record['parameters']}"
    for dataset in sorted({name.split(".")[1] for name in record["tables"]} - {""}, key=len, reverse=True):
        text = text.replace(dataset, "dataset")
    return re.sub(r"[0-9a-f]{8,}|\d+", "0", text)


def type_of(field):
    kind = field["type"]
    if kind == "RECORD":
        found = TypeFactory.create_struct_type([(child["name"], type_of(child)) for child in field["fields"]])
    elif kind == "ARRAY":
        found = TypeFactory.create_array_type(type_of(field["arrayType"]))
    else:
        found = TypeFactory.create_simple_type(types.TypeKind[f"TYPE_{KINDS.get(kind, kind)}"])
    return TypeFactory.create_array_type(found) if field.get("mode") == "REPEATED" else found


def catalog_for(record, language):
    """Each table under the path by which the statement names it."""
    root = types.SimpleCatalog(
        name="root", builtin_function_options=types.ZetaSQLBuiltinFunctionOptions(language_options=language)
    )
    service = ZetaSqlLocalService.get_instance()
    named = service.extract_table_names_from_statement(sql_statement=record["sql"], options=language).table_name
    # The target of DDL is not among those.
    paths = {(*name.table_name_segment,) for name in named} | {(*name.split("."),) for name in record["tables"]}
    for *scopes, name in paths | {(name,) for name in record["tables"]}:
        dotted = ".".join((*scopes, name)).lower()
        fields = next((f for known, f in record["tables"].items() if f".{known}".lower().endswith(f".{dotted}")), None)
        if fields is None:
            continue
        catalog = root
        for scope in scopes:
            if not any(inner.name == scope for inner in catalog.catalog):
                catalog.catalog.append(types.SimpleCatalog(name=scope))
            catalog = next(inner for inner in catalog.catalog if inner.name == scope)
        columns = [
            types.SimpleColumn(
                name=f["name"], type=type_of(f), is_pseudo_column=f in PSEUDO_COLUMNS, is_writable_column=True
            )
            for f in (*fields, *PSEUDO_COLUMNS)
        ]
        catalog.table.append(types.SimpleTable(name=name, column=columns))
    return root


def objection(record):
    language = types.LanguageOptions.maximum_features()
    language.enabled_language_features += [types.LanguageFeature[f"FEATURE_{name}"] for name in BIGQUERY_HAS]
    language.product_mode = types.ProductMode.PRODUCT_EXTERNAL
    language.supported_statement_kinds = []  # all
    parameter = types.AnalyzerOptions.QueryParameter
    options = types.AnalyzerOptions(
        language_options=language,
        system_variables=[
            types.AnalyzerOptions.SystemVariable(name_path=["row_count"], type=type_of({"type": "INT64"}))
        ],
        query_parameters=[parameter(name=name, type=type_of(kind)) for name, kind in record["parameters"].items()],
    )
    try:
        catalog = catalog_for(record, language)
        for name, field in record["variables"].items():
            catalog.constant.append(types.SimpleConstant(name_path=[name], type=type_of(field), value=types.Value()))
        Analyzer.analyze_statement_static(UNSETTLED.sub(r"\1", record["sql"]), options, catalog)
    except ZetaSQLError as error:
        return str(error)
    return None


def quick_to_compile():
    config = wasmtime.Config()
    config.cranelift_opt_level = "none"
    config.cache = True
    return config


def main(folder):
    if not (records := shapes(folder)):
        print("The product sent BigQuery no statement in these tests.")
        return 0
    wasm_client.Config = quick_to_compile
    assert "No matching signature" in objection(KNOWN_BAD)
    refused = [(record["sql"], found) for record in records if (found := objection(record))]
    for sql, found in refused:
        print(f"{sql[:2000]}\n  -> {found}\n")
    print(f"ZetaSQL checked {len(records)} shapes of statement, and refused {len(refused)}.")
    return 1 if refused else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]))
