"""Ask LangGraph's own table, which is alike in SQLite and PostgreSQL, where a thread stands."""

import json
from collections.abc import Iterator
from contextlib import contextmanager

import sqlalchemy as sa
from toolmint.runtime._internal import Checkpoint, ReadCheckpoint

from ._store import SqlStore, has_table

_OF_THREAD = """SELECT checkpoint_id, parent_checkpoint_id, metadata FROM checkpoints
WHERE thread_id = :thread AND checkpoint_ns = ''"""
_LATEST = sa.text(f"{_OF_THREAD} ORDER BY checkpoint_id DESC LIMIT 1")
_ONE = sa.text(f"{_OF_THREAD} AND checkpoint_id = :id")


@contextmanager
def checkpoints_at(url: str) -> Iterator[ReadCheckpoint | None]:
    """`None` if the database has no checkpoints. It creates nothing there."""
    with SqlStore(url) as database:
        run = database._connections.run

        def read(thread: str, at: str | None) -> Checkpoint | None:
            query, values = _ONE if at else _LATEST, {"thread": thread, "id": at}
            if (row := run(lambda connection: connection.execute(query, values).first())) is None:
                return None
            # PostgreSQL's driver has already parsed it.
            metadata = row[2] if isinstance(row[2], dict) else json.loads(row[2] or "{}")
            return Checkpoint(row[0], row[1], metadata.get("source"))

        # An application may have a table of the first name for ends of its own.
        names = ["checkpoints", "checkpoint_writes", "writes"]
        has_own, *has_writes = (has_table(database, name) for name in names)
        yield read if has_own and any(has_writes) else None
