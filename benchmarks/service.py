"""Run the support service under load, kill workers, and count repeated and lost refunds.

Usage: PYTHONPATH=generated:examples python benchmarks/service.py [OPTIONS] [POSTGRES_URL]
"""

import argparse
import multiprocessing
import statistics
import sys
import time
from collections import Counter, defaultdict
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import wait

from langgraph.checkpoint.postgres import PostgresSaver
from mcp.server.mcpserver import Context
from toolmint.integrations.sql import SqlStore
from toolmint.runtime import Executor

from databases import URL_HELP, empty_database, postgres
from service_worker import Conversation, Ready, Stopped, Timing, work
from support_service.server import Backend, Order, Refund

PROGRESS_SECONDS = 15
TIMED = {
    "refund_order": "Added to a refund, which is claimed",
    "get_order": "Added to a lookup, which is not",
    "loop": "For scale, how late a worker's event loop runs",
}


class Orders(Backend):
    """The example's backend, which has some callers killed before they get their answer."""

    def __init__(self, conversations: list[Conversation], kills: int) -> None:
        super().__init__()
        sample = self.orders["acme", "A-17"]
        self.by_id = {each.order_id: sample.model_copy(deep=True) for each in conversations}
        self.orders = {(c.staff.tenant, c.order_id): self.by_id[c.order_id] for c in conversations}
        self.kill_caller: Callable[[str], None] = lambda order_id: None
        self._served = Counter[str]()
        # Most come just after a payment, the worst moment. The worker's other calls are anywhere.
        shares = {"lookup": kills // 3, "payment": kills - kills // 3}
        self._fatal = {
            (kind, len(conversations) * (index + 1) // (share + 1))
            for kind, share in shares.items()
            for index in range(share)
        }

    async def get_order(self, tenant: str, order_id: str) -> Order:
        self._count("lookup", order_id)  # A refund also starts with one.
        return await super().get_order(tenant, order_id)

    async def refund_order(
        self, tenant: str, order_id: str, cents: int, context: Context
    ) -> Refund:
        refund = await super().refund_order(tenant, order_id, cents, context)
        self._count("payment", order_id)
        return refund

    def _count(self, kind: str, order_id: str) -> None:
        self._served[kind] += 1
        if (kind, self._served[kind]) in self._fatal:
            self.kill_caller(order_id)


class Worker:
    def __init__(self, backend: str, database: str, forgets: bool) -> None:
        self.pipe, theirs = multiprocessing.Pipe()
        self.process = multiprocessing.get_context("spawn").Process(
            target=work, args=(theirs, backend, database, forgets)
        )
        self.process.start()
        theirs.close()
        self.holds: set[str] = set()
        self.is_ready = self.is_killed = False

    def kill(self) -> None:
        self.is_killed = True
        self.process.kill()


class Service:
    """Gives each conversation to one worker at a time."""

    def __init__(
        self,
        conversations: list[Conversation],
        orders: Orders,
        new_worker: Callable[[], Worker],
    ) -> None:
        self._new_worker = new_worker
        self._workers: list[Worker] = []
        self._waiting = [each.order_id for each in conversations]
        self.unfinished = {each.order_id: each for each in conversations}
        self.counts = Counter[str]()
        self.errors = Counter[str]()
        self.timings = defaultdict[str, list[float]](list)
        orders.kill_caller = self._kill_holder

    def run(self, workers: int, limit: float) -> float:
        """Return the seconds from when all workers are up to the end of the last conversation."""
        try:
            self._workers += [self._new_worker() for _ in range(workers)]
            while not all(worker.is_ready for worker in self._workers):
                self._listen()
            start, shown = time.perf_counter(), 0.0
            while self.unfinished and (seconds := time.perf_counter() - start) < limit:
                if seconds - shown > PROGRESS_SECONDS:
                    self._show_progress(shown := seconds)
                self._hand_out()
                self._listen()
            return time.perf_counter() - start
        finally:
            for worker in self._workers:
                worker.kill()
                worker.process.join()

    def _show_progress(self, seconds: float) -> None:
        held = [len(worker.holds) for worker in self._workers]
        counts = f"{self.counts['kills']} killed, {self.errors.total()} errors"
        print(
            f"{seconds:.0f} s: {len(self.unfinished)} left, held as {held}, {counts}",
            file=sys.stderr,
        )

    def _kill_holder(self, order_id: str) -> None:
        for worker in [*self._workers]:
            if order_id in worker.holds:
                worker.kill()

    def _hand_out(self) -> None:
        able = [worker for worker in self._workers if worker.is_ready and not worker.is_killed]
        while able and self._waiting:
            worker, order_id = min(able, key=lambda each: len(each.holds)), self._waiting.pop()
            worker.holds.add(order_id)
            with suppress(ConnectionError):  # It was just killed, and will be replaced.
                worker.pipe.send(self.unfinished[order_id])

    def _listen(self) -> None:
        readable = wait([worker.pipe for worker in self._workers], timeout=1)
        for worker in [each for each in self._workers if each.pipe in readable]:
            try:
                message = worker.pipe.recv()
            except (EOFError, OSError):
                self._replace(worker)
                continue
            match message:
                case Ready():
                    worker.is_ready = True
                case Timing(of, seconds):
                    self.timings[of].append(seconds)
                case Stopped():
                    worker.holds.remove(message.order_id)
                    self._follow_up(message)

    def _replace(self, worker: Worker) -> None:
        if not worker.is_killed:
            sys.exit("A worker ended by itself.")
        worker.process.join()
        worker.pipe.close()
        self._workers[self._workers.index(worker)] = self._new_worker()
        self._waiting += worker.holds
        self.counts.update(kills=1, taken_up=len(worker.holds))

    def _follow_up(self, stopped: Stopped) -> None:
        order_id, is_paused, error = stopped
        if error:
            self.errors[error] += 1
        self.counts["approvals"] += is_paused
        if error or is_paused:
            self._waiting.append(order_id)
        else:
            del self.unfinished[order_id]


def spread(seconds: list[float]) -> str:
    if len(seconds) < 2:
        return "too few to say"
    percentiles = statistics.quantiles(seconds, n=100, method="inclusive")
    return f"median {percentiles[49] * 1000:,.0f} ms, p99 {percentiles[98] * 1000:,.0f} ms"


def measure(
    database: str, *, size: int, workers: int, kills: int, limit: float, forgets: bool
) -> bool:
    """Print the figures, and return whether each refund was paid exactly once."""
    conversations = [Conversation.numbered(number) for number in range(size)]
    orders = Orders(conversations, kills)
    with PostgresSaver.from_conn_string(database) as saver:
        saver.setup()
    with orders.serving() as url, SqlStore(database) as store:
        service = Service(conversations, orders, lambda: Worker(url, database, forgets))
        seconds = service.run(workers, limit)
        auditor = Executor(store=store)
        outcomes = Counter(entry.outcome for entry in auditor.ledger(tool="refund_order"))
        in_doubt, unanswered = len(auditor.unsettled()), len(auditor.pending())

    paid = [(each.cents, orders.by_id[each.order_id].refunds) for each in conversations]
    repeated = sum(len(refunds[1:]) for _, refunds in paid)
    lost = sum(cents not in refunds for cents, refunds in paid)
    counts, finished = service.counts, size - len(service.unfinished)
    figures = {
        "Conversations finished": f"{finished:,} of {size:,}, in {seconds:.0f} s",
        "Approvals asked for": f"{counts['approvals']:,}",
        "Workers killed": f"{counts['kills']}, with {workers} at a time",
        "Conversations taken up by another worker": f"{counts['taken_up']:,}",
        # The model makes three in each. One that is resumed or replayed counts only once.
        "Calls a second": f"{3 * finished / seconds:,.1f}",
        **{label: spread(service.timings[of]) for of, label in TIMED.items()},
        "In doubt, found paid by `reconcile`": outcomes["settled"],
        "In doubt, found unpaid by `reconcile`": outcomes["released"],
        "Left in doubt": in_doubt,
        "Left in the inbox": unanswered,
        "Errors": service.errors.total(),
        "Repeated effects": repeated,
        "Lost effects": lost,
    }
    print("| The support service | Measured |\n|---|---|")
    for label, figure in figures.items():
        print(f"| {label} | {figure} |")
    for error, times in service.errors.most_common(5):
        print(f"{times} of {error}", file=sys.stderr)
    return not (repeated or lost or in_doubt or unanswered or service.unfinished)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("url", nargs="?", help=URL_HELP)
    parser.add_argument("--conversations", type=int, default=1000, dest="size")
    parser.add_argument("--workers", type=int, default=4)
    parser.add_argument("--kills", type=int, default=6)
    parser.add_argument("--limit", type=float, default=900, help="fail after so many seconds")
    parser.add_argument(
        "--forgets", action="store_true", help="keep claims in memory, to see the check fail"
    )
    options = vars(parser.parse_args())
    with postgres(options.pop("url")) as server:
        if server is not None:
            with empty_database(server) as database:
                sys.exit(0 if measure(database, **options) else 1)


if __name__ == "__main__":
    main()
