"""Applies, verifies and records a plan; audits root keys."""
