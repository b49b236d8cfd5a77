"""A handler around a session cannot clear the doubt that a request has left."""

import asyncio
import traceback
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace

import pytest
from langchain_core.tools import ToolException
from toolmint.runtime import (
    ApprovalPending,
    CallError,
    DeferredApproval,
    OutcomeUnknown,
    Policy,
    RunLimitExceeded,
    ToolError,
)
from toolmint.runtime._internal import model_text

from scripted_api import alone, answer, hang, hang_up, operation
from support import in_run, spec

CALL = in_run(call_id="c1")
JSON = {"type": "application/json", "as": "json"}
ONCE = Policy(once_per=["id"])


def rewording(plain, kind=ToolError):
    async def handler(arguments, context):
        try:
            return await plain.handler(arguments, context)
        except CallError:
            raise kind("It failed.")  # noqa: B904

    return replace(plain, handler=handler)


def assert_key_is_held(executor, api):
    with pytest.raises(RunLimitExceeded):
        executor.run_sync("act", {}, context=in_run(call_id="c2"))
    assert (len(api.arrivals), len(executor.unsettled())) == (1, 1)


@pytest.mark.parametrize("kind", [ToolError, ToolException])
@pytest.mark.parametrize("reply", [answer(303), answer(504), answer(524), hang_up])
def test_with_an_error_of_its_own(api, session, run, kind, reply):
    api.plays(reply)
    executor = alone(rewording(operation(session, "POST", policy=ONCE), kind))
    with pytest.raises(OutcomeUnknown, match="It failed") as raised:
        run(executor, context=CALL)
    assert 'raise kind("It failed.")' in "".join(traceback.format_exception(raised.value))
    assert_key_is_held(executor, api)


@pytest.mark.parametrize(("method", "status"), [("POST", 400), ("GET", 504)])
def test_its_error_stands_where_nothing_has_happened(api, session, method, status):
    api.plays(answer(status))
    executor = alone(rewording(operation(session, method)))
    with pytest.raises(ToolError) as raised:
        executor.run_sync("act", {}, context=CALL)
    assert model_text(raised.value) == "It failed."
    assert not executor.unsettled()


def test_by_sending_again_and_being_refused(api, session):
    api.plays(answer(524), answer(409))
    plain = operation(session, "POST", policy=ONCE)

    async def handler(arguments, context):
        with suppress(OutcomeUnknown):
            return await plain.handler(arguments, context)
        return await plain.handler(arguments, context)

    executor = alone(replace(plain, handler=handler))
    with pytest.raises(OutcomeUnknown, match="409"):
        executor.run_sync("act", {}, context=CALL)
    assert len(executor.unsettled()) == 1


def test_by_giving_up_on_the_reply(api, session):
    api.plays(hang)
    plain = operation(session, "POST", policy=ONCE)

    async def handler(arguments, context):
        sending = asyncio.create_task(plain.handler(arguments, context))
        while not api.arrivals:
            await asyncio.sleep(0.01)
        sending.cancel()
        await asyncio.wait([sending])
        raise ToolError("Too slow.")

    executor = alone(replace(plain, handler=handler))
    with pytest.raises(OutcomeUnknown, match="Too slow"):
        executor.run_sync("act", {}, context=CALL)
    assert_key_is_held(executor, api)


def test_from_a_thread_of_its_own(api, session):
    api.plays(answer(524))
    reworded = rewording(operation(session, "POST", policy=ONCE))

    def handler(arguments, context):
        with ThreadPoolExecutor() as threads:
            return threads.submit(asyncio.run, reworded.handler(arguments, context)).result()

    executor = alone(replace(reworded, handler=handler))
    with pytest.raises(OutcomeUnknown):
        executor.run_sync("act", {}, context=CALL)
    assert_key_is_held(executor, api)


@pytest.mark.parametrize("status", [200, 524])
def test_by_pausing(api, session, executor_of, status):
    api.plays(answer(status))
    plain = operation(session, "POST", policy=ONCE)

    async def handler(arguments, context):
        with suppress(OutcomeUnknown):
            await plain.handler(arguments, context)
        return await executor.run("escalate", {})

    tools = replace(plain, handler=handler), spec(name="escalate", confirm=True)
    executor = executor_of(*tools, approval=DeferredApproval())
    for error in (ApprovalPending, OutcomeUnknown):
        with pytest.raises(error):
            executor.run_sync("act", {}, context=CALL)
    assert_key_is_held(executor, api)


def one_at_a_time(plain):
    async def handler(arguments, context):
        return [await plain.handler({"body": each}, context) for each in arguments["body"]]

    return replace(plain, handler=handler)


@pytest.mark.parametrize("second", [answer(400), answer(429, Retry_After=0)])
def test_by_being_refused_after_a_request_that_got_through(api, session, second):
    api.plays(answer(201), second)
    policy = Policy(retries=2, backoff=0)
    executor = alone(one_at_a_time(operation(session, "POST", policy=policy, body=JSON)))
    with pytest.raises(OutcomeUnknown):
        executor.run_sync("act", {"body": ["a", "b"]}, context=CALL)
    assert (len(api.arrivals), len(executor.unsettled())) == (2, 1)


def test_it_may_read_its_only_reply_as_a_refusal(api, session):
    async def handler(arguments, context):
        raise ToolError((await plain.handler(arguments, context))["error"])

    api.plays(answer(200, {"ok": False, "error": "No such channel."}))
    executor = alone(replace(plain := operation(session, "POST"), handler=handler))
    with pytest.raises(ToolError, match="No such channel"):
        executor.run_sync("act", {}, context=CALL)
    assert not executor.unsettled()


def test_each_of_its_requests_has_a_key_of_its_own_on_every_attempt(api, session_with):
    api.plays(answer(201), answer(500))
    session, policy = session_with(idempotency_header="Key"), Policy(idempotent=True, retries=1)
    executor = alone(one_at_a_time(operation(session, "POST", policy=policy, body=JSON)))
    executor.run_sync("act", {"body": ["a", "b"]}, context=CALL)
    keys = [each.headers["Key"] for each in api.arrivals]
    assert keys[:2] == keys[2:] and keys[0] != keys[1]
