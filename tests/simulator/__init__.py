"""Makes histories of runs and faults from seeds, and compares their rows and cursors with a twin that met no fault."""
