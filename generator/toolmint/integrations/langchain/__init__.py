"""Export tools to LangChain and LangGraph, and import LangChain's own."""

from toolmint._views.providers import Provider

from ._export import INTEGRATION, structured_tool, structured_tools, typed_tool
from ._import import import_langchain, snapshot_langchain
from ._tool import TypedTool
from ._toolkit import BaseToolkit

__all__ = [
    "INTEGRATION",
    "BaseToolkit",
    "Provider",
    "TypedTool",
    "import_langchain",
    "snapshot_langchain",
    "structured_tool",
    "structured_tools",
    "typed_tool",
]
