"""A model reads at most `max_result_chars` of a reply."""

import json

import pytest
from langchain_core.messages import ToolMessage
from langgraph.types import Command
from toolmint.integrations.langchain import structured_tool
from toolmint.runtime import Decision, Executor, Hook, MemoryStore, Policy, RichResult, ToolError

from support import Recorder, Spy, graph_of, obj, on_thread, replies, request, spec

LONG = "x" * 5000
CALL = request("act", {})
IMAGE = {"type": "image", "base64": "A" * 5000, "mime_type": "image/png"}
PDF = {"type": "document", "source": {"type": "base64", "data": "A" * 5000}}


def limited(result, limit=100, executor=None, **policy):
    tool = spec(Spy(result), max_result_chars=limit, **policy)
    return structured_tool(tool, executor=executor or Executor(store=MemoryStore()))


def is_cut(text):
    if text.endswith("}"):
        return len(text) <= 100 and "left out]" in str(json.loads(text))
    return len(text) == 100 and "[Cut: the whole has 5," in text


@pytest.mark.parametrize("limit", [1, 4, 5, 6, 38, 39, 40, 100, 4999])
def test_the_note_counts_too(invoke, limit):
    content = invoke(limited(LONG, limit), CALL).content
    assert len(content) == limit and "[Cut"[:limit] in content
    assert ("5,000 characters" in content) == (limit >= 39)


@pytest.mark.parametrize("limit", [5000, None])
def test_what_fits_is_left_alone(limit):
    assert limited(LONG, limit).invoke(CALL).content == LONG


@pytest.mark.parametrize("limit", [0, -1, 1.5, True])
def test_the_limit_is_a_positive_integer(limit):
    with pytest.raises(ValueError, match="max_result_chars"):
        Policy(max_result_chars=limit)


@pytest.mark.parametrize(
    "result", [{"text": LONG}, ToolError(LONG), ToolMessage(LONG, tool_call_id="call_1")]
)
@pytest.mark.parametrize("kind", ["agent", "node"])
def test_json_errors_and_messages_are_cut_in_a_graph(result, kind):
    (reply,) = replies(graph_of(kind, [limited(result)], [CALL]).invoke({"messages": []}))
    assert is_cut(reply)


def test_the_note_of_an_edit_comes_first_and_counts():
    executor = Executor(approval=lambda _: Decision(approved=True, edited_args={"n": 2}))
    content = limited(LONG, executor=executor, confirm=True).invoke(CALL).content
    assert is_cut(content) and content.startswith("Note: a reviewer")


def test_the_artifact_stays_whole():
    reply = limited(RichResult(content=[{"type": "text", "text": LONG}])).invoke(CALL)
    assert is_cut(reply.content) and reply.artifact["content"][0]["text"] == LONG


@pytest.mark.parametrize(
    "blocks",
    [
        [{"type": "text", "text": "x" * 50}] * 100,
        [LONG],
        [{"type": "json", "json": {"rows": LONG}}],
        [{"type": "search_result", "source": "a", "content": [{"type": "text", "text": LONG}]}],
        [{"type": "document", "source": {"type": "text", "data": LONG}}],
    ],
)
def test_all_the_text_of_blocks_counts_and_media_does_not(blocks):
    message = ToolMessage([IMAGE, *blocks, PDF], tool_call_id="call_1")
    text, *media = limited(message).invoke(CALL).content
    assert is_cut(text["text"]) and media == [IMAGE, PDF]


def test_blocks_that_fit_keep_their_form():
    blocks = [IMAGE, {"type": "text", "text": "A cat."}, {"type": "json", "json": 1}]
    assert limited(ToolMessage(blocks, tool_call_id="call_1")).invoke(CALL).content == blocks


@pytest.mark.parametrize("form", [dict, list])
@pytest.mark.parametrize("content", [LONG, [{"type": "text", "text": LONG}]], ids=["text", "list"])
@pytest.mark.parametrize("make", [ToolMessage, lambda **more: {"role": "tool", **more}])
def test_a_commands_reply_is_cut_and_its_state_is_not(form, content, make):
    update = {"messages": [make(content=content, tool_call_id="call_1")], "notes": LONG}
    got = dict(limited(Command(update=form(update.items()))).invoke(CALL).update)
    read = dict(got["messages"][0])["content"]
    assert is_cut(read if isinstance(read, str) else read[0]["text"]) and got["notes"] == LONG


@pytest.mark.parametrize("policy", [{}, {"read_only": True, "cache_ttl": 600}])
def test_replays_and_the_cache_are_cut_alike_and_hooks_get_everything(store, policy):
    seen = []
    executor = Executor(store=store, hooks=[Hook(after=lambda call, result: seen.append(result))])
    tool = limited(LONG, executor=executor, **policy)
    first, second = (tool.invoke(CALL, on_thread()).content for _ in range(2))
    assert is_cut(first) and first == second and seen == [LONG, LONG]


def test_the_first_result_of_a_used_key_is_cut():
    tool = limited(LONG, once_per=["n"])
    tool.invoke(CALL)
    assert is_cut(content := tool.invoke(CALL).content) and "already done" in content


def test_a_typed_call_gets_everything(one):
    toolkit = one(obj()).package.Toolkit(
        Recorder(LONG), default_policy=Policy(max_result_chars=100)
    )
    (act,) = toolkit.get_tools()
    assert act.call(act.args_model()) == LONG and is_cut(act.invoke(CALL).content)
