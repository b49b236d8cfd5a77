"""Stage: find the tool."""

from typing import Any

from toolmint._schema.values import brief, cut, listing, suggestion

from ..._errors import ToolNotFound
from ..._tool.definition import ToolDefinition
from ..._tool.registry import Registry
from ..._tool.schema import Schema
from ..._tool.spec import ToolSpec


class _Missing(ToolSpec):
    """Stands in for an unknown tool, so that error hooks and the ledger see the call."""


def find(registry: Registry, name: str) -> ToolSpec:
    if name in registry:
        return registry[name]
    name = cut(str(name), 200)
    hint = suggestion(name, registry.names(), f"Tools: {listing(registry.names()) or 'none'}.")
    message = f"There is no tool named {brief(name)}. {hint}"
    definition: ToolDefinition[Any, Any] = ToolDefinition(
        name=name, description=message, input_schema=Schema({})
    )
    return _Missing(definition, lambda arguments, context: None, kind="missing")


def require_found(spec: ToolSpec) -> None:
    if isinstance(spec, _Missing):
        raise ToolNotFound(spec.definition.description)
