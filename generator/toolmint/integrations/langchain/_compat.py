"""What LangChain and LangGraph do not promise to keep. Each use has a test of its own."""

from collections.abc import Mapping
from importlib import import_module
from typing import Any, NamedTuple

from langchain_core.messages.tool import ToolOutputMixin
from langchain_core.runnables.config import var_child_runnable_config
from langchain_core.tools import BaseTool
from langchain_core.tools.base import TOOL_MESSAGE_BLOCK_TYPES


def ambient_config() -> Mapping[str, Any]:
    """The enclosing runnable's config. `ensure_config` would copy it on every call."""
    return var_child_runnable_config.get() or {}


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
    """The parameters of a tool's function that LangChain fills in itself."""
    return set(tool._injected_args_keys)


def is_content_block(value: object) -> bool:
    return isinstance(value, dict) and value.get("type") in TOOL_MESSAGE_BLOCK_TYPES


def is_passed_on(result: object) -> bool:
    """Whether LangChain hands a tool's result to its caller as it is, as it does a `Command`."""
    return isinstance(result, ToolOutputMixin)
