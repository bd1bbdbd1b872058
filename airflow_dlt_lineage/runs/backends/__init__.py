"""Where a head and a lease are kept: one module for BigQuery, and one for the other warehouses."""
