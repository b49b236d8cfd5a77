"""The store. A write takes effect only if the row is as it was read."""

import os
import weakref
from collections.abc import Callable, Mapping, Sequence
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import Any, Self, TypeVar

import sqlalchemy as sa
from toolmint.runtime import LedgerEntry
from toolmint.runtime._internal import Change, Record, Together, Update, waiting_since

from ._batches import Batches, Ticket
from ._connections import connections_of, create_engine
from ._figures import Figures, conditions_of, figures
from ._pruning import prune
from ._rounds import Rounds
from ._tables import (
    FORMAT,
    FORMAT_VERSION,
    IS_OPEN,
    LEDGER,
    RECORDS,
    column_value,
    load_entry,
    load_record,
    require_known,
    stored_version,
    upgrade,
)

T = TypeVar("T")

_POSTGRES_BATCHES_AT_ONCE = 10
_LONGEST_AGE = timedelta(days=365_000)  # No date comes before the year 1.


class SqlStore:
    """A `Store` in SQLite or PostgreSQL, which outlasts a process and can be shared by several.

    Pass it as `Executor(store=...)`. `url` is a `sqlite://` or `postgresql://` URL, or the path of
    a SQLite file; any other URL raises `ValueError`. It connects, and creates its tables, on first
    use. Leaving a `with` block calls `close`. It gives up on a PostgreSQL server that is silent
    for 10 seconds.
    """

    def __init__(self, url: str | os.PathLike[str]) -> None:
        self._engine = create_engine(url)
        # By process: a child has none of the waiting threads.
        self._batches: dict[int, Batches] = {}
        self._rounds = Rounds()
        self._is_prepared = False
        self._connections = connections_of(self._engine)
        weakref.finalize(self, self._connections.close_idle)

    def update(self, kind: str, key: str, change: Change) -> Record | None:
        """Atomically change one record, as `Store.update` describes."""
        record: Record | None = _unless_failed(*self._together([(kind, key, change)], []))
        return record

    def open_records(self, kind: str) -> dict[str, Record]:
        """Return the records of this kind whose `open` is true, by key."""
        # Asked for whole rows, SQLite would pass over the index, and read all of this kind.
        keys = sa.select(RECORDS.c.key).where(RECORDS.c.kind == kind, IS_OPEN)
        query = sa.select(RECORDS).where(RECORDS.c.kind == kind, RECORDS.c.key.in_(keys))
        return {row.key: load_record(row.body) for row in self._rows(query)}

    def append(self, entry: LedgerEntry) -> None:
        """Add an entry to the ledger."""
        _unless_failed(*self._together([], [entry]))

    def entries(
        self, matching: Mapping[str, str], since: datetime | None, limit: int | None
    ) -> list[LedgerEntry]:
        """Return the ledger's entries that match, as `Store.entries` describes."""

        def read(connection: sa.Connection) -> Sequence[Any]:
            query = sa.select(LEDGER).where(*conditions_of(connection, matching, since))
            return connection.execute(query.order_by(LEDGER.c.id.desc()).limit(limit)).all()

        return [load_entry(row) for row in reversed(self._use(read, may_be_long=True))]

    def prune(self, *, older_than: timedelta, once_keys: bool = False) -> int:
        """Delete records and ledger entries that have not changed for `older_than`, and count them.

        A thread or run keeps all its records while it has a newer write, a call that is running or
        in doubt, or one that waits for an approval. A call that is pruned can run again.
        `once_per` keys go only with `once_keys`. Raises `ValueError` if `older_than` is negative.
        """
        if older_than < timedelta(0):
            raise ValueError("older_than must not be negative.")
        cutoff = column_value(datetime.now(UTC) - min(older_than, _LONGEST_AGE))
        return prune(partial(self._use, may_be_long=True), cutoff, once_keys)

    def close(self) -> None:
        """Close the idle connections. The store opens new ones if it is used again."""
        self._connections.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _offer_together(self) -> Together | None:
        """Not if someone has put their own code in place of the two public ways to write."""
        is_own = (getattr(self.update, "__func__", None), getattr(self.append, "__func__", None))
        return self._together if is_own == _OWN_WRITES else None

    def _together(self, updates: Sequence[Update], entries: Sequence[LedgerEntry]) -> list[Any]:
        asked_at, process = waiting_since(), os.getpid()
        tickets = [Ticket(work, asked_at) for works in (updates, entries) for work in works]
        if process not in self._batches:
            at_once = 1 if self._engine.dialect.name == "sqlite" else _POSTGRES_BATCHES_AT_ONCE
            self._batches.setdefault(process, Batches(at_once))
        self._batches[process].do(tickets, self._run)
        return [ticket.outcome for ticket in tickets]

    def _run(self, tickets: list[Ticket]) -> None:
        asked_at = max(ticket.asked_at for ticket in tickets)
        self._use(partial(self._rounds.run, tickets), asked_at=asked_at)

    def _rows(self, query: sa.Executable) -> Sequence[Any]:
        """All at once: a cursor left half read would keep SQLite's connection in the past."""
        return self._use(lambda connection: connection.execute(query).all())

    def _use(
        self,
        work: Callable[[sa.Connection], T],
        *,
        may_be_long: bool = False,
        asked_at: float | None = None,
    ) -> T:
        run = partial(self._connections.run, asked_at=asked_at)
        if not self._is_prepared:
            if (version := run(stored_version) or 0) < FORMAT_VERSION:
                version = run(upgrade, may_be_long=True)
            require_known(version)
            self._is_prepared = True
        return run(work, may_be_long=may_be_long)


_OWN_WRITES = (SqlStore.update, SqlStore.append)


def _unless_failed(outcome: Any) -> Any:
    if isinstance(outcome, Exception):
        raise outcome
    return outcome


def ledger_figures(
    store: SqlStore, matching: Mapping[str, str], since: datetime | None
) -> list[Figures]:
    return store._use(partial(figures, matching=matching, since=since), may_be_long=True)


def has_tables(store: SqlStore) -> bool:
    return has_table(store, FORMAT.name)


def has_table(store: SqlStore, name: str) -> bool:
    """It creates nothing, not even a SQLite file."""
    url = store._engine.url
    if url.get_backend_name() == "sqlite" and not os.path.isfile(url.database or ""):
        return False
    return store._connections.run(lambda connection: sa.inspect(connection).has_table(name))
