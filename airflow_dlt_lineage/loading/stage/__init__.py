"""Has dlt load a batch into tables of that batch's own."""
