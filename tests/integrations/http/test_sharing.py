"""A result that was fetched from one server, or with one login, is not given to another caller."""

from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import pytest
from toolmint.integrations.http import HttpSession
from toolmint.integrations.mcp import McpSession
from toolmint.runtime import Executor, Hook, MemoryStore, Policy
from toolmint.testing import Recording

from openapi_parts import get, parameter, post
from scripted_api import answer
from wire_server import on_call, reply, wire

CACHED = Policy(cache_ttl=60, cache_scope="global", read_only=True)


def user_of(context):
    return context.config["configurable"]["user"]


def as_user(tool, user, **args):
    return tool.invoke(args, {"configurable": {"user": user}})


class Wrapper:
    def __init__(self, session_for):
        self.session_for = session_for

    async def execute(self, name, arguments, context):
        return await self.session_for(context).execute(name, arguments, context)


@pytest.fixture
def mail(api, build):
    """Makes tools that share one store."""

    def mail(session, source=None, policy=CACHED, **options):
        executor = Executor(store=store, **options)
        made = build(source).package.Toolkit if source else toolkit
        return made(session, executor=executor, default_policy=policy).act

    api.usual = lambda handler: answer(200, f"For {handler.headers['X-User']}")(handler)
    store, toolkit = MemoryStore(), build(get()).package.Toolkit
    return mail


@pytest.mark.parametrize("principal", [None, user_of])
@pytest.mark.parametrize("is_wrapped", [False, True])
def test_credentials_of_each_call(api, session_with, mail, principal, is_wrapped):
    session = session_with(headers=lambda context: {"X-User": user_of(context)})
    tool = mail(Wrapper(lambda _: session) if is_wrapped else session, principal=principal)
    assert [as_user(tool, user) for user in "aba"] == ["For a", "For b", "For a"]
    assert len(api.arrivals) == (2 if principal else 3)


def test_calls_that_overlap(api, session_with, mail):
    def headers(context):
        return {"X-User": user_of(context)}

    def when_both_have_begun(context):
        both.wait()

    both = Barrier(2, timeout=30)
    tool = mail(session_with(headers=headers), hooks=[Hook(before=when_both_have_begun)])
    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(as_user, [tool] * 2, "ab")) == ["For a", "For b"]


def test_sessions_with_fixed_credentials(api, session_with, mail):
    got = [mail(session_with(headers={"X-User": user})).invoke({}) for user in "aba"]
    assert got == ["For a", "For b", "For a"] and len(api.arrivals) == 2


def test_a_wrapper_that_chooses_among_them(session_with, mail):
    sessions = {user: session_with(headers={"X-User": user}) for user in "ab"}
    tool = mail(Wrapper(lambda context: sessions[user_of(context)]))
    assert [as_user(tool, user) for user in "ab"] == ["For a", "For b"]


@pytest.mark.parametrize("is_wrapped", [False, True])
def test_two_servers(api, other_api, mail, is_wrapped):
    for server in (api, other_api):
        with HttpSession(server.url) as live:
            tool = mail(
                Wrapper(lambda _, live=live: live) if is_wrapped else live, principal=user_of
            )
            assert as_user(tool, "a") == as_user(tool, "a") and len(server.arrivals) == 1


def test_a_recording_is_cached_as_its_session_is(api, session_with, mail):
    with Recording("r.jsonl", session_with(headers={"X-User": "a"})) as session:
        tool = mail(session)
        assert tool.invoke({}) == tool.invoke({}) and len(api.arrivals) == 1


def test_the_first_result_of_a_once_per_key(session_with, mail):
    session = session_with(headers=lambda context: {"X-User": user_of(context)})
    tool = mail(session, post(parameters=[parameter("id")]), Policy(once_per=["id"]))
    first, second = (as_user(tool, user, id="1") for user in "ab")
    assert first == "For a" and second.endswith("only once.")


def test_an_mcp_server(one):
    def answered(call):
        return 200, reply(call["id"], result={"content": [{"type": "text", "text": "Mail."}]})

    toolkit, store = one({}).package.Toolkit, MemoryStore()
    with wire(on_call(answered)) as server:
        for headers in ({"X-User": "a"}, {"X-User": "b"}, lambda c: {"X-User": user_of(c)}):
            with McpSession.http(server.url, headers=headers) as session:
                act = toolkit(session, executor=Executor(store=store), default_policy=CACHED).act
                assert as_user(act, "a") == as_user(act, "b")
        assert len(server.got("tools/call")) == 4
