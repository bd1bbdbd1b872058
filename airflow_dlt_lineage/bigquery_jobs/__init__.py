"""Heals for plain BigQuery load, copy and query jobs. Imports neither Airflow nor dlt."""
