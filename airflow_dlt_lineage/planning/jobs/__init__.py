"""Plans for plain BigQuery jobs, whose schemas are the REST API's nested fields."""
