"""One provider's view of a schema: in a LangChain tool, or as the provider's own SDK takes it."""

from typing import Annotated, Any

from pydantic import Field
from toolmint._views.providers import Provider
from toolmint._views.providers.views import View, build_view, restored
from toolmint.runtime import Executor, ToolDefinition, ToolSpec
from toolmint.runtime._internal import signature_of

from ._export import tool_fields
from ._tool import OPAQUE, TypedTool


# With type arguments, Pydantic would build one more class.
class ViewedTool(TypedTool):
    view: Annotated[View, OPAQUE] = Field(exclude=True, repr=False)

    def _read(self, sent: object) -> tuple[object, object]:
        return restored(self.view, sent)


def viewed_tool(
    spec: ToolSpec, executor: Executor, provider: Provider, *, for_sdk: bool
) -> ViewedTool:
    view = view_of(spec.definition, provider, for_sdk=for_sdk)
    return ViewedTool(**tool_fields(spec, executor), args_schema=view.schema, view=view)


def view_of(definition: ToolDefinition[Any, Any], provider: Provider, *, for_sdk: bool) -> View:
    """LangChain inlines references, so only a view for a provider's own SDK keeps them."""
    shown = signature_of(definition).shown() if definition.shown_schema else None
    return build_view(
        signature_of(definition).for_callers.to_dict(), shown, provider, for_sdk=for_sdk
    )


def sdk_definition(
    definition: ToolDefinition[Any, Any], provider: Provider, api: str | None
) -> dict[str, Any]:
    schema = view_of(definition, provider, for_sdk=True).schema
    named = {"name": definition.name, "description": definition.description}
    if provider == "anthropic":
        return named | {"input_schema": schema}
    if provider == "gemini":
        return named | ({"parameters": schema} if schema["properties"] else {})
    function = named | {"parameters": schema, "strict": provider == "openai-strict"}
    # The Responses API would take a missing `strict` for true.
    return {"type": "function", **(function if api == "responses" else {"function": function})}
