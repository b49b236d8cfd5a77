"""Watch the SDK's transports, for what its client does not pass on about a request.

The client judges a result before anyone sees it, drops the HTTP status, and makes errors of its
own that look like the server's.
"""

import asyncio
import logging
import re
from collections import deque
from collections.abc import AsyncIterator, Mapping
from contextvars import Context, ContextVar
from dataclasses import dataclass, field
from typing import Any
from weakref import WeakValueDictionary

import anyio
import httpx2
from anyio.abc import ObjectReceiveStream, ObjectSendStream
from mcp import ConnectionClosedError, MCPError, types
from mcp.shared.inbound import MCP_PARAM_HEADER_PREFIX
from mcp.shared.message import ClientMessageMetadata, SessionMessage
from pydantic import ValidationError
from pydantic_core import PydanticSerializationError, to_json
from toolmint._json import NotJson, parsed
from toolmint._media import essence

from .._lifecycle import Departure, LoginFailed
from .._web import NO_CONNECTION, leaves_open, retry_after, says_busy

MAX_KEPT_LINE = 20_000
_TAIL_LINES = 20


@dataclass(eq=False, repr=False)
class RequestState:
    """What is known of the latest request of one task."""

    param_headers: Mapping[str, str] = field(default_factory=dict)
    departure: Departure = field(default_factory=Departure)
    request_id: str = ""
    """Empty until the request is handed to the transport."""
    method: str = ""
    result: dict[str, Any] | None = None
    stdio_error: dict[str, Any] | None = None
    response: httpx2.Response | None = None
    chunks: list[bytes] = field(default_factory=list)
    """As much of the response's body as has been read."""
    awaits_login: bool = False
    """An auth flow holds it, and so far the server has not had it or has turned it away."""
    is_over: bool = False
    """Nobody waits for it any more."""
    was_asked: bool = False
    """The server had a question for the user meanwhile."""
    has_begun: bool = False
    """The tool ran up to a question, in an earlier request of this call."""

    def reset(self) -> None:
        self.result = self.stdio_error = self.response = None
        self.chunks = []
        self.awaits_login = self.is_over = False

    async def note_response(self, response: httpx2.Response) -> None:
        self.response, self.chunks = response, []
        if self.method != "subscriptions/listen":  # That body never ends.
            response.stream = _CopiedBody(response.stream, self.chunks)
        if response.is_error:
            await response.aread()

    @property
    def status(self) -> int:
        return 200 if self.response is None else self.response.status_code

    @property
    def is_left_open(self) -> bool:
        return self.response is not None and leaves_open(self.status, self.response.headers)

    @property
    def is_busy(self) -> bool:
        return self.response is not None and says_busy(self.status, self.response.headers)

    @property
    def wait(self) -> float | None:
        """The seconds that a busy server asks for."""
        if self.response is None:
            return None
        if self.status in (429, 503) or "Retry-After" in self.response.headers:
            return retry_after(self.response.headers)
        return None

    def was_refused(self) -> bool:
        """Whether its status says that it did not run. Its id in the body says otherwise."""
        if self.status < 300 or self.is_left_open:
            return False
        own_id = re.compile(rf"""["']id["']\s*:\s*["']?{self.request_id}(?![\w-])""")
        return not any(map(own_id.search, self._texts()))

    def is_undelivered(self, error: MCPError) -> bool:
        if self.has_begun:
            return False
        if not self.request_id or self.awaits_login:
            return True
        if isinstance(error, ConnectionClosedError):
            return self.response is None and self.departure.withdraw()
        return self.was_refused()

    def own_reply(self) -> dict[str, Any]:
        """The reply in the HTTP body that has its id, or an empty one."""
        replies = (each for each in self._replies() if str(each.get("id")) == self.request_id)
        return next(replies, {})

    def answered_error(self) -> dict[str, Any] | None:
        """The JSON-RPC error that the server itself gave to this very request."""
        if self.response is None:
            return self.stdio_error
        reply = self.own_reply()
        if isinstance(reply.get("error"), dict) and reply.get("result") is None:
            return dict(reply["error"])
        return None

    def cause_of(self, error: BaseException) -> str:
        """Why it failed, in words that follow the server's name. They may hold secrets."""
        cause = error.__cause__
        if isinstance(cause, LoginFailed):
            return f"needs a login, which failed: {cause}"
        if self.status in (401, 403):
            return f"refused the login with HTTP {self.status}"
        if isinstance(error, ConnectionClosedError):
            if isinstance(cause, NO_CONNECTION):
                return f"cannot be reached: {str(cause) or type(cause).__name__}"
            return "closed the connection"
        errors = [self.stdio_error, *(each.get("error") for each in self._replies())]
        said = next((each for each in errors if isinstance(each, dict)), None)
        if self.status >= 300:
            status = f"{self.status} {httpx2.codes.get_reason_phrase(self.status)}".rstrip()
            return f"answered HTTP {status}" + (f": {said.get('message')}" if said else "")
        if said:
            return f"answered with error {said.get('code')}: {said.get('message')}"
        if isinstance(error, OSError):
            place = f": {error.filename}" if error.filename else ""
            return f"cannot be started: {error.strerror}{place}"
        if isinstance(error, ValidationError | MCPError):
            return "sent a reply that is not MCP"  # Its text may quote the reply, cut mid-secret.
        return f"cannot be used: {error}"

    def _replies(self) -> list[dict[str, Any]]:
        messages = map(parsed, self._texts())
        return [each for each in messages if isinstance(each, dict) and "method" not in each]

    def _texts(self) -> list[str]:
        """The body, or the data of each of its events."""
        if self.response is None:
            return []
        headers = self.response.headers
        try:
            copy = httpx2.Response(200, headers=headers, content=b"".join(self.chunks))
        except httpx2.DecodingError:
            return []
        text = copy.content.decode(errors="replace")
        if essence(headers.get("Content-Type", "")) != "text/event-stream":
            return [text]
        events = text.replace("\r\n", "\n").split("\n\n")
        return ["\n".join(re.findall(r"^data:(.*)", each, re.MULTILINE)) for each in events]


REQUEST: ContextVar[RequestState] = ContextVar("toolmint_mcp_request")
"""The SDK sends each request in the context of the task that made it."""


def require_sendable(value: object) -> None:
    """What the SDK cannot write would end the connection, and every call on it."""
    try:
        to_json(value)
    except PydanticSerializationError:
        raise NotJson("it holds broken text, or something that is not JSON") from None


class _CopiedBody(httpx2.AsyncByteStream):
    def __init__(self, stream: Any, chunks: list[bytes]) -> None:
        self._stream, self._chunks = stream, chunks
        self._iterator = aiter(stream)

    def __aiter__(self) -> AsyncIterator[bytes]:
        return self

    async def __anext__(self) -> bytes:
        chunk: bytes = await anext(self._iterator)
        self._chunks.append(chunk)
        return chunk

    async def aclose(self) -> None:
        await self._iterator.aclose()  # Or the garbage collector would, from any thread.
        await self._stream.aclose()


@dataclass(eq=False, repr=False)
class TransportState:
    """What is known of one process, or one HTTP client."""

    is_stdio: bool
    ended: asyncio.Event = field(default_factory=asyncio.Event)
    exit_status: int | None = None
    tail: deque[str] = field(default_factory=lambda: deque(maxlen=_TAIL_LINES))
    """The last lines of a process's stderr, and of the noise on its stdout."""
    waiting: WeakValueDictionary[str, RequestState] = field(default_factory=WeakValueDictionary)
    tools_changed: bool = False


class WatchedWriter(ObjectSendStream[SessionMessage]):
    """The SDK's middleware could do this too, but adds a tenth to the time of a call."""

    def __init__(self, stream: Any, transport: TransportState) -> None:
        self._stream, self._transport = stream, transport

    async def send(self, item: SessionMessage) -> None:
        if isinstance(message := item.message, types.JSONRPCRequest):
            request = REQUEST.get()
            request.reset()
            request.request_id, request.method = str(message.id), message.method
            self._transport.waiting[request.request_id] = request
            if message.method == "tools/call" and self._transport.is_stdio:
                request.departure.leave()
            if request.param_headers and message.method == "tools/call":
                _add_param_headers(item, request.param_headers)
        await self._stream.send(item)

    async def aclose(self) -> None:
        await self._stream.aclose()


def _add_param_headers(item: SessionMessage, headers: Mapping[str, str]) -> None:
    """The SDK makes its own only for a tool that it has listed. Those are newer, and stand."""
    assert isinstance(item.metadata, ClientMessageMetadata)
    present = item.metadata.headers or {}
    if not any(name.startswith(MCP_PARAM_HEADER_PREFIX) for name in present):
        item.metadata.headers = {**present, **headers}


class WatchedReader(ObjectReceiveStream[SessionMessage | Exception]):
    def __init__(self, stream: Any, transport: TransportState, seconds_to_discover: float) -> None:
        self._stream, self._transport = stream, transport
        self._discover_by = None
        if transport.is_stdio:
            self._discover_by = anyio.current_time() + seconds_to_discover

    @property
    def last_context(self) -> Context | None:
        """By this the SDK runs a question in the context of the call that it belongs to."""
        return getattr(self._stream, "last_context", None)

    async def receive(self) -> SessionMessage | Exception:
        if self._discover_by is not None:
            with anyio.CancelScope(deadline=self._discover_by):
                return await self._next()
            self._discover_by = None
            # An older server may ignore this opening request, and the SDK would wait ten seconds.
            for request_id, request in self._transport.waiting.items():
                if request.method == "server/discover":
                    error = types.ErrorData(code=types.METHOD_NOT_FOUND, message="No answer")
                    reply = types.JSONRPCError(jsonrpc="2.0", id=int(request_id), error=error)
                    return SessionMessage(reply)
        return await self._next()

    async def aclose(self) -> None:
        await self._stream.aclose()

    async def _next(self) -> SessionMessage | Exception:
        try:
            item: SessionMessage | Exception = await self._stream.receive()
        except (anyio.EndOfStream, anyio.ClosedResourceError):
            self._transport.ended.set()
            raise
        if isinstance(item, Exception):
            self._note_noise(item)
        elif isinstance(item.message, types.JSONRPCResponse | types.JSONRPCError):
            self._note_reply(item.message)
        elif item.message.method == "notifications/tools/list_changed":
            self._transport.tools_changed = True  # At once, so that no later call slips past it.
        elif item.message.method == "elicitation/create":
            for request in self._transport.waiting.values():
                request.was_asked = True
        return item

    def _note_reply(self, reply: types.JSONRPCResponse | types.JSONRPCError) -> None:
        request = self._transport.waiting.pop(str(reply.id), None)
        if request is None or request.request_id != str(reply.id):
            return
        if isinstance(reply, types.JSONRPCError):
            # Over stdio, this is the only error that the SDK makes up.
            if self._transport.is_stdio and reply.error.code != types.PARSE_ERROR:
                request.stdio_error = reply.error.model_dump(exclude_none=True)
            # The SDK sends the call again for this code, which only a 400 gives before any work.
            if reply.error.code == types.HEADER_MISMATCH and request.status != 400:
                reply.error.code = types.INTERNAL_ERROR
            return
        request.result = reply.result
        if reply.result.get("resultType") == "input_required":
            request.was_asked = request.has_begun = True
        elif request.method == "tools/call":
            # The SDK has no use for a final result, and would only spend time on judging it.
            is_error = bool(reply.result.get("isError"))
            reply.result = {"resultType": "complete", "content": [], "isError": is_error}

    def _note_noise(self, error: Exception) -> None:
        if self._transport.is_stdio and isinstance(error, ValidationError):
            line = error.errors()[0]["input"]
            if isinstance(line, str) and line.strip():
                self._transport.tail.append(f"(stdout) {line.rstrip()[:MAX_KEPT_LINE]}")


def _quotes_no_server(record: logging.LogRecord) -> bool:
    """The SDK logs each line that it cannot parse as an error, unmasked. Others keep that log."""
    if REQUEST.get(None) is None or not record.exc_info:
        return True
    return not isinstance(record.exc_info[1], ValidationError)


for _name in ("client", "mcp.client.stdio", "mcp.client.streamable_http"):
    logging.getLogger(_name).addFilter(_quotes_no_server)
