"""What LangChain does not promise to keep. Each use has a test of its own."""

import sys
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from contextvars import Context
from importlib import import_module
from typing import Any, cast

from langchain_core.callbacks import BaseCallbackManager
from langchain_core.globals import get_debug
from langchain_core.messages.tool import ToolOutputMixin
from langchain_core.runnables.config import (
    RunnableConfig,
    set_config_context,
    var_child_runnable_config,
)
from langchain_core.tools import BaseTool, InjectedToolCallId
from langchain_core.tools.base import (
    TOOL_MESSAGE_BLOCK_TYPES,
    _get_runnable_config_param,
    _handle_tool_error,
    _handle_validation_error,
    _is_injected_arg_type,
    get_all_basemodel_annotations,
)
from langchain_core.utils.env import env_var_is_set

_TRACERS = "langchain_core.tracers.context"


def ambient_config() -> Mapping[str, Any]:
    """The enclosing runnable's config. `ensure_config` would copy it on every call."""
    return var_child_runnable_config.get() or {}


def with_callbacks(callbacks: BaseCallbackManager) -> AbstractContextManager[Context]:
    """Context variables in which the enclosing config has these callbacks, and is else the same."""
    return set_config_context(cast(RunnableConfig, {**ambient_config(), "callbacks": callbacks}))


def has_global_callbacks() -> bool:
    """Whether LangChain would add a handler of its own accord, as it does for tracing."""
    tracers = sys.modules.get(_TRACERS)  # Slow to import, and until then it has no hooks.
    for variable, _, _, setting in getattr(tracers, "_configure_hooks", ()):
        if variable.get() is not None or (setting and env_var_is_set(setting)):
            return True
    return bool(get_debug() or (_may_trace() and import_module(_TRACERS)._tracing_v2_is_enabled()))


def _may_trace() -> object:
    """LangSmith's own answer would add a tenth to the cost of a typed call."""
    try:
        state = sys.modules["langsmith._internal._context"]
        setting = sys.modules["langsmith.utils"].get_env_var
        return (
            (_TRACERS in sys.modules and sys.modules[_TRACERS].tracing_v2_callback_var.get())
            or state._TRACING_ENABLED.get()
            or state._GLOBAL_TRACING_ENABLED
            or state.get_current_run_tree()
            or setting("TRACING_V2", default=setting("TRACING", default="")) == "true"
        )
    except (AttributeError, KeyError):
        return True


def injected_parameters(tool: BaseTool) -> set[str]:
    """The parameters of a tool's function or model that are marked as injected."""
    return set(tool._injected_args_keys) | _fields_marked(tool, None)


def call_id_parameters(tool: BaseTool) -> set[str]:
    """Those that LangChain gives the id of the `ToolCall`."""
    return _fields_marked(tool, InjectedToolCallId) | (tool._injected_args_keys & {"tool_call_id"})


def _fields_marked(tool: BaseTool, mark: Any) -> set[str]:
    is_model = isinstance(tool.args_schema, type)
    fields = get_all_basemodel_annotations(tool.args_schema) if is_model else {}
    return {name for name, kind in fields.items() if _is_injected_arg_type(kind, mark)}


def takes_config(tool: BaseTool) -> bool:
    functions = [getattr(tool, name, None) for name in ("func", "coroutine")]
    own = [*filter(None, functions)] or [tool._run, tool._arun]
    return any(map(_get_runnable_config_param, own))


def with_errors_raised(tool: BaseTool, error_of: Callable[[Any], Exception]) -> BaseTool:
    """Without a call id, a tool returns the text of a handled error as if it had worked."""

    def raising(handle: Callable[..., Any], flag: Any) -> Callable[[Exception], Any] | None:
        def raise_instead(error: Exception) -> Any:
            raise error_of(handle(error, flag=flag)) from error

        return raise_instead if flag else None

    if not (tool.handle_tool_error or tool.handle_validation_error):
        return tool
    handlers = {
        "handle_tool_error": raising(_handle_tool_error, tool.handle_tool_error),
        "handle_validation_error": raising(_handle_validation_error, tool.handle_validation_error),
    }
    copy = tool.model_copy(update=handlers)
    vars(copy).update(_run=tool._run, _arun=tool._arun)  # So that its state stays in one place.
    return copy


def graph_arguments(tool: BaseTool, tool_runtime: Any) -> dict[str, Any]:
    """What a `ToolNode` with this `ToolRuntime` would add to a call of the tool."""
    node = import_module("langgraph.prebuilt").ToolNode([])
    return dict(node._inject_tool_args({"name": tool.name, "args": {}}, tool_runtime, tool)["args"])


def is_content_block(value: object) -> bool:
    return isinstance(value, dict) and value.get("type") in TOOL_MESSAGE_BLOCK_TYPES


def is_passed_on(result: object) -> bool:
    """Whether LangChain hands a tool's result to its caller as it is, as it does a `Command`."""
    parts = result if isinstance(result, list) and result else [result]
    return all(isinstance(part, ToolOutputMixin) for part in parts)
