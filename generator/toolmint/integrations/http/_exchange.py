"""Send one call, through its login and its redirects, and know whether it may have run."""

import asyncio
import ssl
from collections.abc import AsyncIterator
from contextlib import aclosing, asynccontextmanager
from http.cookiejar import CookieJar, DefaultCookiePolicy

import httpx2
from toolmint.runtime import (
    CallError,
    NotDelivered,
    OutcomeUnknown,
    ToolFailed,
    ToolSpec,
    ToolTimeout,
)
from toolmint.runtime._internal import telling_model

from .._lifecycle import Departure, Lifecycle, LoginFailed, SessionClosed, next_request
from .._web import NO_CONNECTION, ONLY_TO_CONNECT, leaves_open, origin_of
from ._options import MASK, Additions, HttpOptions, Mask
from ._replies import HttpReply, read
from ._request import PreparedRequest, with_query, without_query
from ._values import Unsendable

_MAX_AT_ONCE = 100
# Many servers hang up after five idle seconds. A write that crosses that would be in doubt.
_SECONDS_IDLE = 4
_MAX_REDIRECTS = 5
_MAX_LOGIN_STEPS = 20
_WANTS_LOGIN = (401, 403, 407)
_NO_AUTH = httpx2.Auth()  # Or the client would take a login from a redirect's URL.


class BoundedClient:
    """A session's connections in one process."""

    def __init__(self, ssl_context: ssl.SSLContext | None) -> None:
        self._client = httpx2.AsyncClient(
            verify=ssl_context or True,
            timeout=ONLY_TO_CONNECT,
            limits=httpx2.Limits(
                max_connections=None,
                max_keepalive_connections=_MAX_AT_ONCE,
                keepalive_expiry=_SECONDS_IDLE,
            ),
            cookies=CookieJar(DefaultCookiePolicy(allowed_domains=[])),
        )
        # The client's own queue takes time in proportion to its length, at every step.
        self._slots = asyncio.Semaphore(_MAX_AT_ONCE)

    @asynccontextmanager
    async def slot(self) -> AsyncIterator[httpx2.AsyncClient]:
        async with self._slots:
            if self._client.is_closed:
                raise SessionClosed
            yield self._client

    async def close(self) -> None:
        await self._client.aclose()


class Exchange:
    def __init__(
        self,
        spec: ToolSpec,
        options: HttpOptions,
        additions: Additions,
        prepared: PreparedRequest,
        mask: Mask,
        departure: Departure,
    ) -> None:
        self._spec, self._options, self._query = spec, options, additions.query
        self._prepared, self._mask = prepared, mask
        self._latest_url = prepared.url
        self._login_query: dict[str, str] = {}
        self._departure, self._is_logging_in = departure, False

    async def run(self, lifecycle: Lifecycle[BoundedClient]) -> HttpReply:
        MASK.set(self._mask)
        deadline = None
        try:
            async with (
                lifecycle.begin_call().slot() as client,
                asyncio.timeout(self._options.timeout) as deadline,
            ):
                return await self._followed(client)
        except Unsendable:
            raise
        except Exception as error:
            failure = self._failure(error, is_late=bool(deadline and deadline.expired()))
        raise failure  # Out here it has no link to the client's error, which holds the request.

    def _failure(self, error: Exception, *, is_late: bool) -> CallError:
        name, server = self._spec.name, self._mask.hide(origin_of(str(self._latest_url)))
        kind = type(error).__name__  # Its text may quote a header or the reply.
        if self._departure.has_left and not isinstance(error, httpx2.LocalProtocolError):
            if is_late:
                waited = f"{name} timed out after {self._options.timeout:g} s."
                return ToolTimeout(f"{waited} It may still have had its effect.")
            cause = f"no whole reply came from {server} ({kind})."
            if self._spec.read_only:
                return telling_model(ToolFailed(f"{name} failed: {cause}"), f"{name} got no reply.")
            return OutcomeUnknown(f"{name} may have run: {cause}")
        if isinstance(error, SessionClosed):
            cause = str(error)
        elif isinstance(error, LoginFailed):
            cause = f"the login {error}"
        elif is_late:
            cause = f"it took too long to {'log in' if self._is_logging_in else 'connect'}"
        elif isinstance(error, NO_CONNECTION):
            cause = f"{server} cannot be reached: {self._mask.hide(str(error)) or kind}"
        else:
            cause = f"the client failed with {kind}"
        return NotDelivered(f"{name} did not run: {cause}.")

    async def _followed(self, client: httpx2.AsyncClient) -> HttpReply:
        prepared, is_same_origin = self._prepared, True
        reply = await self._logged_in(client, prepared.request(), is_first=True)
        if not self._spec.read_only or prepared.method not in ("GET", "HEAD") or prepared.content:
            return reply
        for _ in range(_MAX_REDIRECTS):
            url = reply.location
            if url is None or (reply.url.scheme, url.scheme) == ("https", "http"):
                break
            # Another server must not be able to send the credentials to a path of its choice.
            is_same_origin = is_same_origin and _origin(url) == _origin(prepared.url)
            if is_same_origin:
                url = with_query(without_query(url, self._login_query), self._query)
                request = httpx2.Request(prepared.method, url, headers=prepared.headers)
                reply = await self._logged_in(client, request, is_first=False)
            else:
                url = without_query(url, {**self._query, **self._login_query})
                request = httpx2.Request(prepared.method, url, headers=prepared.plain_headers)
                reply = await self._call(client, request)
        return reply

    async def _logged_in(
        self, client: httpx2.AsyncClient, request: httpx2.Request, *, is_first: bool
    ) -> HttpReply:
        """An auth flow may make requests of its own, and send ours several times."""
        if self._options.auth is None:
            return await self._call(client, request)
        plain = httpx2.Request(
            request.method, request.url, headers=request.headers, content=request.content
        )
        answer = response = None
        async with aclosing(self._options.auth.async_auth_flow(request)) as flow:
            for _ in range(_MAX_LOGIN_STEPS):
                is_final = answer is not None and answer.status not in _WANTS_LOGIN
                self._is_logging_in = True
                try:
                    outgoing = await next_request(flow, response, _describe)
                except LoginFailed:
                    if not is_final:
                        raise
                    break
                if outgoing is None or (is_final and not self._spec.read_only):
                    break
                if outgoing is request or await _is_copy(outgoing, plain):
                    self._learn(plain, outgoing)
                    if is_first:
                        self._prepared.require_intact(outgoing)
                    reply = answer = await self._call(client, outgoing)
                else:
                    reply = await self._send(client, outgoing)
                response = reply.as_response(outgoing)
        if answer is None:
            # What it sent last may have been the call, changed past recognition.
            self._departure.has_left = response is not None and (
                not response.is_error or leaves_open(response.status_code, response.headers)
            )
            raise LoginFailed("did not send the call")
        return answer

    def _learn(self, plain: httpx2.Request, sent: httpx2.Request) -> None:
        before = {*plain.headers.multi_items(), *plain.url.params.multi_items()}
        headers, query = sent.headers.multi_items(), sent.url.params.multi_items()
        self._mask.add(pair for pair in (*headers, *query) if pair not in before)
        self._login_query |= {name: value for name, value in query if (name, value) not in before}

    async def _call(self, client: httpx2.AsyncClient, request: httpx2.Request) -> HttpReply:
        self._is_logging_in = False
        self._departure.leave()
        request.extensions = {**request.extensions, "trace": self._departure.trace}
        reply = await self._send(client, request)
        self._departure.has_left = reply.status not in _WANTS_LOGIN
        return reply

    async def _send(self, client: httpx2.AsyncClient, request: httpx2.Request) -> HttpReply:
        self._latest_url = request.url
        response = await client.send(request, stream=True, auth=_NO_AUTH)
        return await read(response, self._options.max_reply_bytes)


def _origin(url: httpx2.URL) -> tuple[str, bytes, int | None]:
    return url.scheme, url.raw_host, url.port


async def _is_copy(request: httpx2.Request, plain: httpx2.Request) -> bool:
    if request.method != plain.method:
        return False
    if request.url.path == plain.url.path:
        return True
    return plain.content != b"" and await request.aread() == plain.content


def _describe(error: Exception) -> str:
    return f"failed with {type(error).__name__}"
