"""What LangChain and LangGraph do not promise to keep. Each use has a test of its own."""

import sys
from collections.abc import Mapping
from contextlib import AbstractContextManager
from contextvars import Context
from importlib import import_module
from typing import Any, NamedTuple, cast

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


class GraphStep(NamedTuple):
    """One graph, as it stands while one of its tasks runs."""

    node: str
    path: tuple[Any, ...]
    task_input: Any
    channels: Mapping[str, Any]
    versions: Mapping[str, Any]
    """Of each channel. They grow with each step, and most checkpointers add a random part."""
    seen: Mapping[str, Mapping[str, Any]]
    """For each node, the versions of what triggered its last finished run."""
    checkpoint_id: str
    namespace: str
    checkpointer: Any

    @property
    def is_sent(self) -> bool:
        """Whether the task was made by a `Send`, or is a `@task`."""
        return bool(self.path[0] == "__pregel_push")

    @property
    def input_version(self) -> Any:
        """Changes with each new input, and not on a resume, a fork or an update."""
        return self.versions.get("__start__")

    def state(self) -> dict[str, Any]:
        own = {key: each for key, each in self.channels.items() if not key.startswith("__")}
        return {key: channel.get() for key, channel in own.items() if channel.is_available()}

    def merges_by_id(self, key: str) -> bool:
        reducer = getattr(self.channels.get(key), "operator", None)
        return reducer is import_module("langgraph.graph").add_messages


def graph_steps() -> list[GraphStep]:
    """The enclosing graphs, innermost first. LangGraph has no public way for a tool to see them."""
    steps, config = [], ambient_config()
    while (call := config.get("configurable", {}).get("__pregel_call")) is not None:
        task, loop = call.args[0](), call.keywords["schedule_task"].__self__
        seen = dict(loop.checkpoint["versions_seen"])
        seen.pop("__interrupt__", None)
        step = GraphStep(
            node=task.name,
            path=task.path,
            task_input=task.input,
            channels=loop.channels,
            versions=loop.checkpoint["channel_versions"],
            seen=seen,
            checkpoint_id=loop.checkpoint["id"],
            namespace=str(loop.checkpoint_ns),
            checkpointer=loop.checkpointer,
        )
        steps.append(step)
        config = loop.config
    return steps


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
