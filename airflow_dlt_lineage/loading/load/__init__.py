"""Writes a batch under a permit: each step once."""
