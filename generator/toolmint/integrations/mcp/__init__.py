"""Run generated tools on a live MCP server. It needs the `mcp` extra."""

try:
    from ._elicitation import Elicitation
    from ._errors import McpError, ToolsChanged
    from ._session import McpSession
except ImportError as error:
    raise ImportError(
        "This needs the MCP SDK. Add the mcp extra to toolmint or toolmint-runtime."
    ) from error

__all__ = ["Elicitation", "McpError", "McpSession", "ToolsChanged"]
