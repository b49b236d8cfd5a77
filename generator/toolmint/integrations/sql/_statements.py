"""The SQL of a batch. It is plain text, since building statements would cost more than the disk."""

import re
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple, TypeAlias

import sqlalchemy as sa
from toolmint._json import json_text
from toolmint.runtime._internal import CLAIMS

from ._tables import LEDGER, codec_of, column_value

Place: TypeAlias = tuple[str, str]


class Row(NamedTuple):
    revision: str
    body: str


class Write(NamedTuple):
    """With no `as_read` it creates the row, and with no `body` it deletes it."""

    kind: str
    key: str
    as_read: str | None
    revision: str
    is_open: bool
    body: str | None

    @property
    def place(self) -> Place:
        return self.kind, self.key

    @property
    def is_repeatable(self) -> bool:
        """A claim names its owner, so a change that it has already had does nothing to it."""
        return self.kind == CLAIMS and self.body is not None

    @property
    def step(self) -> str:
        return "created" if self.as_read is None else "deleted" if self.body is None else "replaced"


_ENTRY = [column.name for column in LEDGER.columns if column.name != "id"]
_INTO_RECORDS = "INSERT INTO toolmint_records (kind, key, revision, is_open, updated_at, body)"
_INTO_LEDGER = f"INSERT INTO toolmint_ledger ({', '.join(_ENTRY)})"
_READ = "SELECT r.kind, r.key, r.revision, r.body FROM"

_AS_READ = "WHERE kind = :kind AND key = :key AND revision = :as_read"
_ROW_STEPS = {
    "created": f"""{_INTO_RECORDS} VALUES (:kind, :key, :revision, :is_open, :now, :body)
ON CONFLICT DO NOTHING""",
    "replaced": f"""UPDATE toolmint_records
SET revision = :revision, is_open = :is_open, updated_at = :now, body = :body {_AS_READ}""",
    "deleted": f"DELETE FROM toolmint_records {_AS_READ}",
}
_SQLITE_APPEND = f"{_INTO_LEDGER} VALUES ({', '.join(f':{name}' for name in _ENTRY)})"

# For one row, PostgreSQL takes longer to plan a batch's statement than to run it.
_POSTGRES_ROW_STEPS = {name: re.sub(r":(\w+)", r"%(\1)s", it) for name, it in _ROW_STEPS.items()}
_POSTGRES_ROW_APPEND = f"{_INTO_LEDGER} SELECT {', '.join(f'%({name})s' for name in _ENTRY)}"

_POSTGRES_READ = f"""{_READ} unnest(%(kinds)s::text[], %(keys)s::text[]) AS w (kind, key)
JOIN toolmint_records r USING (kind, key)"""
_SAME_ROW = "r.kind = w.kind AND r.key = w.key AND r.revision = w.as_read"
_POSTGRES_GIVEN = """w AS (
    SELECT * FROM json_to_recordset(%(writes)s::json)
    AS w (kind text, key text, as_read text, revision text, is_open boolean, body text)
)"""
_POSTGRES_STEPS = {
    "created": f"""{_INTO_RECORDS} SELECT kind, key, revision, is_open, %(now)s::timestamp, body
FROM w WHERE as_read IS NULL ON CONFLICT DO NOTHING RETURNING kind, key""",
    "replaced": f"""UPDATE toolmint_records r
SET revision = w.revision, is_open = w.is_open, updated_at = %(now)s::timestamp, body = w.body
FROM w WHERE {_SAME_ROW} AND w.body IS NOT NULL RETURNING r.kind, r.key""",
    "deleted": f"""DELETE FROM toolmint_records r USING w WHERE {_SAME_ROW} AND w.body IS NULL
RETURNING r.kind, r.key""",
}
_POSTGRES_APPEND = f"""{_INTO_LEDGER} SELECT {", ".join(_ENTRY)}
FROM json_populate_recordset(NULL::toolmint_ledger, %(entries)s::json)"""
_POSTGRES_MISSING = """SELECT e.ordinality - 1
FROM json_populate_recordset(NULL::toolmint_ledger, %(entries)s::json) WITH ORDINALITY e
WHERE (SELECT true FROM toolmint_ledger l WHERE l.started_at = e.started_at
    AND (l.finished_at, l.call_id, l.run_id, l.outcome)
    = (e.finished_at, e.call_id, e.run_id, e.outcome)
    LIMIT 1) IS NULL"""


def read_rows(connection: sa.Connection, places: Sequence[Place]) -> dict[Place, Row]:
    if connection.dialect.name == "sqlite":
        wanted = f"(VALUES {', '.join(['(?, ?)'] * len(places))}) AS w"
        query = (
            f"{_READ} {wanted} CROSS JOIN toolmint_records r ON (kind, key) = (column1, column2)"
        )
        with _driver_of(connection) as sqlite:
            rows = sqlite.execute(query, [each for place in places for each in place]).fetchall()
    else:
        kinds, keys = map(list, zip(*places, strict=True))
        rows = _ask_postgres(connection, _POSTGRES_READ, {"kinds": kinds, "keys": keys})
    return {(kind, key): Row(revision, body) for kind, key, revision, body in rows}


def missing_entries(connection: sa.Connection, entries: list[dict[str, Any]]) -> set[int]:
    """The positions of those that are not in the ledger. Only a server can leave that in doubt."""
    values = {"entries": json_text(_storable(connection, entries))}
    return {number for (number,) in _ask_postgres(connection, _POSTGRES_MISSING, values)}


def write_rows(
    connection: sa.Connection, writes: list[Write], entries: list[dict[str, Any]], now: str
) -> set[Place]:
    """In one commit. Return the places that were still as read.

    If there are writes and none takes effect, nor do the entries. So a statement that reaches the
    server late, when its work has been done again, adds nothing.
    """
    if connection.dialect.name != "sqlite":
        if len(writes) == 1 and len(entries) <= 1:
            return _write_row_to_postgres(connection, writes[0], entries, now)
        return _write_to_postgres(connection, writes, entries, now)
    with _driver_of(connection) as sqlite:
        if len(writes) + len(entries) == 1:
            return _write_to_sqlite(sqlite, writes, entries, now)
        with sqlite:  # It commits, or rolls back.
            sqlite.execute("BEGIN IMMEDIATE")
            return _write_to_sqlite(sqlite, writes, entries, now)


def _write_row_to_postgres(
    connection: sa.Connection, write: Write, entries: list[dict[str, Any]], now: str
) -> set[Place]:
    statement, values = _POSTGRES_ROW_STEPS[write.step], write._asdict() | {"now": now}
    if entries:
        statement = f"WITH written AS ({statement} RETURNING 1) {_POSTGRES_ROW_APPEND} FROM written"
        values |= _storable(connection, entries)[0]
    with _driver_of(connection) as postgres:
        return {write.place} if postgres.execute(statement, values).rowcount else set()


def _write_to_postgres(
    connection: sa.Connection, writes: list[Write], entries: list[dict[str, Any]], now: str
) -> set[Place]:
    """One statement needs no transaction, so no lock waits for a worker that has stalled."""
    ordered = [each._asdict() for each in sorted(writes)]  # That makes deadlocks rarer.
    values = {  # A SQL_ASCII database takes any character, but no escape for one.
        "writes": json_text(ordered),
        "entries": json_text(_storable(connection, entries)),
        "now": now,
    }
    if not writes:
        _ask_postgres(connection, _POSTGRES_APPEND, values)
        return set()
    # Even a step with no rows would wait for its table's locks, and need its privileges.
    names = sorted({each.step for each in writes})
    steps = [_POSTGRES_GIVEN, *(f"{name} AS ({_POSTGRES_STEPS[name]})" for name in names)]
    written = f"TABLE {' UNION ALL TABLE '.join(names)}"
    steps += [f"appended AS ({_POSTGRES_APPEND} WHERE EXISTS ({written}))"] if entries else []
    return set(_ask_postgres(connection, f"WITH {', '.join(steps)} {written}", values))


def _storable(connection: sa.Connection, entries: list[dict[str, Any]]) -> list[dict[str, Any]]:
    if (codec := codec_of(connection)) == "utf-8":
        return entries
    return [{name: column_value(it, codec) for name, it in each.items()} for each in entries]


def _ask_postgres(connection: sa.Connection, statement: str, values: dict[str, Any]) -> list[Any]:
    with _driver_of(connection) as postgres:
        cursor = postgres.execute(statement, values)
        return cursor.fetchall() if cursor.rownumber is not None else []


@contextmanager
def _driver_of(connection: sa.Connection) -> Iterator[Any]:
    """SQLAlchemy would take longer over each statement than the database does."""
    driver: Any = connection.connection.driver_connection
    errors = connection.dialect.loaded_dbapi.Error
    try:
        yield driver
    except errors as error:
        if is_lost := getattr(driver, "closed", False):
            connection.invalidate()
        raise sa.exc.DBAPIError.instance(
            None, None, error, errors, connection_invalidated=is_lost
        ) from error


def is_conflict(error: sa.exc.DBAPIError) -> bool:
    """A deadlock, or a clash that stricter isolation forbids. The statement was rolled back."""
    return getattr(error.orig, "sqlstate", None) in ("40001", "40P01")


def is_refusal(error: sa.exc.DBAPIError) -> bool:
    """Whether one row may be at fault, as opposed to a database that is locked or gone."""
    is_too_large = (getattr(error.orig, "sqlstate", None) or "").startswith("54")
    is_missing = "no such table" in str(error.orig)
    is_operational = isinstance(error, sa.exc.OperationalError)
    return (is_too_large or is_missing or not is_operational) and not error.connection_invalidated


def _write_to_sqlite(
    sqlite: sqlite3.Connection, writes: list[Write], entries: list[dict[str, Any]], now: str
) -> set[Place]:
    written = set()
    for each in writes:
        values = each._asdict() | {"now": now}
        if sqlite.execute(_ROW_STEPS[each.step], values).rowcount:
            written.add(each.place)
    if entries and (written or not writes):
        sqlite.executemany(_SQLITE_APPEND, entries)
    return written
