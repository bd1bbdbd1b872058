"""One report, and what is made of it: log lines, assets and lineage."""
