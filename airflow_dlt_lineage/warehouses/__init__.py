"""Reads and alters live tables. One module a warehouse, named after dlt's destination type."""
