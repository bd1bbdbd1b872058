"""The operators, and what they need on the worker."""
