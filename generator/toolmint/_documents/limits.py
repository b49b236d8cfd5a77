"""Limits on input. Past one of these, generation is refused."""

MAX_FILE_BYTES = 100_000_000
MAX_YAML_BYTES = 50_000_000
MAX_YAML_VALUES = 5_000_000
"""Counted with aliases expanded."""
MAX_FILE_DEPTH = 100
MAX_TOOL_BYTES = 1_000_000
MAX_SUBSCHEMAS = 50_000
"""In one schema, with those it takes from other files."""
MAX_CHAIN = 128
"""References and combinators that apply, one through another, to the same value."""
