"""Adapters between the runtime and other libraries."""
