"""Let concurrent calls share a commit: one thread does the work of all who wait meanwhile.

It reads their rows, changes them here, and writes those that are still as read.
"""

import threading
import time
from collections.abc import Callable, Container
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

import sqlalchemy as sa
from toolmint.runtime import LedgerEntry
from toolmint.runtime._internal import Record, Update, fresh_id

from ._statements import Place, Row, Write, read_rows, write_rows
from ._tables import column_value, dump_entry, dump_record, load_record, time_text

_MAX_BATCH = 500
_SECONDS_STUCK = 0.25


@dataclass(eq=False, slots=True)
class Ticket:
    """One caller's update or ledger entry in the queue."""

    work: Update | LedgerEntry
    is_done: bool = False
    outcome: Any = None
    """The record or the error."""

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


def run_batch(connection: sa.Connection, tickets: list[Ticket]) -> None:
    try:
        while tickets := [ticket for ticket in tickets if not ticket.is_done]:
            _run_round(connection, tickets)
    except sa.exc.DBAPIError as error:
        if len(tickets) == 1 or not _may_be_one_tickets_fault(error):
            raise
        for ticket in tickets:  # Nothing was written, so each can be tried alone.
            try:
                run_batch(connection, [ticket])
            except sa.exc.DBAPIError as own:
                if not _may_be_one_tickets_fault(own):
                    raise
                ticket.end(own)


def _may_be_one_tickets_fault(error: sa.exc.DBAPIError) -> bool:
    """As opposed to a database that is locked or gone, where a write may also have got through."""
    state = getattr(error.orig, "sqlstate", None) or getattr(error.orig, "pgcode", None) or ""
    # The classes for a deadlock with another worker's batch, and for a value that is too large.
    is_refusal = not isinstance(error, sa.exc.OperationalError) or state[:2] in ("40", "54")
    is_missing = "no such table" in str(error.orig)
    return (is_refusal or is_missing) and not error.connection_invalidated


def _run_round(connection: sa.Connection, tickets: list[Ticket]) -> None:
    """The tickets of a row that another worker has changed meanwhile wait for the next round."""
    by_place: dict[Place, list[Ticket]] = {}
    entries, outcomes = [], dict[Ticket, Any]()
    for ticket in tickets:
        if not isinstance(ticket.work, LedgerEntry):
            by_place.setdefault((ticket.work[0], column_value(ticket.work[1])), []).append(ticket)
            continue
        try:
            entries.append(dump_entry(ticket.work))
            outcomes[ticket] = None
        except Exception as error:
            ticket.end(error)
    rows = read_rows(connection, list(by_place)) if by_place else {}
    revision = fresh_id()
    changed = (_changed(it, rows.get(it), by_place[it], revision, outcomes) for it in by_place)
    writes = list(filter(None, changed))
    if writes or entries:
        written = write_rows(connection, writes, entries, time_text(datetime.now(UTC)))
        for place in {(each.kind, each.key) for each in writes} - written:
            for ticket in by_place[place]:
                del outcomes[ticket]
    for ticket, outcome in outcomes.items():
        ticket.end(outcome)


def _changed(
    place: Place, row: Row | None, tickets: list[Ticket], revision: str, outcomes: dict[Ticket, Any]
) -> Write | None:
    """Apply the changes of one row in turn. Each gets a record of its own, as it would be read."""
    body, is_open = row.body if row else None, False
    for ticket in tickets:
        assert not isinstance(ticket.work, LedgerEntry)
        try:
            old = None if body is None else load_record(body)
            new: Record | None = ticket.work[2](old)
            if new is not old:
                text = None if new is None else dump_record(new)
                new = load_record(text) if text and new and "result" in new else new
                body, is_open = text, bool(new and new.get("open"))
            outcomes[ticket] = new
        except Exception as error:
            outcomes[ticket] = error
    if body is (row.body if row else None):
        return None
    return Write(*place, row.revision if row else None, revision, is_open, body)
