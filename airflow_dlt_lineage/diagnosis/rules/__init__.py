"""Error wordings and codes, one module a warehouse."""

from airflow_dlt_lineage.diagnosis.rules import bigquery, codes, dlt, duckdb, generic, mssql, postgres

DLT_RULES = dlt.RULES
RULES = (*bigquery.RULES, *postgres.RULES, *duckdb.RULES, *mssql.RULES, *generic.RULES, *codes.RULES, *DLT_RULES)
CODE_READERS = (postgres.read_code, mssql.read_code, dlt.read_class)
