"""Builds a task's pipeline, destination and working directory."""
