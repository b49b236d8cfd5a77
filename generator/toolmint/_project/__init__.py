"""What pyproject.toml says: packages, servers and options."""
