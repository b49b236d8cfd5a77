"""Before a connection takes another call, settle any doubt about its session or its tools."""

import asyncio
from contextvars import Context

import anyio
from mcp import Client, MCPError
from mcp.types import METHOD_NOT_FOUND

from ._connection import Connection
from ._errors import McpError, ToolsChanged
from ._health import has_lost_session, says_session_is_gone
from ._stdio import StdioServer
from ._transport import EXCHANGE, Exchange

_SECONDS_TO_SHOW_LIFE = 5.0
_SECONDS_TO_FINISH, _TIMEOUTS_TO_FINISH = 300.0, 5


async def review(connection: Connection, timeout: float | None) -> None:
    """Retire it if its session is dead. Raise `ToolsChanged` if its tools no longer fit."""
    if connection.review and not connection.review.done():
        await asyncio.shield(connection.review)
    if connection.is_usable and (connection.doubted_until is not None or connection.is_outdated):
        if connection.review is None or connection.review.done():
            # All callers share it, and it outlasts any that is cancelled.
            task = asyncio.create_task(_review(connection, timeout), context=Context())
            task.add_done_callback(lambda done: done.cancelled() or done.exception())
            connection.review = task
        await asyncio.shield(connection.review)


async def _review(connection: Connection, timeout: float | None) -> None:
    EXCHANGE.set(Exchange())
    if (until := connection.doubted_until) is not None:
        connection.doubted_until = None
        seconds = min(_SECONDS_TO_SHOW_LIFE, timeout or _SECONDS_TO_SHOW_LIFE)
        seconds = limit = max(seconds, until - anyio.current_time())
        if isinstance(connection.settings.server, StdioServer):
            # To stop a process in mid-call could leave an effect half done. The open request
            # keeps it running beside its successor, and the answer shows that it has finished.
            limit += max(_SECONDS_TO_FINISH, _TIMEOUTS_TO_FINISH * (timeout or 0))
        probe = connection.probe = asyncio.create_task(_shows_life(connection, limit))
        await asyncio.wait([probe], timeout=seconds)
        if not (probe.done() and probe.result()):
            await connection.give_way()
            return
    if connection.is_outdated:
        try:
            async with asyncio.timeout(connection.settings.connect_timeout):
                await connection.prepare()
        except ToolsChanged:
            raise
        except (MCPError, McpError, TimeoutError):
            await connection.give_way()  # The next connection compares as it starts.


async def _shows_life(connection: Connection, seconds: float) -> bool:
    """Not by `ping`: the newest protocol has none, and servers answer it without a session."""
    EXCHANGE.set(exchange := Exchange())
    try:
        async with asyncio.timeout(seconds):
            await connection.request(_ask_for_tools)
    except MCPError as error:
        if has_lost_session(exchange) or says_session_is_gone(exchange.reply):
            connection.is_forgotten = True
            return False
        is_read = exchange.reply is not None and exchange.reply.is_named
        return exchange.is_busy or (is_read and error.code == METHOD_NOT_FOUND)
    except Exception:
        return False
    return True


async def _ask_for_tools(client: Client) -> None:
    await client.list_tools()
