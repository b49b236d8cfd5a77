"""Read JSON, JSON Lines and YAML files, and recordings, into plain JSON values."""
