"""How the HTTP and MCP sessions open, log in and close.

Their connections live on one background loop, so any thread or loop may use a session.
"""

import asyncio
import os
from collections.abc import AsyncGenerator, Awaitable, Callable
from dataclasses import dataclass, field
from typing import Any, Generic, Protocol, Self, TypeAlias, TypeVar

import httpx2
from toolmint.runtime._internal import BackgroundLoop

# Not the runtime's loop: a handler may block that one while it waits for a call made here.
submit = BackgroundLoop("toolmint-sessions").submit

AuthFlow: TypeAlias = AsyncGenerator[httpx2.Request, httpx2.Response]


class SessionClosed(Exception):
    def __init__(self) -> None:
        super().__init__("the session is closed")


class LoginFailed(httpx2.RequestError):
    """For an error of this base, the MCP SDK fails one request and not the whole connection."""


class Departure:
    """Whether a call has left. The background loop sends it, while its caller may withdraw it.

    Each side sets its own flag before it reads the other's, so they cannot both succeed.
    """

    has_left = False
    _is_withdrawn = False

    def leave(self) -> None:
        self.has_left = True
        if self._is_withdrawn:
            raise httpx2.RequestError("The call was withdrawn.")

    def withdraw(self) -> bool:
        self._is_withdrawn = True
        return not self.has_left

    async def trace(self, event: str, details: dict[str, Any]) -> None:
        """For httpx2. A request that waits for a connection, or a proxy's tunnel, has not left."""
        if event.endswith(".connect_tcp.started"):
            self.has_left = False
        is_sending = event.endswith(".send_request_headers.started")
        if is_sending and details["request"].method != b"CONNECT":
            self.leave()


class _Closable(Protocol):
    async def close(self) -> None: ...


C = TypeVar("C", bound=_Closable)


@dataclass
class _OpenSession(Generic[C]):
    connections: C
    calls: set[asyncio.Task[Any]] = field(default_factory=set)
    closing: asyncio.Task[None] | None = None


class Lifecycle(Generic[C]):
    """Owns a session's connections. It runs on the background loop, and so needs no locks."""

    def __init__(
        self,
        create: Callable[[], C],
        close_timeout: float,
        on_enter: Callable[[C], Awaitable[None]] | None = None,
    ) -> None:
        self._create, self._close_timeout, self._on_enter = create, close_timeout, on_enter
        # By process id, since a forked process cannot use its parent's connections.
        self._states: dict[int, _OpenSession[C]] = {}
        self._entries = 0
        self._is_closed = False

    @property
    def latest(self) -> C | None:
        """This process's connections, open or closed. Any thread may ask."""
        state = self._states.get(os.getpid())
        return state.connections if state else None

    def begin_call(self) -> C:
        """The connections for the current task, which closing will wait for."""
        if self._is_closed:
            raise SessionClosed
        state, task = self._open(), asyncio.current_task()
        assert task is not None
        state.calls.add(task)
        task.add_done_callback(state.calls.discard)
        return state.connections

    async def enter(self) -> None:
        self._entries += 1
        self._is_closed = False
        if self._on_enter is not None:
            await self._on_enter(self._open().connections)

    async def leave(self) -> None:
        self._entries -= 1
        if not self._entries:
            await self.close()

    async def close(self) -> None:
        self._is_closed = True
        if state := self._states.get(os.getpid()):
            if state.closing is None:
                state.closing = asyncio.create_task(self._drain(state))
            await asyncio.shield(state.closing)

    def abandon(self) -> None:
        """For a session that was never closed. Any thread may call it."""
        state = self._states.get(os.getpid())
        if state and state.closing is None:
            submit(self.close())

    def _open(self) -> _OpenSession[C]:
        state = self._states.get(os.getpid())
        if state is None or state.closing is not None:
            state = self._states[os.getpid()] = _OpenSession(self._create())
        return state

    async def _drain(self, state: _OpenSession[C]) -> None:
        if state.calls:
            await asyncio.wait(state.calls, timeout=self._close_timeout)
        await state.connections.close()


class ManagedSession:
    """`with` and `async with`, which may nest. To leave the outermost closes the session."""

    _lifecycle: Lifecycle[Any]

    def close(self) -> None:
        """Wait a while for the calls under way, then end the connections and any processes.

        After that, only `with` or `async with` opens the session again.
        """
        submit(self._lifecycle.close()).result()

    async def aclose(self) -> None:
        """Do the same as `close`, from async code."""
        await asyncio.shield(asyncio.wrap_future(submit(self._lifecycle.close())))

    def __enter__(self) -> Self:
        try:
            submit(self._lifecycle.enter()).result()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *raised: object) -> None:
        submit(self._lifecycle.leave()).result()

    async def __aenter__(self) -> Self:
        try:
            # Shielded, so that every `leave` has had its `enter`.
            await asyncio.shield(asyncio.wrap_future(submit(self._lifecycle.enter())))
        except BaseException:
            await self.__aexit__()
            raise
        return self

    async def __aexit__(self, *raised: object) -> None:
        await asyncio.shield(asyncio.wrap_future(submit(self._lifecycle.leave())))


async def next_request(
    flow: AuthFlow, response: httpx2.Response | None, describe: Callable[[Exception], str]
) -> httpx2.Request | None:
    """Take one step of a login. `describe` must not quote a token, as the flow's error may."""
    try:
        return await (anext(flow) if response is None else flow.asend(response))
    except StopAsyncIteration:
        return None
    except Exception as error:
        reason = describe(error)
    raise LoginFailed(reason)  # Out here, it has no link to that error.
