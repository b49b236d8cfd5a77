"""A `StructuredTool` whose arguments go around LangChain's parsing, untouched."""

from functools import partial
from typing import Any, NamedTuple

from langchain_core.messages import ToolCall
from langchain_core.runnables import RunnableConfig
from langchain_core.tools import BaseTool, StructuredTool
from toolmint._json import NotJson, copy_json

from ._context import beside_siblings
from ._injection import REQUEST, request_of


class RawTool(StructuredTool):
    """Its `_run` and `_arun` find the call in `REQUEST`."""

    def invoke(
        self,
        input: str | dict[str, Any] | ToolCall,
        config: RunnableConfig | None = None,
        **kwargs: Any,
    ) -> Any:
        return super().invoke(_copyable(input), config, **kwargs)

    async def ainvoke(
        self,
        input: str | dict[str, Any] | ToolCall,
        config: RunnableConfig | None = None,
        **kwargs: Any,
    ) -> Any:
        # StructuredTool's own would run the sync path in a thread.
        return await BaseTool.ainvoke(self, _copyable(input), config, **kwargs)

    def run(self, tool_input: str | dict[str, Any], *args: Any, **kwargs: Any) -> Any:
        token = REQUEST.set(request := request_of(tool_input, kwargs.get("tool_call_id")))
        try:
            return super().run(traceable(request.arguments), *args, **kwargs)
        finally:
            REQUEST.reset(token)

    async def arun(self, tool_input: str | dict[str, Any], *args: Any, **kwargs: Any) -> Any:
        token = REQUEST.set(request := request_of(tool_input, kwargs.get("tool_call_id")))
        try:
            return await beside_siblings(
                partial(super().arun, traceable(request.arguments), *args, **kwargs)
            )
        finally:
            REQUEST.reset(token)


class _AnyArguments(NamedTuple):
    """LangChain copies a call's arguments before we see them, which only a dict survives."""

    value: object

    def copy(self) -> object:
        return self.value


def _copyable(request: Any) -> Any:
    if not isinstance(request, dict) or request.get("type") != "tool_call":
        return request
    if not request.keys() >= {"id", "args"}:  # Plain arguments, one of which is called `type`.
        return {"type": "tool_call", "id": None, "args": request}
    return {**request, "args": _AnyArguments(request["args"])}


def traceable(arguments: object) -> Any:
    """LangChain prints the arguments for its callbacks, which absurd ones would crash."""
    try:
        return copy_json(arguments) if isinstance(arguments, dict) else {}
    except NotJson:
        return {}
