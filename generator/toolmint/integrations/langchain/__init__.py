"""The toolkits and tools that generated code gives to LangChain and LangGraph.

It also exports hand-written tools, and brings existing LangChain tools under an executor.
"""

from toolmint._views.providers import Provider

from ._export import INTEGRATION, structured_tool, structured_tools, typed_tool
from ._import import import_langchain, snapshot_langchain
from ._tool import HttpResult, TypedTool
from ._toolkit import BaseToolkit

__all__ = [
    "INTEGRATION",
    "BaseToolkit",
    "HttpResult",
    "Provider",
    "TypedTool",
    "import_langchain",
    "snapshot_langchain",
    "structured_tool",
    "structured_tools",
    "typed_tool",
]
