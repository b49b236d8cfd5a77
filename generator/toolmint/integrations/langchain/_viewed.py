"""A tool that shows one provider's view of its schema."""

from typing import Annotated, Any

from pydantic import Field
from toolmint._providers.rules import Provider
from toolmint._providers.views import View, restored, view_of
from toolmint.runtime import Executor, ToolSpec

from ._export import tool_fields
from ._tool import _OPAQUE, TypedTool, _Request


class ViewedTool(TypedTool[Any, Any]):
    view: Annotated[View, _OPAQUE] = Field(exclude=True, repr=False)

    def _request(self) -> _Request:
        arguments, call_id = super()._request()
        return _Request(restored(self.view, arguments), call_id)


def viewed_tool(
    spec: ToolSpec, executor: Executor, provider: Provider, *, for_sdk: bool
) -> ViewedTool:
    view = view_of(spec.definition, provider, for_sdk=for_sdk)
    return ViewedTool(**tool_fields(spec, executor), args_schema=view.schema, view=view)
