"""Finds the drift that breaks no load."""
