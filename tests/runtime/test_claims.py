"""A call has its effect once, within one process."""

import asyncio
import threading
from datetime import date

import pytest
from langchain_core.messages import ToolMessage
from langgraph.types import Command
from toolmint.runtime import (
    Executor,
    Hook,
    MemoryStore,
    OutcomeUnknown,
    Registry,
    RichResult,
    ToolError,
    ToolFailed,
    ToolTimeout,
)
from toolmint.runtime._tool.results import as_json

from support import Spy, eventually, in_parallel, in_run, spec

CALL = in_run(call_id="call")


def test_a_repeat_gets_the_stored_outcome_and_is_not_counted_or_asked_about(executor_of, run):
    spy, asked = Spy({"secret": 1, "id": 2}), []
    executor = executor_of(
        spec(spy, once_per_run=True, confirm=True),
        approval=lambda request: not asked.append(request),
        hooks=[Hook(after=lambda call, result: {"id": result.pop("id")})],
    )
    assert [run(executor, context=CALL) for _ in range(2)] == [{"id": 2}] * 2
    assert (len(spy.calls), len(asked)) == (1, 1)
    assert [entry.replayed for entry in executor.ledger()] == [False, True]


def test_what_makes_a_call_a_new_one(executor_of, run):
    spy = Spy()
    executor = executor_of(spec(spy), spec(spy, "other"), spec(spy, "read", read_only=True))
    run(executor, context=CALL)
    run(executor, {"n": 1}, CALL)
    run(executor, context=CALL, name="other")
    for context in (in_run(call_id="other"), in_run("other", "call"), in_run(), in_run()):
        run(executor, context=context)
    assert len({context.idempotency_key for context in spy.contexts}) == 7
    for _ in range(2):
        run(executor, context=in_run("", "call"))
        run(executor, context=CALL, name="read")
    assert len(spy.calls) == 11


@pytest.mark.parametrize(
    "result",
    [
        None,
        {"text": "a\x00é", "big": 2**70, "float": 2.0},
        ToolMessage("Hi.", tool_call_id="call", artifact={"a": 1}),
        RichResult(content=[{"type": "text", "text": "Hi."}], data={"a": 1}),
        Command(update={"messages": [ToolMessage("Hi.", tool_call_id="call")]}, goto="next"),
    ],
    ids=lambda result: type(result).__name__,
)
def test_results_survive_the_store(executor_of, result):
    executor = executor_of(spec(Spy(result)))
    assert [repr(executor.run_sync("act", {}, context=CALL)) for _ in "12"] == [repr(result)] * 2


def test_a_result_that_is_not_json_reads_the_same_to_a_model(executor_of):
    executor = executor_of(spec(Spy([date(2024, 1, 31), "\ud800", threading.Lock])))
    first, second = (as_json(executor.run_sync("act", {}, context=CALL)) for _ in "12")
    assert first == second and first[0] == "2024-01-31"


def test_hooks_see_the_same_form_of_a_result_the_first_time_and_again(executor_of):
    seen = []
    tools = [spec(Spy(date.min)), spec(Spy(date.min), "read", read_only=True, cache_ttl=60)]
    executor = executor_of(*tools, hooks=[Hook(after=lambda call, result: seen.append(result))])
    for name in ("act", "act", "read", "read"):
        executor.run_sync(name, {}, context=CALL)
    assert seen == seen[:1] * 4


def test_a_retried_handler_does_not_repeat_the_calls_inside_it(executor_of, run):
    def handler(arguments, context):
        return [executor.run_sync("pay", {}) for _ in range(2)], flaky(arguments, context)

    flaky, paid = Spy(KeyError(), KeyError()), Spy()
    executor = executor_of(spec(handler, retries=2, backoff=0, idempotent=True), spec(paid, "pay"))
    run(executor, context=CALL)
    assert (len(flaky.calls), len(paid.calls)) == (3, 2)


def test_a_full_memory_store_keeps_a_running_claim():
    def slow(arguments, context):
        for number in range(10):
            executor.run_sync("other", {"n": number})
        return [record["tool"] for record in store.open_records("claims").values()]

    store = MemoryStore(max_records=3)
    executor = Executor(Registry([spec(slow), spec(name="other")]), store=store)
    assert executor.run_sync("act", {}, context=CALL) == ["act"]


def test_200_concurrent_repeats_wait_for_one_run(executor_of):
    spy = Spy("done", seconds=0.05)
    assert in_parallel(executor_of(spec(spy)), [("act", {}, CALL)] * 200) == ["done"] * 200
    assert len(spy.calls) == 1


def test_the_wait_is_bounded_and_a_slow_call_is_not_taken_for_dead(executor_of, run):
    def handler(arguments, context):
        def repeat():
            with pytest.raises(OutcomeUnknown, match="still being run"):
                run(executor, context=CALL)
            outcomes.append(executor.unsettled())

        thread = threading.Thread(target=repeat)
        thread.start()
        thread.join()

    outcomes, executor = [], executor_of(spec(handler), claim_wait=3.2, claim_lease=3)
    executor.run_sync("act", {}, context=CALL)
    assert outcomes == [[]]


@pytest.mark.parametrize(
    ("raised", "error"), [(ToolError("No."), ToolError), (KeyError(), ToolFailed)]
)
def test_a_failure_is_an_outcome_too_until_it_is_released(executor_of, run, raised, error):
    spy = Spy(raised)
    executor = executor_of(spec(spy, once_per_run=True))
    for _ in range(2):
        with pytest.raises(error):
            run(executor, context=CALL)
    executor.release(spy.contexts[0].idempotency_key)
    assert (run(executor, context=CALL), len(spy.calls)) == ({}, 2)


def test_an_idempotent_call_that_failed_runs_again_with_the_same_key(executor_of, run):
    spy = Spy(KeyError())
    executor = executor_of(spec(spy, idempotent=True))
    with pytest.raises(ToolFailed):
        run(executor, context=CALL)
    assert run(executor, context=CALL) == {}
    assert spy.contexts[0].idempotency_key == spy.contexts[1].idempotency_key


async def cancel_once_started(executor, started):
    task = asyncio.create_task(executor.run("act", {}, context=CALL))
    while not started.is_set():
        await asyncio.sleep(0.001)
    task.cancel()
    await asyncio.wait([task])
    assert task.cancelled()


def test_a_cancelled_call_is_unknown_until_it_is_settled(executor_of, run):
    async def handler(arguments, context):
        started.set()
        await asyncio.Event().wait()

    started, executor = threading.Event(), executor_of(spec(handler))
    asyncio.run(cancel_once_started(executor, started))
    eventually(executor.unsettled)
    (call,) = executor.unsettled()
    assert (call.tool, call.call_id, call.run_id) == ("act", "call", "run")
    with pytest.raises(OutcomeUnknown, match=call.id):
        run(executor, context=CALL)
    executor.settle(call.id, result="by hand")
    assert (run(executor, context=CALL), executor.unsettled()) == ("by hand", [])
    with pytest.raises(LookupError, match="it is done"):
        executor.release(call.id)


@pytest.mark.parametrize("timeout", [None, 0.01])
def test_a_sync_handler_that_outlives_its_caller_still_records_its_outcome(executor_of, timeout):
    def handler(arguments, context):
        started.set()
        return release.wait(30)

    started, release = threading.Event(), threading.Event()
    executor = executor_of(spec(handler, timeout=timeout))
    if timeout is None:
        asyncio.run(cancel_once_started(executor, started))
    for _ in range(2 if timeout else 0):
        with pytest.raises(ToolTimeout):
            executor.run_sync("act", {}, context=CALL)
        eventually(lambda: len(executor.unsettled()) == 1)
    release.set()
    eventually(lambda: not executor.unsettled())
    assert executor.run_sync("act", {}, context=CALL) is True


def test_a_slow_store_does_not_block_the_loop_and_a_cancelled_claim_is_given_back():
    class Slow:
        memory = MemoryStore()
        append, open_records = memory.append, memory.open_records

        def update(self, *given):
            started.set()
            assert release.wait(30)
            return self.memory.update(*given)

    async def scenario():
        cancelling = asyncio.create_task(cancel_once_started(executor, started))
        while not started.is_set():
            await asyncio.sleep(0.001)
        await asyncio.sleep(0.02)
        release.set()
        await cancelling

    started, release, spy = threading.Event(), threading.Event(), Spy()
    executor = Executor(Registry([spec(spy)]), store=Slow())
    asyncio.run(scenario())
    assert (spy.calls, executor.unsettled()) == ([], [])
    assert executor.run_sync("act", {}, context=CALL) == {}


def test_a_claim_that_a_silent_store_took_after_all_is_given_back(run):
    class Late(MemoryStore):
        is_silent = True

        def update(self, *given):
            record = super().update(*given)
            if self.is_silent:
                self.is_silent = False
                raise TimeoutError
            return record

    executor = Executor(Registry([spec(spy := Spy())]), store=Late())
    with pytest.raises(ToolFailed, match="did not run"):
        run(executor, {}, in_run(call_id="a"))
    assert (run(executor, {}, in_run(call_id="a")), len(spy.calls)) == ({}, 1)
