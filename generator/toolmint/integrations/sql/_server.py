"""Lend connections to PostgreSQL, and try again after a conflict or a lost connection."""

import os
import random
import time
from collections.abc import Callable
from typing import TypeVar
from weakref import WeakSet

import sqlalchemy as sa
from toolmint.runtime._internal import waiting_since

from . import _stalls
from ._stalls import STEP, Stalled, Stalls, Step
from ._statements import is_conflict

T = TypeVar("T")

_engines: WeakSet[sa.Engine] = WeakSet()


def _forget_connections() -> None:
    for engine in list(_engines):
        engine.dispose(close=False)


if hasattr(os, "register_at_fork"):  # A child must neither use nor close its parent's connections.
    os.register_at_fork(after_in_child=_forget_connections)


class ServerConnections:
    def __init__(self, engine: sa.Engine) -> None:
        self._engine, self._stalls = engine, (stalls := Stalls())
        sa.event.listen(engine, "do_connect", lambda *given: stalls.connect(given[-1]))
        _engines.add(engine)

    def lend(self) -> sa.Connection:
        return self._engine.connect()

    def run(
        self,
        work: Callable[[sa.Connection], T],
        *,
        may_be_long: bool = False,
        asked_at: float | None = None,
    ) -> T:
        """`work` must be safe to repeat. If it `may_be_long`, only a stall cuts it off."""
        step = Step(asked_at or waiting_since(), may_be_long)
        token, has_reconnected, deadline = STEP.set(step), False, 0.0
        try:
            while True:
                try:
                    return self._try(work, step)
                except sa.exc.DBAPIError as error:
                    deadline = deadline or time.monotonic() + _stalls.SECONDS_SILENT
                    if error.connection_invalidated and not has_reconnected:
                        has_reconnected = True
                        self.close_idle()  # They have probably gone the same way.
                    elif is_conflict(error) and time.monotonic() < deadline:
                        time.sleep(random.uniform(0, 0.005))
                    else:
                        raise
        finally:
            STEP.reset(token)

    def _try(self, work: Callable[[sa.Connection], T], step: Step) -> T:
        if self._stalls.time_left(step) < 0:
            raise sa.exc.OperationalError(None, None, Stalled())
        with self.lend() as connection:
            result = work(connection)
        self._stalls.note_answer()
        return result

    def close_idle(self) -> None:
        """It waits for no lock, since the garbage collector may call it from anywhere."""
        # The engine's own method would abandon a connection that a late write is using.
        self._engine.pool.dispose()

    def close(self) -> None:
        self.close_idle()
