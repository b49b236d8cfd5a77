"""Compare durable calls a second with what the database alone can do, and print a table.

Usage: python benchmarks/durable.py [--rounds N] [--seconds S] [POSTGRES_URL]
"""

import argparse
import asyncio
import itertools
import os
import sqlite3
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from functools import partial
from typing import Any

import psycopg
from toolmint.integrations.sql import SqlStore
from toolmint.runtime import CallContext, Executor, Registry, Schema, ToolDefinition, ToolSpec

from databases import URL_HELP, empty_database, postgres
from measure import HEADING, Row, interleaved

REFUND: ToolDefinition[Any, Any] = ToolDefinition(
    name="refund", input_schema=Schema({"type": "object"})
)
WORK = [
    ("SQLite", 1, "thread"),
    ("SQLite", 32, "threads"),
    ("SQLite", 32, "tasks"),
    ("PostgreSQL", 1, "thread"),
    ("PostgreSQL", 32, "threads"),
    ("PostgreSQL", 32, "tasks"),
]
_numbers = itertools.count()


def refund(arguments: dict[str, Any], context: CallContext) -> dict[str, str]:
    return {"refundId": context.call_id}


async def refund_async(arguments: dict[str, Any], context: CallContext) -> dict[str, str]:
    return refund(arguments, context)


def context_of(number: int) -> CallContext:
    """The thread gives the call a stable run id, without which it would not be claimed."""
    return CallContext(call_id=f"call_{number}", thread_id=f"thread_{number // 10}")


def numbers_for(seconds: float) -> Iterator[int]:
    deadline = time.perf_counter() + seconds
    while time.perf_counter() < deadline:
        yield next(_numbers)


def in_threads(executor: Executor, callers: int, seconds: float) -> int:
    def caller(_: int) -> int:
        calls = 0
        for number in numbers_for(seconds):
            executor.run_sync("refund", {"amountCents": number}, context=context_of(number))
            calls += 1
        return calls

    with ThreadPoolExecutor(callers) as pool:
        return sum(pool.map(caller, range(callers)))


def in_tasks(executor: Executor, callers: int, seconds: float) -> int:
    async def caller() -> int:
        calls = 0
        for number in numbers_for(seconds):
            await executor.run("refund", {"amountCents": number}, context=context_of(number))
            calls += 1
        return calls

    async def together() -> int:
        return sum(await asyncio.gather(*(caller() for _ in range(callers))))

    return asyncio.run(together())


def plain_driver(location: str) -> sqlite3.Connection | psycopg.Connection[Any]:
    """It commits each statement, and as durably as the store does."""
    if "://" in location:
        return psycopg.connect(location, autocommit=True)
    connection = sqlite3.connect(location, isolation_level=None)
    connection.execute("PRAGMA journal_mode=WAL")
    connection.execute("PRAGMA wal_autocheckpoint=4000")
    return connection


def bare_commits(connection: sqlite3.Connection | psycopg.Connection[Any], seconds: float) -> int:
    """The least that a durable call needs: one commit before its handler, and one after."""
    calls = 0
    for number in numbers_for(seconds):
        connection.execute(f"INSERT INTO bare VALUES ({number}, 'running')")
        connection.execute(f"UPDATE bare SET state = 'done' WHERE id = {number}")
        calls += 1
    return calls


def per_second(work: Callable[[], int], counts: list[int]) -> float:
    start = time.perf_counter()
    counts.append(work())
    return counts[-1] / (time.perf_counter() - start)


@contextmanager
def empty_store(database: str, server: str | None) -> Iterator[str]:
    if database == "SQLite":
        with tempfile.TemporaryDirectory() as folder:
            yield os.path.join(folder, "store.db")
    else:
        assert server is not None
        with empty_database(server) as url:
            yield url


def compare(
    location: str, callers: int, kind: str, rounds: int, seconds: float
) -> list[tuple[float, float]]:
    handler, run = (refund_async, in_tasks) if kind == "tasks" else (refund, in_threads)
    counts = list[int]()
    with SqlStore(location) as store, closing(plain_driver(location)) as connection:
        connection.execute("CREATE TABLE bare (id INTEGER PRIMARY KEY, state TEXT)")
        executor = Executor(Registry([ToolSpec(REFUND, handler)]), store=store)
        ours = partial(per_second, partial(run, executor, callers, seconds), counts)
        floor = partial(per_second, partial(bare_commits, connection, seconds), [])
        pairs = interleaved(rounds, ours, floor)
        # A store that fails to write an entry only logs it, and would look fast.
        assert len(executor.ledger(outcome="ok")) == sum(counts), "The ledger lacks some calls."
    return pairs


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("url", nargs="?", help=URL_HELP)
    parser.add_argument("--rounds", type=int, default=41, help="at least 2")
    parser.add_argument("--seconds", type=float, default=0.2, help="of each side, in each round")
    arguments = parser.parse_args()
    with postgres(arguments.url) as server:
        print(HEADING)
        for database, callers, kind in WORK:
            if server or database == "SQLite":
                with empty_store(database, server) as location:
                    pairs = compare(location, callers, kind, arguments.rounds, arguments.seconds)
                work = f"Durable calls on {database}, {callers} {kind}"
                print(Row(work, "two bare commits", "a second", pairs), flush=True)
                if callers == 1:
                    times = [(1e6 / ours, 1e6 / floor) for ours, floor in pairs]
                    work = f"Time of one durable call on {database}"
                    print(Row(work, "two bare commits", "µs", times), flush=True)


if __name__ == "__main__":
    main()
