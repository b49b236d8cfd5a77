"""Tools for LangChain and LangGraph."""

from ._tool import TypedTool, structured_tool, typed_tool
from ._toolkit import BaseToolkit

__all__ = ["BaseToolkit", "TypedTool", "structured_tool", "typed_tool"]
