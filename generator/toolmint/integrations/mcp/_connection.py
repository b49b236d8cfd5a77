"""One connection, from the server's start to its end. All of it runs on the background loop."""

import asyncio
import atexit
import math
import os
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from contextvars import Context
from dataclasses import dataclass
from typing import Any

import anyio
from mcp import Client, ConnectionClosedError, MCPError
from mcp.client.session import ElicitationFnT
from mcp.types import METHOD_NOT_FOUND, PARSE_ERROR, Implementation
from mcp.types.version import MODERN_PROTOCOL_VERSIONS
from pydantic import ValidationError
from toolmint import __version__
from toolmint._text import cut

from .._lifecycle import submit
from .._secrets import Secrets
from ._errors import McpError, ToolsChanged
from ._requests import REQUEST, RequestState, TransportState, WatchedReader, WatchedWriter
from ._servers import Server, StdioServer

_MAX_LINE = 500
_SECONDS_TO_SEND_CANCELLATION = 0.5
_OPEN: dict["Connection", int] = {}
"""Each with the process that owns it."""


class ServerBusy(McpError):
    def __init__(self, message: str, wait: float = 0) -> None:
        super().__init__(message)
        self.wait = wait
        """The seconds after which the server may be asked again."""


@dataclass(frozen=True, kw_only=True, repr=False)
class ConnectionOptions:
    server: Server
    secrets: Secrets
    connect_timeout: float
    on_elicit: ElicitationFnT | None = None
    prepare: Callable[["Connection"], Awaitable[None]] | None = None
    """Runs within the time to connect, before any call."""
    follows_tools: bool = False
    """Whether to prepare again when the server's tools change."""


class Connection:
    def __init__(self, options: ConnectionOptions, replaces: "Connection | None" = None) -> None:
        self.options = options
        self.instructions: str | None = None
        self._is_stdio = isinstance(options.server, StdioServer)
        self._seconds_to_discover = min(3, options.connect_timeout / 3)
        self._transport = TransportState(self._is_stdio)
        self._client: Client | None = None
        self._protocol = ""
        self._error: McpError | None = None
        self._is_ready = self._is_retired = False
        self._settled = asyncio.Event()
        self._scope = anyio.CancelScope()
        self._callers: set[asyncio.Task[Any]] = set()
        self._preparing = asyncio.Lock()
        self._subscription: asyncio.Task[None] | None = None
        self._can_subscribe = False
        _OPEN[self] = os.getpid()
        # Some servers can run only once, so a process with no call to finish ends first.
        earlier = replaces._owner if replaces and self._is_stdio and replaces._is_idle else None
        # The SDK must be entered and left by one task, which outlives the caller and its context.
        self._owner: asyncio.Task[None] = asyncio.create_task(self._run(earlier), context=Context())

    @property
    def is_usable(self) -> bool:
        if self._is_retired or (self._is_ready and self._transport.ended.is_set()):
            return False
        # A call that was just cancelled is about to retire it.
        return not any(task.cancelling() for task in self._callers)

    @property
    def has_ended(self) -> bool:
        return self._owner.done()

    @property
    def is_modern(self) -> bool:
        return self._protocol in MODERN_PROTOCOL_VERSIONS

    @property
    def is_stateless(self) -> bool:
        """Over HTTP, the newest protocol has no session, and says more in its headers."""
        return self.is_modern and not self._is_stdio

    @property
    def _is_idle(self) -> bool:
        return all(task.cancelling() for task in self._callers)

    async def ready(self) -> None:
        await self._settled.wait()
        if self._error is not None:
            raise self._error

    async def follow_tools(self) -> None:
        """Prepare again if the tools have changed. Raises `ToolsChanged` if they do not fit."""
        async with self._preparing:
            if not (self._is_ready and self._transport.tools_changed and self.is_usable):
                return
            REQUEST.set(RequestState())
            try:
                async with asyncio.timeout(self.options.connect_timeout):
                    await self._prepare()
            except ToolsChanged:
                raise
            except (MCPError, McpError, TimeoutError):
                self.retire()  # The next connection compares as it starts.

    @contextmanager
    def clock_stopped(self) -> Iterator[None]:
        """The time to connect does not run meanwhile."""
        left = self._scope.deadline - anyio.current_time()
        self._scope.deadline = math.inf
        try:
            yield
        finally:
            if not self._is_ready:
                self._scope.deadline = anyio.current_time() + left

    def retire(self, grace: float = 0) -> None:
        """Take no more calls, and close `grace` seconds after those under way have ended."""
        self._is_retired = True
        if not self._callers:
            now = asyncio.get_running_loop().time()  # A timer calls this, outside any task.
            self._scope.deadline = min(self._scope.deadline, now + grace)

    async def close(self) -> None:
        self._is_retired = True
        self._scope.cancel()
        await asyncio.shield(self._owner)

    async def request(self, send: Callable[[Client], Awaitable[object]]) -> dict[str, Any]:
        """Return the result as the server sent it."""
        state, task = REQUEST.get(), asyncio.current_task()
        assert self._client is not None and task is not None
        state.reset()
        self._callers.add(task)
        if self._is_retired:  # It was retired while this caller waited for it to be ready.
            self._scope.deadline = math.inf
        try:
            await send(self._client)
        except asyncio.CancelledError:
            if self._is_ready:
                self._is_retired = True  # The server may hang.
            raise
        except ValidationError:
            if state.result is None:
                raise
        except MCPError as error:
            # The SDK cannot parse text that is cut within a surrogate pair, which servers do send.
            reply = state.own_reply() if error.code == PARSE_ERROR and state.status < 300 else {}
            if not isinstance(reply.get("result"), dict) or reply.get("error"):
                raise
            state.result = reply["result"]
        finally:
            state.is_over = True
            self._callers.discard(task)
            if self._is_retired:
                self.retire(_SECONDS_TO_SEND_CANCELLATION)
        assert state.result is not None
        return state.result

    def failure(self, cause: str) -> McpError:
        hide = self.options.secrets.hide
        message = cut(hide(f"the MCP server {self.options.server.label} {cause}"), _MAX_LINE)
        lines = self._transport.tail.copy()  # Another thread adds to it.
        return McpError(message, [cut(hide(line), _MAX_LINE) for line in lines])

    async def failure_of_request(self, error: Exception, state: RequestState) -> McpError:
        if self._is_stdio and isinstance(error, ConnectionClosedError):
            await self.close()  # That brings its exit status and its last lines.
        return self._explained(error, state)

    def _explained(self, error: BaseException, state: RequestState) -> McpError:
        status = self._transport.exit_status
        if isinstance(error, ConnectionClosedError) and status is not None:
            return self.failure(f"exited with status {status}")
        if isinstance(error, McpError):
            return error
        failure = self.failure(state.cause_of(error))
        return failure if state.wait is None else ServerBusy(failure.args[0], state.wait)

    async def _run(self, earlier: asyncio.Task[None] | None) -> None:
        REQUEST.set(state := RequestState())
        if earlier is not None:
            await asyncio.wait([earlier])
        seconds = self.options.connect_timeout
        self._scope.deadline = min(self._scope.deadline, anyio.current_time() + seconds)
        try:
            with self._scope:
                await self._serve_either_way()
            cause = "was closed" if self._is_retired else f"did not answer within {seconds:g} s"
            error = self.failure(cause)
        except Exception as raised:
            error = self._explained(_first_leaf(raised), state)
        self._error = None if self._is_ready else error
        if self._subscription is not None:
            self._subscription.cancel()
        self._is_retired = True
        self._settled.set()
        del _OPEN[self]

    async def _serve_either_way(self) -> None:
        try:
            await self._serve("auto")
        except Exception as error:
            has_exited = self._is_stdio and isinstance(_first_leaf(error), ConnectionClosedError)
            if self._client is not None or not has_exited:
                raise
            self._transport = TransportState(self._is_stdio)
            await self._serve("legacy")  # Some older servers exit on the newer opening request.

    async def _serve(self, mode: str) -> None:
        client = Client(
            self._streams(),
            mode=mode,
            client_info=Implementation(name="toolmint", version=__version__),
            elicitation_callback=self.options.on_elicit,
            validate_tool_results=False,  # The SDK would raise, and lose the result.
            cache=None,
        )
        async with client:
            self._client, self._protocol = client, client.protocol_version
            self.instructions = self.options.secrets.hide_tokens(client.instructions)
            tools = client.server_capabilities.tools
            if self.options.follows_tools and self.is_modern and tools:
                self._can_subscribe = bool(tools.list_changed)
            await self._prepare()
            self._scope.deadline, self._is_ready = math.inf, True
            self._settled.set()
            await self._transport.ended.wait()
            self.retire()  # Its last replies may still be on their way to their callers.
            await anyio.sleep_forever()

    @asynccontextmanager
    async def _streams(self) -> AsyncIterator[Any]:
        state = self._transport
        async with self.options.server.transport(state, self.options.secrets) as (read, write):
            yield WatchedReader(read, state, self._seconds_to_discover), WatchedWriter(write, state)

    async def _prepare(self) -> None:
        if self.options.prepare is None:
            return
        self._transport.tools_changed = False
        try:
            if self._can_subscribe and (self._subscription is None or self._subscription.done()):
                settled = asyncio.Event()
                listening = self._stay_subscribed(settled)
                self._subscription = asyncio.create_task(listening, context=Context())
                with suppress(TimeoutError):
                    await asyncio.wait_for(settled.wait(), self._seconds_to_discover)
            await self.options.prepare(self)
        except BaseException:
            self._transport.tools_changed = True
            raise

    async def _stay_subscribed(self, settled: asyncio.Event) -> None:
        """In the newest protocol, a server tells of changed tools only those who subscribe."""
        assert self._client is not None
        REQUEST.set(RequestState())
        try:
            async with self._client.listen(tools_list_changed=True) as changes:
                settled.set()
                async for _ in changes:
                    pass  # `WatchedReader` has noted it.
        except Exception as error:
            if isinstance(error, MCPError) and error.code == METHOD_NOT_FOUND:
                self._can_subscribe = False
        if self._can_subscribe:
            # A change could now go unheard, so the next call compares, and subscribes again.
            self._transport.tools_changed = True
        settled.set()


def _first_leaf(error: BaseException) -> BaseException:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return error


@atexit.register
def _close_all() -> None:
    own = [connection for connection, pid in _OPEN.copy().items() if pid == os.getpid()]
    for closing in [submit(connection.close()) for connection in own]:
        with suppress(TimeoutError):
            closing.result(timeout=10)
