"""Running a turn's calls, and the example that saves, stops and resumes."""

import asyncio
import json
import os
import subprocess
import sys

import pytest
from langchain_core.messages import ToolMessage
from langchain_core.tools import tool
from toolmint.integrations.chat import arun_tool_calls, run_tool_calls
from toolmint.integrations.langchain import TypedTool, structured_tool
from toolmint.runtime import ApprovalPending, DeferredApproval, Executor, ToolFailed

from support import ROOT, Spy, on_thread, spec


def turn(*calls):
    listed = [{"id": f"c{n}", "name": name, "args": args} for n, (name, args) in enumerate(calls)]
    return {"role": "assistant", "content": "", "tool_calls": listed}


def contents(messages):
    return [message["content"] for message in messages]


@pytest.fixture(params=["sync", "async"])
def answer(request):
    def answer(*given, run_id="run", **options):
        if request.param == "sync":
            return run_tool_calls(*given, run_id=run_id, **options)
        return asyncio.run(arun_tool_calls(*given, run_id=run_id, **options))

    return answer


def test_each_call_gets_its_reply_through_the_executor(answer):
    handler, hidden, executor = Spy(), Spy(), Executor()
    executor.registry.add(spec(hidden, name="hidden"))
    message = turn(("act", {"n": 1}), ("act", {"n": "1"}), ("act", '{"n":2}'), ("hidden", {}))
    replies = answer(message, [spec(handler)], executor=executor, config=on_thread("t"))

    assert replies[0] == {
        "role": "tool",
        "content": '{"n":1}',
        "tool_call_id": "c0",
        "name": "act",
    }
    assert [reply["tool_call_id"] for reply in replies] == ["c0", "c1", "c2", "c3"]
    assert "expected integer" in replies[1]["content"] and "cut off" in replies[2]["content"]
    assert replies[3]["content"] == 'There is no tool named "hidden". Tools: "act".'
    assert (handler.calls, hidden.calls) == ([{"n": 1}], [])
    ledger = executor.ledger(run_id="run", thread_id="t")
    assert [entry.outcome for entry in ledger] == ["ok", "invalid", "invalid", "not_found"]
    assert [entry.call_id for entry in ledger] == ["c0", "c1", "c2", "c3"]


def test_a_repeat_is_replayed_and_limits_span_the_run(answer):
    handler = Spy()
    tools = [structured_tool(spec(handler, once_per_run=True), executor=Executor())]
    first = answer(turn(("act", {"n": 1})), tools)
    assert answer(turn(("act", {"n": 1})), tools) == first
    assert "only once" in answer(turn(("act", {"n": 2})), tools)[0]["content"]
    answer(turn(("act", {"n": 1})), tools, run_id="another")
    assert handler.calls == [{"n": 1}, {"n": 1}]


def test_a_turn_resumes_after_each_approval(answer):
    handler, approvals = Spy(), DeferredApproval()
    tools = [spec(handler), spec(handler, name="gated", confirm=True)]
    history = [turn(("act", {"n": 1}), ("gated", {"n": 2}), ("gated", {"n": 3}), ("act", {"n": 4}))]

    def resume():  # No claim outlives an executor, so only the history says what has run.
        executor = Executor(approval=lambda request: approvals(request))
        return answer(history, tools, executor=executor, on_reply=history.append)

    for decide in (approvals.deny, approvals.approve):
        with pytest.raises(ApprovalPending) as pending:
            resume()
        decide(pending.value.request.id)
    assert contents(resume()) == ['{"n":3}', '{"n":4}'] and resume() == []
    assert handler.calls == [{"n": 1}, {"n": 3}, {"n": 4}]
    assert [reply["tool_call_id"] for reply in history[1:]] == ["c0", "c1", "c2", "c3"]


def test_a_failure_is_raised_and_earlier_replies_are_not_lost(answer):
    handler, saved = Spy("first", OSError()), []
    with pytest.raises(ToolFailed):
        answer(
            turn(*[("act", {})] * 3), [spec(handler)], executor=Executor(), on_reply=saved.append
        )
    assert contents(saved) == ["first"] and len(handler.calls) == 2


def test_only_the_last_turn_of_a_history_counts(answer):
    user, old = {"role": "user", "content": "Hi."}, turn(("act", {"n": 1}))
    reply = {"role": "tool", "content": "1", "tool_call_id": "c0"}
    for history in ([], [user], [old, user], [old, reply], {"role": "assistant", "content": "Hi."}):
        assert answer(history, [spec()]) == []
    history = [old, reply, turn(("act", {"n": 2}))]
    assert contents(answer(history, [spec()], executor=Executor())) == ['{"n":2}']


def test_a_tools_own_invoke_is_used(answer):
    class Doubling(TypedTool):
        def invoke(self, call, config=None):
            return super().invoke(call | {"args": {"n": call["args"]["half"] * 2}}, config)

        async def ainvoke(self, call, config=None):
            return self.invoke(call, config)

    doubling = Doubling(**dict(structured_tool(spec(), executor=Executor())))
    assert contents(answer(turn(("act", {"half": 2})), [doubling])) == ['{"n":4}']


def test_content_blocks_are_kept(answer):
    blocks = [{"type": "text", "text": "See."}, {"type": "image", "base64": "aGk="}]
    handler = Spy(ToolMessage(blocks, tool_call_id="", artifact=object()))
    (reply,) = json.loads(
        json.dumps(answer(turn(("act", {})), [spec(handler)], executor=Executor()))
    )
    assert (reply["content"], reply["tool_call_id"]) == (blocks, "c0")


def test_bad_input_is_refused_before_anything_runs(answer):
    @tool
    def foreign() -> None:
        """It has no executor."""

    handler, message = Spy(), turn(("act", {}))
    good = structured_tool(spec(handler), executor=Executor())
    for given, tools, options, complaint in [
        (message, [good, foreign], {}, "import_langchain"),
        (message, [good, {"name": "plain"}], {}, "dict cannot run"),
        (message, [good, good], {}, "2 tools named"),
        (message, [good], {"executor": Executor()}, "another executor"),
        (message, [good], {"run_id": ""}, "run_id must be"),
        (turn(("act", {}), ("act", None)), [good], {}, "a name and args"),
        ({"role": "user", "content": "Hi."}, [good], {}, "Only an assistant"),
    ]:
        with pytest.raises((TypeError, ValueError), match=complaint):
            answer(given, tools, **options)
    assert handler.calls == []


def test_an_async_on_reply():
    async def save(reply):
        saved.append(reply)

    saved, handler = [], Spy()
    given = turn(("act", {})), [structured_tool(spec(handler), executor=Executor())]
    with pytest.raises(TypeError, match="on_reply is async"):
        run_tool_calls(*given, run_id="run", on_reply=save)
    assert not handler.calls
    assert asyncio.run(arun_tool_calls(*given, run_id="run", on_reply=save)) == saved != []


def test_the_example_stops_and_resumes_in_another_process(tmp_path):
    def example(*arguments):
        command = [
            sys.executable,
            ROOT / "examples/saved_chat.py",
            tmp_path / "chat.json",
            *arguments,
        ]
        environment = os.environ | {"PYTHONPATH": str(ROOT / "generated")}
        return subprocess.check_output(command, env=environment, text=True).splitlines()

    *_, noted, stopped = example()
    assert noted == "tool: Saved." and stopped.startswith("Stopped. To run refund_order")
    assert example("--approve", stopped.split()[-1]) == [
        'tool: {"refundId":"R-A-17","amountCents":4500}',
        "assistant: Your lamp is refunded.",
    ]
    history = json.loads((tmp_path / "chat.json").read_text())["history"]
    asked = [call["id"] for message in history for call in message.get("tool_calls", ())]
    assert [m["tool_call_id"] for m in history if m["role"] == "tool"] == asked
    assert len(set(asked)) == 3
