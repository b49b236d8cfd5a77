"""The two kinds of server, each on the SDK's transport: a child process, or streamable HTTP."""

import os
import sys
import threading
from collections.abc import AsyncIterator, Iterable, Mapping, Sequence
from contextlib import AsyncExitStack, aclosing, asynccontextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self, TypeAlias
from urllib.parse import urlsplit

import anyio
import httpx2
from anyio.abc import Process
from mcp.client.stdio import StdioServerParameters, stdio_client
from mcp.client.streamable_http import streamable_http_client
from mcp.os.posix.utilities import terminate_posix_process_tree
from toolmint._json import digest, parsed
from toolmint.runtime import CallContext
from toolmint.runtime._internal import fresh_id

from .._lifecycle import AuthFlow, LoginFailed, next_request
from .._secrets import Secrets, named_arguments, named_steps
from .._web import ONLY_TO_CONNECT, ValuesFor, ask_headers, check_login, check_url, origin_of
from ._requests import MAX_KEPT_LINE, REQUEST, RequestState, TransportState

_SECONDS_TO_DRAIN = 0.3


@dataclass(frozen=True, repr=False)
class StdioServer:
    command: str
    args: Sequence[str]
    env: Mapping[str, str]
    cwd: str | os.PathLike[str] | None

    @property
    def label(self) -> str:
        """Its name, without what may hold a secret."""
        return os.path.basename(self.command.split()[0]) if self.command.strip() else '""'

    @property
    def has_login(self) -> bool:
        """Whether it is given anything that could say who is calling."""
        return bool(self.env or self.args)

    def source(self) -> str:
        """The same for two sessions only if a result of one would do for the other."""
        return digest(self.command, [*self.args], dict(self.env), os.path.abspath(self.cwd or "."))

    def named_values(self) -> Iterable[tuple[str, str]]:
        """Everything that it is given, among which are its secrets."""
        yield from self.env.items()
        # People put a whole command line where only the program belongs.
        words = self.command.split()
        yield from named_arguments([*words, *self.args] if words[1:] else self.args)

    @asynccontextmanager
    async def transport(self, state: TransportState, secrets: Secrets) -> AsyncIterator[Any]:
        cwd = None if self.cwd is None else os.fspath(self.cwd)
        parameters = StdioServerParameters(
            command=self.command, args=[*self.args], env=dict(self.env), cwd=cwd
        )
        read_end, write_end = os.pipe()
        reader = threading.Thread(
            target=_read_stderr, args=(read_end, state), name="toolmint-stderr", daemon=True
        )
        reader.start()
        process = None
        try:
            async with AsyncExitStack() as stack:
                with open(write_end, "w") as stderr:
                    transport = stdio_client(parameters, errlog=stderr)
                    streams = await stack.enter_async_context(transport)
                tasks = await stack.enter_async_context(anyio.create_task_group())
                stack.callback(tasks.cancel_scope.cancel)
                if process := _process_of(transport):
                    tasks.start_soon(_end_children_on_exit, process)
                yield streams
        finally:
            with anyio.CancelScope(shield=True):
                if process is not None:
                    state.exit_status = process.returncode
                    await _end_children(process)
                with anyio.move_on_after(_SECONDS_TO_DRAIN):
                    while reader.is_alive():
                        await anyio.sleep(0.005)


def _process_of(transport: Any) -> Process | None:
    """The SDK hides the process, and leaves the children of one that exits by itself running.

    It does not promise this variable. Without it, calls still work, and the tests of cleanup fail.
    """
    process: Process | None = transport.gen.ag_frame.f_locals.get("process")
    return process


async def _end_children_on_exit(process: Process) -> None:
    """A child may hold the pipes open, and so hide the server's death."""
    while process.returncode is None:  # `wait` would wait for the pipes as well.
        await anyio.sleep(0.1)
    await _end_children(process)


async def _end_children(process: Process) -> None:
    if sys.platform != "win32":  # There the SDK ends them.
        await terminate_posix_process_tree(process)


def _read_stderr(descriptor: int, state: TransportState) -> None:
    """A progress bar never ends its line, so only the start of each line is kept."""
    is_start = True
    with open(descriptor, "rb") as pipe:
        while piece := pipe.readline(MAX_KEPT_LINE):
            if is_start and piece.strip():
                state.tail.append(piece.decode(errors="replace").rstrip())
            is_start = piece.endswith(b"\n")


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
        return replace(self, headers=await ask_headers(function, context, seconds, check))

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
    async def transport(self, state: TransportState, secrets: Secrets) -> AsyncIterator[Any]:
        client = httpx2.AsyncClient(
            headers={name: value.strip() for name, value in self.headers.items()},
            timeout=ONLY_TO_CONNECT,
            limits=httpx2.Limits(max_connections=None),
            auth=_WatchedAuth(self.auth, secrets) if self.auth else None,
            event_hooks={
                "request": [_trace_call],
                "response": [] if self.auth else [_note_response],
            },
        )
        streams = streamable_http_client(
            self.url,
            http_client=client,
            max_sse_event_size=None,  # By default, a result of over 1 MB is lost.
            keep_open_on_network_error=True,
        )
        async with client, streams as pair:
            yield pair


Server: TypeAlias = StdioServer | HttpServer


async def _trace_call(request: httpx2.Request) -> None:
    state = REQUEST.get(None)
    if state and state.method == "tools/call" and not state.has_begun and await _is_own(request):
        state.departure.leave()
        request.extensions = {**request.extensions, "trace": state.departure.trace}


async def _note_response(response: httpx2.Response) -> None:
    if await _is_own(response.request):
        await REQUEST.get().note_response(response)


async def _is_own(request: httpx2.Request) -> bool:
    """A call's context also sends notices, a login's requests, and answers to questions."""
    state = REQUEST.get(None)
    if state is None or request.method != "POST":
        return False
    message = parsed(await request.aread())
    is_request = isinstance(message, dict) and "method" in message
    return is_request and str(message.get("id")) == state.request_id


class _WatchedAuth(httpx2.Auth):
    """Runs an auth flow, which may make requests of its own and send ours several times."""

    def __init__(self, auth: httpx2.Auth, secrets: Secrets) -> None:
        self._auth, self._secrets = auth, secrets

    async def async_auth_flow(self, request: httpx2.Request) -> AuthFlow:
        url, body, plain = request.url, await request.aread(), set(request.headers.items())
        state, is_call = _state_of(body)
        state.awaits_login = True
        response, was_ours = None, False
        async with aclosing(self._auth.async_auth_flow(request)) as flow:
            while (outgoing := await next_request(flow, response, _describe)) is not None:
                is_ours = outgoing is request or _is_copy(await outgoing.aread(), body)
                if is_ours:
                    if is_call and (state.is_over or not state.awaits_login):
                        if was_ours:
                            return  # The server's answer stands.
                        raise LoginFailed("it was too late to send the call")
                    added = sorted(set(outgoing.headers.items()) - plain)
                    self._secrets.learn(added, is_login=True)
                    if outgoing.url != url:
                        self._secrets.learn([("", str(outgoing.url))])
                    state.reset()
                response, was_ours = (yield outgoing), is_ours
                if is_ours:
                    await state.note_response(response)
                    state.awaits_login = state.status in (401, 403) and state.was_refused()


def _is_copy(body: bytes, original: bytes) -> bool:
    """A flow that signs a message may write it anew, or add to it."""
    if body == original:
        return body != b""
    copy, message = parsed(body), parsed(original)
    if not (isinstance(copy, dict) and isinstance(message, dict) and "method" in message):
        return False
    return all(copy.get(key) == message.get(key) for key in ("id", "method"))


def _state_of(body: bytes) -> tuple[RequestState, bool]:
    """And whether it is a tool call. Notices and answers get a spare, not that of their call."""
    message, state = parsed(body or b"{}"), REQUEST.get(None)
    if state is None or "method" not in message or "id" not in message:
        return RequestState(), False
    if str(message["id"]) != state.request_id:
        state = RequestState(is_over=True)
    return state, message["method"] == "tools/call"


def _describe(error: Exception) -> str:
    """The SDK keeps tokens out of its own messages. Any other error may quote one."""
    from mcp.client.oauth import OAuthError  # Few need it.

    return str(error) if isinstance(error, OAuthError) else type(error).__name__
