"""Tries the heals in scratch datasets of the user's own warehouse."""
