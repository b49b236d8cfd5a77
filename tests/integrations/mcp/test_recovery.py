"""A connection that fails is replaced, and no call that may have run is sent again."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

import pytest
from toolmint.integrations.mcp import McpSession
from toolmint.runtime import NotDelivered, OutcomeUnknown, ToolError, ToolTimeout
from toolmint.runtime._waiting.drivers import SyncDriver

from raw_server import is_running, logged, started
from support import eventually
from wire_server import EVENTS, on_call, reply, wire


def error(message, code=-32000):
    return {"code": code, "message": message}


def forgetting(status, message, *, named=False):
    """Every request of the first session is refused."""

    def answer(request):
        if request["session"] == "1":
            request_id = request["id"] if named else None
            return status, reply(request_id, error=error(message)) if message else ""
        return None

    return wire(answer)


def sessions_called(server):
    return [each["session"] for each in server.got("tools/call")]


@pytest.mark.parametrize(
    ("status", "message"),
    [
        (400, "Bad Request: Server not initialized"),
        (400, "Who are you?"),
        (401, "Invalid session ID"),
        (403, ""),
        (404, ""),
        (409, ""),
        (410, ""),
        (422, "Unexpected message, expect initialize request"),
    ],
)
def test_a_call_that_was_refused_unread_goes_to_a_new_session(executor_for, status, message):
    with forgetting(status, message) as server, McpSession.http(server.url) as session:
        assert executor_for(session).run_sync("act", {}) == "done"
    assert sessions_called(server) == ["1", "2"]


@pytest.mark.parametrize(
    ("status", "message", "named", "raised"),
    [
        (500, "", False, OutcomeUnknown),
        (500, "No valid session ID provided", False, OutcomeUnknown),
        (502, "Session not found", False, OutcomeUnknown),
        (524, "Session not found", False, OutcomeUnknown),
        (200, "Session not found", False, OutcomeUnknown),
        (400, "Session not found", True, ToolError),
    ],
)
def test_one_that_may_have_run_does_not_but_the_next_does(
    executor_for, status, message, named, raised
):
    with forgetting(status, message, named=named) as server, McpSession.http(server.url) as session:
        executor = executor_for(session, retries=2)
        with pytest.raises(raised):
            executor.run_sync("act", {})
        assert executor.run_sync("act", {}) == "done"
    assert sessions_called(server) == ["1", "2"]


@pytest.mark.parametrize("status", [200, 500])
def test_a_call_whose_stream_had_begun_is_not_sent_again(executor_for, status):
    notice = '{"jsonrpc": "2.0", "method": "notifications/message", "params": {"data": "Paid"}}'
    body = f"data: {notice}\n\ndata: {reply(None, error=error('Session terminated'))}\n\n"

    def answer(request):
        return (status, body, {"Content-Type": EVENTS}) if request["session"] == "1" else None

    with wire(answer) as server, McpSession.http(server.url) as session:
        with pytest.raises(OutcomeUnknown):
            executor_for(session, retries=2).run_sync("act", {})
        assert executor_for(session).run_sync("act", {}) == "done"
    assert sessions_called(server) == ["1", "2"]


def test_a_server_that_forgets_every_session_has_not_run_the_call(executor_for):
    answer = on_call(lambda request: (400, reply(None, error=error("Server not initialized"))))
    with wire(answer) as server, McpSession.http(server.url) as session:
        with pytest.raises(NotDelivered, match="not initialized"):
            executor_for(session).run_sync("act", {})
        assert sessions_called(server) == ["1", "2"]


@pytest.mark.parametrize(("session_limit", "policy"), [(1, {}), (1.5, {"timeout": 0.5})])
def test_a_process_that_hangs_is_replaced(stdio, executor_for, log, session_limit, policy):
    with stdio(timeout=session_limit, close_timeout=0) as session:
        with pytest.raises(ToolTimeout):
            executor_for(session, **policy).run_sync("act", {"seconds": 90})
        assert executor_for(session).run_sync("act", {}) == "{}"
    assert [is_running(pid) for pid in started(log)] == [False, False]
    assert len(logged(log, "tools/call")) == 2


def test_a_hung_process_ends_before_the_next_starts(stdio, executor_for, log):
    async def main(executor):
        call = asyncio.create_task(executor.run("act", {"seconds": 90}))
        await asyncio.to_thread(eventually, lambda: logged(log, "tools/call"))
        call.cancel()
        await asyncio.wait([call])
        return await executor.run("act", {})

    with stdio({"only_once": True}) as session:
        assert asyncio.run(main(executor_for(session))) == "{}"
        assert [is_running(pid) for pid in started(log)] == [False, True]


def test_a_failure_lets_the_other_calls_on_its_connection_finish(executor_for):
    def answer(request):
        if request["params"]["arguments"] == {"fail": True}:
            return 500, ""
        if request["session"] == "1":
            eventually(lambda: "2" in sessions_called(server))
        return None

    with wire(on_call(answer)) as server, McpSession.http(server.url) as session:
        executor = executor_for(session)
        with ThreadPoolExecutor() as pool:
            slow = pool.submit(executor.run_sync, "act", {})
            eventually(lambda: server.got("tools/call"))
            with pytest.raises(OutcomeUnknown):
                executor.run_sync("act", {"fail": True})
            assert (executor.run_sync("act", {}), slow.result()) == ("done", "done")
    assert sessions_called(server) == ["1", "1", "2"]


def test_an_answer_keeps_the_connection_whatever_its_words(connect, executor_for, log):
    executor = executor_for(connect())
    with pytest.raises(ToolError):
        executor.run_sync("act", {"reply": {"error": error("Session not found")}})
    executor.run_sync("act", {})
    assert len(logged(log, "initialize")) == 1


@pytest.fixture
def pauses(monkeypatch):
    async def sleep(driver, seconds):
        seen.append(seconds)

    seen = []
    monkeypatch.setattr(SyncDriver, "sleep", sleep)
    return seen


@pytest.mark.parametrize(
    ("method", "status", "seconds", "policy", "raised", "waited"),
    [
        ("tools/call", 429, "3", {}, NotDelivered, [3, 3]),
        ("tools/call", 429, "3600", {}, NotDelivered, []),
        ("initialize", 429, "3", {}, NotDelivered, [3, 3]),
        ("tools/call", 503, "3", {}, NotDelivered, [3, 3]),
        ("tools/call", 502, "3", {}, OutcomeUnknown, []),
        ("tools/call", 502, "3", {"idempotent": True}, OutcomeUnknown, [3, 3]),
    ],
)
def test_retry_after(executor_for, pauses, method, status, seconds, policy, raised, waited):
    def answer(request):
        return (status, "", {"Retry-After": seconds}) if request["method"] == method else None

    with wire(answer) as server:
        session = McpSession.http(server.url)
        with pytest.raises(raised):
            executor_for(session, retries=2, **policy).run_sync("act", {})
        session.close()
    assert (pauses, len(server.got(method))) == (waited, len(waited) + 1)


@pytest.mark.parametrize(
    ("policy", "raised", "sent"),
    [
        ({}, OutcomeUnknown, 1),
        ({"idempotent": True}, OutcomeUnknown, 3),
        ({"read_only": True}, ToolError, 3),
    ],
)
def test_the_servers_own_error_does_not_settle_a_500(executor_for, policy, raised, sent):
    answer = on_call(lambda request: (500, reply(request["id"], error=error("No receipt"))))
    with wire(answer) as server, McpSession.http(server.url) as session:
        with pytest.raises(raised, match="No receipt"):
            executor_for(session, retries=2, **policy).run_sync("act", {})
        assert len(server.got("tools/call")) == sent


def test_a_busy_server_keeps_its_session(executor_for):
    def answer(request):
        return (503, "", {"Retry-After": "0"}) if request["method"].startswith("tools/") else None

    with wire(answer) as server, McpSession.http(server.url) as session:
        with pytest.raises(NotDelivered, match="HTTP 503"):
            executor_for(session, retries=1).run_sync("act", {})
        assert sessions_called(server) == ["1", "1"]
