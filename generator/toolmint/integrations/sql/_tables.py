"""The stored format. Any change but a new optional field needs a version and a migration."""

from datetime import UTC, datetime

import sqlalchemy as sa
from toolmint.runtime._internal import NEW_KEYS_ONLY, misconfigured

FORMAT_VERSION = 2
_LOCK_ID = 0x746F6F6C6D696E74  # "toolmint"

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
    sa.Index("toolmint_records_open", "kind", "is_open"),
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
)

# What brings each format to the next.
_MIGRATIONS = {
    1: [
        "ALTER TABLE toolmint_ledger ADD COLUMN principal TEXT",
        "ALTER TABLE toolmint_ledger ADD COLUMN decided_by TEXT",
        "CREATE INDEX ix_toolmint_ledger_principal ON toolmint_ledger (principal)",
    ]
}


def stored_version(connection: sa.Connection) -> int | None:
    if not sa.inspect(connection).has_table(FORMAT.name):
        return None
    version: int | None = connection.scalar(sa.select(sa.func.max(FORMAT.c.version)))
    return version


def prepare(connection: sa.Connection) -> None:
    """Create the tables or bring them up to date, and refuse a format that is newer than ours."""
    if (version := stored_version(connection) or 0) < FORMAT_VERSION:
        version = _upgrade(connection)
    if version > FORMAT_VERSION:
        raise misconfigured(
            f"The store has format version {version}, which is newer than this toolmint's "
            f"{FORMAT_VERSION}. Upgrade toolmint."
        )


def _upgrade(connection: sa.Connection) -> int:
    """One transaction under a lock, so that processes may race."""
    is_sqlite = connection.dialect.name == "sqlite"
    connection.exec_driver_sql("BEGIN IMMEDIATE" if is_sqlite else "BEGIN")
    try:
        if not is_sqlite:
            connection.execute(sa.select(sa.func.pg_advisory_xact_lock(_LOCK_ID)))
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
