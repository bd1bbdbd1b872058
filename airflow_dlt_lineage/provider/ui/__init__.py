"""The "Schema heals" page. It reads the reports that tasks leave in Airflow's database, and never a warehouse."""
