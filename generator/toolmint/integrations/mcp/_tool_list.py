"""Read a server's whole list of tools."""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from mcp import Client, MCPError
from mcp.shared.inbound import find_invalid_x_mcp_header
from toolmint._documents.json_parser import nearest_float

from .._lifecycle import submit
from .._secrets import Masked, Secrets
from ._connection import Connection, ConnectionOptions
from ._elicitation import decline
from ._requests import REQUEST
from ._results import storable
from ._servers import HttpServer, Server


@dataclass(frozen=True)
class ToolList:
    tools: list[dict[str, Any]]
    cursor_repeated: bool
    masked: Masked
    left_out: Mapping[str, str] = field(default_factory=dict)
    """The tools that the protocol forbids a client to call, each with the reason."""


async def list_tools(connection: Connection) -> ToolList:
    """Follow every page. Tokens that the server echoes are masked."""
    found: dict[str, dict[str, Any]] = {}
    cursors: list[Any] = [None]
    cursor = None
    while True:
        try:
            page = await connection.request(partial(_ask_for_page, cursors[-1]))
        except MCPError:
            if cursors[-1] == "" and _ends_with_empty_cursor(connection):
                break
            raise
        page, _ = storable(page, _as_in_a_file)
        tools, cursor = page.get("tools"), page.get("nextCursor")
        if not isinstance(tools, list) or not all(map(_is_tool, tools)):
            raise connection.failure("sent something other than a list of named tools")
        count = len(found)
        found |= {json.dumps(tool, sort_keys=True): tool for tool in tools}
        if cursors[-1] == "" and tools and len(found) == count:
            cursor = None  # By an empty cursor it meant the end, and it has started over.
        if cursor in cursors:
            break
        cursors.append(cursor)
    masked = connection.options.secrets.masked(list(found.values()))
    return ToolList(masked.value, cursor_repeated=bool(cursor), masked=masked)


def _as_in_a_file(constant: str) -> float | str:
    """The SDK reads a bound that is past the largest float as infinite."""
    return constant if constant == "NaN" else nearest_float(constant)


def _ends_with_empty_cursor(connection: Connection) -> bool:
    """Only the newest protocol says that an empty cursor is one. Older servers may refuse it."""
    return not connection.is_modern and REQUEST.get().answered_error() is not None


def _callable(listed: ToolList) -> ToolList:
    faults = [find_invalid_x_mcp_header(tool.get("inputSchema")) for tool in listed.tools]
    judged = [*zip(listed.tools, faults, strict=True)]
    return replace(
        listed,
        tools=[tool for tool, fault in judged if fault is None],
        left_out={tool["name"]: fault for tool, fault in judged if fault},
    )


def fetch_tools(
    server: Server,
    variables: Mapping[str, str],
    *,
    timeout: float,
    elicitation: bool,
    oauth: bool = False,
) -> ToolList:
    """Connect, list and close, within the timeout. `variables` may hold further secrets."""
    found_lists = []
    started: list[Connection] = []

    async def prepare(connection: Connection) -> None:
        listed = await list_tools(connection)
        found_lists.append(_callable(listed) if connection.is_stateless else listed)

    async def connect() -> Connection:
        started.append(Connection(options))
        return started[0]

    if oauth:
        assert isinstance(server, HttpServer)
        server = _with_browser_login(server, lambda: started[0])
    options = ConnectionOptions(
        server=server,
        secrets=Secrets([*server.named_values(), *variables.items()]),
        connect_timeout=timeout,
        on_elicit=decline if elicitation else None,
        prepare=prepare,
    )
    connection = submit(connect()).result()
    try:
        submit(connection.ready()).result()
    finally:
        submit(connection.close()).result()
    if not found_lists[0].tools:
        faults = "; ".join(f"{name}: {why}" for name, why in found_lists[0].left_out.items())
        raise connection.failure(f"lists no usable tools: {faults}" if faults else "lists no tools")
    return found_lists[0]


def _with_browser_login(server: HttpServer, connection: Callable[[], Connection]) -> HttpServer:
    from mcp.client import oauth  # Few need it.

    async def log_in(auth: oauth.UserAuth, challenge: oauth.Challenge | None) -> None:
        with connection().clock_stopped():  # A person has five minutes, by the SDK's own clock.
            await oauth.authorize_in_browser(auth, challenge)

    app = oauth.OAuthApp("toolmint", store=oauth.InMemoryOAuthStore(), authorization_handler=log_in)
    return replace(server, auth=app.auth(server.url, user_id="local"))


async def _ask_for_page(cursor: Any, client: Client) -> None:
    await client.list_tools(cursor=cursor)


def _is_tool(entry: Any) -> bool:
    return isinstance(entry, dict) and isinstance(entry.get("name"), str)
