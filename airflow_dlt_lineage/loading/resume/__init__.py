"""Carries a batch from one try to the next, and from one worker to another."""
