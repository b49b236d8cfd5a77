"""What a server says of its tools: pages, changes, header marks, hints and instructions."""

import json

import pytest
from toolmint.integrations.mcp import McpSession, ToolsChanged
from toolmint.runtime import NotDelivered, Policy

from raw_server import logged, started
from support import INTEGER, STRING, eventually, obj, tool
from wire_server import EVENTS, reply, wire

NARROWED = [tool("act", obj(["n"], n=INTEGER))]


def marked(schema, name):
    return schema | {"x-mcp-header": name}


def pulled(cli, project, server):
    result = cli("pull", "--out", "tools.json", "--url", server.url)
    tools = json.loads((project / "tools.json").read_text())["tools"]
    return [each["name"] for each in tools], result.stderr


@pytest.mark.parametrize(
    ("after", "names"),
    [
        ({"result": {"tools": [tool("b")]}}, ["a", "b"]),
        ({"result": {"tools": [tool("a")], "nextCursor": ""}}, ["a"]),
        ({"error": {"code": -32602, "message": "Invalid cursor"}}, ["a"]),
    ],
)
def test_an_empty_cursor_is_followed_though_some_mean_the_end(cli, project, after, names):
    def answer(request):
        if request["method"] != "tools/list":
            return None
        first = {"result": {"tools": [tool("a")], "nextCursor": ""}}
        return 200, reply(
            request["id"], **after if "cursor" in request.get("params", {}) else first
        )

    with wire(answer) as server:
        assert pulled(cli, project, server) == (names, "")


def test_calls_stop_while_the_announced_tools_do_not_fit(stdio, one, log):
    toolkit = one({"type": "object"}).package.Toolkit
    with stdio(expect=toolkit) as session:
        act = toolkit(session).act
        act.invoke({"announce": 1})
        act.invoke({})
        act.invoke({"become": {"tools": NARROWED}, "announce": 1})
        assert len(logged(log, "tools/list")) == 2
        for _ in range(2):
            with pytest.raises(NotDelivered, match="no longer fit") as caught:
                act.invoke({})
            assert isinstance(caught.value.__cause__, ToolsChanged)
    assert (len(logged(log, "tools/call")), len(started(log))) == (3, 1)


def hinted(**hints):
    return tool("act", {"type": "object"}, annotations={f"{k}Hint": v for k, v in hints.items()})


@pytest.mark.parametrize(
    ("old", "new", "lost"),
    [
        (hinted(readOnly=True), hinted(readOnly=False), ["readOnlyHint"]),
        (hinted(readOnly=True), hinted(idempotent=True), ["readOnlyHint"]),
        (hinted(idempotent=True), hinted(idempotent=False), ["idempotentHint"]),
        (hinted(readOnly=True, idempotent=True), hinted(), ["idempotentHint", "readOnlyHint"]),
        (hinted(readOnly=True, idempotent=True), hinted(readOnly=True), []),
        (hinted(idempotent=True), hinted(readOnly=True, idempotent=False), []),
        (hinted(readOnly=False, openWorld=True), hinted(), []),
    ],
)
def test_a_lost_hint_is_a_breaking_change(build, old, new, lost):
    toolkit = build(old).package.Toolkit
    pointers = [f"/annotations/{hint}" for hint in lost]
    with wire(tools=[new]) as server:
        if lost:
            with pytest.raises(ToolsChanged, match="To accept it") as caught:
                McpSession.http(server.url, expect=toolkit).__enter__()
            assert [each.pointer for each in caught.value.problems] == pointers
        accept = [f"act:hint-changed:{each}" for each in pointers]
        with McpSession.http(server.url, expect=toolkit, accept=accept) as session:
            assert toolkit(session).act.invoke({}) == "done"


def test_calls_stop_when_a_hint_is_lost_later(stdio, build, log):
    toolkit = build(reader := hinted(readOnly=True)).package.Toolkit
    with stdio({"tools": [reader]}, expect=toolkit) as session:
        act = toolkit(session).act
        act.invoke({"become": {"tools": [hinted()]}, "announce": 1})
        with pytest.raises(NotDelivered, match="readOnlyHint"):
            act.invoke({})
    assert len(logged(log, "tools/call")) == 1


def test_without_expect_an_announcement_costs_nothing(stdio, executor_for, log):
    with stdio() as session:
        for _ in range(2):
            executor_for(session).run_sync("act", {"announce": 1})
    assert not logged(log, "tools/list")


def test_the_newest_protocol_needs_a_subscription(one):
    def answer(request):
        if request["method"] == "server/discover":
            hello = json.loads(server.usual(request)[1])
            hello["result"]["capabilities"]["tools"]["listChanged"] = True
            return 200, json.dumps(hello)
        if request["method"] != "subscriptions/listen":
            return None
        meta = {"_meta": {"io.modelcontextprotocol/subscriptionId": request["id"]}}
        notices = [("subscriptions/acknowledged", request["params"] | meta)]

        def events():
            for method, params in notices:
                notice = {"jsonrpc": "2.0", "method": f"notifications/{method}", "params": params}
                yield f"data: {json.dumps(notice)}\n\n"
                eventually(lambda: server.tools is NARROWED)

        notices.append(("tools/list_changed", meta))
        return 200, events(), {"Content-Type": EVENTS}

    def is_refused():
        try:
            act.invoke({})
        except NotDelivered:
            return True
        return False

    toolkit = one({"type": "object"}).package.Toolkit
    with (
        wire(answer, modern=True, tools=[tool("act", {"type": "object"})]) as server,
        McpSession.http(server.url, expect=toolkit) as session,
    ):
        act = toolkit(session).act
        assert not is_refused() and len(server.got("tools/list")) == 1
        server.tools = NARROWED
        eventually(is_refused)
        server.tools = [tool("act", {"type": "object"})]
        assert not is_refused() and len(server.got("subscriptions/listen")) == 1


@pytest.mark.parametrize("draft", [{}, {"$schema": "http://json-schema.org/draft-07/schema#"}])
def test_marked_arguments_are_repeated_in_headers(build, draft):
    schema = draft | obj(
        city=marked(STRING, "City"),
        tenant=marked(STRING, "Tenant"),
        unsent=marked(STRING, "Unsent"),
        page=obj(n=marked(INTEGER, "N"), all=marked({"type": "boolean"}, "All")),
        parent={"$ref": "#"},
    )
    package = build(tool("a.b", schema), bound=["tenant"], values={"tenant": "t"}).package
    with wire(modern=True) as server, McpSession.http(server.url) as session:
        (act,) = package.Toolkit(session, bound={"tenant": "t"}).get_tools()
        assert act.invoke({"city": "å\r\n", "page": {"n": 0, "all": False}}) == "done"
    (call,) = server.got("tools/call")
    sent = {name: value for name, value in call["headers"].items() if "Param" in name}
    assert sent == {
        "Mcp-Param-City": "=?base64?w6UNCg==?=",
        "Mcp-Param-Tenant": "t",
        "Mcp-Param-N": "0",
        "Mcp-Param-All": "false",
    }


def test_a_tool_with_a_forbidden_mark_is_neither_pulled_nor_called(cli, project, one, stdio):
    schema = obj(city=marked(STRING, "The City"))
    toolkit = one(schema).package.Toolkit
    with wire(modern=True, tools=[tool("act", schema), tool("fine")]) as server:
        names, warnings = pulled(cli, project, server)
        assert names == ["fine"] and "left-out" in warnings and "The City" in warnings
        with McpSession.http(server.url) as session, pytest.raises(NotDelivered, match="The City"):
            toolkit(session).act.invoke({})
        assert not server.got("tools/call")
    with stdio() as session:  # Headers mean nothing here.
        assert toolkit(session).act.invoke({}) == "{}"


@pytest.mark.parametrize("modern", [False, True])
def test_the_servers_instructions(modern):
    with wire(modern=modern) as server:
        session = McpSession.http(server.url)
        assert session.instructions is None
        with session:
            assert session.instructions == "Pay last."


def test_a_tools_hints_are_in_its_metadata(build, stdio):
    hints = {"title": "Act", "readOnlyHint": True, "openWorldHint": False}
    toolkit = build(tool("act", annotations=hints)).package.Toolkit
    assert toolkit(stdio()).act.metadata == hints | {"source_name": "act"}
    wary = toolkit(stdio(), policies={"act": Policy(read_only=False)})
    assert wary.act.metadata["readOnlyHint"] is False


@pytest.mark.parametrize("setting", [{"drop": ["extra"]}, {"arguments": ["n"]}])
def test_what_a_package_leaves_out_counts_only_once_it_is_required(build, caplog, setting):
    def served(required=(), kind="string"):
        properties = {"n": {"type": "integer"}, "extra": {"type": kind}}
        schema = {"type": "object", "properties": properties, "required": list(required)}
        return tool("act", schema, description=kind)

    toolkit = build(served(), tools={"act": setting | {"description": "Ours."}}).package.Toolkit
    with (
        wire(tools=[served(kind="boolean")]) as server,
        McpSession.http(server.url, expect=toolkit) as session,
    ):
        assert (toolkit(session).act.invoke({"n": 1}), caplog.messages) == ("done", [])
    with wire(tools=[served(["extra"])]) as server, pytest.raises(ToolsChanged, match="extra"):
        McpSession.http(server.url, expect=toolkit).__enter__()
