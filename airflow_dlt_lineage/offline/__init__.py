"""Looks at pipelines and datasets outside a run."""
