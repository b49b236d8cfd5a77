"""Select from the ledger, and have the database count each tool's calls and time them."""

from collections.abc import Mapping
from datetime import datetime
from typing import Any, NamedTuple

import sqlalchemy as sa

from ._tables import LEDGER, column_value, text_for

_NOT_CALLS = ("settled", "released")
_NOT_ERRORS = ("ok", "answered", "pending", "interrupted")
_MICROSECONDS = {
    "postgresql": "round(extract(epoch FROM finished_at - started_at) * 1000000)::bigint",
    # SQLite's own functions would round to milliseconds.
    "sqlite": """substr(finished_at, 21) - substr(started_at, 21) + 1000000 * (
strftime('%s', substr(finished_at, 1, 19)) - strftime('%s', substr(started_at, 1, 19)))""",
}


class Figures(NamedTuple):
    tool: str
    calls: int
    errors: int
    error_rate: float
    p50_ms: float | None
    p95_ms: float | None


def conditions_of(
    connection: sa.Connection, matching: Mapping[str, str], since: datetime | None
) -> list[sa.ColumnElement[bool]]:
    conditions = [LEDGER.c[name] == text_for(connection, it) for name, it in matching.items()]
    return conditions + ([LEDGER.c.started_at >= column_value(since)] if since else [])


def figures(
    connection: sa.Connection, matching: Mapping[str, str], since: datetime | None
) -> list[Figures]:
    is_call = [*conditions_of(connection, matching, since), LEDGER.c.outcome.not_in(_NOT_CALLS)]
    errors = sa.func.count().filter(LEDGER.c.outcome.not_in(_NOT_ERRORS))
    counts = sa.select(LEDGER.c.tool, sa.func.count(), errors).where(*is_call)
    counted = connection.execute(counts.group_by(LEDGER.c.tool)).all()
    times = _percentiles(connection, is_call)
    return sorted(
        Figures(tool, calls, errors, errors / calls, *times.get(tool, (None, None)))
        for tool, calls, errors in counted
    )


def _percentiles(
    connection: sa.Connection, conditions: list[sa.ColumnElement[bool]]
) -> dict[str, tuple[Any, Any]]:
    """Each is the shortest time that is at least as long as that share of the calls."""
    time = sa.literal_column(_MICROSECONDS[connection.dialect.name], sa.BigInteger).label("took")
    timed = sa.select(LEDGER.c.tool, time).where(*conditions, LEDGER.c.attempts > 0).subquery()
    share = sa.func.cume_dist().over(partition_by=timed.c.tool, order_by=timed.c.took)
    ranked = sa.select(timed, share.label("share")).subquery()
    wanted = [sa.func.min(ranked.c.took).filter(ranked.c.share >= each) for each in (0.5, 0.95)]
    rows = connection.execute(sa.select(ranked.c.tool, *wanted).group_by(ranked.c.tool)).all()
    return {tool: (round(p50 / 1000, 1), round(p95 / 1000, 1)) for tool, p50, p95 in rows}
