"""What a reply has beside its JSON value: a status, headers, and its numbers' own digits."""

import asyncio
import json

import pytest
from toolmint.integrations.http import HttpError
from toolmint.runtime import Executor, Hook, Policy
from toolmint.testing import FakeSession, Recording

from openapi_parts import post
from scripted_api import answer
from support import in_run, on_thread, request

CALL = request("act", {})
AMOUNTS = b'{"a":[90071992547409.93,1.10,1e3,0.5,7],"b":{"c":1.000000000000000001},"d":"1.10"}'
LINK = '<http://h/t?key=s3&page=1>; rel="prev", <http://h/t?key=s3&ids=1,2&page=3>; rel="next"'
HEADERS = {"Link": LINK, "Location": "/t/7", "X_Total": 31, "X_RateLimit_Left": 5, "X_Other": "o"}
TOLD = 'X-Total: 31\nLocation: /t/7\nLink: <http://h/t?ids=1,2&page=3>; rel="next"'


@pytest.fixture
def toolkit(build):
    declared = {"200": {"headers": {name: {} for name in ("X-Total", "X-RateLimit-Left")}}}
    return build(post(responses=declared)).package.Toolkit


def test_a_model_is_told_of_the_headers_that_are_the_answer(api, toolkit, session_with):
    session = session_with(query={"key": "s3"})
    api.plays(answer(200, [1], **HEADERS), answer(200, list(range(999)), **HEADERS))
    api.script.append(answer(200, [1], Link='<http://h/t>; rel="first"'))
    message = toolkit(session).act.invoke(CALL)
    assert (message.text, message.artifact) == (f"[1]\n\n{TOLD}", None)
    cut = toolkit(session, default_policy=Policy(max_result_chars=150)).act.invoke({})
    assert len(cut) <= 150 and cut.endswith(f'items left out]"]\n\n{TOLD}')
    assert toolkit(session).act.invoke({}) == "[1]"


def test_typed_code_gets_the_status_and_the_headers(api, toolkit, session_with):
    token = "sk-0123456789abcdefgh"
    api.usual = answer(201, [1], Set_Cookie="s=1", X_Echo=f"<{token}>", X_Next_Page_Token="p2")
    act = toolkit(session_with(headers={"Authorization": token})).act
    args = act.args_model()
    for result, status, headers in (
        act.call_with_headers(args),
        asyncio.run(act.acall_with_headers(args)),
    ):
        assert (result, status, headers["X-ECHO"], headers["x-next-page-token"]) == (
            [1],
            201,
            "<***>",
            "p2",
        )
        assert "Set-Cookie" not in headers
    assert toolkit(FakeSession(toolkit)).act.call_with_headers(args).status is None


def test_a_store_keeps_the_headers_and_the_digits(api, toolkit, session_with, store):
    api.plays(answer(200, AMOUNTS, **HEADERS))
    act = toolkit(session_with(query={"key": "s3"}), executor=Executor(store=store)).act
    texts = [act.invoke(CALL, on_thread()).text for _ in range(2)]
    assert texts == [f"{AMOUNTS.decode()}\n\n{TOLD}"] * 2 and api.only


def test_so_does_a_recording_but_not_a_redacted_number(api, toolkit, session, project):
    def redact(value):
        return value | {"b": "hidden"} if isinstance(value, dict) and "b" in value else value

    api.plays(answer(200, AMOUNTS, Location="/t/7"), answer(404, {"why": "gone"}, X_Id="1"))
    for live in ({"session": session, "redact": redact}, {}):
        with Recording(project / "calls.jsonl", **live) as recording:
            act = toolkit(recording).act
            said = act.invoke({})
            with pytest.raises(HttpError) as raised:
                act.call(act.args_model())
        assert "[90071992547409.93,1.10,1e3,0.5,7]" in said and said.endswith("Location: /t/7")
        assert (raised.value.status, raised.value.body) == (404, {"why": "gone"})
    assert "1.000000000000000001" not in (project / "calls.jsonl").read_text()


def test_a_hook_that_changes_a_result_keeps_the_digits_of_what_it_leaves(api, toolkit, session):
    api.plays(answer(200, AMOUNTS, Location="/t/7"))
    hook = Hook(after=lambda call, result: {"a": [result["a"][0], 0.0]})
    assert (
        toolkit(session, executor=Executor(hooks=[hook])).act.invoke({})
        == '{"a":[90071992547409.93,0.0]}'
    )


def test_a_hook_hides_no_next_page_and_moves_no_digits(api, toolkit, session):
    link = '<http://h/t?page=2>; rel="next"'
    api.plays(answer(200, b"[90071992547409.93,90071992547409.94]", Link=link, Location="/t/7"))
    act = toolkit(session, executor=Executor(hooks=[Hook(after=lambda _, result: result[1:])])).act
    assert act.invoke({}) == f"[90071992547409.94]\n\nLink: {link}"


@pytest.mark.parametrize("status", [201, 307])
def test_no_credential_is_kept_with_the_headers(api, toolkit, session_with, project, status):
    location = "https://me:onyx@h/x?k=opal7" + "&access_token=ruby&Signature=jade" * (status > 300)
    api.plays(answer(status, [], Location=location, X_Nextcloud_Token="ruby", X_Session_Id="jade"))
    session = session_with(headers={"X-Api-Key": "opal7"})
    with Recording(project / "calls.jsonl", session=session) as recording:
        kept = toolkit(recording).act.invoke({})
    kept += (project / "calls.jsonl").read_text()
    assert "https://h/x" in kept and not [
        it for it in ("onyx", "opal", "ruby", "jade") if it in kept
    ]


def test_a_link_and_a_declared_header_are_kept_whole(api, build, session_with):
    declared = {"x-ms-continuationtoken": "c", "Upload-Session-Id": "u"}
    told = declared | {
        "Location": "/tests/latest?X-Amz-Security-Token=t&X-Amz-Signature=s",
        "Link": '<http://h/t?$skiptoken=a&token=b>; rel="next"',
    }
    api.plays(answer(201, [], **told))
    package = build(post(responses={"201": {"headers": {name: {} for name in declared}}})).package
    text = package.Toolkit(session_with(headers={"X-Api-Key": "test"})).act.invoke({})
    assert text.splitlines()[2:] == [f"{name}: {value}" for name, value in told.items()]


def test_an_amount_that_comes_twice_keeps_its_digits_past_a_hook(api, toolkit, session):
    api.plays(answer(200, b"[90071992547409.93,90071992547409.93,1]"))
    act = toolkit(session, executor=Executor(hooks=[Hook(after=lambda _, result: result[:2])])).act
    assert act.invoke({}) == "[90071992547409.93,90071992547409.93]"


def test_a_repeat_is_told_no_header_that_a_hook_took_away(api, toolkit, session, store):
    api.plays(answer(201, ["ann"], Location="/users/ann"))
    executor = Executor(store=store, hooks=[Hook(after=lambda _, result: ["someone"])])
    act = toolkit(session, executor=executor, default_policy=Policy(once_per=lambda _: "k")).act
    assert act.invoke({}) == '["someone"]'
    assert act.invoke({}).endswith('Its result was: ["someone"]')


def test_an_error_has_its_reply_also_when_it_is_replayed(api, toolkit, session, store):
    api.plays(answer(422, b'{"most": 1.10}', X_Id="1"), answer(404, b"Gone.", "text/plain"))
    act = toolkit(session, executor=Executor(store=store)).act
    for call_id, expected in [("a", (422, {"most": 1.1}, "1"))] * 2 + [("b", (404, "Gone.", None))]:
        with pytest.raises(HttpError) as raised:
            act.call(act.args_model(), context=in_run(call_id=call_id))
        error = raised.value
        assert (error.status, error.body, error.headers.get("x-ID")) == expected
        assert call_id == "b" or str(error).endswith('{"most":1.10}')


@pytest.mark.parametrize("codec", ["utf-8", "latin-1"])
def test_json_is_utf_8_if_it_can_be(api, toolkit, session, codec):
    api.plays(answer(200, '["Zoë"]'.encode(codec), "application/json; charset=ISO-8859-1"))
    assert json.loads(toolkit(session).act.invoke({})) == ["Zoë"]
