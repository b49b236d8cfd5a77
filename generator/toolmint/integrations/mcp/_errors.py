"""The ways in which a server can be unusable."""

from collections.abc import Sequence

from toolmint._problems import Problem


class McpError(Exception):
    """The MCP server cannot be started, reached or used.

    Entering an `McpSession` raises it. A call raises a `CallError` instead.
    """

    def __init__(self, message: str, stderr: Sequence[str] = ()) -> None:
        super().__init__(message)
        self.stderr: tuple[str, ...] = tuple(stderr)
        """The last lines that the server's process wrote to stderr, with secrets masked."""

    def __str__(self) -> str:
        return "\n".join([self.args[0], *(f"| {line}" for line in self.stderr)])


class ToolsChanged(McpError):
    """The server's tools no longer fit the toolkit that the session was given as `expect`."""

    def __init__(self, message: str, problems: Sequence[Problem] = ()) -> None:
        super().__init__(message)
        self.problems: tuple[Problem, ...] = tuple(problems)
        """The breaking changes, each with a `code`, `tool`, `pointer` and `message`."""
