"""Plans and applies heals for a dlt package."""
