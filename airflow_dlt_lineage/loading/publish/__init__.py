"""Moves a batch from its stage into the users' tables, in one transaction."""
