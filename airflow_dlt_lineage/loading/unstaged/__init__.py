"""Loads to a destination that we do not heal, and refuses those that would leave wrong rows."""
