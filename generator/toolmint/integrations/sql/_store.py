"""The store. A write takes effect only if the row is as it was read."""

import os
import weakref
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from typing import Any, Self

import sqlalchemy as sa
from toolmint.runtime import LedgerEntry
from toolmint.runtime._internal import Change, Record, Together, Update

from ._batches import Batches, Ticket, run_batch
from ._connections import connections_of, create_engine
from ._pruning import prune
from ._tables import LEDGER, RECORDS, column_value, load_entry, load_record, prepare, stored_version

_POSTGRES_BATCHES_AT_ONCE = 10


class SqlStore:
    """A `Store` in SQLite or PostgreSQL, which outlasts a process and can be shared by several.

    Pass it as `Executor(store=...)`. `url` is a `sqlite://` or `postgresql://` URL, or the path of
    a SQLite file; any other URL raises `ValueError`. It connects, and creates its tables, on first
    use. Leaving a `with` block calls `close`.
    """

    def __init__(self, url: str | os.PathLike[str]) -> None:
        self._engine = create_engine(url)
        # By process: a child has none of the waiting threads.
        self._batches: dict[int, Batches] = {}
        self._is_prepared = False
        self._connections = connections_of(self._engine)
        weakref.finalize(self, self._connections.close_idle)

    def update(self, kind: str, key: str, change: Change) -> Record | None:
        """Atomically change one record, as `Store.update` describes."""
        record: Record | None = _unless_failed(*self._together([(kind, key, change)], []))
        return record

    def open_records(self, kind: str) -> dict[str, Record]:
        """Return the records of this kind whose `open` is true, by key."""
        query = sa.select(RECORDS).where(RECORDS.c.kind == kind, RECORDS.c.is_open)
        return {row.key: load_record(row.body) for row in self._rows(query)}

    def append(self, entry: LedgerEntry) -> None:
        """Add an entry to the ledger."""
        _unless_failed(*self._together([], [entry]))

    def entries(
        self, matching: Mapping[str, str], since: datetime | None, limit: int | None
    ) -> list[LedgerEntry]:
        """Return the ledger's entries that match, as `Store.entries` describes."""
        conditions = [LEDGER.c[name] == column_value(value) for name, value in matching.items()]
        conditions += [LEDGER.c.started_at >= column_value(since)] if since else []
        query = sa.select(LEDGER).where(*conditions).order_by(LEDGER.c.id.desc()).limit(limit)
        return [load_entry(row) for row in reversed(self._rows(query))]

    def prune(self, *, older_than: timedelta, once_keys: bool = False) -> int:
        """Delete records and ledger entries that have not changed for `older_than`, and count them.

        Calls that are running or in doubt stay, and so does a run that waits for an approval. Any
        other call that is pruned can run again. `once_per` keys go only with `once_keys`. Raises
        `ValueError` if `older_than` is negative.
        """
        if older_than < timedelta(0):
            raise ValueError("older_than must not be negative.")
        return prune(self._connection, column_value(datetime.now(UTC) - older_than), once_keys)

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
        tickets, process = [*map(Ticket, updates), *map(Ticket, entries)], os.getpid()
        if process not in self._batches:
            at_once = 1 if self._engine.dialect.name == "sqlite" else _POSTGRES_BATCHES_AT_ONCE
            self._batches.setdefault(process, Batches(at_once))
        self._batches[process].do(tickets, self._run)
        return [ticket.outcome for ticket in tickets]

    def _run(self, tickets: list[Ticket]) -> None:
        with self._connection() as connection:
            run_batch(connection, tickets)

    def _rows(self, query: sa.Executable) -> Sequence[Any]:
        """All at once: a cursor left half read would keep SQLite's connection in the past."""
        with self._connection() as connection:
            return connection.execute(query).all()

    @contextmanager
    def _connection(self) -> Iterator[sa.Connection]:
        with self._connections.lend() as connection:
            if not self._is_prepared:
                prepare(connection)
                self._is_prepared = True
            yield connection


_OWN_WRITES = (SqlStore.update, SqlStore.append)


def _unless_failed(outcome: Any) -> Any:
    if isinstance(outcome, Exception):
        raise outcome
    return outcome


def has_tables(store: SqlStore) -> bool:
    """It creates nothing, not even a SQLite file."""
    url = store._engine.url
    if url.get_backend_name() == "sqlite" and not os.path.isfile(url.database or ""):
        return False
    with store._connections.lend() as connection:
        return stored_version(connection) is not None
