"""A server that is reached over streamable HTTP."""

import asyncio
import inspect
import json
import re
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable, Iterable, Mapping
from contextlib import aclosing, asynccontextmanager
from dataclasses import dataclass, replace
from typing import Any, Self, TypeAlias
from urllib.parse import urlsplit

import httpx2
from mcp.client.streamable_http import MCP_SESSION_ID, streamable_http_client
from toolmint.runtime import CallContext
from toolmint.runtime._internal import in_thread, is_async

from ._errors import McpError
from ._failures import LoginFailed, wants_login
from ._secrets import Secrets
from ._transport import EXCHANGE, Exchange, TransportState

HeadersFor: TypeAlias = Callable[[CallContext], Mapping[str, str] | Awaitable[Mapping[str, str]]]
_Flow: TypeAlias = AsyncGenerator[httpx2.Request, httpx2.Response]

_SECONDS_TO_CONNECT = 10
_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)


@dataclass(frozen=True, repr=False)
class HttpServer:
    url: str
    headers: Mapping[str, str]
    auth: httpx2.Auth | None = None

    def __post_init__(self) -> None:
        try:
            parts = urlsplit(self.url)
            is_usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
        except ValueError:
            is_usable = False
        if not is_usable:
            raise ValueError("the URL must look like https://HOST/PATH or http://HOST:PORT/PATH")
        for name, value in self.headers.items():
            if not (value.isascii() and value.strip().isprintable()):
                raise ValueError(f"the header {name} holds a line break or is not ASCII")
        if self.auth is not None and not isinstance(self.auth, httpx2.Auth):
            raise TypeError("auth must be an httpx2.Auth.")
        if self.auth is not None and "authorization" in map(str.lower, self.headers):
            raise ValueError("an Authorization header cannot go with a login, which replaces it")

    async def for_call(self, function: HeadersFor, context: CallContext, seconds: float) -> Self:
        """The same server with the headers of one call."""
        try:
            async with asyncio.timeout(seconds):
                if is_async(function):
                    headers: Any = function(context)
                else:
                    headers = await asyncio.wrap_future(in_thread(function, context))
                headers = await headers if inspect.isawaitable(headers) else headers
        except Exception as error:
            fault = f"failed with {type(error).__name__}"
        else:
            fault = "must return a mapping of header names to ASCII text"
            if isinstance(headers, Mapping) and all(map(_is_header, headers.items())):
                try:
                    return replace(self, headers=dict(headers))
                except ValueError as error:
                    fault = f"is at fault: {error}"
        # Raised out here, so that it has no link to an error that may quote a token.
        raise McpError(f"the headers function {fault}")

    @property
    def label(self) -> str:
        parts = urlsplit(self.url)
        return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}"

    def named_values(self) -> Iterable[tuple[str, str]]:
        yield from self.headers.items()
        yield "", self.url
        yield from (("", step) for step in urlsplit(self.url).path.split("/"))

    @asynccontextmanager
    async def transport(self, state: TransportState) -> AsyncIterator[Any]:
        client = httpx2.AsyncClient(
            headers={name: value.strip() for name, value in self.headers.items()},
            timeout=httpx2.Timeout(None, connect=_SECONDS_TO_CONNECT),  # Calls have their own.
            limits=httpx2.Limits(max_connections=None),
            auth=_WatchedAuth(self.auth, state.secrets) if self.auth else None,
            event_hooks={"response": [] if self.auth else [_note_response]},
        )
        streams = streamable_http_client(
            self.url,
            http_client=client,
            max_sse_event_size=None,  # By default, a result of over 1 MB is lost.
            keep_open_on_network_error=True,
        )
        async with client, streams as pair:
            yield pair


async def _note_response(response: httpx2.Response) -> None:
    """The SDK sends each request in the context of its caller, and then drops the status."""
    exchange = EXCHANGE.get(None)
    if exchange is None or response.request.method != "POST":
        return
    # Unless it follows a redirect, a later POST is our answer to a question, and not the call.
    if exchange.http_status is None or httpx2.codes.is_redirect(exchange.http_status):
        await _note(response, exchange)


async def _note(response: httpx2.Response, exchange: Exchange) -> None:
    exchange.http_status = response.status_code
    exchange.had_session = MCP_SESSION_ID in response.request.headers
    exchange.http_error_body = await response.aread() if response.is_error else b""


def _is_header(item: tuple[object, object]) -> bool:
    name, value = item
    return isinstance(name, str) and isinstance(value, str) and bool(_HEADER_NAME.fullmatch(name))


class _WatchedAuth(httpx2.Auth):
    """Runs an auth flow, which may make requests of its own and send ours several times."""

    def __init__(self, auth: httpx2.Auth, secrets: Secrets) -> None:
        self._auth, self._secrets = auth, secrets

    async def async_auth_flow(self, request: httpx2.Request) -> _Flow:
        url, body, plain = request.url, await request.aread(), set(request.headers.items())
        exchange, is_call = _exchange_of(body)
        exchange.awaits_login = True
        response, was_ours = None, False
        async with aclosing(self._auth.async_auth_flow(request)) as flow:
            while (outgoing := await _next_request(flow, response)) is not None:
                is_ours = outgoing is request or await outgoing.aread() == body != b""
                if is_ours:
                    if is_call and (exchange.is_over or not exchange.awaits_login):
                        if was_ours:
                            return  # The server's answer stands.
                        raise LoginFailed("it was too late to send the call")
                    added = sorted(set(outgoing.headers.items()) - plain)
                    self._secrets.learn(("credential", value) for _, value in added)
                    self._secrets.learn([("", str(outgoing.url))] if outgoing.url != url else [])
                    exchange.reset()
                response, was_ours = (yield outgoing), is_ours
                if is_ours:
                    await _note(response, exchange)
                    exchange.awaits_login = wants_login(exchange)


def _exchange_of(body: bytes) -> tuple[Exchange, bool]:
    """And whether it is a tool call. Notices and answers get a spare, not that of their call."""
    message, exchange = json.loads(body or "{}"), EXCHANGE.get(None)
    if exchange is None or "method" not in message or "id" not in message:
        return Exchange(), False
    if str(message["id"]) != exchange.request_id:
        return Exchange(is_over=True), message["method"] == "tools/call"
    return exchange, message["method"] == "tools/call"


async def _next_request(flow: _Flow, response: httpx2.Response | None) -> httpx2.Request | None:
    try:
        return await (anext(flow) if response is None else flow.asend(response))
    except StopAsyncIteration:
        return None
    except Exception as error:
        from mcp.client.oauth import OAuthError

        # The SDK keeps tokens out of its own messages. Any other error may quote one.
        reason = str(error) if isinstance(error, OAuthError) else type(error).__name__
    raise LoginFailed(reason)
