"""Brings a worker's state and schemas to what the dataset has."""
