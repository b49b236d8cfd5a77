"""Give an imported tool the arguments that are not a model's to give.

The exported tool asks `ToolNode` for its `ToolRuntime`, which no JSON can imitate. That goes around
the executor, and only the handler turns it into arguments.
"""

import inspect
import sys
from collections.abc import Callable, Mapping
from contextvars import ContextVar
from typing import Any, NamedTuple

from langchain_core.tools import BaseTool
from langchain_core.utils.pydantic import get_fields
from toolmint.runtime import CallContext, NotDelivered

from ._compat import ambient_config, graph_arguments

_ASKED_AS = "toolmint_runtime"
_ASKING = "_toolmint_asking"


class Request(NamedTuple):
    arguments: object
    call_id: str | None
    outer_config: Mapping[str, Any]
    """That of the caller, before LangChain puts the tool's own in its place."""
    tool_runtime: Any = None


# LangChain passes arguments on as keywords, and drops or replaces some names on the way.
REQUEST: ContextVar[Request] = ContextVar("toolmint_request")


def ask_for_runtime(handler: Callable[..., Any]) -> None:
    if prebuilt := sys.modules.get("langgraph.prebuilt"):  # Or else no tool can name its types.

        def asking(**arguments: Any) -> None:
            raise NotImplementedError("Use the tool's invoke.")

        asking.__annotations__ = {_ASKED_AS: prebuilt.ToolRuntime}
        vars(handler)[_ASKING] = asking


def asking_function(handler: object) -> Callable[..., Any] | None:
    """A `func` for the exported tool. `ToolNode` reads its annotations, and nothing calls it."""
    return getattr(handler, "__dict__", {}).get(_ASKING)


def request_of(sent: object, call_id: str | None) -> Request:
    if isinstance(sent, dict) and _ASKED_AS in sent:
        prebuilt = sys.modules.get("langgraph.prebuilt")
        if prebuilt and isinstance(sent[_ASKED_AS], prebuilt.ToolRuntime):
            arguments = dict(sent)
            return Request(arguments, call_id, ambient_config(), arguments.pop(_ASKED_AS))
    return Request(sent, call_id, ambient_config())


def from_graph(tool: BaseTool, context: CallContext) -> dict[str, Any]:
    request = REQUEST.get(None)
    if request is None or request.tool_runtime is None or request.call_id != context.call_id:
        return {}
    try:
        return graph_arguments(tool, request.tool_runtime)
    except (AttributeError, KeyError, ValueError) as error:
        reason = f"the graph cannot give it an injected argument: {error}"
        raise NotDelivered(f"{tool.name} did not run: {reason}") from None


def required_beside_schema(tool: BaseTool, injected: frozenset[str]) -> set[str]:
    """The injected parameters with no default that the tool's own model would not miss."""
    function = getattr(tool, "func", None) or getattr(tool, "coroutine", None) or tool._run
    fields = get_fields(tool.args_schema) if isinstance(tool.args_schema, type) else {}
    return {
        name
        for name, each in inspect.signature(function).parameters.items()
        if name in injected and name not in fields and each.default is each.empty
    }
