"""Do a batch's work: read its rows, change them here, and write those that are still as read."""

from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any

import sqlalchemy as sa
from toolmint.runtime import LedgerEntry
from toolmint.runtime._internal import CLAIMS, Record, fresh_id

from ._batches import Ticket
from ._statements import Place, Row, Write, is_refusal, missing_entries, read_rows, write_rows
from ._tables import column_value, dump_entry, dump_record, load_record, time_text

_MAX_GUESSES, _MAX_UNSURE = 1000, 100_000


class Rounds:
    """A claim needs no read first: it is nearly always new, or as this process last wrote it.

    A wrong guess costs a round, since a write takes effect only if the row is as it was guessed.
    """

    def __init__(self) -> None:
        self._live_claims: dict[Place, Row] = {}
        self._unsure: set[tuple[str, str]] = set()
        """The entries that were sent when a connection was lost, and so may be in the ledger."""

    def run(self, tickets: list[Ticket], connection: sa.Connection) -> None:
        """After any error, it is safe to run the same tickets again."""
        try:
            while tickets := [ticket for ticket in tickets if not ticket.is_done]:
                self._run_round(connection, tickets)
        except sa.exc.DBAPIError as error:
            if not is_refusal(error):
                raise
            for ticket in tickets:  # Nothing was written, so each can be tried alone.
                try:
                    while not ticket.is_done:
                        self._run_round(connection, [ticket])
                except sa.exc.DBAPIError as own:
                    if not is_refusal(own):
                        raise
                    ticket.end(own)

    def _run_round(self, connection: sa.Connection, tickets: list[Ticket]) -> None:
        """The tickets of a row that another worker has changed meanwhile wait for the next."""
        by_place: dict[Place, list[Ticket]] = {}
        entries: dict[Ticket, dict[str, Any]] = {}
        for ticket in tickets:
            if isinstance(work := ticket.work, LedgerEntry):
                try:
                    entries[ticket] = dump_entry(work)
                except Exception as error:
                    ticket.end(error)
            else:
                by_place.setdefault((work[0], column_value(work[1])), []).append(ticket)
        writes = self._planned(connection, by_place)
        entries = self._not_yet_stored(connection, entries)
        written = self._write(connection, writes, entries, by_place) if writes or entries else ()
        for write in writes:
            waiting = by_place.pop(write.place)
            if write.place in written:
                self._remember(write, waiting[-1].outcome)
                for ticket in waiting:
                    ticket.end(ticket.outcome)
        for ticket in entries if written or not writes else ():
            self._unsure.discard(_mark_of(entries[ticket]))
            ticket.end(None)

    def _planned(
        self, connection: sa.Connection, by_place: Mapping[Place, list[Ticket]]
    ) -> list[Write]:
        """The writes to make. It ends the tickets that need none."""
        writes, unknown, revision = [], [], fresh_id()
        for place, tickets in by_place.items():
            guess, write = self._live_claims.pop(place, None), None
            if place[0] == CLAIMS and not any(ticket.revision for ticket in tickets):
                write = _changed(place, guess, tickets, revision)
            if write and write.is_repeatable:
                writes.append(write)
            else:  # Only a write can confirm a guess.
                unknown.append(place)
        rows = read_rows(connection, unknown) if unknown else {}
        for place in unknown:
            row, tickets = rows.get(place), by_place[place]
            for ticket in tickets:
                if row and row.revision == ticket.revision:  # Only the reply was lost.
                    ticket.end(ticket.outcome)
            tickets[:] = [ticket for ticket in tickets if not ticket.is_done]
            if write := _changed(place, row, tickets, revision):
                writes.append(write)
            else:
                for ticket in tickets:
                    ticket.end(ticket.outcome)
        return writes

    def _not_yet_stored(
        self, connection: sa.Connection, entries: dict[Ticket, dict[str, Any]]
    ) -> dict[Ticket, dict[str, Any]]:
        unsure = [ticket for ticket, entry in entries.items() if _mark_of(entry) in self._unsure]
        if unsure:
            missing = missing_entries(connection, [entries[ticket] for ticket in unsure])
            for number, ticket in enumerate(unsure):
                if number not in missing:
                    self._unsure.discard(_mark_of(entries.pop(ticket)))
                    ticket.end(None)
        return entries

    def _write(
        self,
        connection: sa.Connection,
        writes: list[Write],
        entries: Mapping[Ticket, dict[str, Any]],
        by_place: Mapping[Place, list[Ticket]],
    ) -> set[Place]:
        try:
            return write_rows(connection, writes, [*entries.values()], time_text(datetime.now(UTC)))
        except sa.exc.DBAPIError as error:
            if error.connection_invalidated:  # It may have been committed, or may yet be.
                if len(self._unsure) < _MAX_UNSURE:
                    self._unsure.update(map(_mark_of, entries.values()))
                for write in writes:
                    for ticket in [] if write.is_repeatable else by_place[write.place]:
                        ticket.end(error)
            else:  # A wrong guess must not hide a finished call, if the rows can still be read.
                self._planned(connection, {each.place: by_place[each.place] for each in writes})
            raise

    def _remember(self, write: Write, record: Any) -> None:
        is_live = isinstance(record, Mapping) and record.get("state") in ("held", "running")
        if write.kind == CLAIMS and write.body and is_live:
            if len(self._live_claims) >= _MAX_GUESSES:
                self._live_claims.clear()
            self._live_claims[write.place] = Row(write.revision, write.body)


def _mark_of(entry: dict[str, Any]) -> tuple[str, str]:
    return entry["call_id"], entry["finished_at"]


def _changed(place: Place, row: Row | None, tickets: list[Ticket], revision: str) -> Write | None:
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
            ticket.outcome = new
        except Exception as error:
            ticket.outcome = error
    if body is (row.body if row else None):
        return None
    for ticket in tickets:
        ticket.revision = revision
    return Write(*place, row.revision if row else None, revision, is_open, body)
