"""Operators and a retry policy for plain BigQuery jobs. Importing an operator imports the Google provider."""
