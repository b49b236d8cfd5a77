"""What comes of each kind of reply, and of none."""

import base64
import gc
import gzip
import socket

import pytest
from toolmint.integrations.http import HttpError, HttpSession
from toolmint.runtime import (
    NotDelivered,
    OutcomeUnknown,
    Policy,
    RunLimitExceeded,
    ToolError,
    ToolFailed,
    ToolTimeout,
)

from scripted_api import alone, answer, both, deaf_socket, hang, hang_up, message_of, operation
from support import in_run

CALL = in_run(call_id="c1")
RETRIES = Policy(retries=2, backoff=0)
IDEMPOTENT = Policy(idempotent=True, retries=2, backoff=0)
ONCE = Policy(once_per=["id"], retries=1, backoff=0)
CUT_SHORT = both(answer(200, b"{", Content_Length=9), hang_up)


@pytest.mark.parametrize(
    ("kind", "data", "result"),
    [
        ("application/json", b'\xef\xbb\xbf{"n": 9007199254740993}', {"n": 9007199254740993}),
        ("Application/Problem+JSON; charset=utf-16", '["é"]'.encode("utf-16"), ["é"]),
        ("application/json", b"{broken", "{broken"),
        pytest.param("application/json", b"[" * 100_000, "[" * 100_000, id="deep"),
        ("application/json", b"\n", None),
        ("image/png", b"", None),
        ("text/plain", b"12", "12"),
        ('text/csv; charset="latin-1"', b"\xe9", "é"),
        ("text/plain; charset=unheard-of", "é".encode(), "é"),
        ("application/atom+xml", b"<a/>", "<a/>"),
        ("application/vnd.shop.diff; charset=utf-8", b"+a", "+a"),
        (None, b"plain", "plain"),
    ],
)
def test_results(api, session, run, kind, data, result):
    api.plays(answer(200, data, kind))
    assert run(alone(operation(session, "POST"))) == result


@pytest.mark.parametrize(("method", "reply"), [("DELETE", answer(204)), ("HEAD", answer(200, 1))])
def test_a_model_reads_that_an_empty_reply_is_a_success(api, session, method, reply):
    api.plays(reply)
    message = message_of(operation(session, method))
    assert (message.status, "succeeded" in message.text) == ("success", True)


@pytest.mark.parametrize(
    "kind", ["image/png; charset=latin-1", "application/zip", "text/csv", None]
)
def test_bytes_go_in_the_artifact(api, session, kind):
    api.plays(answer(200, data := b"\x89PNG\xff", kind))
    message = message_of(operation(session))
    block = message.artifact["content"][-1]
    text = block.get("data") or block["resource"]["blob"]
    assert base64.b64decode(text) == data and text not in message.text


UNREADABLE = [
    answer(201, b"x" * 1001),
    answer(201, gzip.compress(b"x" * 500_000), Content_Encoding="gzip"),
    answer(201, b"not gzip", Content_Encoding="gzip"),
]


@pytest.mark.parametrize("reply", UNREADABLE)
def test_a_write_whose_reply_is_unreadable_has_still_succeeded(api, session_with, reply):
    api.plays(reply, reply, reply)
    session = session_with(max_reply_bytes=1000)
    executor = alone(operation(session, "POST", policy=ONCE))
    for _ in range(2):
        assert "succeeded with HTTP 201" in executor.run_sync("act", {}, context=CALL).text
    with pytest.raises(RunLimitExceeded):
        executor.run_sync("act", {})
    assert len(api.arrivals) == 1
    assert message_of(operation(session, "POST")).status == "success"
    assert message_of(operation(session, "GET")).status == "error"


def test_a_reply_may_be_as_large_as_the_limit(api, session_with):
    api.plays(answer(200, gzip.compress(b"x" * 1000), "text/plain", Content_Encoding="gzip"))
    assert message_of(operation(session_with(max_reply_bytes=1000))).text == "x" * 1000


@pytest.mark.parametrize("status", [304, 400, 401, 404, 501])
def test_other_statuses_are_told_to_the_model(api, session, status):
    api.plays(answer(status, {"message": "größe"} if status != 304 else b""))
    message = message_of(operation(session, "POST", policy=RETRIES))
    assert (message.status, len(api.arrivals)) == ("error", 1)
    assert f"HTTP {status}" in message.text and ("größe" in message.text or status == 304)


@pytest.mark.parametrize(
    "reply", [answer(400, b"x" * 1_000_000), both(answer(400, b"x", Content_Length=9), hang_up)]
)
def test_the_status_of_an_error_stands_whatever_its_body(api, session, reply):
    api.plays(reply)
    text = message_of(operation(session, "POST")).text
    assert "HTTP 400" in text and len(text) < 2100


@pytest.mark.parametrize("reply", [hang_up, CUT_SHORT, answer(500), answer(502, Retry_After=1)])
def test_a_write_is_in_doubt(api, session, run, executor_of, reply):
    api.plays(reply)
    executor = executor_of(operation(session, "POST", policy=RETRIES))
    for _ in range(2):
        with pytest.raises(OutcomeUnknown):
            run(executor, context=CALL)
    assert (len(api.arrivals), len(executor.unsettled())) == (1, 1)


@pytest.mark.parametrize("status", [302, 303, 408, 499, 500, 502, 503, 504, 507, 524, 599])
def test_a_write_that_may_have_run_keeps_its_key(api, session, run, executor_of, status):
    api.plays(answer(status, "No receipt", Location="/refunds/1"), answer(201, "again"))
    executor = executor_of(operation(session, "POST", policy=ONCE))
    with pytest.raises(OutcomeUnknown, match=f"HTTP {status}.*\n.*No receipt"):
        run(executor, context=CALL)
    with pytest.raises(OutcomeUnknown):
        run(executor, context=CALL)
    with pytest.raises(RunLimitExceeded, match="already started"):
        run(executor, context=in_run(call_id="c2"))
    assert len(api.arrivals) == 1
    (claim,) = executor.unsettled()
    executor.release(claim.id)
    assert run(executor, context=CALL) == "again"


@pytest.mark.parametrize("status", [408, 499, 500, 503, 524])
@pytest.mark.parametrize(("method", "policy"), [("GET", RETRIES), ("PUT", IDEMPOTENT)])
def test_such_a_status_is_retried_where_a_repeat_is_harmless(api, session, method, policy, status):
    api.plays(answer(status), answer(200, "again"))
    assert alone(operation(session, method, policy=policy)).run_sync("act", {}) == "again"


def test_a_write_in_doubt_is_not_retried_sooner_than_the_server_asks(api, session):
    api.plays(answer(502, Retry_After=90))
    with pytest.raises(OutcomeUnknown, match="a wait of 90 s"):
        alone(operation(session, "PUT", policy=IDEMPOTENT)).run_sync("act", {})
    assert len(api.arrivals) == 1


@pytest.mark.parametrize("status", [301, 307, 308, 400, 429, 501, 503])
def test_a_write_that_is_turned_down_frees_its_key(api, session, executor_of, status):
    api.plays(answer(status, Location="/new", Retry_After=90), answer(201, "again"))
    executor = executor_of(operation(session, "POST", policy=ONCE))
    with pytest.raises(ToolError):
        executor.run_sync("act", {}, context=CALL)
    assert not executor.unsettled()
    assert executor.run_sync("act", {}, context=in_run(call_id="c2")) == "again"


@pytest.mark.parametrize(
    ("reply", "kind"), [(hang_up, ToolFailed), (CUT_SHORT, ToolFailed), (answer(502), HttpError)]
)
def test_a_read_is_never_in_doubt(api, session, reply, kind):
    api.plays(reply)
    with pytest.raises(kind) as caught:
        alone(operation(session)).run_sync("act", {})
    assert type(caught.value) is kind


def drip(handler):
    answer(200, Content_Length=10**9)(handler)
    while not handler.server.released.wait(0.01):
        handler.wfile.write(b" ")


@pytest.mark.parametrize("reply", [hang, drip])
def test_the_timeout_covers_the_whole_exchange(api, session_with, run, reply):
    api.plays(reply)
    executor = alone(operation(session_with(timeout=0.5), "POST"))
    with pytest.raises(ToolTimeout):
        run(executor, context=CALL)
    assert executor.unsettled()


def test_a_failure_to_connect_leaves_the_call_free(run):
    with deaf_socket() as held, HttpSession(f"http://127.0.0.1:{held.getsockname()[1]}") as session:
        executor = alone(operation(session, "POST"))
        with pytest.raises(NotDelivered, match="cannot be reached"):
            run(executor, context=CALL)
        assert not executor.unsettled()


@pytest.mark.filterwarnings("ignore::ResourceWarning")
def test_so_does_a_timeout_while_connecting():
    with socket.create_server(("127.0.0.1", 0)) as silent:
        url = f"https://127.0.0.1:{silent.getsockname()[1]}"
        with HttpSession(url, timeout=1) as session, pytest.raises(NotDelivered, match="connect"):
            alone(operation(session, "POST")).run_sync("act", {})
    gc.collect()  # Older releases of httpx2 leave the socket of a cancelled handshake open.


@pytest.mark.parametrize(
    ("method", "reply", "requests"),
    [
        *((method, answer(429), 3) for method in ("GET", "PUT", "POST")),
        ("POST", answer(503, Retry_After=0), 3),
        ("GET", answer(500), 3),
        ("GET", answer(501), 1),
        ("GET", answer(303), 1),
        ("POST", answer(429, Retry_After="soon"), 3),
        ("POST", answer(429, Retry_After="Sun, 06 Nov 1994 08:49:37 GMT"), 3),
    ],
)
def test_which_statuses_are_retried(api, session, run, method, reply, requests):
    api.usual = reply
    with pytest.raises(ToolError):
        run(alone(operation(session, method, policy=RETRIES)))
    assert len(api.arrivals) == requests


@pytest.mark.parametrize(
    "headers",
    [
        {"Retry_After": 90},
        {"Retry_After": "Sun, 06 Nov 1994 08:01:30 GMT", "Date": "Sun Nov  6 08:00:00 1994"},
    ],
)
def test_a_long_wait_is_left_to_the_model(api, session, headers):
    api.plays(answer(429, **headers))
    assert "a wait of 90 s" in message_of(operation(session, policy=RETRIES)).text
    assert len(api.arrivals) == 1


def test_every_attempt_has_the_same_idempotency_key(api, session_with):
    api.plays(answer(429))
    session = session_with(idempotency_header="Idempotency-Key")
    executor = alone(operation(session, "POST", policy=RETRIES))
    assert [executor.run_sync("act", {}) for _ in range(2)] == ["ok", "ok"]
    first, second, third = (each.headers["Idempotency-Key"] for each in api.arrivals)
    assert first == second != third
