"""The real provider classes, against a loopback server."""

import asyncio
import json
import threading
import uuid

import pytest
from langchain_anthropic import ChatAnthropic
from langchain_openai import ChatOpenAI
from toolmint.integrations.chat import Aborted, from_langchain, run_tool_calls

from chat_server import PATIENCE, SIGNATURE, USAGE, ChatServer, Turn
from shop_tools import Toolkit
from support import Recorder

MODELS = {
    "openai": (ChatOpenAI, {}),
    "responses": (ChatOpenAI, {"use_responses_api": True}),
    "responses-v1": (ChatOpenAI, {"use_responses_api": True, "output_version": "v1"}),
    "anthropic": (ChatAnthropic, {}),
    "anthropic-v1": (ChatAnthropic, {"output_version": "v1"}),
}
METHODS = ["generate", "agenerate", "stream", "astream"]
QUESTION = {"role": "user", "content": "Refund it.", "meta": {"private": "user-42"}}
ARGS = {"orderId": "A-17", "amountCents": 4500}
REFUND = ("call_1", "refund_order", json.dumps(ARGS))
RESULT = {"refundId": "R-1", "amountCents": 4500}

each_model = pytest.mark.parametrize("kind", MODELS)
each_method = pytest.mark.parametrize("method", METHODS)


@pytest.fixture
def server():
    with ChatServer() as server:
        yield server


@pytest.fixture(scope="module")
def on_loop():
    """The providers share their async clients, which are tied to one loop."""
    with asyncio.Runner() as runner:
        yield runner.run


def connect(server, kind, **options):
    model, more = MODELS[kind]
    name = "gpt-4o" if model is ChatOpenAI else "claude-sonnet-4-5"
    return model(model=name, base_url=server.url, api_key="key", max_retries=0, **more, **options)


@pytest.fixture
def converse(server, on_loop):
    """Run the whole loop, through JSON at each step."""

    def converse(chat_model, method, *turns):
        server.turns += turns
        session, history, results, chunks = Recorder(RESULT), [QUESTION], [], []
        tools, run_id = Toolkit(session).get_tools(), uuid.uuid4().hex
        options = {"on_chunk": chunks.append} if "stream" in method else {}
        for _ in turns:
            ask = getattr(from_langchain(chat_model), method)
            result = ask(history, system="Be brief.", tools=tools, **options)
            results.append(on_loop(result) if method.startswith("a") else result)
            history.append(results[-1].message)
            history += run_tool_calls(history[-1], tools, run_id=run_id)
            history = json.loads(json.dumps(history, allow_nan=False))
        converse.history, converse.results, converse.chunks = history, results, chunks
        return [arguments for _, arguments in session.calls]

    return converse


def within(value):
    if isinstance(value, dict):
        yield value
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from within(item)


def ids_sent(request):
    """The ids of the calls, and those of their replies."""
    calls, replies = [], []
    for item in within(request.get("messages") or request["input"]):
        if item.get("type") in ("function", "tool_use", "function_call"):
            calls.append(item.get("call_id") or item["id"])
        elif item.get("type") in ("tool_result", "function_call_output"):
            replies.append(item.get("call_id") or item["tool_use_id"])
        elif item.get("role") == "tool":
            replies.append(item["tool_call_id"])
    return calls, replies


@each_model
@each_method
def test_a_tool_round_trip(server, converse, kind, method):
    other = ("call_2", "refund_order", '{"orderId": "B-2"}')
    turns = Turn("Let me see.", [REFUND, other], thinking="It is broken."), Turn("All refunded.")
    assert converse(connect(server, kind), method, *turns) == [ARGS, {"orderId": "B-2"}]

    first, last = converse.results
    assert first.message["tool_calls"][0] == {"id": "call_1", "name": "refund_order", "args": ARGS}
    assert (first.message["content"], last.message["content"]) == ("Let me see.", "All refunded.")
    assert first.message.get("thinking") == (None if kind == "openai" else "It is broken.")
    assert first.usage == last.usage == USAGE
    if not kind.startswith("responses"):
        reasons = ("tool_calls", "stop") if kind == "openai" else ("tool_use", "end_turn")
        assert (first.finish_reason, last.finish_reason) == reasons
    if "stream" in method:
        assert converse.chunks == ["Let m", "e see", ".", "All r", "efund", "ed."]

    sent = server.requests[1]
    assert ids_sent(sent) == (["call_1", "call_2"], ["call_1", "call_2"])
    assert "Be brief." in json.dumps(sent) and "user-42" not in json.dumps(sent)
    assert json.dumps(sent).count("Let me see.") == 1
    assert Toolkit(Recorder()).refund_order.args_schema in list(within(sent["tools"]))
    if kind.startswith("anthropic"):
        assert sent["messages"][1]["content"][:4] == [
            {"type": "thinking", "thinking": "It is broken.", "signature": SIGNATURE},
            {"type": "redacted_thinking", "data": "c2VjcmV0"},
            {"type": "text", "text": "Let me see."},
            {"type": "tool_use", "id": "call_1", "name": "refund_order", "input": ARGS},
        ]
    if kind.startswith("responses"):
        reasoning, _, call = sent["input"][2:5]
        assert (reasoning["id"], reasoning["encrypted_content"]) == ("rs_1", SIGNATURE)
        assert (call["id"], json.loads(call["arguments"])) == ("fc_2", ARGS)


@each_model
@pytest.mark.parametrize("method", ["generate", "stream"])
def test_a_reused_call_id_is_a_new_call(server, converse, kind, method):
    turn = Turn(calls=[REFUND], thinking="Again.")
    assert converse(connect(server, kind), method, turn, turn, Turn("Done.")) == [ARGS, ARGS]
    calls, replies = ids_sent(server.requests[2])
    assert calls == replies and calls[0] == "call_1" and len(set(calls)) == len(calls) == 2


@each_model
@pytest.mark.parametrize(
    ("method", "cut_off"),
    [("generate", False), ("agenerate", True), ("stream", True), ("astream", False)],
)
def test_broken_arguments_never_run_and_the_model_is_told(server, converse, kind, method, cut_off):
    broken = '{"orderId": "A-17", "amountCents": 45'
    # Anthropic sends text only in a stream. With `streaming`, even `invoke` is one.
    streaming = {"streaming": True} if "generate" in method else {}
    turn = Turn(calls=[("call_1", "refund_order", broken)], thinking="Hm.", cut_off=cut_off)
    assert converse(connect(server, kind, **streaming), method, turn, Turn("Sorry.")) == []
    assert converse.history[1]["tool_calls"][0]["args"] == broken
    assert ids_sent(server.requests[1]) == (["call_1"], ["call_1"])
    assert "not valid JSON" in json.dumps(server.requests[1])


@pytest.mark.parametrize("kind", ["openai", "responses"])
@pytest.mark.parametrize("method", ["generate", "stream"])
@pytest.mark.parametrize("text", ["{orderId: A-17}", '{"orderId": NaN}'])
def test_arguments_that_are_not_json(server, converse, kind, method, text):
    turn = Turn(calls=[REFUND, ("call_2", "refund_order", text)])
    assert converse(connect(server, kind), method, turn, Turn("Sorry.")) == [ARGS]
    assert converse.history[1]["tool_calls"][1]["args"] == text
    assert ids_sent(server.requests[1]) == (["call_1", "call_2"], ["call_1", "call_2"])


@each_model
def test_the_last_call_of_a_reply_that_is_cut_off_does_not_run(server, converse, kind):
    # Without its amount, this would refund the whole order.
    turn = Turn(calls=[REFUND, ("call_2", "refund_order", '{"orderId": "B-2"}')], cut_off=True)
    assert converse(connect(server, kind), "generate", turn, Turn("Sorry.")) == [ARGS]


def test_anthropic_is_told_that_a_reply_is_an_error(server, converse):
    turn = Turn(calls=[REFUND, ("call_2", "refund_order", "{}")])
    converse(connect(server, "anthropic"), "generate", turn, Turn("Sorry."))
    replies = server.requests[1]["messages"][2]["content"]
    assert [reply["is_error"] for reply in replies] == [False, True]


@pytest.mark.parametrize("kind", ["openai", "anthropic"])
def test_settings_on_the_model_and_its_wrappers_are_sent(server, converse, kind):
    model = connect(server, kind, max_tokens=99).bind(stop=["END"]).with_retry()
    converse(model, "generate", Turn("Hello."))
    (sent,) = server.requests
    assert sent.get("max_tokens", sent.get("max_completion_tokens")) == 99
    assert sent.get("stop", sent.get("stop_sequences")) == ["END"] and len(sent["tools"]) == 3


def test_usage_is_not_asked_for_if_the_model_says_so(server, converse):
    converse(connect(server, "openai", stream_usage=False), "stream", Turn("Hello."))
    assert "stream_options" not in server.requests[0]


@pytest.mark.parametrize("kind", ["openai", "anthropic"])
@pytest.mark.parametrize("method", ["agenerate", "astream"])
def test_a_signal_hangs_up_on_an_async_request(server, on_loop, kind, method):
    server.turns.append(Turn("Hello there.", stalls=True))
    ask = getattr(from_langchain(connect(server, kind)), method)

    async def main():
        signal, loop = asyncio.Event(), asyncio.get_running_loop()
        streamed = {"signal": signal, "on_chunk": lambda text: loop.call_later(0.05, signal.set)}
        with pytest.raises(Aborted):
            await ask([QUESTION], **streamed if method == "astream" else {"signal": server.stalled})
        assert await asyncio.to_thread(server.hung_up.wait, PATIENCE)

    on_loop(main())


@pytest.mark.parametrize("kind", ["openai", "anthropic"])
def test_a_signal_stops_a_sync_stream_that_has_not_ended(server, kind):
    server.turns.append(Turn("Hello there.", stalls=True))
    signal, model = threading.Event(), from_langchain(connect(server, kind))
    with pytest.raises(Aborted):
        model.stream([QUESTION], signal=signal, on_chunk=lambda text: signal.set())
    assert server.hung_up.wait(PATIENCE)
