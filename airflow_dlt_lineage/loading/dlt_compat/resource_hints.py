"""The hints that resources had when a package was extracted. The schema mixes them with those of earlier runs."""

from typing import Any

from dlt import Pipeline


def hints_of(pipeline: Pipeline, load_id: str) -> dict[str, dict[str, Any]] | None:
    """By resource; ``None`` unless this run extracted the package. ``last_trace`` is still the previous run's."""
    trace = pipeline._trace
    extracted = trace.last_extract_info if trace else None
    metrics = extracted.metrics.get(load_id) if extracted else None
    return {name: dict(hints) for part in metrics for name, hints in part["hints"].items()} if metrics else None
