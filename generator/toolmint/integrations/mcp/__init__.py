"""Run generated tools on a live MCP server."""

from importlib.util import find_spec

if find_spec("mcp") is None:
    raise ModuleNotFoundError('This needs the MCP SDK: pip install "toolmint[mcp]"', name="mcp")

from ._elicitation import Elicitation
from ._errors import McpError, ToolsChanged
from ._session import McpSession

__all__ = ["Elicitation", "McpError", "McpSession", "ToolsChanged"]
