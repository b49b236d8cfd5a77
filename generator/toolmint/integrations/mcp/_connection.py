"""One connection, from the server's start to its end. All of it runs on the connections' loop."""

import asyncio
import atexit
import os
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import Context
from dataclasses import dataclass, field
from typing import Any

import anyio
from mcp import Client, ConnectionClosedError
from mcp.client.session import ElicitationFnT
from mcp.types import Implementation
from mcp.types.version import MODERN_PROTOCOL_VERSIONS
from pydantic import ValidationError
from toolmint import __version__
from toolmint._text import cut
from toolmint.runtime._internal import BackgroundLoop

from .._secrets import Secrets
from ._errors import McpError
from ._failures import cause_of, first_leaf
from ._listener import Listener
from ._outbox import watched_transport
from ._stdio import StdioServer
from ._transport import EXCHANGE, Exchange, Server, TransportState

# Not the runtime's loop: a handler may block that one while it waits for a call made here.
submit = BackgroundLoop("toolmint-mcp").submit

_MAX_LINE = 500
_OPEN: dict["Connection", int] = {}
"""Each with the process that owns it."""


@dataclass(frozen=True, kw_only=True)
class Settings:
    server: Server
    secrets: Secrets = field(repr=False)
    connect_timeout: float
    on_elicit: ElicitationFnT | None = None
    prepare: Callable[["Connection"], Awaitable[None]] | None = None
    """Runs within the time to connect, before any call."""
    follows_tools: bool = False
    """Whether to prepare again when the server's tools change."""


class Connection:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self._state = TransportState(settings.secrets)
        self._client: Client | None = None
        self._protocol = ""
        self._error: McpError | None = None
        self._settled = asyncio.Event()
        self._scope = anyio.CancelScope()
        self._listener: Listener | None = None
        self.instructions: str | None = None
        self.doubted_until: float | None = None
        """Set if its session may be dead. Until that time, silence is no proof."""
        self.review: asyncio.Task[None] | None = None
        self.probe: asyncio.Task[bool] | None = None
        """The latest. While a process has not answered it, it may be at work on an earlier call."""
        self.is_forgotten = False
        """The server has refused a request for want of this session."""
        self._requests = 0
        self._is_retired = False
        _OPEN[self] = os.getpid()
        # The SDK must be entered and left by one task, which outlives the caller and its context.
        self._owner = asyncio.create_task(self._live(), context=Context())

    @property
    def is_usable(self) -> bool:
        return not (self._is_retired or (self._state.is_ready and self._state.ended.is_set()))

    @property
    def has_ended(self) -> bool:
        return self._owner.done()

    @property
    def is_modern(self) -> bool:
        return self._protocol in MODERN_PROTOCOL_VERSIONS

    @property
    def is_stateless(self) -> bool:
        """Over HTTP, the newest protocol has no session, and says more in its headers."""
        return self.is_modern and not isinstance(self.settings.server, StdioServer)

    @property
    def is_outdated(self) -> bool:
        return self.settings.follows_tools and self._state.is_ready and self._state.tools_changed

    def doubt(self, until: float = 0) -> None:
        if not self.is_stateless:
            self.doubted_until = max(until, self.doubted_until or 0)

    async def prepare(self) -> None:
        if self.settings.prepare is None:
            return
        self._state.tools_changed = False
        try:
            if self._listener is not None:
                await self._listener.start()
            await self.settings.prepare(self)
        except BaseException:
            self._state.tools_changed = True
            raise

    async def ready(self) -> None:
        await self._settled.wait()
        if self._error is not None:
            raise self._error

    @contextmanager
    def clock_stopped(self) -> Iterator[None]:
        """The time to connect does not run meanwhile."""
        left, self._scope.deadline = self._scope.deadline - anyio.current_time(), float("inf")
        try:
            yield
        finally:
            if not self._state.is_ready:
                self._scope.deadline = anyio.current_time() + left

    def retire(self) -> None:
        """Take no more calls, and close once those under way have ended."""
        self._is_retired = True
        if not self._requests:
            self._scope.cancel()

    async def give_way(self) -> None:
        """Retire, and see an idle process out first, since some servers can run only once."""
        self.retire()
        if not self._requests and isinstance(self.settings.server, StdioServer):
            await self.close()

    async def finish(self, seconds: float) -> None:
        """Close, once a process that was given up on has caught up or has had this long."""
        if self.probe is not None:
            await asyncio.wait([self.probe], timeout=seconds)
        await self.close()

    async def close(self) -> None:
        self._is_retired = True
        self._scope.cancel()
        await asyncio.shield(self._owner)

    async def request(self, send: Callable[[Client], Awaitable[object]]) -> dict[str, Any]:
        """Return the result as the server sent it, made fit to be stored as JSON."""
        assert self._client is not None
        exchange = EXCHANGE.get()
        exchange.reset()
        self._requests += 1
        try:
            await send(self._client)
        except ValidationError:
            if exchange.result is None:
                raise
        finally:
            exchange.is_over = True
            self._requests -= 1
            if self._is_retired:
                self.retire()
        assert exchange.result is not None
        return exchange.result

    def failure(self, cause: str) -> McpError:
        hide = self.settings.secrets.hide
        message = cut(hide(f"the MCP server {self.settings.server.label} {cause}"), _MAX_LINE)
        return McpError(message, [cut(hide(line), _MAX_LINE) for line in self._state.tail])

    async def failure_of_request(self, error: Exception, exchange: Exchange) -> McpError:
        if isinstance(self.settings.server, StdioServer) and type(error) is ConnectionClosedError:
            await self.close()  # That brings its exit status and its last lines.
        return self._explained(error, exchange)

    def _explained(self, error: BaseException, exchange: Exchange) -> McpError:
        status = self._state.exit_status
        if isinstance(error, ConnectionClosedError) and status is not None:
            return self.failure(f"exited with status {status}")
        if isinstance(error, McpError):
            return error
        failure = self.failure(cause_of(error, exchange))
        failure._wait = exchange.wait
        return failure

    async def _live(self) -> None:
        EXCHANGE.set(exchange := Exchange())
        seconds = self.settings.connect_timeout
        self._scope.deadline = anyio.current_time() + seconds
        try:
            with self._scope:
                await self._serve_either_way()
            is_late = anyio.current_time() >= self._scope.deadline
            error = self.failure(
                f"did not answer within {seconds:g} s" if is_late else "was closed"
            )
        except Exception as raised:
            error = self._explained(first_leaf(raised), exchange)
        self._error = None if self._state.is_ready else error
        if self._listener is not None:
            self._listener.stop()
        self._is_retired = True
        self._settled.set()
        del _OPEN[self]

    async def _serve_either_way(self) -> None:
        try:
            await self._serve("auto")
        except Exception as error:
            is_gone = isinstance(first_leaf(error), ConnectionClosedError)
            if self._client or not is_gone or not isinstance(self.settings.server, StdioServer):
                raise
            await self._serve("legacy")  # Some older servers exit on the newer opening request.

    async def _serve(self, mode: str) -> None:
        self._state = state = TransportState(
            self.settings.secrets, seconds_for_probe=min(3, self.settings.connect_timeout / 3)
        )
        client = Client(
            watched_transport(self.settings.server, state),
            mode=mode,
            client_info=Implementation(name="toolmint", version=__version__),
            elicitation_callback=self.settings.on_elicit,
            validate_tool_results=False,  # The SDK would raise, and lose the result.
            cache=None,
        )
        async with client:
            self._client, self._protocol = client, client.protocol_version
            self.instructions = state.secrets.hide_tokens(client.instructions)
            if self.settings.follows_tools and self.is_modern:
                self._listener = Listener(client, state)
            await self.prepare()
            self._scope.deadline, state.is_ready = float("inf"), True
            self._settled.set()
            await state.ended.wait()
            self.retire()  # Its last replies may still be on their way to their callers.
            await anyio.sleep_forever()


@atexit.register
def _close_all() -> None:
    for closing in [submit(each.close()) for each, pid in [*_OPEN.items()] if pid == os.getpid()]:
        with suppress(TimeoutError):
            closing.result(timeout=10)
