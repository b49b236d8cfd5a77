import asyncio
import time
from dataclasses import replace

import pytest
from toolmint.runtime import Hook, Schema, ToolError, ToolFailed

from support import INTEGER, Spy, in_parallel, in_run, obj, spec


@pytest.mark.parametrize(("scope", "runs"), [("run", 3), ("thread", 2), ("global", 1)])
def test_scopes(executor_of, run, scope, runs):
    spy = Spy()
    executor = executor_of(spec(spy, cache_ttl=60, cache_scope=scope))
    for run_id, thread_id in ("a1", "a1", "b1", "c2"):
        run(executor, context=in_run(run_id, thread_id=thread_id))
    assert len(spy.calls) == runs


def test_with_no_ids_only_a_global_cache_is_shared(executor_of, run):
    for scope, runs in (("run", 2), ("thread", 2), ("global", 1)):
        spy = Spy()
        executor = executor_of(spec(spy, cache_ttl=60, cache_scope=scope))
        assert [run(executor), run(executor), len(spy.calls)] == [{}, {}, runs]


def test_the_key_is_the_tool_its_schema_and_the_exact_arguments(executor_of, run):
    spy = Spy()
    for name, schema, args, is_new in [
        ("act", None, {"a": 1, "b": 2}, True),
        ("act", None, {"b": 2, "a": 1}, False),
        ("act", None, {"a": True, "b": 2}, True),
        ("act", obj(a=INTEGER), {"a": 1, "b": 2}, True),
        ("other", None, {"a": 1, "b": 2}, True),
    ]:
        spy.calls.clear()
        run(executor_of(spec(spy, name, schema, cache_ttl=60)), args, in_run(), name)
        assert bool(spy.calls) == is_new


def test_entries_expire(executor_of, run):
    executor = executor_of(spec(Spy(1, 2), cache_ttl=0.01))
    assert run(executor, context=in_run()) == 1
    time.sleep(0.02)
    assert run(executor, context=in_run()) == 2


def test_only_successes_are_kept(executor_of, run):
    tool = spec(Spy(ToolError("No."), "breaks the schema", None), cache_ttl=60)
    definition = replace(tool.definition, output_schema=Schema({"type": "null"}))
    executor = executor_of(replace(tool, definition=definition))
    with pytest.raises(ToolError):
        run(executor, context=in_run())
    assert [run(executor, context=in_run()) for _ in range(3)] == ["breaks the schema", None, None]


def test_redaction_holds_for_hits_and_nobody_can_change_an_entry(executor_of, run):
    def redact(call, result):
        del result["secret"]

    tool = spec(Spy({"secret": 1, "rows": []}), cache_ttl=60)
    executor = executor_of(tool, hooks=[Hook(after=redact)])
    run(executor, context=in_run())["rows"].append("mine")
    assert run(executor, context=in_run()) == {"rows": []}


def test_200_parallel_calls_share_one_run_for_each_set_of_arguments(executor_of):
    spy = Spy(seconds=0.05)
    executor = executor_of(spec(spy, cache_ttl=60))
    results = in_parallel(executor, [("act", {"n": n % 5}, in_run()) for n in range(200)])
    assert sorted(result["n"] for result in results) == sorted(n % 5 for n in range(200))
    assert len(spy.calls) == 5
    assert sum(entry.cache_hit for entry in executor.ledger()) == 195


@pytest.mark.parametrize("ending", ["failure", "cancellation"])
def test_waiting_calls_share_a_failure_but_not_a_cancellation(executor_of, ending):
    async def scenario():
        started, release = asyncio.Event(), asyncio.Event()

        async def handler(arguments, context):
            if not started.is_set():
                started.set()
                await release.wait()
                raise KeyError
            return "taken over"

        executor = executor_of(spec(handler, cache_ttl=60, read_only=True))
        leader = asyncio.create_task(executor.run("act", {}, context=in_run()))
        await started.wait()
        follower = asyncio.create_task(executor.run("act", {}, context=in_run()))
        await asyncio.sleep(0)
        leader.cancel() if ending == "cancellation" else release.set()
        return (await asyncio.gather(leader, follower, return_exceptions=True))[1]

    outcome = asyncio.run(scenario())
    if ending == "failure":
        assert (type(outcome), type(outcome.__cause__)) == (ToolFailed, KeyError)
    else:
        assert outcome == "taken over"


def test_a_sync_call_never_waits_for_a_task_on_its_own_loop(executor_of):
    async def handler(arguments, context):
        return await asyncio.sleep(0.01, "done")

    async def scenario():
        task = asyncio.create_task(executor.run("act", {}, context=in_run()))
        await asyncio.sleep(0)
        return [executor.run_sync("act", {}, context=in_run()), await task]

    executor = executor_of(spec(handler, cache_ttl=60, read_only=True))
    assert asyncio.run(scenario()) == ["done", "done"]
