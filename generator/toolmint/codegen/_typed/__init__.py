"""The typed form: the classes and aliases that describe a schema to mypy and to handlers.

It may accept more than the schema, never less. The root class adds the schema itself.
"""
