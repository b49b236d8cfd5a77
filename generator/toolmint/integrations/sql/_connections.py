"""Connect to SQLite or PostgreSQL with settings that suit many workers."""

import os
import sqlite3
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, TypeVar

import sqlalchemy as sa
from toolmint.runtime._internal import fork_safe_lock

if TYPE_CHECKING:
    from ._server import ServerConnections

T = TypeVar("T")

_WAIT_SECONDS = 30
# About 16 MB. Calls write the same few pages again and again, and a checkpoint copies each once.
_LOG_PAGES = 4000
_POSTGRES_LIMITS = {"connect_timeout": "10", "tcp_user_timeout": str(_WAIT_SECONDS * 1000)}
_SHARED_OPTIONS: dict[str, Any] = {
    "isolation_level": "AUTOCOMMIT",
    "hide_parameters": True,  # Arguments and results stay out of error messages.
    "poolclass": sa.QueuePool,
    "pool_timeout": _WAIT_SECONDS,
}


def create_engine(location: str | os.PathLike[str]) -> sa.Engine:
    url = _parsed(os.fspath(location))
    if url.get_backend_name() == "sqlite":
        options: dict[str, Any] = {"timeout": _WAIT_SECONDS, "check_same_thread": False}
        engine = sa.create_engine(url, connect_args=options, **_SHARED_OPTIONS)
        sa.event.listen(engine, "connect", _use_write_ahead_log)
    else:
        url = url.set(query={**_POSTGRES_LIMITS, **url.query})
        options = {
            "prepare_threshold": None,  # PgBouncer may give each statement to another server.
            "client_encoding": "utf8",  # From a SQL_ASCII database, text would come as bytes.
        }
        engine = sa.create_engine(url, connect_args=options, **_SHARED_OPTIONS)
    return engine


def _parsed(location: str) -> sa.URL:
    if not location.strip() or "=" in location.partition("?")[0].partition("://")[0]:
        raise ValueError("The store must be a URL, or the path of a SQLite file.")
    if "://" not in location:
        return sa.URL.create("sqlite", database=os.path.abspath(location))
    try:
        url = sa.make_url(location)
    except (sa.exc.ArgumentError, ValueError):
        raise ValueError("The store's URL is not valid.") from None  # It may hold a password.
    if url.get_backend_name() in ("postgres", "postgresql"):  # The time limit needs this driver.
        return url.set(drivername="postgresql+psycopg")
    if url.drivername not in ("sqlite", "sqlite+pysqlite"):
        raise ValueError(f"The store must be sqlite:// or postgresql://, not {url.drivername}://.")
    return url


def _use_write_ahead_log(connection: sqlite3.Connection, _: object) -> None:
    """SQLite does not wait for a lock when it changes the journal, so racing processes retry."""
    connection.execute(f"PRAGMA wal_autocheckpoint={_LOG_PAGES}")
    deadline = time.monotonic() + _WAIT_SECONDS
    while True:
        try:
            connection.execute("PRAGMA journal_mode=WAL")
            return
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                raise
            time.sleep(0.01)


class SqliteConnection:
    """Threads queue for it more fairly than for the file's lock.

    It stays out of the pool between uses, since the pool would add a tenth to a durable call.
    """

    def __init__(self, engine: sa.Engine) -> None:
        self._engine = engine
        self._kept: sa.Connection | None = None
        # SQLite keeps track of a file's locks for the whole process. A child that inherits that
        # record holds none of the locks, so a fork waits for the connection, and closes it.
        is_in_memory = engine.url.database in (None, "", ":memory:")
        self._lock = fork_safe_lock(before_fork=None if is_in_memory else self._disconnect)

    @contextmanager
    def lend(self) -> Iterator[sa.Connection]:
        with self._lock:
            if self._kept is None or self._kept.closed:
                self._kept = self._engine.connect()
            try:
                yield self._kept
            except BaseException:
                self._kept.close()  # The pool rolls it back, or replaces it.
                raise

    def run(self, work: Callable[[sa.Connection], T], **_: object) -> T:
        """SQLite needs none of a server's time limits and second tries."""
        with self.lend() as connection:
            return work(connection)

    def close_idle(self) -> None:
        if self._lock.acquire(blocking=False):
            try:
                self._disconnect()
            finally:
                self._lock.release()

    def close(self) -> None:
        with self._lock:
            self._disconnect()

    def _disconnect(self) -> None:
        if self._kept is not None:
            self._kept.close()
        self._engine.pool.dispose()


def connections_of(engine: sa.Engine) -> "ServerConnections | SqliteConnection":
    if engine.dialect.name == "sqlite":
        return SqliteConnection(engine)
    from ._server import ServerConnections  # It needs psycopg, which is optional.

    return ServerConnections(engine)
