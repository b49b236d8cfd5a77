"""A call whose reply cannot be read is in doubt, and has run once."""

import asyncio
import gc
import gzip
import inspect

import pytest
from toolmint.integrations.mcp import McpError, McpSession
from toolmint.runtime import NotDelivered, OutcomeUnknown, ToolError, ToolTimeout

from raw_server import logged
from support import eventually
from wire_server import DONE, EVENTS, JSON, on_call, reply, wire

TOKEN = "sk-live-0123456789"
HEAD = '{"jsonrpc": "2.0", "id": <ID>'
RESULT = '"result": {"content": [{"type": "text", "text": "done"}]}'
GOOD = f"{HEAD}, {RESULT}}}"
HALF_AN_EMOJI = GOOD.replace("done", r"cut \ud83d")
BROKEN = [
    GOOD[:-9],
    f"[{GOOD}]",
    HEAD + "}",
    HEAD + ', "result": "paid"}',
    HEAD + ', "error": "Full."}',
    reply(None, error={"code": -32000, "message": "Too long"}),
]


def printing(kind, status=200):
    def answer(request):
        text = request["params"]["arguments"]["print"].replace("<ID>", str(request["id"]))
        body = f"data: {text}\n\n" if kind == EVENTS else text
        return status, body.encode("latin-1"), {"Content-Type": kind}

    return on_call(answer)


@pytest.mark.parametrize("text", [*BROKEN, HALF_AN_EMOJI])
def test_over_stdio(stdio, executor_for, log, text):
    with stdio(timeout=1) as session:
        executor = executor_for(session, retries=2)
        with pytest.raises((OutcomeUnknown, ToolTimeout)):
            executor.run_sync("act", {"print": text + "\n"})
    assert len(logged(log, "tools/call")) == 1


@pytest.mark.parametrize("modern", [False, True])
@pytest.mark.parametrize("kind", [JSON, EVENTS, "text/plain"])
def test_over_http(executor_for, kind, modern):
    with wire(printing(kind), modern=modern) as server, McpSession.http(server.url) as session:
        executor = executor_for(session, retries=2)
        for text in BROKEN:
            with pytest.raises(OutcomeUnknown):
                executor.run_sync("act", {"print": text})
    assert len(server.got("tools/call")) == len(BROKEN)


@pytest.mark.parametrize("kind", [JSON, EVENTS])
def test_broken_text_in_a_result_is_replaced_over_http(executor_for, kind):
    with wire(printing(kind)) as server, McpSession.http(server.url) as session:
        executor = executor_for(session)
        assert executor.run_sync("act", {"print": HALF_AN_EMOJI}) == "cut ?"
        assert executor.run_sync("act", {"print": GOOD.replace("done", "caf\xe9")}) == "caf\ufffd"


@pytest.mark.parametrize("kind", [JSON, EVENTS])
@pytest.mark.parametrize("code", [-32700, -32603, -32000])
def test_a_servers_error_is_an_answer_though_the_sdk_uses_its_code(executor_for, kind, code):
    text = f'{HEAD}, "error": {{"code": {code}, "message": "Full."}}}}'
    with wire(printing(kind)) as server, McpSession.http(server.url) as session:
        executor = executor_for(session)
        with pytest.raises(ToolError, match=r"^Full\.$"):
            executor.run_sync("act", {"print": text})


@pytest.mark.parametrize(
    ("kind", "status", "text"),
    [
        (JSON, 202, ""),
        (JSON, 200, f'{HEAD}, {RESULT}, "error": {{"code": 1, "message": "Half."}}}}'),
        (JSON, 404, GOOD),
        (JSON, 404, GOOD[:-9]),
        (EVENTS, 400, GOOD),
        (EVENTS, 200, reply(999, error={"code": 1, "message": "Another's."})),
    ],
)
def test_nothing_else_passes_for_a_refusal(executor_for, kind, status, text):
    with wire(printing(kind, status)) as server, McpSession.http(server.url) as session:
        with pytest.raises(OutcomeUnknown):
            executor_for(session, retries=2).run_sync("act", {"print": text})
        assert len(server.got("tools/call")) == 1


def test_a_result_for_another_request_is_not_taken(executor_for):
    answer = on_call(lambda request: (200, reply(999, result=DONE)))
    with wire(answer) as server, McpSession.http(server.url, timeout=1) as session:
        executor = executor_for(session)
        with pytest.raises(ToolTimeout):
            executor.run_sync("act", {})


def test_lines_of_noise_on_stdout_are_skipped_and_not_logged(stdio, executor_for, caplog):
    noise = f'Using {TOKEN}\n{{"level": "warn", "id": <ID>, "error": "slow"}}\n'
    with stdio() as session:
        assert executor_for(session).run_sync("act", {"print": f"{noise}{GOOD}\n"}) == "done"
    assert caplog.messages == []


def test_a_servers_last_lines_are_kept_but_not_the_rest_of_a_long_one(stdio):
    server = {"exit_on": "initialize", "stderr": "#" * 50_000 + "\nBye", "banner": f"As {TOKEN}"}
    with pytest.raises(McpError) as caught:
        stdio(server, env={"API_TOKEN": TOKEN}).__enter__()
    assert sorted(line[:15] for line in caught.value.stderr) == ["#" * 15, "(stdout) As ***", "Bye"]


def test_a_compressed_reply_is_read(executor_for):
    def answer(request):
        members = request["params"]["arguments"]
        body = gzip.compress(reply(request["id"], **members).encode())
        return 200, body, {"Content-Encoding": "gzip"}

    with wire(on_call(answer)) as server, McpSession.http(server.url) as session:
        assert executor_for(session).run_sync("act", {"result": DONE}) == "done"
        with pytest.raises(ToolError, match="Full"):
            executor_for(session).run_sync("act", {"error": {"code": 1, "message": "Full."}})


def test_what_cannot_be_written_is_not_sent_and_keeps_the_connection(stdio, executor_for, log):
    with stdio() as session:
        with pytest.raises(NotDelivered):
            asyncio.run(session.execute("act", {"text": "cut \ud83d"}, None))
        executor_for(session).run_sync("act", {})
    assert (len(logged(log, "initialize")), len(logged(log, "tools/call"))) == (1, 1)


@pytest.mark.parametrize(("status", "error"), [(200, ToolError), (500, OutcomeUnknown)])
def test_only_a_400_about_its_headers_has_a_call_sent_again(executor_for, status, error):
    text = f'{HEAD}, "error": {{"code": -32020, "message": "Headers."}}}}'
    with wire(printing(JSON, status), modern=True) as server, McpSession.http(server.url) as mcp:
        with pytest.raises(error):
            executor_for(mcp).run_sync("act", {"print": text})
        assert len(server.got("tools/call")) == 1


@pytest.mark.parametrize("status", [401, 404, 429])
def test_a_call_that_is_refused_after_its_first_round_is_in_doubt(executor_for, status):
    def answer(request):
        if "requestState" in request["params"]:
            return status, ""
        return 200, reply(
            request["id"], result={"resultType": "input_required", "requestState": "a"}
        )

    with wire(on_call(answer), modern=True) as server, McpSession.http(server.url) as session:
        with pytest.raises(OutcomeUnknown):
            executor_for(session, retries=2).run_sync("act", {})
        assert len(server.got("tools/call")) == 2


def test_a_malformed_notice_is_not_logged(stdio, executor_for, caplog):
    notice = (
        f'{{"jsonrpc": "2.0", "method": "notifications/progress", "params": {{"a": "{TOKEN}"}}}}'
    )
    with stdio(env={"API_TOKEN": TOKEN}) as session:
        assert executor_for(session).run_sync("act", {"print": f"{notice}\n{GOOD}\n"}) == "done"
    assert TOKEN not in caplog.text


def test_an_event_stream_that_the_sdk_leaves_is_closed(executor_for):
    def unfinished():
        found = (each for each in gc.get_objects() if inspect.isasyncgen(each))
        return [each for each in found if each.ag_frame and "Stream." in each.__qualname__]

    gc.collect()
    gc.disable()
    try:
        with wire(printing(EVENTS), modern=True) as server, McpSession.http(server.url) as session:
            assert executor_for(session).run_sync("act", {"print": GOOD}) == "done"
        eventually(lambda: not unfinished())
    finally:
        gc.enable()
