"""A server that is reached over streamable HTTP."""

from collections.abc import AsyncIterator, Iterable, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlsplit

import httpx2
from mcp.client.streamable_http import MCP_SESSION_ID, streamable_http_client

from ._transport import EXCHANGE, TransportState

_SECONDS_TO_CONNECT = 10


@dataclass(frozen=True, repr=False)
class HttpServer:
    url: str
    headers: Mapping[str, str]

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
            event_hooks={"response": [_note_response]},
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
        exchange.http_status = response.status_code
        exchange.had_session = MCP_SESSION_ID in response.request.headers
        exchange.http_error_body = await response.aread() if response.is_error else b""
