"""Threads, leases and memory stay bounded, and a stuck store holds up no caller that gives up."""

import asyncio
import threading
import time

import pytest
from toolmint.runtime import (
    ApprovalPending,
    CallError,
    DeferredApproval,
    Executor,
    MemoryStore,
    Registry,
    ToolFailed,
    ToolResultInvalid,
    ToolTimeout,
)
from toolmint.runtime._state.claims import CLAIMS
from toolmint.runtime._waiting import drivers, threads

from support import Spy, eventually, in_run, spec


class Gated:
    """A store written against the protocol alone, whose writes wait while its gate is shut."""

    def __init__(self):
        self.inner, self.gate, self.waiting = MemoryStore(), threading.Event(), set()
        self.gate.set()

    def update(self, *given):
        self._pass()
        return self.inner.update(*given)

    def append(self, entry):
        self._pass()
        self.inner.append(entry)

    def __getattr__(self, name):
        return getattr(self.inner, name)

    def _pass(self):
        if not self.gate.is_set():
            self.waiting.add(threading.current_thread())
        assert self.gate.wait(60)


@pytest.fixture
def gated():
    yield (store := Gated())
    store.gate.set()


def calls(executor, count):
    return [executor.run("act", {}, context=in_run("run", str(n))) for n in range(count)]


async def until(condition):
    await asyncio.to_thread(eventually, condition)


def states(store):
    return [each["state"] for each in store.inner._records[CLAIMS].values()]


def test_a_slow_store_gets_a_bounded_number_of_threads_and_holds_up_no_other(gated):
    async def main():
        gated.gate.clear()
        waiting = asyncio.gather(*calls(Executor(Registry([spec()]), store=gated), 200))
        await until(lambda: len(gated.waiting) == 32)
        assert await calls(Executor(Registry([spec()]), store=Gated()), 1)[0] == {}
        gated.gate.set()
        assert len(await waiting) == 200

    asyncio.run(main())
    assert len(gated.waiting) == 32


@pytest.fixture
def small_pool(monkeypatch):
    """A new one, since the process's own may still be watched for an earlier test."""
    pool = threads.Pool(3, grows=True)
    monkeypatch.setattr(drivers, "users_threads", lambda: pool)
    return pool


def test_def_handlers_queue_and_one_cancelled_there_has_not_run(small_pool):
    small_pool._is_watched = True  # So nobody is let in for being stuck.
    gate, started = threading.Event(), []
    executor = Executor(Registry([spec(lambda *_: started.append(1) or gate.wait(60))]))

    async def main():
        tasks = [*map(asyncio.ensure_future, calls(executor, 10))]
        await until(lambda: len(started) == 3 and len(small_pool._queue) == 7)
        tasks[-1].cancel()
        await asyncio.wait(tasks[-1:])
        assert (len(started), executor.unsettled()) == (3, [])
        gate.set()
        await asyncio.gather(*tasks[:-1])
        assert await executor.run("act", {}, context=in_run("run", "9")) is True

    asyncio.run(main())
    assert (len(started), small_pool._threads) == (10, 3)


def test_handlers_that_wait_for_each_other_all_get_in(small_pool):
    barrier = threading.Barrier(6)
    executor = Executor(Registry([spec(lambda *_: barrier.wait(60))]))

    async def main():
        return await asyncio.gather(*calls(executor, 6))

    assert sorted(asyncio.run(main())) == [*range(6)]


@pytest.mark.parametrize("stage", ["claim", "handler", "outcome"])
def test_a_cancellation_leaves_a_stuck_store_to_finish_alone(gated, stage):
    ran = []

    async def handler(arguments, context):
        ran.append(1)
        gated.gate.clear()
        if stage == "handler":
            await asyncio.Event().wait()

    executor = Executor(Registry([spec(handler)]), store=gated)

    async def main():
        if stage == "claim":
            gated.gate.clear()
        task = asyncio.ensure_future(calls(executor, 1)[0])
        await until(lambda: ran if stage == "handler" else gated.waiting)
        task.cancel()
        await asyncio.wait([task])
        assert task.cancelled()

    asyncio.run(main())
    assert not executor.ledger()
    gated.gate.set()
    eventually(executor.ledger)
    expected = {"claim": "free", "handler": "unknown", "outcome": "done"}[stage]
    assert (states(gated), len(ran)) == ([expected], stage != "claim")


def test_a_timeout_does_not_wait_for_a_stuck_store(gated, run):
    async def handler(arguments, context):
        gated.gate.clear()
        await asyncio.Event().wait()

    executor = Executor(Registry([spec(handler, timeout=0.05)]), store=gated)
    with pytest.raises(ToolTimeout):
        run(executor, context=in_run("run", "1"))
    assert states(gated) == ["running"]
    gated.gate.set()
    eventually(executor.ledger)
    assert states(gated) == ["unknown"]


@pytest.mark.parametrize("error", [ToolTimeout, asyncio.CancelledError])
def test_a_caller_that_gives_up_lets_a_slow_store_record_the_doubt(gated, monkeypatch, error):
    async def handler(arguments, context):
        gated.gate.clear()
        await asyncio.Event().wait()

    async def main():
        task = asyncio.ensure_future(calls(executor, 1)[0])
        await until(lambda: not gated.gate.is_set())
        if error is asyncio.CancelledError:
            task.cancel()
        await until(lambda: gated.waiting)
        asyncio.get_running_loop().call_later(0.05, gated.gate.set)
        with pytest.raises(error):
            await task
        assert states(gated) == ["unknown"]

    monkeypatch.setattr(drivers, "_SECONDS_FOR_A_STORE", 30)
    timeout = 0.05 if error is ToolTimeout else None
    executor = Executor(Registry([spec(handler, timeout=timeout)]), store=gated)
    asyncio.run(main())


def test_leases_are_renewed_together(gated):
    started, finish = [], threading.Event()

    async def handler(arguments, context):
        started.append(1)
        while not finish.is_set():
            await asyncio.sleep(0.02)

    async def main():
        executor = Executor(Registry([spec(handler)]), store=gated, claim_lease=400)
        running = asyncio.gather(*calls(executor, 40))
        await until(lambda: len(started) == 40)
        gated.gate.clear()
        # Not left to the clock: the gate could shut on a round that has few renewals left.
        renewing = asyncio.create_task(
            asyncio.to_thread(executor._services.process().leases._round)
        )
        await until(lambda: len(gated.waiting) == 32)
        gated.gate.set()
        finish.set()
        await asyncio.gather(running, renewing)

    asyncio.run(main())


def test_a_result_that_memory_cannot_keep_is_never_made_again():
    handler = Spy(*({"rows": ["x" * 40_000, n]} for n in range(5)))
    store = MemoryStore(max_bytes=200_000)
    executor = Executor(Registry([spec(handler, record_payloads=True)]), store=store)

    def call(number):
        return executor.run_sync("act", {}, context=in_run("run", str(number)))

    assert [call(n)["rows"][1] for n in (0, 1, 2, 3, 4, 4, 3)] == [0, 1, 2, 3, 4, 4, 3]
    with pytest.raises(ToolResultInvalid, match="already succeeded"):
        call(0)
    assert len(handler.calls) == 5
    assert [entry.call_id for entry in executor.ledger()] == ["4", "3", "0"]


def test_the_cache_is_bounded_in_bytes_too():
    handler = Spy(*["x" * 40_000] * 9)
    cached = spec(handler, read_only=True, cache_ttl=60, cache_scope="global")
    executor = Executor(Registry([cached]), store=MemoryStore(max_bytes=200_000))
    for n in (0, 1, 0, 2, 0, 1):
        executor.run_sync("act", {"n": n})
    assert [each["n"] for each in handler.calls] == [0, 1, 2, 1]


def test_a_result_that_is_gone_does_not_free_the_key_of_the_call_around_it():
    inner = Spy(*["x" * 80_000] * 3)
    ends = [ConnectionError(), None]

    def outer(arguments, context):
        executor.run_sync("act", {})
        raise ends.pop(0)

    specs = [spec(inner), spec(outer, "outer", once_per=["n"])]
    executor = Executor(Registry(specs), store=MemoryStore(max_bytes=200_000))
    with pytest.raises(ToolFailed):
        executor.run_sync("outer", {"n": 1}, context=in_run("run", "1"))
    executor.release(executor.unsettled()[0].id)
    executor.run_sync("act", {}, context=in_run("other", "1"))
    with pytest.raises(ToolResultInvalid):
        executor.run_sync("outer", {"n": 1}, context=in_run("run", "1"))
    with pytest.raises(CallError, match="already"):
        executor.run_sync("outer", {"n": 1}, context=in_run("run", "2"))
    assert len(inner.calls) == 2


def test_a_lease_starts_when_the_store_takes_the_write(gated):
    opened, seen = [], []

    def open_later():
        eventually(lambda: gated.waiting)
        opened.append(time.time())
        gated.gate.set()

    def approval(request):
        gated.gate.clear()
        threading.Thread(target=open_later).start()
        return True

    tool = spec(lambda *_: seen.extend(gated.inner._records[CLAIMS].values()), confirm=True)
    executor = Executor(Registry([tool]), store=gated, approval=approval, claim_lease=100)
    executor.run_sync("act", {}, context=in_run("run", "1"))
    assert seen[0]["expires_at"] >= opened[0] + 100


def test_a_repeat_is_not_told_a_result_that_is_gone():
    specs = [spec(Spy("x" * 80_000), once_per=["n"]), spec(Spy(*["x" * 80_000] * 3), "other")]
    executor = Executor(Registry(specs), store=MemoryStore(max_bytes=200_000))
    executor.run_sync("act", {"n": 1}, context=in_run("run", "0"))
    for number in "123":
        executor.run_sync("other", {}, context=in_run("run", number))
    with pytest.raises(CallError, match=r"only once\.$"):
        executor.run_sync("act", {"n": 1}, context=in_run("run", "4"))


def test_handlers_that_were_given_up_on_leave_the_pool_its_size(small_pool):
    small_pool._is_watched = True
    gate, trio = threading.Event(), threading.Barrier(3)
    tools = [spec(lambda *_: gate.wait(60), "hang", timeout=0.01), spec(lambda *_: trio.wait(30))]
    executor = Executor(Registry(tools))

    async def main():
        await asyncio.gather(*(executor.run("hang", {}) for _ in "12345"), return_exceptions=True)
        return await asyncio.gather(*calls(executor, 3))

    assert sorted(asyncio.run(main())) == [0, 1, 2]
    gate.set()
    eventually(lambda: small_pool._threads == 0)


def test_a_full_store_keeps_the_run_of_a_waiting_call_and_then_lets_it_go():
    def outer(arguments, context):
        return [executor.run_sync(name, {}) for name in ("pay", "gated")]

    def be_busy():
        for number in range(20):
            executor.run_sync("other", {}, context=in_run(f"other {number}"))

    large, store = "x" * 40_000, MemoryStore(max_records=3, max_bytes=100_000)
    tools = [spec(outer), spec(paid := Spy(large), "pay"), spec(name="gated", confirm=True)]
    tools += [spec(lambda *_: large, "other")]
    executor = Executor(Registry(tools), store=store, approval=(port := DeferredApproval()))
    with pytest.raises(ApprovalPending):
        executor.run_sync("act", {}, context=in_run(call_id="a"))
    be_busy()
    port.approve(port.pending()[0].id)
    assert executor.run_sync("act", {}, context=in_run(call_id="a")) == [large, {}]
    be_busy()
    assert (len(paid.calls), len(store._records[CLAIMS]), store._holds) == (1, 3, {})
