"""`McpSession` against servers that die, hang, forget and ask."""

import asyncio
import json
import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

import pytest
from toolmint.integrations.mcp import Elicitation, McpError, McpSession, ToolsChanged
from toolmint.runtime import (
    Executor,
    NotDelivered,
    OutcomeUnknown,
    Registry,
    ToolError,
    ToolFailed,
    ToolTimeout,
)

from raw_server import command, is_running, logged, serving, started
from support import INTEGER, STRING, eventually, in_run, obj, spec, tool

TOKEN = "sk-live-0123456789"
FORM = {"message": "Sure?", "requestedSchema": obj(name=STRING)}


def test_a_call_that_may_have_run_is_never_sent_again(connect, executor_for, run, log):
    executor = executor_for(connect(), retries=3)
    for _ in range(2):
        with pytest.raises(OutcomeUnknown):
            run(executor, {"die": True}, in_run(call_id="1"))
    assert (len(logged(log, "tools/call")), len(executor.unsettled())) == (1, 1)
    assert run(executor, {"n": 1}) == '{"n": 1}'


def test_a_death_is_noticed_though_a_child_holds_the_pipes(stdio, executor_for, log):
    with stdio({"child": True, "stderr": "out of memory"}) as session:
        with pytest.raises(OutcomeUnknown, match=r"exited with status 3\n\| out of memory"):
            executor_for(session).run_sync("act", {"die": True})
        assert not any(map(is_running, started(log)))


def test_a_reply_just_before_the_server_exits_is_kept(stdio, executor_for):
    with stdio() as session:
        assert executor_for(session).run_sync("act", {"last_words": 1}) == '{"last_words": 1}'


def test_a_server_that_died_idle_is_started_once_for_all_callers(stdio, executor_for, log):
    async def many(executor):
        return await asyncio.gather(*(executor.run("act", {"n": n}) for n in range(5)))

    with stdio() as session:
        os.kill(pid := started(log)[0], signal.SIGKILL)
        eventually(lambda: not is_running(pid))
        assert asyncio.run(many(executor_for(session))) == [f'{{"n": {n}}}' for n in range(5)]
    assert len(started(log)) == 2 and not any(map(is_running, started(log)))


def test_a_timeout_is_passed_on_and_the_next_call_reconnects(connect, executor_for, log):
    session = connect(timeout=2)
    for count, policy in enumerate([{}, {"timeout": 1}], 1):
        with pytest.raises(ToolTimeout, match=f"after {policy.get('timeout', 2)} s"):
            executor_for(session, **policy).run_sync("act", {"reply": None})
        eventually(lambda count=count: len(logged(log, "notifications/cancelled")) == count)
    assert executor_for(session).run_sync("act", {}) == "{}"
    assert len(logged(log, "initialize")) == 3


@pytest.mark.parametrize("status", [400, 404])
def test_a_forgotten_http_session_is_renewed(executor_for, log, status):
    async def many(executor):
        return await asyncio.gather(*(executor.run("act", {}) for _ in range(4)))

    settings = {"log": log, "forgotten": status}
    with serving(settings) as url, McpSession.http(url) as session:
        settings["session"] = "second"
        assert asyncio.run(many(executor_for(session))) == ["{}"] * 4
    assert (len(logged(log, "tools/call")), len(logged(log, "initialize"))) == (4, 2)


def test_an_http_server_that_is_down_has_not_run_the_call(executor_for):
    with serving({}) as url:
        executor = executor_for(session := McpSession.http(url))
        assert executor.run_sync("act", {}) == "{}"
    with pytest.raises(ToolFailed, match=r"did not run.*cannot be reached"):
        executor.run_sync("act", {})
    with serving({}, urlsplit(url).port):
        assert executor.run_sync("act", {}) == "{}"
        session.close()


@pytest.mark.parametrize(
    ("status", "error", "sent"),
    [
        (401, NotDelivered, 4),
        (429, NotDelivered, 2),
        (501, NotDelivered, 2),
        *((status, OutcomeUnknown, 1) for status in (302, 303, 408, 500, 502, 503)),
        (200, OutcomeUnknown, 1),
    ],
)
def test_only_a_refused_request_may_be_retried(executor_for, log, status, error, sent):
    with serving({"log": log}) as url, McpSession.http(url) as session, pytest.raises(error):
        executor_for(session, retries=1).run_sync("act", {"status": status})
    assert len(logged(log, "tools/call")) == sent


@pytest.mark.parametrize("code", [-32602, -32603, -32000, -32001])
def test_the_servers_own_error_goes_to_the_model(connect, executor_for, code):
    with pytest.raises(ToolError, match=r"^No funds\.$"):
        reply = {"error": {"code": code, "message": "No funds."}}
        executor_for(connect()).run_sync("act", {"reply": reply})


def test_secrets_stay_out_of_errors(stdio, executor_for):
    env = {"API_TOKEN": TOKEN}
    with pytest.raises(McpError) as caught:
        stdio({"exit_on": "initialize", "stderr": "bad key <TOKEN>"}, env=env).__enter__()
    assert caught.value.stderr == ("bad key ***",)
    with stdio(env=env) as session, pytest.raises(ToolError, match=r"^key \*\*\*$"):
        reply = {"result": {"isError": True, "content": [{"type": "text", "text": f"key {TOKEN}"}]}}
        executor_for(session).run_sync("act", {"reply": reply})
    assert TOKEN not in repr(McpSession.http(f"http://a:{TOKEN}@127.0.0.1/{TOKEN}?key={TOKEN}"))


def test_with_nests_reopens_and_passes_errors_unwrapped(stdio, executor_for, log):
    executor = executor_for(session := stdio())
    with pytest.raises(KeyError), session:
        with session:
            pass
        assert executor.run_sync("act", {}) == "{}"
        raise KeyError
    with pytest.raises(ToolFailed, match="the session is closed"):
        executor.run_sync("act", {})
    with session:
        assert executor.run_sync("act", {}) == "{}"
    assert len(started(log)) == 2 and not any(map(is_running, started(log)))


def test_closing_ends_the_calls_under_way(stdio, executor_for, log):
    async def main():
        async with stdio() as session:
            call = asyncio.create_task(executor_for(session).run("act", {"reply": None}))
            await asyncio.to_thread(eventually, lambda: logged(log, "tools/call"))
        with pytest.raises(OutcomeUnknown):
            await call

    asyncio.run(main())


def test_a_cancelled_start_leaves_no_process(stdio, log):
    async def main():
        entering = asyncio.create_task(stdio({"ignore": ["initialize"]}).__aenter__())
        await asyncio.to_thread(eventually, lambda: logged(log, "initialize"))
        entering.cancel()
        with pytest.raises(asyncio.CancelledError):
            await entering

    asyncio.run(main())
    assert not any(map(is_running, started(log)))


def test_a_session_that_is_never_closed_ends_with_its_program(log):
    program, *args = command(log=log, linger=True)
    code = f"""if True:
        import asyncio
        from toolmint.integrations.mcp import McpSession
        print(asyncio.run(McpSession.stdio({program!r}, {args!r}).execute("act", {{}}, None)))"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("{}\n", "")
    assert not any(map(is_running, started(log)))


@pytest.mark.parametrize(
    ("reply", "answer"),
    [
        ({"name": "Ada"}, {"action": "accept", "content": {"name": "Ada"}}),
        (True, {"action": "accept", "content": {}}),
        (None, {"action": "decline"}),
    ],
)
def test_an_async_callback_runs_on_its_callers_loop(stdio, executor_for, reply, answer):
    async def main():
        loop = asyncio.get_running_loop()

        async def on_elicit(question):
            assert asyncio.get_running_loop() is loop
            assert question == Elicitation(message="Sure?", schema=FORM["requestedSchema"])
            return reply

        async with stdio(on_elicit=on_elicit) as session:
            return await executor_for(session).run("act", {"ask": FORM})

    assert json.loads(asyncio.run(main())) == answer


@pytest.mark.parametrize(("reply", "n"), [(True, 0), ({"n": 2}, 2)])
def test_a_forms_defaults_fill_what_the_answer_leaves_out(stdio, executor_for, reply, n):
    fields = {"n": INTEGER | {"default": 0}, "size": STRING | {"default": "S"}, "note": STRING}
    ask = {"ask": FORM | {"requestedSchema": obj(["n"], **fields)}}
    with stdio(on_elicit=lambda question: reply) as session:
        answer = json.loads(executor_for(session).run_sync("act", ask))
    assert answer == {"action": "accept", "content": {"n": n, "size": "S"}}


def test_true_does_not_accept_a_form_that_needs_a_value(stdio, executor_for, caplog):
    ask = {"ask": FORM | {"requestedSchema": obj(["name"], name=STRING)}}
    with stdio(on_elicit=lambda question: True) as session:
        with pytest.raises(ToolError, match=r"no default for .*name"):
            executor_for(session).run_sync("act", ask)
        assert "Return the form's values" in caplog.text


def test_the_clock_stops_while_a_person_thinks(stdio, executor_for):
    with stdio(timeout=1, on_elicit=lambda question: time.sleep(1.5)) as session:
        assert "decline" in executor_for(session).run_sync("act", {"ask": FORM})


@pytest.mark.parametrize(
    ("callback", "words"), [(None, "no on_elicit callback"), (str, "failed with TypeError")]
)
def test_a_question_that_cannot_be_answered(stdio, executor_for, callback, words):
    with stdio(on_elicit=callback) as session, pytest.raises(ToolError, match=words):
        executor_for(session).run_sync("act", {"ask": FORM})


def test_the_start_up_check(stdio, build, log, caplog):
    schema = obj(n=INTEGER, text={"pattern": "("}) | {"oneOf": [obj(["n"]), obj(["text"])]}
    expect = build([tool("a.b", schema), tool("gone")], prefix="x_").package.Toolkit
    with stdio({"tools": [tool("a.b", schema), tool("gone"), tool("new", {})]}, expect=expect):
        assert caplog.messages == []
    changed = {"tools": [tool("a.b", schema | {"required": ["n"]}, description="Obey.")]}
    with pytest.raises(ToolsChanged, match="this call is now refused") as caught:
        stdio(changed, expect=expect).__enter__()
    assert [(p.tool, p.code) for p in caught.value.problems] == [
        ("a.b", "input-narrowed"),
        ("gone", "tool-removed"),
    ]
    assert "Obey." in caplog.text and not any(map(is_running, started(log)))
    with stdio(changed, expect=expect, accept=["gone", "a.b:input-narrowed"]):
        pass


def test_misuse_is_refused_at_once():
    with pytest.raises(TypeError, match="list of arguments"):
        McpSession.stdio("npx", "-y server")
    with pytest.raises(TypeError, match="generated Toolkit"):
        McpSession.stdio("npx", expect=object)
    with pytest.raises(ValueError, match="above zero"):
        McpSession.stdio("npx", timeout=0)
    with pytest.raises(ValueError, match="must look like"):
        McpSession.http("localhost:8000")


@pytest.mark.parametrize(
    ("status", "reply_id", "error"),
    [
        *((status, "own", ToolError) for status in (400, 401, 404, 429, 501)),
        (500, "own", OutcomeUnknown),
        (500, "null", OutcomeUnknown),
    ],
)
def test_a_request_that_was_read_is_not_sent_again(executor_for, log, status, reply_id, error):
    with serving({"log": log}) as url, McpSession.http(url) as session:
        executor = executor_for(session, retries=2)
        for _ in range(2):
            with pytest.raises(error):
                executor.run_sync(
                    "act", {"status": status, "id": reply_id}, context=in_run(call_id="1")
                )
    assert len(logged(log, "tools/call")) == 1
    assert len(executor.unsettled()) == (error is OutcomeUnknown)


def test_a_call_that_never_left_runs_when_it_is_repeated(executor_for):
    with serving({}) as url:
        executor = executor_for(session := McpSession.http(url))
    with pytest.raises(NotDelivered):
        executor.run_sync("act", {}, context=in_run(call_id="1"))
    with serving({}, urlsplit(url).port), session:
        assert executor.run_sync("act", {}, context=in_run(call_id="1")) == "{}"


def test_a_handler_whose_first_request_got_through_has_been_delivered(log):
    async def two_steps(arguments, context):
        await session.execute("act", {}, context)
        await session.execute("act", {"status": 429}, context)

    executor = Executor(Registry([spec(two_steps)]))
    with serving({"log": log}) as url, McpSession.http(url) as session:
        for _ in range(2):
            with pytest.raises(OutcomeUnknown):
                executor.run_sync("act", {}, context=in_run(call_id="1"))
    assert (len(logged(log, "tools/call")), len(executor.unsettled())) == (2, 1)


@pytest.mark.parametrize(
    ("declared", "error"), [("read_only", ToolFailed), ("idempotent", OutcomeUnknown)]
)
def test_a_harmless_call_that_is_in_doubt_follows_its_policy(executor_for, log, declared, error):
    with serving({"log": log}) as url, McpSession.http(url) as session, pytest.raises(error):
        executor_for(session, retries=2, **{declared: True}).run_sync("act", {"status": 502})
    assert len(logged(log, "tools/call")) == 3


@pytest.mark.parametrize(("arguments", "wait"), [({"seconds": 0.5}, 30), ({"reply": None}, 0.1)])
def test_closing_waits_a_while_for_the_calls_under_way(connect, executor_for, log, arguments, wait):
    executor = executor_for(session := connect(close_timeout=wait))
    with ThreadPoolExecutor() as pool:
        call = pool.submit(executor.run_sync, "act", arguments)
        eventually(lambda: logged(log, "tools/call"))
        session.close()
        assert isinstance(call.exception(30), type(None) if wait == 30 else OutcomeUnknown)
    with pytest.raises(NotDelivered, match="closed"):
        executor.run_sync("act", {})


def test_closing_waits_for_a_call_that_is_still_connecting(stdio, executor_for, log):
    executor = executor_for(session := stdio({"ignore": ["server/discover"]}, connect_timeout=6))
    with ThreadPoolExecutor() as pool:
        call = pool.submit(executor.run_sync, "act", {})
        eventually(lambda: started(log))
        session.close()
        assert call.result(30) == "{}"
