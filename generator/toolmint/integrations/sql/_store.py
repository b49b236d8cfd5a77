"""The store. Each write is one statement, which takes effect only if the row is as it was read."""

import os
import weakref
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from typing import Any, Self

import sqlalchemy as sa
from sqlalchemy.dialects import postgresql, sqlite
from toolmint.runtime import LedgerEntry
from toolmint.runtime._internal import Change, Record, fresh_id

from ._engines import create_engine, fork_guard
from ._pruning import prune
from ._rows import column_value, dump_entry, dump_record, load_entry, load_record
from ._tables import LEDGER, RECORDS, prepare, stored_version

_THIS_ROW = (RECORDS.c.kind == sa.bindparam("of_kind")) & (RECORDS.c.key == sa.bindparam("of_key"))
_AS_READ = _THIS_ROW & (RECORDS.c.revision == sa.bindparam("as_read"))
_READ = sa.select(RECORDS.c.revision, RECORDS.c.body).where(_THIS_ROW)
_REPLACE = RECORDS.update().where(_AS_READ)
_DELETE = RECORDS.delete().where(_AS_READ)
_CREATE = {
    "sqlite": sqlite.insert(RECORDS).on_conflict_do_nothing(),
    "postgresql": postgresql.insert(RECORDS).on_conflict_do_nothing(),
}
_APPEND = LEDGER.insert().inline()


class SqlStore:
    """A store that processes share. `url` is SQLAlchemy's, or the path of a SQLite file.

    It connects, and creates its tables, on first use.
    """

    def __init__(self, url: str | os.PathLike[str]) -> None:
        self._engine = create_engine(url)
        self._create = _CREATE[self._engine.dialect.name].execution_options(preserve_rowcount=True)
        self._is_prepared = False
        self._guard = fork_guard(self._engine)
        weakref.finalize(self, self._engine.dispose)

    def update(self, kind: str, key: str, change: Change) -> Record | None:
        place = {"of_kind": kind, "of_key": column_value(key)}
        with self._connection() as connection:
            while True:
                row = connection.execute(_READ, place).first()
                old = load_record(row.body) if row else None
                new = change(old)
                if new is old:
                    return new
                if row is None:
                    values = {"kind": kind, "key": place["of_key"], **_columns(new)}
                    written = connection.execute(self._create, values)
                else:
                    values = {**place, "as_read": row.revision, **_columns(new)}
                    written = connection.execute(_DELETE if new is None else _REPLACE, values)
                if written.rowcount == 1:
                    return load_record(values["body"]) if new and "result" in new else new

    def open_records(self, kind: str) -> dict[str, Record]:
        query = sa.select(RECORDS).where(RECORDS.c.kind == kind, RECORDS.c.is_open)
        with self._connection() as connection:
            return {row.key: load_record(row.body) for row in connection.execute(query)}

    def append(self, entry: LedgerEntry) -> None:
        with self._connection() as connection:
            connection.execute(_APPEND, dump_entry(entry))

    def entries(
        self, matching: Mapping[str, str], since: datetime | None, limit: int | None
    ) -> list[LedgerEntry]:
        conditions = [LEDGER.c[name] == column_value(value) for name, value in matching.items()]
        conditions += [LEDGER.c.started_at >= column_value(since)] if since else []
        query = sa.select(LEDGER).where(*conditions).order_by(LEDGER.c.id.desc()).limit(limit)
        with self._connection() as connection:
            return [load_entry(row) for row in connection.execute(query)][::-1]

    def prune(self, *, older_than: timedelta, once_keys: bool = False) -> int:
        """Delete what has not changed for that long, and return how many rows that was.

        Calls that are running or unsettled stay, and so does a run that waits for an approval.
        Any other call that is pruned can run again. `once_per` keys go only with `once_keys`.
        """
        if older_than < timedelta(0):
            raise ValueError("older_than must not be negative.")
        return prune(self._connection, column_value(datetime.now(UTC) - older_than), once_keys)

    def close(self) -> None:
        """Close the idle connections. The store opens new ones if it is used again."""
        with self._guard:
            # The engine's own method would orphan a connection that a late write is using.
            self._engine.pool.dispose()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _exists(self) -> bool:
        """Whether the tables are there. It creates nothing, not even a SQLite file."""
        url = self._engine.url
        if url.get_backend_name() == "sqlite" and not os.path.isfile(url.database or ""):
            return False
        with self._guard, self._engine.connect() as connection:
            return stored_version(connection) is not None

    @contextmanager
    def _connection(self) -> Iterator[sa.Connection]:
        with self._guard, self._engine.connect() as connection:
            if not self._is_prepared:
                prepare(connection)
                self._is_prepared = True
            yield connection


def _columns(record: Record | None) -> dict[str, Any]:
    if record is None:
        return {}
    return {
        "revision": fresh_id(),
        "is_open": bool(record.get("open")),
        "updated_at": column_value(datetime.now(UTC)),
        "body": dump_record(record),
    }
