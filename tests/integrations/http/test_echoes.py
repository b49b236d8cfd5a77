"""A successful reply loses the session's credentials, and nothing else."""

import base64
import html
import json
from urllib.parse import quote, quote_plus

import httpx2
import pytest
from toolmint.runtime import CallContext

from scripted_api import alone, answer, operation

KEY, ODD = "k7Qw2Zr9Lm4Xv8Tn3Bs6Hd1F", 'Zq/8+x "é&k='


def result_of(api, session, *reply, **options):
    api.plays(answer(200, *reply))
    return alone(operation(session, **options)).run_sync("act", {})


def login(request):
    request.headers.update({"X-Foo": KEY, "X-Tenant": "acme-corp"})
    return request


@pytest.mark.parametrize(
    "options",
    [
        {"headers": {"Authorization": f"Bearer {KEY}"}},
        {"headers": {"X-Foo": KEY}},
        {"headers": lambda _: {"Cookie": f"tenant=acme-corp; id={KEY}"}},
        {"query": {"appid": KEY}},
        {"query": lambda _: {"api_key": KEY}},
        {"auth": httpx2.FunctionAuth(login)},
        {"auth": httpx2.BasicAuth("acme-corp", KEY)},
        {"auth": httpx2.BasicAuth(KEY, "")},
        {"base": f"/hooks/{KEY}"},
    ],
)
def test_wherever_a_credential_is_given(api, session_with, options):
    def page(key):
        return {"next": f"/t?k={key}&page=2", key: [key, 1.5, None], "tenant": "acme-corp"}

    assert result_of(api, session_with(**options), page(KEY)) == page("***")


@pytest.mark.parametrize(
    "spelling",
    [
        ODD,
        quote(ODD),
        quote_plus(ODD),
        quote(ODD, safe="").replace("%2F", "%2f"),
        quote(quote(ODD, safe="")),
        json.dumps(ODD)[1:-1].replace("/", r"\/").replace("=", r"\u003d"),
        html.escape(ODD),
    ],
)
def test_however_it_is_spelt(api, session_with, spelling):
    session = session_with(query={"token": ODD})
    assert result_of(api, session, [f"<{spelling}>"]) == ["<***>"]
    assert result_of(api, session, f"<{spelling}>".encode(), "text/plain") == "<***>"


def test_json_that_escapes_its_letters(api, session_with):
    data = '["' + "".join(rf"\u{ord(each):04x}" for each in KEY) + '"]'
    assert result_of(api, session_with(query={"k": KEY}), data.encode()) == ["***"]


def test_a_credential_that_is_a_number(api, session_with):
    session = session_with(query={"api_key": "73910482"})
    sent = [73910482, "k=73910482", 1739104820, "A-739104820"]
    assert result_of(api, session, sent) == ["***", "k=***", *sent[2:]]


def test_each_call_has_its_own_credentials(api, session_with):
    session = session_with(headers=lambda context: {"X-Token": f"{context.principal}-{KEY[:9]}"})
    api.usual = lambda handler: answer(200, handler.headers["X-Token"])(handler)
    executor = alone(operation(session))
    for user in ("first", "second"):
        assert executor.run_sync("act", {}, context=CallContext(principal=user)) == "***"


def test_what_is_no_credential_stays(api, session_with, monkeypatch):
    monkeypatch.setenv("OTHER_KEY", KEY)
    headers = {
        "Accept": "application/vnd.shop.v3+json",
        "X-Tenant": "acme-corp",
        "X-Request-Id": "4bf92f3577b34da6a3ce929d0e0e4736",
        "Stripe-Account": "acct_1Nv0FGQ9RKHgCVdK",
        "X-Password": "postgres",
        "Cookie": "theme=solarized-dark",
    }
    query = {"api-version": "2024-01-01", "sort_key": "created_at"}
    base = "/2010-04-01/accounts/023e105f4ecef8ad9ca31a8372d0c353"
    session = session_with(base, headers=headers, query=query, idempotency_header="X-Once")

    def mirror(handler):
        sent.extend([handler.path, dict(handler.headers), KEY])
        answer(200, sent)(handler)

    sent = []
    api.plays(mirror)
    spec = operation(session, parameters={"shop": {"in": "query"}}, bound={"shop": KEY[::-1]})
    assert alone(spec).run_sync("act", {}) == sent


def test_bytes_stay_unless_they_are_text(api, session_with):
    session, data = session_with(query={"k": KEY}), b"\xff" + KEY.encode()
    (image,) = result_of(api, session, data, "image/png").content
    assert base64.b64decode(image["data"]) == data
    text, file = result_of(api, session, data, "text/csv").content
    assert (text["text"], base64.b64decode(file["resource"]["blob"])) == ("\ufffd***", b"\xff***")
