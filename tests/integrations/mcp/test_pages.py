"""Error -32042: the user must visit some pages before a call can run."""

import asyncio

import pytest
from toolmint.integrations.mcp import McpSession
from toolmint.runtime import OutcomeUnknown, ToolError

from raw_server import logged
from wire_server import on_call, reply, wire


def page(name):
    url = f"https://shop.example/{name}"
    return {"mode": "url", "elicitationId": name, "url": url, "message": "Sign in."}


def needing(*pages):
    return {"code": -32042, "message": "Sign in first.", "data": {"elicitations": list(pages)}}


def refusing_once(error, status=200):
    errors = [error]
    return wire(on_call(lambda it: errors and (status, reply(it["id"], error=errors.pop()))))


class User:
    def __init__(self, answer=True):
        self.answer, self.pages = answer, []

    def __call__(self, question):
        self.pages.append(question.url.rpartition("/")[2])
        if isinstance(self.answer, Exception):
            raise self.answer
        return self.answer


@pytest.mark.parametrize("status", [200, 400])
def test_the_call_is_sent_again_once_every_page_is_accepted(executor_for, run, status):
    user = User()
    with refusing_once(needing(page("a"), page("b")), status) as server:
        session = McpSession.http(server.url, on_elicit=user)
        with session:
            assert run(executor_for(session)) == "done"
    assert (user.pages, len(server.got("tools/call"))) == (["a", "b"], 2)


@pytest.mark.parametrize("answer", [False, None, KeyError()])
def test_a_page_that_is_not_accepted_ends_the_call(executor_for, answer):
    user = User(answer)
    with refusing_once(needing(page("a"), page("b"))) as server:
        session = McpSession.http(server.url, on_elicit=user)
        with session, pytest.raises(ToolError, match="Sign in first"):
            executor_for(session).run_sync("act", {})
    assert (user.pages, len(server.got("tools/call"))) == (["a"], 1)


def test_a_write_that_may_have_run_is_not_sent_again(executor_for):
    with refusing_once(needing(page("a")), 500) as server:
        session = McpSession.http(server.url, on_elicit=User())
        with session, pytest.raises(OutcomeUnknown):
            executor_for(session).run_sync("act", {})
    assert len(server.got("tools/call")) == 1


def test_nor_is_one_that_ran_up_to_a_question(executor_for):
    def answer(request):
        if "requestState" in request["params"]:
            return 200, reply(request["id"], error=needing(page("b")))
        asked = {"q": {"method": "elicitation/create", "params": page("a")}}
        result = {"resultType": "input_required", "inputRequests": asked, "requestState": "begun"}
        return 200, reply(request["id"], result=result)

    user = User()
    with wire(on_call(answer), modern=True) as server:
        session = McpSession.http(server.url, on_elicit=user)
        with session, pytest.raises(ToolError):
            executor_for(session).run_sync("act", {})
    assert (user.pages, len(server.got("tools/call"))) == (["a", "b"], 2)


@pytest.mark.parametrize(
    ("error", "sent"),
    [
        (needing(page("a")), 4),
        (needing(), 1),
        (needing(page("a"), {"mode": "form"}), 1),
        (needing("a"), 1),
        (needing(page("a")) | {"code": -32000}, 1),
    ],
)
def test_a_server_that_is_never_content(connect, executor_for, log, error, sent):
    user = User()
    with pytest.raises(ToolError, match="Sign in first"):
        executor_for(connect(on_elicit=user)).run_sync("act", {"reply": {"error": error}})
    assert (len(user.pages), len(logged(log, "tools/call"))) == (sent - 1, sent)


def test_without_a_callback_the_error_says_so(connect, executor_for):
    with pytest.raises(ToolError, match="no on_elicit"):
        executor_for(connect()).run_sync("act", {"reply": {"error": needing(page("a"))}})


def test_an_async_callback_runs_on_the_callers_loop(executor_for):
    async def main(url):
        loop = asyncio.get_running_loop()

        async def accept(question):
            return asyncio.get_running_loop() is loop

        async with McpSession.http(url, on_elicit=accept) as session:
            return await executor_for(session).run("act", {})

    with refusing_once(needing(page("a"))) as server:
        assert asyncio.run(main(server.url)) == "done"
