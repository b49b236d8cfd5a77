"""Where a session's headers, query and login go, and where they do not."""

import logging
import traceback
from contextlib import suppress

import httpx2
import pytest
from toolmint.integrations.http import HttpSession
from toolmint.runtime import (
    CallContext,
    CallError,
    NotDelivered,
    OutcomeUnknown,
    ToolError,
    ToolFailed,
)

from scripted_api import alone, answer, deaf_socket, hang_up, message_of, operation

# Letters past "f", since a run of digits turns up by chance in a call id or a port.
TOKEN, KEY, LOGIN = "tok/en-onyx", "key ruby", "login-opal"


class Login(httpx2.Auth):
    def __init__(self, flow):
        self.auth_flow = flow


def bearer(request):
    request.headers["Authorization"] = f"Bearer {LOGIN}"
    yield request


def in_query(request):
    request.url = request.url.copy_add_param("sig", LOGIN)
    yield request


def in_cookie(request):
    request.headers["Cookie"] = f"sid={LOGIN}"
    yield request


@pytest.fixture
def secretive(session_with):
    headers = {"X-Token": TOKEN, "Cookie": "sid=1", "Accept": "text/mine"}
    return session_with(headers=headers, query={"k": KEY}, auth=Login(bearer))


def everything_in(error):
    chain = []
    while error is not None:
        chain += [*traceback.format_exception_only(error), repr(error), repr(vars(error))]
        assert not isinstance(error, httpx2.HTTPError)
        error = error.__cause__ or error.__context__
    return "".join(chain)


def test_functions_are_asked_for_each_call(api, session_with, run):
    async def query(context):
        return {"key": context.principal}

    session = session_with(headers=lambda context: {"X-User": context.principal}, query=query)
    api.usual = answer(200, "ok", Set_Cookie="sid=first")
    for name in ("a", "b"):
        run(alone(operation(session)), context=CallContext(principal=name))
    seen = [(each.headers["X-User"], each.target, each.headers["Cookie"]) for each in api.arrivals]
    assert seen == [("a", "/t?key=a", None), ("b", "/t?key=b", None)]


def failing(_):
    raise KeyError(TOKEN)


def failing_flow(request):
    yield failing(request)


def illegal_header(request):
    request.headers["Authorization"] = f"{TOKEN}\n"
    yield request


@pytest.mark.parametrize(
    "options",
    [
        {"headers": failing},
        {"query": failing},
        {"headers": lambda _: {"X-Token": f"{TOKEN}\nX: y"}},
        {"headers": lambda _: {"Content-Length": "1"}},
        {"headers": lambda _: None},
        {"query": lambda _: {"key": None}},
        {"auth": Login(failing_flow)},
        {"auth": Login(illegal_header)},
    ],
)
def test_without_credentials_nothing_is_sent(api, session_with, options):
    with pytest.raises(NotDelivered) as caught:
        alone(operation(session_with(**options), "POST")).run_sync("act", {})
    assert not api.arrivals and TOKEN not in everything_in(caught.value)


ECHO = rb'{"m": "tok\/en-onyx key%20ruby key ruby login-opal acme"}'


@pytest.mark.parametrize(
    "reply",
    [
        answer(403, ECHO),
        answer(502, ECHO),
        answer(307, Location=f"/{LOGIN}?k=key+ruby"),
        answer(400, b"x" * 1990 + TOKEN.encode()),
        lambda handler: (handler.wfile.write(ECHO + b"\r\n\r\n"), hang_up(handler)),
    ],
)
def test_secrets_stay_out_of_errors_and_logs(api, secretive, caplog, reply):
    api.plays(reply)
    parameters = {"tenant": {"in": "query"}}
    spec = operation(secretive, "POST", parameters=parameters, bound={"tenant": "acme"})
    with caplog.at_level(logging.INFO), pytest.raises(CallError) as caught:
        alone(spec).run_sync("act", {})
    shown = everything_in(caught.value) + caplog.text + repr(secretive)
    assert not [each for each in ("tok/", "onyx", "ruby", "opal", "acme") if each in shown]


def test_a_tools_credentials_stay_out_too(api, session, caplog):
    api.plays(answer(403, "No such heron"))
    spec = operation(
        session, path="/{pin}", parameters={"pin": {"in": "path"}}, credentials={"pin": "heron"}
    )
    with caplog.at_level(logging.INFO):
        text = message_of(spec).text
    assert "No such ***" in text and api.url in caplog.text and "heron" not in caplog.text


def test_a_model_is_not_blamed_for_a_credential_that_cannot_be_sent(api, session):
    spec = operation(session, parameters={"pin": {"in": "header"}}, credentials={"pin": "a\nb"})
    assert "no fault of yours" in (text := message_of(spec).text) and "pin" not in text
    assert not api.arrivals


def test_only_our_own_lines_of_the_clients_log_are_changed(api, secretive, caplog):
    with caplog.at_level(logging.INFO, "httpx2"):
        message_of(operation(secretive))
        httpx2.get(f"{api.url}/other?a=1")
    assert f'{api.url}/t "' in caplog.text and "/other?a=1" in caplog.text


def stubborn(request):
    for _ in range(3):
        yield httpx2.Request(request.method, request.url, content=request.content)


@pytest.mark.parametrize(
    ("status", "requests"), [(401, 3), (403, 3), (407, 3), (200, 1), (400, 1), (500, 1)]
)
def test_a_login_sends_a_write_again_only_if_it_was_turned_away(
    api, session_with, status, requests
):
    api.usual = answer(status)
    with suppress(OutcomeUnknown):
        message_of(operation(session_with(auth=Login(stubborn)), "POST"))
    assert len(api.arrivals) == requests


def test_a_login_may_make_requests_of_its_own(api, other_api, session_with):
    def renewing(request):
        if (yield request).status_code == 401:
            token = (yield httpx2.Request("POST", f"{other_api.url}/token")).json()
            request.headers["Authorization"] = token
            yield request

    executor = alone(operation(session_with(auth=Login(renewing)), "POST"))
    api.plays(answer(401), answer(200, "done"), answer(401), answer(401), hang_up)
    other_api.plays(answer(200, LOGIN), hang_up)
    assert executor.run_sync("act", {}) == "done"
    assert api.arrivals[1].headers["Authorization"] == LOGIN
    for kind in (NotDelivered, OutcomeUnknown):
        with pytest.raises(kind):
            executor.run_sync("act", {})


def test_a_login_that_fails_afterwards_does_not_undo_a_write(session_with):
    def flow(request):
        failing((yield request))

    assert message_of(operation(session_with(auth=Login(flow)), "POST")).text == "ok"


@pytest.mark.parametrize(("status", "kind"), [(408, OutcomeUnknown), (404, NotDelivered)])
def test_a_login_may_have_sent_the_call_in_another_form(api, session_with, status, kind):
    def flow(request):
        yield httpx2.Request("POST", f"{api.url}/signed")

    api.plays(answer(status))
    with pytest.raises(kind):
        alone(operation(session_with(auth=Login(flow)), "POST")).run_sync("act", {})


def test_digest_auth(api, session_with):
    api.plays(answer(401, WWW_Authenticate='Digest realm="r", nonce="n", qop="auth"'))
    session = session_with(auth=httpx2.DigestAuth("user", "password"))
    assert message_of(operation(session, "POST")).text == "ok"
    assert api.arrivals[1].headers["Authorization"].startswith("Digest ")


@pytest.mark.parametrize(
    ("flow", "place", "name"),
    [(bearer, "header", "Authorization"), (in_query, "query", "sig"), (in_cookie, "cookie", "sid")],
)
def test_an_argument_cannot_set_what_a_login_sets(api, session_with, flow, place, name):
    spec = operation(session_with(auth=Login(flow)), parameters={name: {"in": place}})
    assert f"{name}: the application sets this" in message_of(spec, {name: "mine"}).text
    assert not api.arrivals


def test_a_read_follows_redirects_and_leaves_everything_at_home(api, other_api, secretive):
    away = other_api.url.replace("//", "//user:password@") + "/file?k=key+ruby&signed=a%2Cb"
    api.plays(answer(301, Location="moved?a=1,2"), answer(302, Location=away))
    other_api.plays(answer(307, Location=f"{api.url}/back"))
    parameters = {"X-Note": {"in": "header"}, "theme": {"in": "cookie"}}
    spec = operation(secretive, parameters=parameters)
    assert message_of(spec, {"X-Note": "n", "theme": "dark"}).text == "ok"
    first, moved, back = api.arrivals
    assert (moved.target, dict(moved.headers)) == ("/moved?a=1,2&k=key%20ruby", dict(first.headers))
    assert (other_api.only.target, back.target) == ("/file?signed=a%2Cb", "/back")
    for arrival in (other_api.only, back):
        assert set(arrival.headers) == {"Host", "Accept", "Accept-Encoding", "User-Agent"}
        assert arrival.headers["Accept"] == "*/*"


def test_a_key_that_a_login_puts_in_the_query_stays_at_home(api, other_api, session_with):
    targets = (f"/moved?sig={LOGIN}", f"{other_api.url}/file?sig={LOGIN}")
    api.plays(*(answer(302, Location=each) for each in targets))
    message_of(operation(session_with(auth=Login(in_query))))
    assert (api.arrivals[1].target, other_api.only.target) == (targets[0], "/file")


@pytest.mark.parametrize(
    ("location", "requests"),
    [("/t", 6), ("ftp://127.0.0.1/", 1), (None, 1)],
)
def test_redirects_that_lead_nowhere(api, session, location, requests):
    api.usual = answer(302, Location=location)
    assert "HTTP 302" in message_of(operation(session)).text
    assert len(api.arrivals) == requests


def test_a_redirect_that_cannot_be_read_is_not_followed(api, session):
    api.usual = answer(302, Location="http://127.0.0.1:x")
    with pytest.raises((ToolError, ToolFailed)):  # Before 2.17, httpx2 drops such a reply.
        alone(operation(session)).run_sync("act", {})
    assert len(api.arrivals) == 1


def test_an_error_names_the_server_that_a_redirect_led_to(api, session):
    with deaf_socket() as held:
        url = f"http://127.0.0.1:{held.getsockname()[1]}"
        api.plays(answer(302, Location=url))
        with pytest.raises(NotDelivered, match=f"{url} cannot be reached"):
            alone(operation(session)).run_sync("act", {})


def test_no_redirect_leads_from_https_to_http(monkeypatch):
    urls = []

    async def redirect(transport, request):
        urls.append(str(request.url))
        return httpx2.Response(302, headers={"Location": "http://127.0.0.1/t"})

    monkeypatch.setattr(httpx2.AsyncHTTPTransport, "handle_async_request", redirect)
    with HttpSession("https://127.0.0.1") as session:
        assert "not followed" in message_of(operation(session)).text
    assert urls == ["https://127.0.0.1/t"]


@pytest.mark.parametrize("status", [301, 302, 303, 307, 308])
def test_a_write_follows_no_redirect(api, session, status):
    api.plays(answer(status, Location="/new"))
    kind = OutcomeUnknown if status in (302, 303) else ToolError
    with pytest.raises(kind, match="/new was not followed"):
        alone(operation(session, "PUT")).run_sync("act", {})
    assert len(api.arrivals) == 1
