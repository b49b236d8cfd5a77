"""What the MCP SDK does not promise to keep. Each use has a test of its own."""

from typing import Any

from mcp.os.posix.utilities import terminate_posix_process_tree

__all__ = ["SDK_FAILURES", "UNPARSABLE", "context_of_last_message", "terminate_posix_process_tree"]

UNPARSABLE = "Failed to parse "
SDK_FAILURES = (
    UNPARSABLE,
    "Connection closed",
    "SSE stream ",
    "Unexpected content type",
    "server answered a request with 202",
)
"""How the SDK starts the messages of its own failures, which it reports as the server's."""


def context_of_last_message(stream: object) -> Any:
    """Over HTTP, the SDK reads this to handle a question in the context of its call."""
    return getattr(stream, "last_context", None)
