"""Delete old rows, but none that a thread which may yet go on will need.

It walks each table in the order of its key, one short statement at a time, so calls go on.
"""

import json
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from datetime import datetime, timedelta
from functools import partial
from operator import attrgetter
from typing import Any, TypeAlias

import sqlalchemy as sa
from toolmint._json import digest
from toolmint.runtime._internal import CLAIMS, INBOX, NEW_KEYS_ONLY, ONCE, Record

from ._tables import LEDGER, RECORDS, text_for

Run: TypeAlias = Callable[[Callable[[sa.Connection], Any]], Any]
"""Calls a function with a connection, which others may have again afterwards."""

_BATCH = 500
_MOVED_ON = timedelta(hours=1)
"""A paused thread makes no calls, once those beside the question have started."""


def prune(run: Run, cutoff: datetime, once_keys: bool) -> int:
    runs, current, waiting, free = set[str](), set[str](), list[Record](), list[Record]()
    is_claim = RECORDS.c.kind == CLAIMS
    # A listed question may have been abandoned, so it stays only with its paused call.
    is_open = RECORDS.c.is_open & (RECORDS.c.kind != INBOX)
    is_current = is_open | (is_claim & (RECORDS.c.updated_at >= cutoff))
    is_free = is_claim & RECORDS.c.body.startswith('{"state": "free"')
    body = sa.case((is_current | is_free, RECORDS.c.body)).label("body")
    for rows in _pages(run, RECORDS, is_current.label("is_current"), body):
        for row in filter(attrgetter("body"), rows):
            record = json.loads(row.body)
            if row.is_current:  # Code that goes on may make its earlier calls again.
                runs.update(_runs_of(record))
                current.add(row.key)
            if row.kind != CLAIMS:
                waiting.append(_ids_of(record))
            elif record["state"] == "free":
                free.append(_ids_of(record))
    paused = _paused_calls(run, free) if free else {}
    waiting += paused.values()
    runs |= {each for record in waiting for each in _runs_of(record)}
    # A run's counts, and what a call was last asked about, are stored under these.
    keys = {digest(each) for each in runs}
    keys |= {digest(each["thread_id"] or each["run_id"], each["call_id"]) for each in waiting}

    def is_needed(row: Any) -> bool:
        if row.kind == ONCE:  # One that is not used up is held by a call in doubt.
            return not json.loads(row.body)["used"]
        record = json.loads(row.body) if runs else {}
        is_within = not current.isdisjoint(record.get("within", ()))
        return is_within or row.key in keys or bool(runs & _runs_of(record))

    is_old = (RECORDS.c.updated_at < cutoff) & ~is_open
    is_old &= RECORDS.c.kind != NEW_KEYS_ONLY[0]
    is_old &= sa.true() if once_keys else RECORDS.c.kind != ONCE
    # In a CASE, it cannot tempt the planner away from the primary key.
    old_body = sa.case((is_old, RECORDS.c.body)).label("body")
    deleted = 0
    for rows in _pages(run, RECORDS, old_body):
        by_kind = defaultdict[str, list[str]](list)
        for row in rows:
            if row.body and not is_needed(row):
                by_kind[row.kind].append(row.key)
        for kind, unneeded in by_kind.items():
            is_still_old = (RECORDS.c.kind == kind) & old_body.is_not(None)
            deleted += _delete(run, RECORDS.c.key, unneeded, is_still_old)
    old_id = sa.case((LEDGER.c.started_at < cutoff, LEDGER.c.id)).label("old_id")
    for rows in _pages(run, LEDGER, old_id):
        if ids := [old for _, old in rows if old is not None and old not in paused]:
            # SQLite may give the id of a row that another worker has just pruned to a new one.
            deleted += _delete(run, LEDGER.c.id, ids, old_id.is_not(None))
    return deleted


def _pages(run: Run, table: sa.Table, *columns: Any) -> Iterator[Sequence[Any]]:
    """The whole table. Each row has its primary key, and these columns."""
    key = [*table.primary_key]
    page = first = sa.select(*key, *columns).order_by(*key).limit(_BATCH)
    while True:
        yield (rows := run(partial(_read, page)))
        if len(rows) < _BATCH:
            return
        page = first.where(sa.tuple_(*key) > tuple(rows[-1][: len(key)]))


def _read(query: sa.Executable, connection: sa.Connection) -> Sequence[Any]:
    return connection.execute(query).all()


def _delete(run: Run, key: sa.Column[Any], values: list[Any], condition: Any) -> int:
    """`values` are in the database's order."""
    among = key.between(values[0], values[-1]) & key.in_(values)
    statement, start = key.table.delete().where(among, condition), time.monotonic()
    deleted: int = run(lambda connection: connection.execute(statement).rowcount)
    # Other processes do not queue for SQLite's lock, but look now and then whether it is free.
    time.sleep(min(time.monotonic() - start, 0.1))
    return deleted


def _paused_calls(run: Run, free: list[Record]) -> dict[int, Record]:
    """The calls that asked and have not run, by the id of the ledger entry that says so."""

    def as_in_ledger(connection: sa.Connection) -> dict[tuple[str, Any, Any], Record]:
        names = ["run_id" if claim["thread_id"] is None else "thread_id" for claim in free]
        return {
            (name, text_for(connection, claim[name]), text_for(connection, claim["call_id"])): claim
            for name, claim in zip(names, free, strict=True)
        }

    claims, asked = run(as_in_ledger), {}
    latest = {call[:2]: datetime.min for call in claims}
    # A replay, a refused resume or an operator's entry moves no thread on.
    is_new = LEDGER.c.outcome.in_(("ok", "pending")) & ~LEDGER.c.replayed
    moves_on = (is_new | (LEDGER.c.attempts > 0)).label("moves_on")
    columns = LEDGER.c["run_id", "thread_id", "call_id", "outcome", "started_at"]
    for rows in _pages(run, LEDGER, *columns, moves_on):
        moves = [row[:-1] for row in rows if row.moves_on]
        for number, run_id, thread_id, call_id, outcome, started_at in moves:
            for place in latest.keys() & [("run_id", run_id), ("thread_id", thread_id)]:
                latest[place] = max(latest[place], started_at)
                if outcome == "pending" and (*place, call_id) in claims:
                    asked[*place, call_id] = number, started_at
    return {
        number: claims[call]
        for call, (number, started_at) in asked.items()
        if latest[call[:2]] <= started_at + _MOVED_ON
    }


def _ids_of(record: Record) -> Record:
    return {name: record.get(name) for name in ("run_id", "thread_id", "call_id")}


def _runs_of(record: Record) -> set[str]:
    return {record[name] for name in ("run_id", "thread_id") if record.get(name)}
