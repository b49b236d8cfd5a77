"""Many users of one session, against an SDK server that checks their tokens."""

import asyncio
import json
import logging
import threading
import traceback
from concurrent.futures import ThreadPoolExecutor
from contextvars import ContextVar

import httpx2
import pytest
from langchain_core.tracers.run_collector import RunCollectorCallbackHandler
from langgraph.checkpoint.memory import InMemorySaver
from mcp.client.oauth import BearerAuth, BrowserAuth
from toolmint.integrations.mcp import McpSession, ToolsChanged
from toolmint.integrations.sql import SqlStore
from toolmint.runtime import (
    CallContext,
    Executor,
    NotDelivered,
    OutcomeUnknown,
    ToolError,
    ToolTimeout,
)

from login_server import THREAD, browse, serving_logins
from raw_server import command, is_running, logged, serving, started
from support import STRING, Built, eventually, graph_of, obj, on_thread, replies, request, tool

TOKEN = "sk-live-0123456789"


@pytest.fixture(params=["stateless", "sessions"])
def server(request):
    with serving_logins(has_sessions=request.param == "sessions") as server:
        yield server


@pytest.fixture
def stateful():
    with serving_logins(has_sessions=True) as server:
        yield server


@pytest.fixture(scope="module")
def toolkit(packages):
    tools = [tool("whoami"), tool("count"), tool("blab", obj(how=STRING))]
    return Built(packages, {"tools": tools}).package.Toolkit


def bearer(token):
    return {"Authorization": f"Bearer {token}"}


def per_user(server, **options):
    """A session, and the tokens that it looks up."""
    tokens = {user: server.token_for(user) for user in ("first", "second", "third", None)}
    headers = lambda context: bearer(tokens[context.principal])  # noqa: E731
    return McpSession.http(server.url, headers=headers, **options), tokens


def call(session, name, principal=None, **arguments):
    result = asyncio.run(session.execute(name, arguments, CallContext(principal=principal)))
    return getattr(result, "text", result)


def browser_auth():
    async def open_url(url):
        threading.Thread(target=browse, args=[url]).start()

    return BrowserAuth("tests", open_url=open_url)


def all_text(error):
    """Also of the links that a traceback does not show."""
    links = filter(None, (error.__cause__, error.__context__))
    return "".join([*traceback.format_exception(error), *map(all_text, links)])


def test_each_call_has_its_users_token_and_a_renewed_one_is_used(server):
    session, tokens = per_user(server)
    with session:
        assert server.seen == []
        users = ["first", "second"] * 4
        with ThreadPoolExecutor(8) as pool:
            assert list(pool.map(lambda user: call(session, "whoami", user), users)) == users
        assert len(server.requests("server/discover")) == 2
        del server.users[tokens["first"]]
        with pytest.raises(NotDelivered, match="refused the login with HTTP 401"):
            call(session, "whoami", "first")
        tokens["first"] = server.token_for("first")
        assert call(session, "whoami", "first") == "first"
    assert len(server.runs) == 9


@pytest.mark.parametrize("is_async", [False, True])
def test_the_function_runs_in_its_callers_context_and_blocks_no_loop(stateful, is_async):
    variable, places = ContextVar("token"), []

    def plain(context):
        places.append((threading.current_thread(), context.principal))
        return bearer(variable.get())

    async def awaited(context):
        return plain(context)

    variable.set(stateful.token_for("first"))
    with McpSession.http(stateful.url, headers=awaited if is_async else plain) as session:
        assert asyncio.run(session.execute("whoami", {}, None)).text == "first"
    assert [(at is threading.current_thread(), who) for at, who in places] == [(is_async, None)]


def raising(context):
    raise KeyError(TOKEN)


async def stuck(context):
    await asyncio.Event().wait()


@pytest.mark.parametrize(
    "function",
    [
        raising,
        stuck,
        lambda context: None,
        lambda context: TOKEN,
        lambda context: {"Authorization": None},
        lambda context: {"Authorization": TOKEN.encode()},
        lambda context: {"Authorization": f"{TOKEN}\nX: y"},
        lambda context: {f"Authorization: {TOKEN}": "é"},
    ],
)
def test_without_usable_headers_nothing_is_sent(function, tmp_path):
    with serving({"log": tmp_path / "log"}) as url:
        session = McpSession.http(url, headers=function, connect_timeout=0.2)
        with session, pytest.raises(NotDelivered, match="the headers function") as caught:
            call(session, "act")
    assert TOKEN not in all_text(caught.value) and not (tmp_path / "log").exists()


@pytest.mark.parametrize("kind", ["fixed", "function", "auth"])
def test_principals_with_the_same_token_share_no_session(stateful, kind):
    token = stateful.token_for("service")
    options = {
        "fixed": {"headers": bearer(token)},
        "function": {"headers": lambda context: bearer(token)},
        "auth": {"auth": BearerAuth(token)},
    }
    with McpSession.http(stateful.url, **options[kind]) as session:
        for user in ("first", "second", None) * 2:
            call(session, "whoami", user)
    ids = [each.session for each in stateful.requests("tools/call")]
    assert ids[:3] == ids[3:] and len(set(ids)) == 3
    assert {each.session for each in stateful.requests("DELETE")} == set(ids)


def test_each_principal_has_a_process_and_only_theirs_are_stopped_when_idle(tmp_path):
    program, *args = command(log=(log := tmp_path / "log"))
    with McpSession.stdio(program, args, max_idle=1) as session:
        for user in (None, "first", "first", "second", None):
            call(session, "act", user)
        own, first, second = started(log)
        eventually(lambda: not is_running(first))
        assert is_running(own) and is_running(second)
    assert not any(map(is_running, started(log)))


def test_the_longest_idle_connection_is_closed_first(stateful):
    session, tokens = per_user(stateful, max_idle=2)
    with session:
        for user in ("first", "second", "first", "third"):
            call(session, "whoami", user)
        eventually(lambda: stateful.requests("DELETE"))
        assert [each.token for each in stateful.requests("DELETE")] == [tokens["second"]]
        assert call(session, "whoami", "second") == "second"


@pytest.mark.parametrize("bound", [{"max_idle": 0}, {"idle_timeout": 0.01}])
def test_idle_connections_are_closed_but_not_a_busy_one(stateful, bound):
    session, tokens = per_user(stateful, **bound)
    with session, ThreadPoolExecutor() as pool:
        held = pool.submit(call, session, "hold", "first")
        eventually(lambda: stateful.runs)
        call(session, "whoami", "first")
        for _ in range(3):
            tokens["second"] = stateful.token_for("second")
            call(session, "whoami", "second")
        eventually(lambda: len(stateful.requests("DELETE")) == 3)
        stateful.gate.set()
        assert held.result() == "first"
        eventually(lambda: len(stateful.requests("DELETE")) == 4)
        assert session._lifecycle.latest._entries == {}


def test_each_users_connection_is_checked(stateful, build):
    session, _ = per_user(stateful, expect=build(tool("gone")).package.Toolkit)
    with session, pytest.raises(NotDelivered) as caught:
        call(session, "whoami", "first")
    assert isinstance(caught.value.__cause__, ToolsChanged) and stateful.runs == []


def test_a_question_names_its_user(server):
    session, _ = per_user(server, on_elicit=lambda question: {"pin": question.principal})
    with session, ThreadPoolExecutor() as pool:
        answers = pool.map(lambda user: call(session, "unlock", user), ["first", "second"])
        assert list(answers) == ["first first", "second second"]


def test_one_users_question_does_not_stop_anothers_clock():
    asked, answered = threading.Event(), threading.Event()

    def on_elicit(question):
        asked.set()
        return answered.wait(30)

    program, *args = command()
    session = McpSession.stdio(program, args, on_elicit=on_elicit, timeout=1.5)
    with session, ThreadPoolExecutor() as pool:
        form = {"message": "Sure?", "requestedSchema": obj()}
        asking = pool.submit(call, session, "act", "first", ask=form)
        assert asked.wait(30)
        with pytest.raises(ToolTimeout):
            call(session, "act", "second", reply=None)
        assert not asking.done()
        answered.set()
        assert "accept" in asking.result()


def test_oauth_logs_in_and_a_refused_call_runs_once_with_a_fresh_token(server):
    auth, answer = browser_auth(), lambda question: {"pin": "1"}
    with McpSession.http(server.url, auth=auth, on_elicit=answer) as session:
        assert call(session, "unlock") == "visitor 1"
        server.users.clear()
        server.seen.clear()
        assert call(session, "whoami") == "visitor"
    assert len({each.token for each in server.requests("tools/call")}) == 2
    assert server.runs == ["visitor", "visitor"]


class Renewing(httpx2.Auth):
    """Sends each call again, whatever the answer, perhaps after a request of its own."""

    def __init__(self, between=lambda request: ()):
        self.between = between

    def auth_flow(self, request):
        request.headers.update(bearer("stale" if b"tools/call" in request.content else TOKEN))
        yield request
        if b"tools/call" in request.content:
            for own in self.between(request):  # noqa: UP028
                yield own
            headers = {**request.headers, "authorization": f"Bearer {TOKEN}"}
            yield httpx2.Request("POST", request.url, headers=headers, content=request.content)


def asking_for_a_token(**arguments):
    body = {"id": 0, "method": "token", "params": {"arguments": arguments}}
    return lambda request: [httpx2.Request("POST", request.url, headers=bearer(TOKEN), json=body)]


@pytest.mark.parametrize(
    ("arguments", "between", "error", "sent"),
    [
        ({"die": 1}, asking_for_a_token(), OutcomeUnknown, 1),
        ({"status": 502}, asking_for_a_token(), OutcomeUnknown, 1),
        ({"status": 429}, asking_for_a_token(status=502), NotDelivered, 1),
        ({"reply": {"error": {"code": 1, "message": "No."}}}, asking_for_a_token(), ToolError, 1),
        ({}, asking_for_a_token(die=1), NotDelivered, 0),
        ({}, raising, NotDelivered, 0),
    ],
)
def test_after_a_401_the_last_sending_decides(tmp_path, arguments, between, error, sent):
    with serving({"log": (log := tmp_path / "log"), "token": TOKEN}) as url:
        session = McpSession.http(url, auth=Renewing(between))
        with session, pytest.raises(error) as caught:
            call(session, "act", **arguments)
    assert len(logged(log, "tools/call")) == sent and TOKEN not in all_text(caught.value)


@pytest.mark.parametrize(
    ("arguments", "auth", "error"),
    [
        ({"status": 502}, Renewing(), OutcomeUnknown),
        ({"status": 403, "id": "own"}, Renewing(), ToolError),
        ({}, Renewing(asking_for_a_token()), OutcomeUnknown),
        ({}, Renewing(raising), OutcomeUnknown),
    ],
)
def test_an_auth_flow_cannot_send_a_call_that_may_have_run_again(tmp_path, arguments, auth, error):
    with serving({"log": (log := tmp_path / "log")}) as url:
        session = McpSession.http(url, auth=auth)
        with session, pytest.raises(error):
            call(session, "act", **arguments)
    assert len(logged(log, "tools/call")) == 1


def test_a_call_that_its_login_writes_anew_is_still_the_call(tmp_path):
    class Signing(httpx2.Auth):
        def auth_flow(self, request):
            if b"tools/call" not in request.content:
                yield request
                return
            for _ in range(2):
                signed = json.loads(request.content) | {"signature": "s"}
                yield httpx2.Request("POST", request.url, json=signed)

    with serving({"log": (log := tmp_path / "log")}) as url:
        session = McpSession.http(url, auth=Signing())
        with session, pytest.raises(OutcomeUnknown):
            call(session, "act", status=502)
    assert len(logged(log, "tools/call")) == 1


def test_a_call_that_timed_out_in_its_login_is_not_sent_later(tmp_path):
    may_go, has_ended = threading.Event(), threading.Event()

    class Slow(httpx2.Auth):
        async def async_auth_flow(self, request):
            if b"tools/call" not in request.content:
                yield request
                return
            try:
                await asyncio.to_thread(may_go.wait, 30)
                yield request
            finally:
                has_ended.set()

    with serving({"log": (log := tmp_path / "log")}) as url:
        session = McpSession.http(url, auth=Slow(), timeout=1)
        with session:
            with pytest.raises(NotDelivered, match="the login took too long"):
                call(session, "act")
            may_go.set()
            assert has_ended.wait(30)
    assert logged(log, "tools/call") == []


def test_a_login_and_a_users_own_token_do_not_mix(stateful):
    with pytest.raises(ValueError, match="Authorization header"):
        McpSession.http(stateful.url, headers=bearer(TOKEN), auth=BearerAuth(TOKEN))
    with pytest.raises(TypeError, match=r"httpx2\.Auth"):
        McpSession.http(stateful.url, auth=TOKEN)
    session, _ = per_user(stateful, auth=BearerAuth(TOKEN))
    with session, pytest.raises(NotDelivered, match="Authorization header"):
        call(session, "whoami", "first")
    assert stateful.seen == []


@pytest.mark.parametrize("kind", ["function", "oauth"])
def test_no_token_is_kept_or_shown(server, toolkit, kind, tmp_path, caplog):
    caplog.set_level(logging.INFO)
    caplog.set_level(logging.DEBUG, "toolmint")
    tokens = [server.token_for("visitor")] if kind == "function" else []
    login = {"headers": lambda _: bearer(tokens[-1])} if tokens else {"auth": browser_auth()}
    saver, traces = InMemorySaver(), RunCollectorCallbackHandler()
    turn = [request("blab", {"how": how}, how) for how in ("result", "error")]
    store = SqlStore(f"sqlite:///{tmp_path / 'store.db'}")
    with store, McpSession.http(server.url, **login) as session:
        call(session, "whoami")
        server.users[old := server.requests("tools/call")[0].token] = None
        if tokens:
            tokens.append(server.token_for("visitor"))
        call(session, "whoami")
        server.users[old] = "visitor"  # So that the server quotes both.
        tools = toolkit(session, executor=Executor(store=store)).get_tools()
        graph = graph_of("agent", tools, turn, checkpointer=saver)
        config = on_thread() | {"callbacks": [traces]}
        stream = list(graph.stream({"messages": []}, config, stream_mode=["custom", "values"]))
        with pytest.raises(ToolError) as caught:
            call(session, "blab", how="error")
    assert ["bad tokens *** ***" in each for each in replies(stream[-1][1])] == [True, True]

    def with_children(run):
        return [vars(run), *map(with_children, run.child_runs)]

    kept = [
        repr(stream),
        repr([saver.storage, saver.writes, saver.blobs]),
        repr([*map(with_children, traces.traced_runs)]),
        repr([each.read_bytes() for each in tmp_path.glob("store.db*")]),
        all_text(caught.value),
    ]
    assert all("bad tokens *** ***" in each for each in kept)
    logs = [caplog.handler.format(each) for each in caplog.records if each.threadName != THREAD]
    assert not [token for token in server.issued if token in "".join(kept + logs)]


@pytest.mark.parametrize("is_async", [False, True])
def test_progress_reaches_the_graphs_stream(server, toolkit, is_async):
    async def streamed():
        return [each async for each in graph.astream({"messages": []}, stream_mode="custom")]

    with McpSession.http(server.url, headers=bearer(server.token_for("first"))) as session:
        desk = toolkit(session)
        graph = graph_of("agent", desk.get_tools(), [request("count", {}, c) for c in "ab"])
        stream = graph.stream({"messages": []}, stream_mode="custom")
        events = asyncio.run(streamed()) if is_async else list(stream)
        desk.count.invoke({})
    assert sorted(events, key=lambda event: event["tool_call_id"]) == [
        {"type": "tool_progress", "tool_call_id": call_id, "name": "count", **amounts}
        for call_id in "ab"
        for amounts in (
            {"progress": 1, "total": 2, "message": "first"},
            {"progress": 2, "total": None, "message": None},
        )
    ]
    asked = ["progressToken" in str(each.params) for each in server.requests("tools/call")]
    assert asked == [True, True, False]


def test_the_executors_principal_chooses_the_token(stateful, toolkit, invoke):
    session, _ = per_user(stateful)
    executor = Executor(principal=lambda context: context.config["configurable"]["user"])
    with session:
        whoami = toolkit(session, executor=executor).whoami
        for user in ("first", "second", "first"):
            config = {"configurable": {"user": user, "thread_id": "shared"}}
            assert invoke(whoami, request("whoami", {}), config).content == user
    assert len({each.session for each in stateful.requests("tools/call")}) == 2
