"""Timeouts, retries, concurrency, and where handlers run."""

import asyncio
import contextvars
import multiprocessing
import subprocess
import sys
import threading

import pytest
from toolmint.runtime import (
    Executor,
    Policy,
    Registry,
    ToolArgsInvalid,
    ToolError,
    ToolFailed,
    ToolTimeout,
    current_context,
)
from toolmint.runtime._call.attempts import pauses

from support import HELPERS, Spy, eventually, in_parallel, spec


def alone(handler, **policy):
    return Executor(Registry([spec(handler, **policy)]))


def as_async(handler):
    async def asynchronous(arguments, context):
        await asyncio.sleep(0)
        return handler(arguments, context)

    return asynchronous


styles = pytest.mark.parametrize("style", [lambda handler: handler, as_async], ids=["def", "async"])


@styles
@pytest.mark.parametrize("timeout", [None, 30])
def test_a_handler_sees_its_callers_context_variables(run, style, timeout):
    variable = contextvars.ContextVar("variable")
    variable.set("mine")
    handler = style(lambda _, context: (variable.get(), current_context() is context))
    assert run(alone(handler, timeout=timeout)) == ("mine", True)
    assert current_context() is None


@styles
def test_unexpected_exceptions_are_retried_with_the_original_arguments(run, style):
    seen = []

    def handler(arguments, context):
        seen.append((arguments.pop("n"), context.idempotency_key))
        raise TimeoutError("secret")

    with pytest.raises(ToolFailed) as caught:
        run(alone(style(handler), retries=2, backoff=0, timeout=30, idempotent=True), {"n": 1})
    assert seen == [seen[0]] * 3
    assert str(caught.value.__cause__) == "secret" and "secret" not in str(caught.value)


@styles
@pytest.mark.parametrize("error", [ToolError("No."), asyncio.CancelledError(), SystemExit()])
def test_what_is_never_retried_or_wrapped(run, style, error):
    spy = Spy(error)
    with pytest.raises(type(error)):
        run(alone(style(spy), retries=2, backoff=0))
    assert len(spy.calls) == 1


def test_stop_iteration_is_a_failure_like_any_other(run):
    with pytest.raises(ToolFailed):
        run(alone(Spy(StopIteration("not a result"))))


def test_an_inner_calls_invalid_arguments_are_not_blamed_on_the_caller(run):
    with pytest.raises(ToolFailed) as caught:
        run(alone(lambda *_: alone(Spy()).run_sync("act", {"n": ""})))
    assert isinstance(caught.value.__cause__, ToolArgsInvalid)


def test_pauses_double_up_to_the_cap_with_jitter():
    policy = Policy(retries=2000, backoff=1, max_backoff=5)
    drawn = list(pauses(policy, policy.retries))
    longest = [1, 2, 4] + [5] * 1997
    assert all(most / 2 <= pause <= most for pause, most in zip(drawn, longest, strict=True))
    assert len(set(drawn)) > 1000


def test_an_async_handler_is_cancelled_on_a_timeout_and_retried(run):
    cancelled = []

    async def handler(arguments, context):
        try:
            await asyncio.Event().wait()
        finally:
            cancelled.append(True)

    with pytest.raises(ToolTimeout, match=r"after 0\.01 s"):
        run(alone(handler, timeout=0.01, retries=1, backoff=0, read_only=True))
    assert cancelled == [True, True]


def test_a_timed_out_sync_handler_keeps_running_and_keeps_its_slot(run):
    release, started = threading.Event(), []

    def handler(arguments, context):
        started.append(True)
        return release.wait()

    executor = alone(handler, timeout=0.2, max_concurrency=1)
    for cause in ("may still have had its effect", "behind earlier calls"):
        with pytest.raises(ToolTimeout, match=cause):
            run(executor)
    assert len(started) == 1
    release.set()
    assert run(executor) is True


def test_a_handler_that_hangs_does_not_keep_the_process_alive():
    script = """if True:
        import threading
        from toolmint.runtime import Executor, Registry
        from support import spec
        hanging = spec(lambda *_: threading.Event().wait(), timeout=0.01)
        Executor(Registry([hanging])).run_sync("act", {})
    """
    command = [sys.executable, "-c", script]
    ended = subprocess.run(command, cwd=HELPERS, capture_output=True, timeout=60)
    assert b"ToolTimeout" in ended.stderr


def test_concurrency_is_limited_across_threads_and_loops():
    running, peaks, trio = [], [], threading.Barrier(3, timeout=30)

    def handler(arguments, context):
        running.append(True)
        trio.wait()
        peaks.append(len(running))
        running.pop()

    results = in_parallel(alone(handler, max_concurrency=3), [("act", {}, None)] * 201)
    assert (results, max(peaks)) == ([None] * 201, 3)


def test_cancellation_passes_through_and_frees_the_slot():
    async def handler(arguments, context):
        await asyncio.sleep(arguments["n"])

    async def scenario():
        tasks = [asyncio.create_task(executor.run("act", {"n": 60})) for _ in range(3)]
        await asyncio.sleep(0)
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks)
        assert all(task.cancelled() for task in tasks)
        await asyncio.wait_for(executor.run("act", {"n": 0}), 30)

    executor = alone(handler, max_concurrency=1, retries=3)
    asyncio.run(scenario())
    assert [entry.outcome for entry in executor.ledger()] == ["cancelled"] * 3 + ["ok"]


def test_a_sync_call_does_not_wait_for_a_slot_that_its_own_loop_holds():
    async def handler(arguments, context):
        return await asyncio.sleep(0.01, "done")

    async def scenario():
        task = asyncio.create_task(executor.run("act", {}))
        await asyncio.sleep(0)
        with pytest.raises(ToolFailed, match="Call it asynchronously"):
            executor.run_sync("act", {})
        return [await task, executor.run_sync("act", {})]

    executor = alone(handler, max_concurrency=1)
    assert asyncio.run(scenario()) == ["done", "done"]


def test_a_plain_sync_call_uses_no_thread_and_no_loop():
    def handler(arguments, context):
        with pytest.raises(RuntimeError):
            asyncio.get_running_loop()
        return threading.current_thread(), set(threading.enumerate())

    before = set(threading.enumerate())
    thread, threads = alone(handler).run_sync("act", {})
    assert thread is threading.current_thread() and threads <= before


def test_sync_handlers_do_not_block_the_loop_or_each_other():
    everyone = threading.Barrier(50, timeout=30)
    executor = alone(lambda *_: everyone.wait())

    async def scenario():
        return await asyncio.gather(*(executor.run("act", {}) for _ in range(50)))

    assert sorted(asyncio.run(scenario())) == list(range(50))


def test_sync_calls_of_an_async_handler_share_a_loop_and_can_nest():
    async def handler(arguments, context):
        inner = executor.run_sync("act", {"n": arguments["n"] - 1}) if arguments["n"] else []
        return [asyncio.get_running_loop(), *inner]

    async def from_a_running_loop():
        return executor.run_sync("act", {"n": 3})

    executor = alone(handler)
    loops = asyncio.run(from_a_running_loop())
    assert len(loops) == 4 and executor.run_sync("act", {"n": 0}) == loops[:1]


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_calls_work_in_a_forked_worker():
    def both_ways():
        alone(as_async(Spy())).run_sync("act", {})
        asyncio.run(alone(Spy()).run("act", {}))

    both_ways()
    child = multiprocessing.get_context("fork").Process(target=both_ways, daemon=True)
    child.start()
    eventually(lambda: child.exitcode == 0)
