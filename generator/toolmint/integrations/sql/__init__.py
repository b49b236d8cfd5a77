"""An executor's state in SQLite or PostgreSQL."""

from ._store import SqlStore

__all__ = ["SqlStore"]
