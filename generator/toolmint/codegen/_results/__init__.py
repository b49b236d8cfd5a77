"""The types of what OpenAPI operations return, worked out for a whole package at once."""
