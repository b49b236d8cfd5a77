"""Let concurrent calls share a commit: one thread does the work of all who wait meanwhile."""

import threading
import time
from collections.abc import Callable, Container
from dataclasses import dataclass
from typing import Any

from toolmint.runtime import LedgerEntry
from toolmint.runtime._internal import Update

_MAX_BATCH = 500
_SECONDS_STUCK = 0.25


@dataclass(eq=False, slots=True)
class Ticket:
    """One caller's update or ledger entry in the queue."""

    work: Update | LedgerEntry
    asked_at: float
    is_done: bool = False
    outcome: Any = None
    """The record or the error. Until it is done, what it will be if the write takes effect."""
    revision: str | None = None
    """That of the latest write that was planned for it."""

    def end(self, outcome: Any) -> None:
        self.outcome, self.is_done = outcome, True


class Batches:
    """Up to `at_once` run at once, but only while the earlier ones seem to wait for a lock."""

    def __init__(self, at_once: int) -> None:
        self._at_once = at_once
        self._queue: list[Ticket] = []
        self._started: dict[int, float] = {}
        """When each thread that is running a batch began it."""
        self._lock = threading.Lock()
        self._waiting: dict[threading.Condition, list[Ticket]] = {}

    def do(self, tickets: list[Ticket], run: Callable[[list[Ticket]], None]) -> None:
        """`run` must end every ticket that it is given, or raise."""
        try:
            with self._lock:
                self._queue += tickets
            while batch := self._next_batch(tickets):
                self._run(batch, run)
        except BaseException:  # After a KeyboardInterrupt, what has not begun must not happen.
            self._step_down(dropping=set(tickets))
            raise

    def _next_batch(self, tickets: list[Ticket]) -> list[Ticket]:
        """Empty once the tickets are done."""
        with self._lock:
            while not _are_done(tickets):
                now, is_full = time.monotonic(), len(self._started) >= self._at_once
                is_free = all(now - each > _SECONDS_STUCK for each in self._started.values())
                if is_free and not is_full and (batch := self._taken(tickets)):
                    self._started[threading.get_ident()] = now
                    return batch
                self._waiting[turn := threading.Condition(self._lock)] = tickets
                try:
                    turn.wait(_SECONDS_STUCK)
                finally:
                    del self._waiting[turn]
        return []

    def _taken(self, tickets: list[Ticket]) -> list[Ticket]:
        own = set(tickets)
        batch = [ticket for ticket in self._queue if ticket in own]
        # Only the main thread gets KeyboardInterrupt, which must not hit the calls of others.
        if batch and threading.current_thread() is not threading.main_thread():
            batch = self._queue
        taken = set(batch := batch[:_MAX_BATCH])
        self._queue = [ticket for ticket in self._queue if ticket not in taken]
        return batch

    def _run(self, batch: list[Ticket], run: Callable[[list[Ticket]], None]) -> None:
        failure: Exception | None = None
        try:
            run(batch)
        except Exception as error:
            failure = error
        finally:
            for ticket in batch:
                if not ticket.is_done:
                    ticket.end(
                        failure or InterruptedError("the thread that was writing was stopped")
                    )
            self._step_down()

    def _step_down(self, dropping: Container[Ticket] = ()) -> None:
        with self._lock:
            self._started.pop(threading.get_ident(), None)
            self._queue = [ticket for ticket in self._queue if ticket not in dropping]
            # To wake everyone would cost more than the batch did. One can lead the next.
            queued, has_leader = set(self._queue), False
            for turn, tickets in self._waiting.items():
                can_lead = not has_leader and tickets[-1] in queued
                if can_lead or _are_done(tickets):
                    turn.notify()
                has_leader |= can_lead


def _are_done(tickets: list[Ticket]) -> bool:
    return all(ticket.is_done for ticket in reversed(tickets))
