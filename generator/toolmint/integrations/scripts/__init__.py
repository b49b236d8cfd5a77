"""Let a model call a toolkit's tools from a script, which is type-checked and runs in a sandbox.

It needs the `scripts` extra.
"""

try:
    from ._tools import script_tools
except ImportError as error:
    raise ImportError(
        "This needs pydantic-monty. Add the scripts extra to toolmint or toolmint-runtime."
    ) from error

__all__ = ["script_tools"]
