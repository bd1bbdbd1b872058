"""Says what a run would do, and writes nothing."""
