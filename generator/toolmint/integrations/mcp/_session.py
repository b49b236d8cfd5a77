"""A `Session` whose tools run on an MCP server."""

import asyncio
import os
from collections.abc import Awaitable, Callable, Collection, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, Self, TypedDict, Unpack

import httpx2
from toolmint.runtime import CallContext, NotDelivered, ToolError, ToolIndex, current_context
from toolmint.runtime._internal import delivering, index_of, note_login

from .._lifecycle import Departure, Lifecycle, ManagedSession, submit
from .._secrets import Secrets
from .._web import FunctionFailed, ValuesFor
from ._connection import Connection, ConnectionOptions
from ._delivery import Delivery
from ._elicitation import OnElicit
from ._pool import ConnectionPool
from ._results import advise_on_questions, result_of
from ._servers import HttpServer, Server, StdioServer
from ._tool_list import list_tools

if TYPE_CHECKING:
    from toolmint.integrations.langchain import BaseToolkit


class _McpOptions(TypedDict, total=False):
    timeout: float | None
    connect_timeout: float
    close_timeout: float
    max_idle: int
    idle_timeout: float
    on_elicit: OnElicit | None
    expect: "type[BaseToolkit[Any]] | None"
    accept: Collection[str]
    show_images: bool


class McpSession(ManagedSession):
    """A session that runs a toolkit's calls on an MCP server. Threads and tasks may share one.

    Make one with `McpSession.stdio` or `McpSession.http`, not with the constructor. It connects in
    `with` or `async with`, which raise `McpError` if that fails, or else at the first call. It
    connects again after the server has gone, but never resends a call that may have run.

    Both ways to make one take these options:

    - `timeout` is the seconds for each call, `connect_timeout` for each connection to start, and
      `close_timeout` for the calls that are under way when the session closes.
    - `max_idle` and `idle_timeout` say how many unused connections are kept, and for how many
      seconds. Calls share a connection only if they have the same principal and headers.
    - `on_elicit` is a `def` or `async def` that answers the server's questions. It returns the
      form's values or `True` to accept, and `None` or `False` to decline.
    - `expect` is a generated `Toolkit` class to compare the server's tools with, on connecting and
      after the server announces a change. A breaking change raises `ToolsChanged`, which in a call
      is the cause of a `NotDelivered`. To lose a `readOnlyHint` or `idempotentHint` is one.
    - `accept` lists the breaking changes to allow, as `TOOL`, `TOOL:CODE` or `TOOL:CODE:POINTER`.
    - `show_images` lets the model see the images in a result.
    """

    def __init__(
        self,
        _server: Server,
        /,
        *,
        timeout: float | None = 60,
        connect_timeout: float = 30,
        close_timeout: float = 10,
        max_idle: int = 32,
        idle_timeout: float = 300,
        on_elicit: OnElicit | None = None,
        expect: "type[BaseToolkit[Any]] | None" = None,
        accept: Collection[str] = (),
        show_images: bool = False,
    ) -> None:
        if not (connect_timeout > 0 and (timeout is None or timeout > 0)):
            raise ValueError("timeout and connect_timeout must be above zero.")
        if not close_timeout >= 0:
            raise ValueError("close_timeout must be zero or more.")
        if not (max_idle >= 0 and idle_timeout >= 0):
            raise ValueError("max_idle and idle_timeout must be zero or more.")
        index = index_of(expect)
        if expect is not None and index is None:
            raise TypeError("expect must be a generated Toolkit class.")
        accepted = [accept] if isinstance(accept, str) else list(accept)
        self._timeout, self._show_images = timeout, show_images
        self._on_elicit = on_elicit
        self._source, self._has_login = _server.source(), _server.has_login
        self._server_for: Callable[[CallContext], Awaitable[HttpServer]] | None = None
        self._options = ConnectionOptions(
            server=_server,
            secrets=Secrets(_server.named_values()),
            connect_timeout=connect_timeout,
            prepare=partial(_check_tools, index, accepted) if index else None,
            follows_tools=expect is not None,
        )
        new_pool = partial(
            ConnectionPool,
            options=self._options,
            timeout=timeout,
            on_elicit=on_elicit,
            max_idle=max_idle,
            idle_timeout=idle_timeout,
        )
        self._lifecycle: Lifecycle[ConnectionPool] = Lifecycle(
            new_pool, close_timeout, self._connect
        )

    @classmethod
    def stdio(
        cls,
        command: str | os.PathLike[str],
        args: Sequence[str | os.PathLike[str]] = (),
        *,
        env: Mapping[str, str] | None = None,
        cwd: str | os.PathLike[str] | None = None,
        **options: Unpack[_McpOptions],
    ) -> Self:
        """Make a session that runs the server as a child process, one for each principal.

        The process gets `env`, and little else of this one's environment. It starts in `cwd`.
        `options` are those listed for `McpSession`.
        """
        if isinstance(args, str):
            raise TypeError("args is a list of arguments, not one string.")
        server = StdioServer(os.fspath(command), [*map(str, args)], dict(env or {}), cwd)
        return cls(server, **options)

    @classmethod
    def http(
        cls,
        url: str,
        *,
        headers: Mapping[str, str] | ValuesFor | None = None,
        auth: httpx2.Auth | None = None,
        **options: Unpack[_McpOptions],
    ) -> Self:
        """Make a session that reaches the server at `url` over streamable HTTP.

        `headers` may be a `def` or `async def` of the `CallContext`. It is then asked on every
        call, and the session connects at a call and not in `with`. `auth` is one login for all
        principals. `options` are those listed for `McpSession`.
        """
        if not callable(headers):
            return cls(HttpServer(url, dict(headers or {}), auth), **options)
        session = cls(server := HttpServer(url, {}, auth), **options)
        seconds = session._options.connect_timeout
        session._server_for = partial(server.for_call, headers, seconds=seconds)
        return session

    async def execute(
        self, name: str, arguments: dict[str, Any], context: CallContext | None, /
    ) -> Any:
        """Send one call to the server. A toolkit calls this for you.

        It returns text as a `str`, structured content as JSON, and anything more as a `RichResult`.
        Raises `ToolError` if the server reports an error, `NotDelivered` if the call never reached
        it, and `ToolTimeout` if the time runs out. A lost connection raises `OutcomeUnknown`, or
        `ToolFailed` if the tool is read-only.
        """
        context = context or current_context() or CallContext()
        with delivering(context, self, (departure := Departure()).withdraw):
            try:
                server = await self._server_for(context) if self._server_for else None
            except FunctionFailed as error:
                raise NotDelivered(f"{name} did not run: {error}") from None
            note_login(context, self, fixed=self._has_login, per_call=server is not None)
            delivery = Delivery(
                name=name,
                arguments=arguments,
                context=context,
                server=server,
                timeout=self._timeout,
                caller=asyncio.get_running_loop(),
                departure=departure,
            )
            try:
                reply, secrets = await asyncio.wrap_future(submit(delivery.run(self._lifecycle)))
                return result_of(name, reply, secrets, context, show_images=self._show_images)
            except ToolError as error:
                if self._on_elicit is None and delivery.state.was_asked:
                    advise_on_questions(error)
                raise

    @property
    def instructions(self) -> str | None:
        """What the server says about using its tools, or `None` until it is connected.

        No model is sent it unless you add it to a prompt. Inside a call, it is what the server told
        that call's principal.
        """
        pool, context = self._lifecycle.latest, current_context()
        return pool.instructions(context.principal if context else None) if pool else None

    def __repr__(self) -> str:
        return f"<McpSession {self._options.server.label}>"

    async def _connect(self, pool: ConnectionPool) -> None:
        if self._server_for is None:  # Otherwise only a call has the headers.
            with pool.entry(None, None) as entry:
                await pool.connection(entry)


async def _check_tools(index: ToolIndex, accepted: Collection[str], connection: Connection) -> None:
    from ._check import check_tools

    listed = await list_tools(connection)
    label = connection.options.server.label
    await asyncio.to_thread(check_tools, index, listed.tools, label, accepted)
