"""Reads what earlier formats stored, a numbered module for each. A run and a publish know nothing of them."""
