"""From a run's data to normalized packages."""
