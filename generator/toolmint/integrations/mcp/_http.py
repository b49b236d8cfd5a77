"""A server that is reached over streamable HTTP."""

import json
import re
from collections.abc import AsyncGenerator, AsyncIterator, Iterable, Mapping
from contextlib import aclosing, asynccontextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self, TypeAlias
from urllib.parse import urlsplit

import httpx2
from mcp.client.streamable_http import MCP_SESSION_ID, streamable_http_client
from toolmint._json import digest, parsed
from toolmint.runtime import CallContext
from toolmint.runtime._internal import fresh_id

from .._secrets import Secrets, named_steps
from .._web import (
    ONLY_TO_CONNECT,
    FunctionFailed,
    ValuesFor,
    ask_headers,
    check_login,
    check_url,
    leaves_open,
    origin_of,
    retry_after,
    says_busy,
)
from ._errors import McpError
from ._failures import LoginFailed, wants_login
from ._http_bodies import MendingClient
from ._messages import Reply, reply_in
from ._transport import EXCHANGE, Exchange, TransportState

_Flow: TypeAlias = AsyncGenerator[httpx2.Request, httpx2.Response]


@dataclass(frozen=True, repr=False)
class HttpServer:
    url: str
    headers: Mapping[str, str]
    auth: httpx2.Auth | None = None

    def __post_init__(self) -> None:
        check_url(self.url)
        check_login(self.headers, self.auth)

    async def for_call(self, function: ValuesFor, context: CallContext, seconds: float) -> Self:
        """The same server with the headers of one call."""
        check = partial(check_login, auth=self.auth)
        try:
            return replace(self, headers=await ask_headers(function, context, seconds, check))
        except FunctionFailed as error:
            raise McpError(str(error)) from None

    @property
    def label(self) -> str:
        return origin_of(self.url)

    @property
    def has_login(self) -> bool:
        return bool(self.headers or self.auth or urlsplit(self.url).query)

    def source(self) -> str:
        return digest(self.url, dict(self.headers), self.auth and fresh_id())

    def named_values(self) -> Iterable[tuple[str, str]]:
        yield from self.headers.items()
        yield "", self.url
        yield from named_steps(urlsplit(self.url).path)

    @asynccontextmanager
    async def transport(self, state: TransportState) -> AsyncIterator[Any]:
        client = MendingClient(
            state,
            headers={name: value.strip() for name, value in self.headers.items()},
            timeout=ONLY_TO_CONNECT,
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
    status, headers = response.status_code, response.headers
    exchange.http_status = status
    exchange.is_left_open = leaves_open(status, headers)
    exchange.is_busy = says_busy(status, headers)
    exchange.had_session = MCP_SESSION_ID in response.request.headers
    exchange.wait = (
        retry_after(headers) if status in (429, 503) or "Retry-After" in headers else None
    )
    if response.is_error:
        exchange.http_error_body = (await response.aread()).decode(errors="replace")
        exchange.reply = _reply_to(exchange)


def _reply_to(exchange: Exchange) -> Reply | None:
    """Under an error's status, the body may be one message, a batch, or a stream of events."""
    text = re.sub(r"^data:", "", exchange.http_error_body, flags=re.MULTILINE)
    reply = reply_in(text, exchange.request_id)
    return reply and reply.fitted()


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
                is_ours = outgoing is request or _is_copy(await outgoing.aread(), body)
                if is_ours:
                    if is_call and (exchange.is_over or not exchange.awaits_login):
                        if was_ours:
                            return  # The server's answer stands.
                        raise LoginFailed("it was too late to send the call")
                    added = sorted(set(outgoing.headers.items()) - plain)
                    self._secrets.learn(added, is_login=True)
                    self._secrets.learn([("", str(outgoing.url))] if outgoing.url != url else [])
                    exchange.reset()
                response, was_ours = (yield outgoing), is_ours
                if is_ours:
                    await _note(response, exchange)
                    exchange.awaits_login = wants_login(exchange)


def _is_copy(body: bytes, original: bytes) -> bool:
    """A flow that signs a message may write it anew, or add to it."""
    if body == original:
        return body != b""
    copy, message = parsed(body), parsed(original)
    if not (isinstance(copy, dict) and isinstance(message, dict) and "method" in message):
        return False
    return all(copy.get(key) == message.get(key) for key in ("id", "method"))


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
