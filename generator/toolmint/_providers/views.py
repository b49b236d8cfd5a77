"""Pick and build a tool's view, and wrap it as each provider's SDK expects."""

import json
from collections.abc import Sequence
from typing import Any, Protocol

from toolmint._schemas.alternatives import COMBINATORS
from toolmint._schemas.values import NotJson, copy_json
from toolmint.runtime import ToolDefinition

from .adjusted import Adjusted
from .notes import Loss
from .rebuilt import Rebuilt, TooLarge
from .rules import Provider, Rules, rules_of

_MIN_PLACES = 1500


class View(Protocol):
    @property
    def schema(self) -> dict[str, Any]: ...

    @property
    def losses(self) -> Sequence[Loss]: ...

    def restore(self, arguments: Any) -> Any:
        """Turn JSON that was written for this view back into the source's shape."""


def view_of(definition: ToolDefinition[Any, Any], provider: Provider, *, for_sdk: bool) -> View:
    """LangChain inlines references, so only a view for a provider's own SDK keeps them."""
    shown = definition._shown() if definition.shown_schema else None
    return build_view(definition.input_schema.to_dict(), shown, provider, for_sdk=for_sdk)


def build_view(
    enforced: dict[str, Any], shown: dict[str, Any] | None, provider: Provider, *, for_sdk: bool
) -> View:
    rules = rules_of(provider)
    if rules.subset is not None:
        return _rebuilt(enforced, rules, rules.subset.max_depth, for_sdk)
    is_plain = not enforced.keys() & {*COMBINATORS, "not", "enum", "const"}
    if shown is None or (for_sdk and is_plain):
        shown = {"properties": {}, **enforced, "type": "object"}
    return Adjusted(enforced, shown, rules)


def restored(view: View, arguments: object) -> object:
    try:
        return view.restore(copy_json(arguments))
    except (NotJson, RecursionError):
        return arguments  # The executor refuses it, and says why.


def sdk_definition(definition: ToolDefinition[Any, Any], provider: Provider) -> dict[str, Any]:
    schema = view_of(definition, provider, for_sdk=True).schema
    named = {"name": definition.name, "description": definition.description}
    if provider == "anthropic":
        return named | {"input_schema": schema}
    if provider == "gemini":
        return named | ({"parameters": schema} if schema["properties"] else {})
    function = named | {"parameters": schema, "strict": provider == "openai-strict"}
    return {"type": "function", "function": function}


def _rebuilt(root: dict[str, Any], rules: Rules, depth: int, for_sdk: bool) -> Rebuilt:
    """Shared references can multiply without bound, so the view gets shallower until it fits."""
    places = None
    while True:
        try:
            return Rebuilt(root, rules, for_sdk=for_sdk, depth=depth, places=places or _MIN_PLACES)
        except TooLarge:
            if places is None:
                places = max(_MIN_PLACES, json.dumps(root).count("{") * 4)
            else:
                depth, places = max(depth * 2 // 3, 1), places * (2 if depth <= 1 else 1)
