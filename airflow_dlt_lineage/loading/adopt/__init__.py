"""Takes over a package that plain dlt or an earlier release left half loaded."""
