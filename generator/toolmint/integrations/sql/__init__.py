"""A store that keeps an executor's state in SQLite or PostgreSQL.

It needs the `sql` extra, or for PostgreSQL the `postgres` extra.
"""

try:
    from ._store import SqlStore
except ImportError as error:
    raise ImportError(
        "This needs SQLAlchemy. Add the sql extra to toolmint or toolmint-runtime."
    ) from error

__all__ = ["SqlStore"]
