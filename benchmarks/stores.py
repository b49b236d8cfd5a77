"""Measure claimed calls per second on each store, as it fills.

Usage: python benchmarks/stores.py [URL of an empty PostgreSQL database]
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
from toolmint.runtime import (
    CallContext,
    Executor,
    MemoryStore,
    Registry,
    Schema,
    Store,
    ToolDefinition,
    ToolSpec,
)

SIZES = (10_000, 100_000)
BATCH, BATCHES = 500, 9
REFUND = ToolSpec(
    ToolDefinition(name="refund", input_schema=Schema({"type": "object"})),
    lambda arguments, context: {"refundId": context.call_id},
)


def calls_per_second(executor: Executor, numbers: range) -> float:
    """Each call is claimed, settled and written to the ledger: three commits."""
    start = time.perf_counter()
    for number in numbers:
        context = CallContext(call_id=f"call_{number}", thread_id=f"thread_{number // 10}")
        executor.run_sync("refund", {"amountCents": number}, context=context)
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
    executor, medians, stored = Executor(Registry([REFUND]), store=store), [], 0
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


def main(urls: list[str]) -> None:
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        measure("memory", MemoryStore())
        measure("SQLite", stack.enter_context(SqlStore(folder / "store.db")))
        for url in urls:
            measure("PostgreSQL", stack.enter_context(SqlStore(url)))


if __name__ == "__main__":
    main(sys.argv[1:])
