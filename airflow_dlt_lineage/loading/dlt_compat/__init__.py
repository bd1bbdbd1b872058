"""Every use of dlt's private names."""
