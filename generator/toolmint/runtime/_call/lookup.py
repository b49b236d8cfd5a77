"""Stage: find the tool."""

import difflib
from typing import Any

from toolmint._schema.values import brief, cut, listing

from .._errors import ToolNotFound
from .._tool.definition import ToolDefinition
from .._tool.registry import Registry, ToolSpec
from .._tool.schema import Schema


class _Missing(ToolSpec):
    """Stands in for an unknown tool, so that error hooks and the ledger see the call."""


def find(registry: Registry, name: str) -> ToolSpec:
    if name in registry:
        return registry[name]
    name = cut(str(name), 200)
    message = f"There is no tool named {brief(name)}. {suggestion(name, registry.names())}"
    definition: ToolDefinition[Any, Any] = ToolDefinition(
        name=name, description=message, input_schema=Schema({})
    )
    return _Missing(definition, lambda arguments, context: None, kind="missing")


def require_found(spec: ToolSpec) -> None:
    if isinstance(spec, _Missing):
        raise ToolNotFound(spec.definition.description)


def suggestion(name: str, known: list[str]) -> str:
    close = difflib.get_close_matches(name, known, n=1)
    return f"Did you mean {brief(close[0])}?" if close else f"Tools: {listing(known) or 'none'}."
