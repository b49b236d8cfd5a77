"""Give up on a PostgreSQL server that keeps its connections open, but has stopped answering.

The limit is kept here, since a frozen server keeps none, and PgBouncer passes no settings on.
"""

import math
import threading
import time
from collections.abc import Generator
from contextlib import closing, suppress
from contextvars import ContextVar
from typing import Any, NamedTuple, NoReturn, Self, cast

import psycopg
from toolmint.runtime._internal import fresh_id

SECONDS_SILENT = 10.0
_SECONDS_AFTER_A_STALL = 2
_OURS = "state = 'active' AND starts_with(query, %s)"
# A server that tracks no activity cannot say, and to give up could make a migration impossible.
_IS_AT_WORK = f"SELECT FROM pg_stat_activity WHERE {_OURS} OR state = 'disabled'"
# Not the protocol's own request: PgBouncer 1.18 crashes if its sender stops waiting for it.
_CANCEL = f"SELECT pg_cancel_backend(pid) FROM pg_stat_activity WHERE {_OURS}"


class Step(NamedTuple):
    """One use of a connection."""

    asked_at: float
    may_be_long: bool


STEP = ContextVar[Step | None]("toolmint_store_step", default=None)


class Stalled(psycopg.OperationalError):
    def __init__(self, message: str = "PostgreSQL has stopped answering.") -> None:
        super().__init__(message)


class Stalls:
    """After a stall, those who had queued behind it must not each sit out the whole limit."""

    def __init__(self) -> None:
        self._stalled_at = self._down_until = -math.inf

    def note_stall(self) -> None:
        if (now := time.monotonic()) > self._down_until:
            self._stalled_at, self._down_until = now, now + 2 * SECONDS_SILENT

    def note_answer(self) -> None:
        self._down_until = -math.inf

    def time_left(self, step: Step | None) -> float:
        """Little, if it was asked for before the latest stall, or nothing has answered since."""
        if step is None or step.may_be_long:
            return math.inf
        if (now := time.monotonic()) > self._down_until and step.asked_at > self._stalled_at:
            return math.inf
        return max(step.asked_at, self._stalled_at) + _SECONDS_AFTER_A_STALL - now

    def connect(self, options: dict[str, Any]) -> "Connection":
        is_hurried = self.time_left(STEP.get()) < math.inf
        hurried = options | {"connect_timeout": _SECONDS_AFTER_A_STALL}
        try:
            connection = Connection.connect(**(hurried if is_hurried else options))
        except psycopg.errors.ConnectionTimeout:
            if not is_hurried:
                self.note_stall()
            raise
        connection.cursor_factory, connection.tag = _TaggingCursor, f"/* {fresh_id()} */"
        connection.stalls, connection.options = self, options
        return connection


class _TaggingCursor(psycopg.Cursor[Any]):
    def execute(self, query: Any, *args: Any, **options: Any) -> Self:
        tag = cast(Connection, self.connection).tag
        return super().execute(tag + query if isinstance(query, str) else query, *args, **options)


class Connection(psycopg.Connection[Any]):
    stalls: Stalls
    tag: str
    """It begins each statement, so that the server can be asked about it, even behind PgBouncer."""
    options: dict[str, Any] | None = None
    """How to connect again. One that is made to ask about another has none."""

    def wait(self, gen: Generator[Any, Any, Any], *args: Any, **options: Any) -> Any:
        """psycopg does all of its waiting here, and resumes the generator ten times a second."""
        return super().wait(self._within_limit(gen), *args, **options)

    def _within_limit(self, exchange: Generator[Any, Any, Any]) -> Generator[Any, Any, Any]:
        step, heard_at, has_asked = STEP.get(), time.monotonic(), False
        try:
            wanted = next(exchange)
            while True:
                ready = yield wanted
                silence = time.monotonic() - heard_at
                if ready:
                    heard_at, has_asked = time.monotonic(), False
                elif step and step.may_be_long and silence > SECONDS_SILENT / 2 and not has_asked:
                    # If the server is not at it, the reply may still be on its way.
                    has_asked = not self._ask(_IS_AT_WORK)
                    heard_at = heard_at if has_asked else time.monotonic()
                elif silence > SECONDS_SILENT:
                    self.stalls.note_stall()
                    self._hang_up()
                elif self.stalls.time_left(step) < 0:
                    self._hang_up()
                wanted = exchange.send(ready)
        except StopIteration as stop:
            return stop.value

    def _ask(self, about_us: str) -> bool:
        """Whether the query finds a row, on a connection of its own."""
        if self.options is None:
            return False
        token = STEP.set(None)
        try:
            with closing(Stalls().connect(self.options | {"autocommit": True})) as other:
                other.options = None
                return other.execute(about_us, [self.tag]).rowcount > 0
        except psycopg.Error:
            return False
        finally:
            STEP.reset(token)

    def _hang_up(self) -> NoReturn:
        """A statement that waits for a lock would outlive its connection, and write much later."""
        self.close()
        with suppress(RuntimeError):  # The process is ending, and may start no thread.
            threading.Thread(target=self._ask, args=[_CANCEL], name="toolmint", daemon=True).start()
        raise Stalled
