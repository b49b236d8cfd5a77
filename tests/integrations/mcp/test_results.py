"""What a model, a hook and a typed caller get from each kind of reply."""

import asyncio
import json
from types import SimpleNamespace

import pytest
from langchain_anthropic import ChatAnthropic
from langchain_core.messages import AIMessage, HumanMessage
from langchain_openai import ChatOpenAI
from toolmint.integrations.mcp import McpSession
from toolmint.runtime import (
    EnvelopeSession,
    Executor,
    Hook,
    Policy,
    RichResult,
    ToolError,
    ToolResultInvalid,
)

from raw_server import command, logged
from support import INTEGER, Built, Recorder, obj, on_thread, request, tool

IMAGE = {"type": "image", "data": "aW1n", "mimeType": "image/png"}
MEDIA = [
    IMAGE,
    {"type": "image", "data": "c3Zn", "mimeType": "image/svg+xml"},
    {"type": "audio", "data": "d2F2", "mimeType": "audio/wav"},
    {"type": "resource", "resource": {"uri": "demo://a", "text": "Inside."}},
    {"type": "resource", "resource": {"uri": "demo://b", "blob": "YmxvYg=="}},
    {"type": "resource_link", "uri": "demo://c", "name": "Bill", "description": "For May."},
    {"type": "hologram", "depth": 3},
]


def text(value):
    return {"type": "text", "text": value}


def answering(*content, **members):
    return {"reply": {"result": {"content": list(content), **members}}}


@pytest.fixture(scope="module")
def package(packages):
    return Built(packages, [tool("act"), tool("count", outputSchema=obj(["n"], n=INTEGER))]).package


@pytest.fixture(scope="module")
def log(tmp_path_factory):
    return tmp_path_factory.mktemp("server") / "log"


@pytest.fixture(scope="module")
def session(log):
    program, *args = command(log=log)
    with McpSession.stdio(program, args) as session:
        yield session


@pytest.mark.parametrize(
    ("args", "read", "kind"),
    [
        (answering(text("a"), text("b")), "a\nb", str),
        (answering(structuredContent={"n": 1}), '{"n":1}', dict),
        (answering(text('{\n"n":1}'), structuredContent={"n": 1}), '{"n":1}', dict),
        ({"reply": {"result": {"structuredContent": {"n": 1}}}}, '{"n":1}', dict),
        ({"reply": {"result": {"toolResult": 1}}}, '{"toolResult":1}', dict),
        (answering(text("a\nb"), structuredContent={"content": "a\nb"}), "a\nb", RichResult),
        (answering(text("Found."), structuredContent={"n": 1}), 'Found.\n{"n":1}', RichResult),
        (answering(IMAGE, structuredContent={"c": [IMAGE]}), "[image: image/png]", RichResult),
        (answering(), "(The tool returned no content.)", RichResult),
        (answering(text("")), "(The tool returned no content.)", RichResult),
    ],
)
def test_the_model_always_reads_something(package, session, args, read, kind):
    act = package.Toolkit(session).act
    reply = act.invoke(request("act", args))
    assert (reply.content, reply.status, reply.name) == (read, "success", "act")
    assert act.invoke(args) == read
    assert type(act.call(act.args_model.from_wire(args))) is kind


@pytest.mark.parametrize(
    ("args", "read"),
    [
        (answering(text("No funds."), isError=True), "No funds."),
        (answering(structuredContent={"code": 7}, isError=True), '{"code":7}'),
        (answering(isError=True), "count failed without a reason."),
    ],
)
def test_an_error_has_the_servers_text(package, session, args, read):
    reply = package.Toolkit(session).count.invoke(request("count", args))
    assert (reply.status, reply.content) == ("error", read)


def payloads(reply):
    history = [HumanMessage("Go."), AIMessage("", tool_calls=[request("act", {})]), reply]
    models = [
        ChatOpenAI(model="gpt-4o", api_key="unused"),
        ChatOpenAI(model="gpt-4o", api_key="unused", use_responses_api=True),
        ChatAnthropic(model="claude-sonnet-4-6", api_key="unused"),
    ]
    chat, responses, anthropic = (model._get_request_payload(history) for model in models)
    return (
        chat["messages"][-1]["content"],
        responses["input"][-1]["output"],
        anthropic["messages"][-1]["content"][0]["content"],
    )


def test_media_is_kept_where_no_provider_trips_on_it(package, session, invoke):
    reply = invoke(package.Toolkit(session).act, request("act", answering(*MEDIA)))
    assert reply.artifact == {"content": MEDIA, "structured_content": None}
    assert reply.content.splitlines()[2:] == [
        "[audio: audio/wav]",
        "[resource: demo://a]",
        "Inside.",
        "[resource: demo://b]",
        "[resource_link: Bill, demo://c, For May.]",
        "[hologram]",
    ]
    assert payloads(reply) == (reply.content,) * 3


def test_images_are_shown_on_request(package):
    program, *args = command()
    with McpSession.stdio(program, args, show_images=True) as session:
        reply = package.Toolkit(session).act.invoke(request("act", answering(*MEDIA)))
    _, responses, anthropic = payloads(reply)
    assert [block["type"] for block in responses] == ["input_text", "input_image"]
    assert [block.get("source", {}).get("data") for block in anthropic] == [None, "aW1n"]


def test_structured_content_beside_media_is_the_typed_result(package, session):
    count = package.Toolkit(session).count
    assert count.call(count.args_model(**answering(IMAGE, structuredContent={"n": 2}))).n == 2


@pytest.mark.parametrize(
    "args",
    [
        answering(text("many"), structuredContent={"n": "many"}),
        answering(text("many")),
    ],
)
def test_a_result_that_breaks_its_schema_is_neither_retried_nor_lost(package, session, log, args):
    count = package.Toolkit(session, policies={"count": Policy(retries=3)}).count
    sent = len(logged(log, "tools/call"))
    assert count.invoke(args) == "many"
    with pytest.raises(ToolResultInvalid) as caught:
        count.call(count.args_model(**args))
    assert "many" in repr(caught.value.result)
    assert len(logged(log, "tools/call")) == sent + 2


def test_a_malformed_reply_is_kept_on_the_error(package, session):
    with pytest.raises(ToolResultInvalid) as caught:
        package.Toolkit(session).act.invoke({"reply": {"result": {"content": "paid"}}})
    assert caught.value.result == {"content": "paid"}


def test_a_hook_can_redact_all_of_a_result_and_its_replay(package, session, log):
    hook = Hook(after=lambda call, result: result.map_text(lambda each: each.replace("n", "#")))
    act = package.Toolkit(session, executor=Executor(hooks=[hook])).act
    note = {"type": "resource", "resource": {"uri": "x://n", "text": "pin"}}
    call = request("act", answering(text("pin"), note, IMAGE, structuredContent={"a": ["pin"]}))
    first, sent = act.invoke(call, on_thread()), len(logged(log, "tools/call"))
    assert first.content == "pi#\n[resource: x://#]\npi#\n[image: image/png]"
    assert "pin" not in json.dumps(first.artifact) and first.artifact["content"][2] == IMAGE
    assert (act.invoke(call, on_thread()), len(logged(log, "tools/call"))) == (first, sent)


class AsyncRecorder(Recorder):
    async def execute(self, name, arguments, context):
        await asyncio.sleep(0)
        return self.result


@pytest.mark.parametrize("backend", [Recorder, AsyncRecorder])
@pytest.mark.parametrize("spell", [dict, json.dumps, lambda fields: SimpleNamespace(**fields)])
def test_envelopes(package, backend, spell, invoke):
    def count(**envelope):
        return package.Toolkit(EnvelopeSession(backend(spell(envelope)))).count

    good = count(success=True, data={"n": 3}, error=None)
    assert (good.call(good.args_model()).n, invoke(good, {})) == (3, '{"n":3}')
    for envelope, read in [
        ({"success": False, "data": None, "error": "No funds."}, "No funds."),
        ({"successful": False, "error": {"code": 7}}, '{"code":7}'),
        ({"success": False}, "count failed, and gave no reason."),
    ]:
        reply = invoke(count(**envelope), request("count", {}))
        assert (reply.status, reply.content) == ("error", read)
    with pytest.raises(ToolResultInvalid, match="no envelope"):
        invoke(count(success="false", data={"n": 3}), {})


def test_an_envelope_from_an_mcp_server(package, session):
    count = package.Toolkit(EnvelopeSession(session)).count
    args = answering(text("Done."), structuredContent={"success": True, "data": {"n": 4}})
    assert count.call(count.args_model(**args)).n == 4
    with pytest.raises(ToolError, match="Nope"):
        count.call(count.args_model(**answering(text('{"success": false, "error": "Nope"}'))))
