"""The pure conversions."""

import copy
import dataclasses
import datetime
import json
import sys

import pytest
from langchain_core.messages import (
    AIMessage,
    AIMessageChunk,
    ChatMessage,
    HumanMessage,
    SystemMessage,
    ToolMessage,
)
from langchain_core.tools import tool
from langchain_core.utils.function_calling import convert_to_openai_tool
from pydantic import TypeAdapter
from toolmint.integrations.chat import (
    Msg,
    from_langchain_message,
    to_langchain_message,
    to_langchain_messages,
    to_langchain_tools,
    to_model_result,
)
from toolmint.runtime import Registry

from shop_tools import Toolkit
from support import INTEGER, Recorder, obj, ref, spec

CALL = {"id": "c1", "name": "act", "args": {"n": 1}}
IMAGE = {"type": "image", "base64": "aGk=", "mime_type": "image/png"}
SIGNED = {"type": "thinking", "thinking": "Hm.", "signature": "sig"}
USE = {"type": "tool_use", "id": "c1", "name": "act", "input": {"n": 1}}
HISTORY = [
    {"role": "system", "content": "Be kind."},
    {"role": "user", "content": [{"type": "text", "text": "Look."}, IMAGE], "name": "customer"},
    {"role": "assistant", "content": "", "tool_calls": [CALL, CALL | {"id": "c2", "args": "{n"}]},
    {"role": "tool", "content": [IMAGE], "tool_call_id": "c1", "name": "act"},
    {
        "role": "tool",
        "content": "No.",
        "tool_call_id": "c2",
        "meta": {"toolmint": {"status": "error"}},
    },
    {"role": "assistant", "content": "Done.", "name": "agent"},
]


def text(value):
    return {"type": "text", "text": value}


def saved(message):
    return json.loads(json.dumps(from_langchain_message(message), allow_nan=False))


def test_each_role_goes_there_and_back():
    converted = to_langchain_messages(HISTORY, system="First.")
    kinds = [SystemMessage, SystemMessage, HumanMessage, AIMessage, ToolMessage, ToolMessage]
    assert [type(each) for each in converted] == [*kinds, AIMessage]
    assert converted[0].content == "First."
    assert [call["args"] for call in converted[3].tool_calls] == [{"n": 1}]
    assert [call["args"] for call in converted[3].invalid_tool_calls] == ["{n"]
    assert [each.status for each in converted[4:6]] == ["success", "error"]
    assert [saved(each) for each in converted[1:]] == HISTORY
    assert TypeAdapter(list[Msg]).validate_python(HISTORY) == HISTORY


def test_conversions_share_nothing_with_their_input():
    history = copy.deepcopy(HISTORY)
    converted = to_langchain_messages(history)
    back = [from_langchain_message(each) for each in converted]
    converted[1].content[0].clear()
    converted[2].tool_calls[0]["args"].clear()
    assert history == back == HISTORY


def test_meta_and_thinking_are_not_sent():
    message = {"role": "assistant", "content": "Hi.", "thinking": "Hm.", "meta": {"id": "x"}}
    assert to_langchain_message(message) == AIMessage("Hi.")


def test_null_columns_count_as_absent():
    nulls = dict.fromkeys(["content", "name", "meta", "thinking", "tool_call_id"])
    message = {"role": "assistant", "tool_calls": [CALL], **nulls}
    assert to_langchain_message(message) == AIMessage("", tool_calls=[CALL])


@pytest.mark.parametrize(
    ("message", "complaint"),
    [
        ({"role": "tool", "content": "1"}, "no tool_call_id"),
        ({"role": "tool", "content": "1", "tool_call_id": ""}, "no tool_call_id"),
        ({"role": "robot", "content": "1"}, "unknown role 'robot'"),
        ({"content": "1"}, "unknown role None"),
        ({"role": "user"}, "content"),
        ({"role": "user", "content": [1]}, "content"),
        ({"role": "tool", "content": {"n": 1}, "tool_call_id": "c1"}, "content, not dict"),
        ({"role": "user", "content": "", "meta": "x"}, "meta"),
        ({"role": "user", "content": "", "tool_calls": [CALL]}, "only an assistant"),
        ({"role": "assistant", "tool_calls": [{"id": "c1", "name": "act"}]}, "a name and args"),
        ({"role": "assistant", "tool_calls": [CALL, CALL]}, "same id"),
        (HumanMessage("Hi."), "from_langchain_message"),
    ],
)
def test_a_bad_message_is_named(message, complaint):
    with pytest.raises((ValueError, TypeError), match=rf"messages\[1\] .*{complaint}"):
        to_langchain_messages([HISTORY[0], message])
    with pytest.raises((ValueError, TypeError), match=complaint):
        to_langchain_message(message)


def test_other_things_are_refused():
    with pytest.raises(TypeError, match="must be a list"):
        to_langchain_messages("Hi.")
    with pytest.raises(TypeError, match="ChatMessage has no role"):
        from_langchain_message(ChatMessage("Hi.", role="critic"))
    with pytest.raises(TypeError, match="not a HumanMessage"):
        to_model_result(HumanMessage("Hi."))


@pytest.mark.parametrize("key", ["finish_reason", "stop_reason"])
def test_the_result(key):
    usage = {"input_tokens": 3, "output_tokens": 4}
    counts = usage | {"total_tokens": 7}
    reply = AIMessage(["H", text("i.")], usage_metadata=counts, response_metadata={key: "why"})
    result = to_model_result(reply)
    assert result.message == {"role": "assistant", "content": "Hi."}
    assert (result.usage, result.finish_reason) == (usage, "why") and result.raw is reply
    bare = to_model_result(AIMessage("Hi."))
    assert (bare.usage, bare.finish_reason) == ({"input_tokens": 0, "output_tokens": 0}, None)


@pytest.mark.parametrize(
    "reply",
    [
        AIMessage("Hi.", additional_kwargs={"reasoning_content": "Hm."}),
        AIMessage([{"type": "thinking", "thinking": "Hm."}, "Hi."]),
        AIMessage([{"type": "reasoning", "reasoning": "Hm."}, "Hi."]),
        AIMessage([{"type": "reasoning_content", "reasoning_content": {"text": "Hm."}}, "Hi."]),
    ],
)
def test_unsigned_reasoning_becomes_thinking_and_is_not_kept(reply):
    assert saved(reply) == {"role": "assistant", "content": "Hi.", "thinking": "Hm."}


@pytest.mark.parametrize(
    "fields",
    [
        {"content": [SIGNED, text("One."), USE, SIGNED, text("Two.")]},
        {"content": [{"type": "reasoning_content", "reasoning_content": {"redacted": b"\xff"}}]},
        {"content": [text("") | {"extras": {"signature": "sig"}}]},
        {"content": "", "additional_kwargs": {"signatures": {"c1": "sig"}}},
        {"content": "", "additional_kwargs": {"reasoning_content": "Hm."}},
    ],
)
def test_what_a_provider_needs_back_survives(fields):
    reply = AIMessage(**fields, tool_calls=[CALL], response_metadata={"model_provider": "some"})
    assert to_langchain_message(saved(reply)) == reply


def test_edits_to_a_saved_message_are_what_is_sent():
    calls = [CALL, CALL | {"id": "c2"}]
    message = saved(AIMessage([SIGNED, text("Secret."), USE, USE | {"id": "c2"}], tool_calls=calls))
    message |= {"content": "Hidden.", "tool_calls": [CALL | {"args": {"n": 2}}]}
    expected = [SIGNED, text("Hidden."), USE | {"input": {"n": 2}}]
    assert to_langchain_message(message).content == expected


def test_missing_and_repeated_ids_are_replaced():
    reply = AIMessage("", tool_calls=[CALL | {"id": each} for each in ("c1", "c1", None, "", None)])
    ids = [call["id"] for _ in range(2) for call in saved(reply)["tool_calls"]]
    assert ids[0] == ids[5] == "c1" and all(ids) and len(set(ids)) == 9


def test_signatures_follow_a_replaced_id():
    kwargs = {"signatures": {"c1": "sig"}}
    reply = AIMessage([SIGNED, USE], tool_calls=[CALL], additional_kwargs=kwargs)
    back = to_langchain_message(to_model_result(reply, history=HISTORY).message)
    new_id = back.tool_calls[0]["id"]
    assert new_id != "c1" and back.content == [SIGNED, USE | {"id": new_id}]
    assert back.additional_kwargs == {"signatures": {new_id: "sig"}}


@pytest.mark.parametrize(
    ("sent", "reason", "args"),
    [
        ('{"n": 45', "stop", '{"n": 45'),
        ('{"n": 4}{"n": 5}', "stop", '{"n": 4}{"n": 5}'),
        ('{"n": 1e999}', "stop", '{"n": 1e999}'),
        ("[1]", "stop", "[1]"),
        ("", "length", ""),
        ("", "stop", {}),
        ('{"n": 45}', "length", {"n": 45}),
        ('{"n": "a\nb"}', "stop", {"n": "a\nb"}),
    ],
)
def test_streamed_arguments_are_never_completed_by_guesswork(sent, reason, args):
    parts = [CALL | {"args": sent, "index": 0}]
    chunk = AIMessageChunk("", tool_call_chunks=parts, response_metadata={"finish_reason": reason})
    assert saved(chunk)["tool_calls"] == [CALL | {"args": args}]


def test_calls_that_json_cannot_hold_are_surfaced():
    dated = CALL | {"args": {"n": datetime.date(2020, 1, 2)}}
    nameless = {"id": None, "name": None, "args": None}
    first, second = saved(AIMessage("", tool_calls=[dated], invalid_tool_calls=[nameless]))[
        "tool_calls"
    ]
    assert first["args"] == '{"n": "datetime.date(2020, 1, 2)"}'
    assert second["id"] and (second["name"], second["args"]) == ("", "")


def test_the_work_is_linear_in_the_length_of_the_history():
    turn = [saved(AIMessage([SIGNED, USE], tool_calls=[CALL])), HISTORY[3]]

    def lines_run(turns):
        count = 0

        def trace(*event):
            nonlocal count
            count += 1
            return trace

        before = sys.gettrace()
        sys.settrace(trace)
        try:
            to_langchain_messages(turn * turns)
            to_model_result(AIMessage("", tool_calls=[CALL]), history=turn * turns)
        finally:
            sys.settrace(before)
        return count

    assert lines_run(400) < 10.5 * lines_run(40)


def test_schemas_pass_untouched():
    schema = obj(n=ref("n")) | {"$defs": {"n": INTEGER}, "title": "T", "default": {"title": "x"}}
    view = obj(shown=INTEGER)
    generated = Toolkit(Recorder()).refund_order
    tools = [
        generated,
        generated.model_copy(update={"name": "view", "args_schema": view}),
        spec(schema=schema),
        {"name": "plain", "description": "Plain.", "parameters": schema},
        {"name": "bare"},
    ]
    described = to_langchain_tools(tools)
    sent = [convert_to_openai_tool(each)["function"] for each in described]
    assert [each["name"] for each in sent] == ["refund_order", "view", "act", "plain", "bare"]
    assert [each["parameters"] for each in sent] == [
        generated.args_schema,
        view,
        schema,
        schema,
        obj(),
    ]
    assert (sent[0]["description"], sent[3]["description"]) == (generated.description, "Plain.")
    for each in described:
        each["parameters"].clear()
    assert schema and generated.args_schema


def test_a_registry_offers_only_what_it_exports():
    registry = Registry([spec(), dataclasses.replace(spec(name="other"), targets=["elsewhere"])])
    assert [each["name"] for each in to_langchain_tools(registry)] == ["act"]


def test_any_langchain_tool_can_be_described():
    @tool
    def double(n: int) -> int:
        """Double it."""

    assert to_langchain_tools([double])[0]["parameters"] == obj(["n"], n=INTEGER)


@pytest.mark.parametrize(
    ("tools", "complaint"),
    [
        ([{"name": "act", "schema": obj()}], "'schema'.*'parameters'"),
        ([{"name": "act", "inputSchema": obj()}], "'inputSchema'"),
        ([{"parameters": obj()}], "needs a name"),
        ([{"name": "act", "parameters": "{}"}], "as a dict"),
        ([spec(), {"name": "act"}], "2 tools named 'act'"),
        (["act"], "not a str"),
        (Toolkit(Recorder()), "get_tools"),
        ({"name": "act"}, "must be a list"),
    ],
)
def test_a_bad_tool_is_refused(tools, complaint):
    with pytest.raises((ValueError, TypeError), match=complaint):
        to_langchain_tools(tools)
