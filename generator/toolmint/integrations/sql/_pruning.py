"""Delete old rows, but none that a waiting approval or a call in doubt will need."""

import json
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from datetime import datetime, timedelta
from typing import Any

import sqlalchemy as sa
from toolmint._json import digest
from toolmint.runtime._internal import CLAIMS, NEW_KEYS_ONLY, ONCE

from ._tables import LEDGER, RECORDS, column_value

_BATCH = 500
_PLACE = sa.tuple_(RECORDS.c.kind, RECORDS.c.key)
_MOVED_ON = timedelta(hours=1)
"""A paused thread makes no calls, once those beside the question have started."""


def prune(
    connect: Callable[[], AbstractContextManager[sa.Connection]], cutoff: datetime, once_keys: bool
) -> int:
    """Each batch has a connection of its own, so that calls can go on meanwhile."""
    with connect() as connection:
        paused = dict(_paused_calls(connection))
        requests = sa.select(RECORDS.c.body).where(RECORDS.c.is_open, RECORDS.c.kind != CLAIMS)
        waiting = [*paused.values(), *map(json.loads, connection.scalars(requests).all())]
        still_open = {*connection.scalars(sa.select(RECORDS.c.key).where(RECORDS.c.is_open))}
    runs = {run for record in waiting for run in _runs_of(record)}
    # A run's counts, and what a call was last asked about, are stored under these.
    keys = {digest(run) for run in runs}
    keys |= {digest(each["thread_id"] or each["run_id"], each["call_id"]) for each in waiting}

    def is_needed(row: Any) -> bool:
        if row.kind == ONCE:  # One that is not used up is held by a call in doubt.
            return not json.loads(row.body)["used"]
        if still_open and not still_open.isdisjoint(json.loads(row.body).get("within", ())):
            return True
        return bool(runs and (row.key in keys or runs & _runs_of(json.loads(row.body))))

    is_old = (RECORDS.c.updated_at < cutoff) & ~RECORDS.c.is_open
    is_old &= RECORDS.c.kind != NEW_KEYS_ONLY[0]
    is_old &= sa.true() if once_keys else RECORDS.c.kind != ONCE
    deleted, last = 0, ("", "")
    while True:
        after = sa.tuple_(*map(sa.literal, last)) < _PLACE
        batch = sa.select(RECORDS).where(is_old, after).order_by(*_PLACE).limit(_BATCH)
        with connect() as connection:
            if not (rows := connection.execute(batch).all()):
                kept: sa.BindParameter[Any] = sa.bindparam(
                    "kept", [*paused], expanding=True, literal_execute=True
                )
                entries = LEDGER.delete().where(
                    LEDGER.c.started_at < cutoff, LEDGER.c.id.not_in(kept)
                )
                return deleted + connection.execute(entries).rowcount
            unneeded = [(row.kind, row.key) for row in rows if not is_needed(row)]
            deleted += connection.execute(
                RECORDS.delete().where(is_old, _PLACE.in_(unneeded))
            ).rowcount
        last = (rows[-1].kind, rows[-1].key)


def _paused_calls(connection: sa.Connection) -> Iterator[tuple[int, dict[str, Any]]]:
    """The claims of calls that asked and have not run, each with the ledger entry that says so."""
    is_free = (RECORDS.c.kind == CLAIMS) & RECORDS.c.body.startswith('{"state": "free"')
    for claim in map(
        json.loads, connection.scalars(sa.select(RECORDS.c.body).where(is_free)).all()
    ):
        run = "run_id" if claim["thread_id"] is None else "thread_id"
        in_run = LEDGER.c[run] == column_value(claim[run])
        is_question = (LEDGER.c.call_id == column_value(claim["call_id"])) & (
            LEDGER.c.outcome == "pending"
        )
        questions = sa.select(LEDGER).where(in_run, is_question).order_by(LEDGER.c.id.desc())
        if asked := connection.execute(questions.limit(1)).first():
            is_later = LEDGER.c.started_at > asked.started_at + _MOVED_ON
            if not connection.execute(
                sa.select(LEDGER.c.id).where(in_run, is_later).limit(1)
            ).first():
                yield asked.id, claim


def _runs_of(record: dict[str, Any]) -> set[str]:
    return {record[name] for name in ("run_id", "thread_id") if record.get(name)}
