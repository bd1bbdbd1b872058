"""Tells what a failed load's error means. Pure: standard library only, and no I/O."""

from airflow_dlt_lineage.diagnosis.classifier import MAX_TEXT_LENGTH, classify
from airflow_dlt_lineage.diagnosis.redaction import redact
from airflow_dlt_lineage.model.error_kinds import Diagnosis, Kind, Verdict

__all__ = ["MAX_TEXT_LENGTH", "Diagnosis", "Kind", "Verdict", "classify", "redact"]
