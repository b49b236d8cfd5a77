"""Measure claimed calls per second on each store, as it fills.

Usage: python benchmarks/stores.py [POSTGRES_URL]
"""

import statistics
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path
from uuid import uuid4

from toolmint.integrations.sql import SqlStore
from toolmint.integrations.sql._tables import LEDGER, RECORDS
from toolmint.runtime import Executor, MemoryStore, Registry, Store, ToolSpec

from databases import empty_database, postgres
from durable import REFUND, context_of, refund

SIZES = (10_000, 100_000)
BATCH, BATCHES = 500, 9


def calls_per_second(executor: Executor, numbers: range) -> float:
    """Each call is two commits: its claim, and then its outcome with its ledger entry."""
    start = time.perf_counter()
    for number in numbers:
        executor.run_sync("refund", {"amountCents": number}, context=context_of(number))
    return len(numbers) / (time.perf_counter() - start)


def fill(store: SqlStore, executor: Executor, numbers: range) -> None:
    """Make one real call, and copy its rows in bulk under other ids, which is far quicker."""
    calls_per_second(executor, numbers[:1])
    with store._engine.connect() as connection:
        claim = connection.execute(RECORDS.select().limit(1)).one()._asdict()
        entry = connection.execute(LEDGER.select().limit(1)).one()._asdict()
        del entry["id"]
        threads = [f"thread_{number // 10}" for number in numbers[1:]]
        connection.exec_driver_sql("BEGIN")
        connection.execute(RECORDS.insert(), [claim | {"key": uuid4().hex} for _ in threads])
        connection.execute(
            LEDGER.insert(), [entry | {"run_id": t, "thread_id": t} for t in threads]
        )
        connection.exec_driver_sql("COMMIT")


def measure(label: str, store: Store) -> None:
    executor = Executor(Registry([ToolSpec(REFUND, refund)]), store=store)
    medians, stored = [], 0
    for size in SIZES:
        if isinstance(store, SqlStore):
            fill(store, executor, range(stored, size))
        else:
            calls_per_second(executor, range(stored, size))
        stored = size + BATCH * BATCHES
        starts = range(size, stored, BATCH)
        rates = [calls_per_second(executor, range(first, first + BATCH)) for first in starts]
        medians.append(statistics.median(rates))
        print(
            f"{label}, {size:,} stored: {medians[-1]:,.0f} ({min(rates):,.0f} to {max(rates):,.0f})"
        )
    print(f"{label}: a call costs {medians[0] / medians[1]:.2f} times as much at the larger size")


def main(url: str | None = None) -> None:
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        measure("memory", MemoryStore())
        measure("SQLite", stack.enter_context(SqlStore(folder / "store.db")))
        if server := stack.enter_context(postgres(url)):
            database = stack.enter_context(empty_database(server))
            measure("PostgreSQL", stack.enter_context(SqlStore(database)))


if __name__ == "__main__":
    main(*sys.argv[1:])
