"""Hand each result to its `Exchange` as the server sent it, before the SDK judges it.

The SDK's middleware could do this, but adds a tenth to the time of a call.
"""

from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from typing import Any
from weakref import WeakValueDictionary

from anyio.abc import ObjectReceiveStream, ObjectSendStream
from mcp.shared.message import SessionMessage
from mcp.types import JSONRPCRequest, JSONRPCResponse

from ._compat import context_of_last_message
from ._transport import EXCHANGE, Exchange

_Waiting = WeakValueDictionary[str, Exchange]


@asynccontextmanager
async def keeping_raw_results(transport: AbstractAsyncContextManager[Any]) -> AsyncIterator[Any]:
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
