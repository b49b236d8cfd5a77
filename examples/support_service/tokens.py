"""Stands in for a secret store."""

TOKENS = {"acme": "demo-token-4f1c9a7e", "globex": "demo-token-b83d52c6"}
