"""What a dataset and a package store know of a pipeline's runs, and what a run does next."""
