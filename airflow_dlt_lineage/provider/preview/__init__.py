"""Previews the tasks of DAG files, outside any run."""
