"""Ask LangGraph's own table, which is alike in SQLite and PostgreSQL, where a thread stands."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import sqlalchemy as sa

from ._store import SqlStore, has_table

# The question's own checkpoint must be there, or the thread is another graph's of the same name.
_SINCE = sa.text("""SELECT checkpoint_id FROM checkpoints
WHERE thread_id = :thread AND checkpoint_ns = '' AND checkpoint_id >= :checkpoint
ORDER BY checkpoint_id LIMIT 2""")


@contextmanager
def moved_on_at(url: str) -> Iterator[Callable[[str, str], bool] | None]:
    """`None` if the database has no checkpoints. It creates nothing there."""
    with SqlStore(url) as database:
        run = database._connections.run

        def has_moved_on(thread: str, checkpoint: str) -> bool:
            values = {"thread": thread, "checkpoint": checkpoint}
            found = run(lambda connection: connection.scalars(_SINCE, values).all())
            return len(found) == 2 and bool(found[0] == checkpoint)

        # An application may have a table of the first name for ends of its own.
        names = ["checkpoints", "checkpoint_writes", "writes"]
        has_own, *has_writes = (has_table(database, name) for name in names)
        yield has_moved_on if has_own and any(has_writes) else None
