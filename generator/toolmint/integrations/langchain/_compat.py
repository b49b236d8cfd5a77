"""What LangChain and LangGraph do not promise to keep. Each use has a test of its own."""

from collections.abc import Mapping, Sequence
from typing import Any

from langchain_core.runnables.config import var_child_runnable_config
from langchain_core.tools import BaseTool
from langchain_core.tools.base import TOOL_MESSAGE_BLOCK_TYPES


def ambient_config() -> Mapping[str, Any]:
    """The enclosing runnable's config. `ensure_config` would copy it on every call."""
    return var_child_runnable_config.get() or {}


def graph_messages() -> Sequence[Any]:
    """The messages in the graph's state. LangGraph has no public way for a tool to read them."""
    try:
        messages = ambient_config()["configurable"]["__pregel_read"]("messages", False)
    except (LookupError, TypeError):
        return ()
    return messages if isinstance(messages, list) else ()


def injected_parameters(tool: BaseTool) -> set[str]:
    """The parameters of a tool's function that LangChain fills in itself."""
    return set(tool._injected_args_keys)


def is_content_block(value: object) -> bool:
    return isinstance(value, dict) and value.get("type") in TOOL_MESSAGE_BLOCK_TYPES
