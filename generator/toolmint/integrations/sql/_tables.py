"""The stored format: the tables, and what their columns hold.

Any change but a new optional field needs a version and a migration.
"""

import base64
import codecs
import json
import sys
import time
from dataclasses import fields
from datetime import UTC, datetime
from typing import Any

import sqlalchemy as sa
from langchain_core.messages import ToolMessage
from toolmint.runtime import LedgerEntry, RichResult
from toolmint.runtime._internal import NEW_KEYS_ONLY, Record, as_json_or_text, misconfigured

FORMAT_VERSION = 3
_LOCK_ID = 0x746F6F6C6D696E74  # "toolmint"

IS_OPEN = sa.text("is_open = true")
"""SQLite uses a partial index only for a query that has its condition word for word."""

_METADATA = sa.MetaData()
FORMAT = sa.Table("toolmint_format", _METADATA, sa.Column("version", sa.Integer, nullable=False))
RECORDS = sa.Table(
    "toolmint_records",
    _METADATA,
    sa.Column("kind", sa.Text, primary_key=True),
    sa.Column("key", sa.Text, primary_key=True),
    sa.Column("revision", sa.Text, nullable=False),
    sa.Column("is_open", sa.Boolean, nullable=False),
    sa.Column("updated_at", sa.DateTime, nullable=False),
    sa.Column("body", sa.Text, nullable=False),
    sa.Index(
        "toolmint_records_open", "kind", "is_open", sqlite_where=IS_OPEN, postgresql_where=IS_OPEN
    ),
    sqlite_with_rowid=False,
)
LEDGER = sa.Table(
    "toolmint_ledger",
    _METADATA,
    sa.Column("id", sa.BigInteger().with_variant(sa.Integer, "sqlite"), primary_key=True),
    sa.Column("call_id", sa.Text, nullable=False),
    sa.Column("run_id", sa.Text, nullable=False, index=True),
    sa.Column("thread_id", sa.Text, index=True),
    sa.Column("tool", sa.Text, nullable=False),
    sa.Column("started_at", sa.DateTime, nullable=False, index=True),
    sa.Column("finished_at", sa.DateTime, nullable=False),
    sa.Column("outcome", sa.Text, nullable=False),
    sa.Column("attempts", sa.Integer, nullable=False),
    sa.Column("cache_hit", sa.Boolean, nullable=False),
    sa.Column("replayed", sa.Boolean, nullable=False),
    sa.Column("approval", sa.Text),
    sa.Column("payloads", sa.Text),
    sa.Column("principal", sa.Text, index=True),
    sa.Column("decided_by", sa.Text),
    sa.Column("idempotency_key", sa.Text),
)

# What brings each format to the next.
_MIGRATIONS = {
    1: [
        "ALTER TABLE toolmint_ledger ADD COLUMN principal TEXT",
        "ALTER TABLE toolmint_ledger ADD COLUMN decided_by TEXT",
        "CREATE INDEX ix_toolmint_ledger_principal ON toolmint_ledger (principal)",
    ],
    2: [
        "ALTER TABLE toolmint_ledger ADD COLUMN idempotency_key TEXT",
        "DROP INDEX IF EXISTS toolmint_records_open",
        f"CREATE INDEX toolmint_records_open ON toolmint_records (kind, is_open) WHERE {IS_OPEN}",
    ],
}


def stored_version(connection: sa.Connection) -> int | None:
    if not sa.inspect(connection).has_table(FORMAT.name):
        return None
    version: int | None = connection.scalar(sa.select(sa.func.max(FORMAT.c.version)))
    return version


def require_known(version: int) -> None:
    if version > FORMAT_VERSION:
        raise misconfigured(
            f"The store has format version {version}, which is newer than this toolmint's "
            f"{FORMAT_VERSION}. Upgrade toolmint."
        )


def upgrade(connection: sa.Connection) -> int:
    """Create the tables or bring them up to date: in one transaction, so processes may race."""
    try:
        _begin_alone(connection)
        version = stored_version(connection)
        if version is None:
            _METADATA.create_all(connection)
            connection.execute(FORMAT.insert().values(version=FORMAT_VERSION))
            mark = (
                *NEW_KEYS_ONLY,
                "",
                False,
                datetime.now(UTC).replace(tzinfo=None),
                '{"new": true}',
            )
            connection.execute(RECORDS.insert().values(mark))
        for older in range(version or FORMAT_VERSION, FORMAT_VERSION):
            for statement in _MIGRATIONS[older]:
                connection.exec_driver_sql(statement)
            connection.execute(FORMAT.update().values(version=older + 1))
        connection.exec_driver_sql("COMMIT")
    except BaseException:
        connection.invalidate()  # Closing it rolls back, even if the server has gone.
        raise
    return max(version or 0, FORMAT_VERSION)


def _begin_alone(connection: sa.Connection) -> None:
    if connection.dialect.name == "sqlite":
        connection.exec_driver_sql("BEGIN IMMEDIATE")
        return
    while True:
        # Under stricter isolation, we would not see what the lock's last holder has made.
        connection.exec_driver_sql("BEGIN ISOLATION LEVEL READ COMMITTED")
        # If we lose touch with the server, it must not keep our locks.
        connection.exec_driver_sql("SET LOCAL idle_in_transaction_session_timeout = '10s'")
        if connection.scalar(sa.select(sa.func.pg_try_advisory_xact_lock(_LOCK_ID))):
            return
        connection.exec_driver_sql("ROLLBACK")  # To wait there would use up PgBouncer's pool.
        time.sleep(0.05)


_PAYLOADS = ("args", "result", "error")
_NOT_TEXT = ("attempts", "cache_hit", "replayed")
_TIMES = ("started_at", "finished_at")
_PLAIN = [field.name for field in fields(LedgerEntry) if field.name not in _PAYLOADS]


def dump_record(record: Record) -> str:
    result = {"result": _dump_result(record["result"])} if "result" in record else {}
    return json.dumps({**record, **result})


def load_record(body: str) -> Record:
    record: dict[str, Any] = json.loads(body)
    return record | ({"result": _load_result(*record["result"])} if "result" in record else {})


def dump_entry(entry: LedgerEntry) -> dict[str, Any]:
    payloads = {name: getattr(entry, name) for name in _PAYLOADS}
    is_empty = all(value is None for value in payloads.values())
    row = {name: getattr(entry, name) for name in _PLAIN}
    for name, value in row.items():
        if name in _TIMES:
            row[name] = time_text(value)
        elif value is not None and name not in _NOT_TEXT:
            row[name] = column_value(str(value))  # An id may be a UUID.
    return row | {"payloads": None if is_empty else json.dumps(payloads)}


def load_entry(row: Any) -> LedgerEntry:
    values = {name: getattr(row, name) for name in _PLAIN}
    times = {name: values[name].replace(tzinfo=UTC) for name in _TIMES}
    return LedgerEntry(**values | times | json.loads(row.payloads or "{}"))


def column_value(value: Any, codec: str = "utf-8") -> Any:
    """Times are stored as UTC. A model's text may hold characters that a database refuses."""
    if isinstance(value, datetime):
        return value.astimezone(UTC).replace(tzinfo=None)
    if isinstance(value, str):
        return value.encode(codec, "backslashreplace").decode(codec).replace("\0", r"\x00")
    return value


def text_for(connection: sa.Connection, value: Any) -> Any:
    """As this database's ledger has it."""
    return column_value(value, codec_of(connection))


def codec_of(connection: sa.Connection) -> str:
    """One whose characters the database can all store."""
    if connection.dialect.name == "sqlite":
        return "utf-8"
    postgres: Any = connection.connection.driver_connection
    name = postgres.pgconn.parameter_status(b"server_encoding").decode()
    try:
        return codecs.lookup(name.replace("SQL_ASCII", "UTF8").replace("WIN", "cp")).name
    except LookupError:
        return "ascii"


def time_text(moment: datetime) -> str:
    """As SQLAlchemy writes it in SQLite, where times are compared as text."""
    return str(column_value(moment).isoformat(" ", "microseconds"))


def _dump_result(result: Any) -> tuple[str, Any]:
    if isinstance(result, ToolMessage):
        return "message", {name: _message_field(value) for name, value in result}
    if isinstance(result, RichResult):
        return "rich", {name: as_json_or_text(value) for name, value in vars(result).items()}
    graphs = sys.modules.get("langgraph.types")
    if graphs is not None and isinstance(result, graphs.Command):
        # Slow to import, and loaded by now.
        from toolmint.integrations.langchain._storable import fit_for

        serializer = _checkpoint_serializer()
        kind, data = serializer.dumps_typed(fit_for(serializer, result))
        return "command", [kind, base64.b64encode(data).decode()]
    return "json", as_json_or_text(result)


def _message_field(value: Any) -> Any:
    """A dict must stay one, or the message could not be made again."""
    stored = as_json_or_text(value)
    if isinstance(value, dict) and not isinstance(stored, dict):
        return {str(key): as_json_or_text(item) for key, item in value.items()}
    return stored


def _load_result(form: str, value: Any) -> Any:
    if form == "message":
        return ToolMessage(**value)
    if form == "rich":
        return RichResult(**value)
    if form == "command":
        return _checkpoint_serializer().loads_typed((value[0], base64.b64decode(value[1])))
    return value


def _checkpoint_serializer() -> Any:
    from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer  # An optional dependency.

    return JsonPlusSerializer()
