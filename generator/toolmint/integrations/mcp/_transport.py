"""What a transport learns that the SDK does not pass on."""

import asyncio
from collections import deque
from collections.abc import AsyncIterator, Iterable
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, Protocol
from weakref import WeakValueDictionary

from anyio.abc import ObjectReceiveStream, ObjectSendStream
from mcp.shared.message import SessionMessage
from mcp.types import JSONRPCRequest, JSONRPCResponse

from ._compat import context_of_last_message
from ._secrets import Secrets

_TAIL_LINES = 20


@dataclass(eq=False)
class TransportState:
    """One process, or one HTTP client."""

    secrets: Secrets = field(repr=False)
    seconds_for_probe: float = 0
    is_ready: bool = False
    ended: asyncio.Event = field(default_factory=asyncio.Event)
    exit_status: int | None = None
    tail: deque[str] = field(default_factory=lambda: deque(maxlen=_TAIL_LINES))


@dataclass(eq=False)
class Exchange:
    """The latest request of one task."""

    request_id: str = ""
    result: dict[str, Any] | None = None
    """As the server sent it: the SDK's models refuse a whole reply for one odd member."""
    http_status: int | None = None
    http_error_body: bytes = b""
    had_session: bool = False
    awaits_login: bool = False
    """An auth flow holds it, and so far the server has not had it or has turned it away."""
    is_over: bool = False
    """Nobody waits for it any more."""

    def reset(self) -> None:
        self.result, self.http_status, self.http_error_body = None, None, b""
        self.awaits_login = self.is_over = False


EXCHANGE: ContextVar[Exchange] = ContextVar("toolmint_mcp_exchange")


class Server(Protocol):
    @property
    def label(self) -> str:
        """Names the server without its arguments or its URL's path, which may hold secrets."""

    def named_values(self) -> Iterable[tuple[str, str]]:
        """Everything that the server is given, among which are its secrets."""

    def transport(self, state: TransportState) -> AbstractAsyncContextManager[Any]: ...


_Waiting = WeakValueDictionary[str, Exchange]


@asynccontextmanager
async def keeping_raw_results(transport: AbstractAsyncContextManager[Any]) -> AsyncIterator[Any]:
    """Hand each result to its `Exchange` as the server sent it, before the SDK judges it.

    The SDK's middleware could do this, but adds a tenth to the time of a call.
    """
    waiting = _Waiting()
    async with transport as (incoming, outgoing):
        yield _Incoming(incoming, waiting), _Outgoing(outgoing, waiting)


class _Outgoing(ObjectSendStream[SessionMessage]):
    def __init__(self, stream: Any, waiting: _Waiting) -> None:
        self._stream, self._waiting = stream, waiting

    async def send(self, item: SessionMessage) -> None:
        if isinstance(item.message, JSONRPCRequest):
            exchange = EXCHANGE.get()
            exchange.reset()
            exchange.request_id = str(item.message.id)
            self._waiting[exchange.request_id] = exchange
        await self._stream.send(item)

    async def aclose(self) -> None:
        await self._stream.aclose()


class _Incoming(ObjectReceiveStream[SessionMessage | Exception]):
    def __init__(self, stream: Any, waiting: _Waiting) -> None:
        self._stream, self._waiting = stream, waiting

    @property
    def last_context(self) -> Any:
        return context_of_last_message(self._stream)

    async def receive(self) -> SessionMessage | Exception:
        item: SessionMessage | Exception = await self._stream.receive()
        if isinstance(item, SessionMessage) and isinstance(reply := item.message, JSONRPCResponse):
            exchange = self._waiting.pop(str(reply.id), None)
            if exchange is not None and exchange.request_id == str(reply.id):
                exchange.result = reply.result
        return item

    async def aclose(self) -> None:
        await self._stream.aclose()
