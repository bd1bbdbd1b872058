"""Looks at a batch before it is published, for rows that would be stored wrongly."""
