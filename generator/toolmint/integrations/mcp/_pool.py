"""Give each principal's calls their own connection. All of it runs on the background loop."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import Context
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from .._lifecycle import SessionClosed
from .._secrets import Secrets
from ._connection import Connection, ConnectionOptions
from ._elicitation import Elicitor, OnElicit
from ._errors import McpError
from ._servers import HttpServer


class _PoolKey(NamedTuple):
    principal: str | None
    headers: frozenset[tuple[str, str]] | None


_PERMANENT = _PoolKey(None, None)
"""No principal and fixed credentials: there is only one such entry, so it needs no bound."""


@dataclass(eq=False, repr=False)
class PoolEntry:
    """What the calls of one principal with the same headers share."""

    options: ConnectionOptions
    elicitor: Elicitor
    connection: Connection | None = None
    users: int = 0
    instructions: str | None = None


@dataclass(eq=False, repr=False, kw_only=True)
class ConnectionPool:
    options: ConnectionOptions
    timeout: float | None
    on_elicit: OnElicit | None
    max_idle: int
    idle_timeout: float
    _entries: dict[_PoolKey, PoolEntry] = field(default_factory=dict, init=False)
    _idle: dict[_PoolKey, asyncio.TimerHandle] = field(default_factory=dict, init=False)
    """The longest idle comes first."""
    _connections: list[Connection] = field(default_factory=list, init=False)
    """Also those that are still closing."""
    _is_closed: bool = field(default=False, init=False)

    @contextmanager
    def entry(self, principal: str | None, server: HttpServer | None) -> Iterator[PoolEntry]:
        """`server` is given if the call has headers of its own. An entry in use is never closed."""
        key = _PoolKey(principal, frozenset(server.headers.items()) if server else None)
        if (entry := self._entries.get(key)) is None:
            entry = self._entries[key] = self._new_entry(principal, server)
        if timer := self._idle.pop(key, None):
            timer.cancel()
        entry.users += 1
        try:
            yield entry
        finally:
            entry.users -= 1
            if not entry.users and key != _PERMANENT and not self._is_closed:
                self._mark_idle(key)

    async def connection(self, entry: PoolEntry) -> Connection:
        """A connection that is ready, and whose tools fit. Raises `McpError` if there is none."""
        if entry.connection is not None and entry.options.follows_tools:
            await entry.connection.follow_tools()
        if self._is_closed:
            raise McpError(str(SessionClosed()))
        if (connection := entry.connection) is None or not connection.is_usable:
            connection = entry.connection = Connection(entry.options, replaces=connection)
            self._connections = [each for each in self._connections if not each.has_ended]
            self._connections.append(connection)
        await connection.ready()
        entry.instructions = connection.instructions
        return connection

    def instructions(self, principal: str | None) -> str | None:
        """The newest of this principal's. Any thread may ask."""
        own = [entry for key, entry in self._entries.copy().items() if key.principal == principal]
        return next((entry.instructions for entry in reversed(own) if entry.instructions), None)

    async def close(self) -> None:
        self._is_closed = True
        for key in [*self._idle]:
            self._drop(key)
        await asyncio.gather(*(each.close() for each in self._connections))

    def _new_entry(self, principal: str | None, server: HttpServer | None) -> PoolEntry:
        elicitor = Elicitor(self.timeout, self.on_elicit, principal)
        options = replace(self.options, on_elicit=elicitor.ask if self.on_elicit else None)
        if server is not None:
            secrets = Secrets(server.named_values())
            for key in self._entries:
                if key.principal == principal:  # A server may quote the token that was renewed.
                    secrets.learn(key.headers or ())
            options = replace(options, server=server, secrets=secrets)
        return PoolEntry(options, elicitor)

    def _mark_idle(self, key: _PoolKey) -> None:
        # In a context of its own, or the timer would keep the last call alive.
        later = asyncio.get_running_loop().call_later
        self._idle[key] = later(self.idle_timeout, self._drop, key, context=Context())
        if len(self._idle) > self.max_idle:
            self._drop(next(iter(self._idle)))

    def _drop(self, key: _PoolKey) -> None:
        self._idle.pop(key).cancel()
        if connection := self._entries.pop(key).connection:
            connection.retire()
