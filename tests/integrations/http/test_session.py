"""A session's options and life, and how it learns what to send."""

import asyncio
import gc
import multiprocessing
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import httpx2
import pytest
from toolmint.integrations.http import HttpSession
from toolmint.runtime import CallContext, EnvelopeSession, NotDelivered, OutcomeUnknown
from toolmint.runtime._internal import signature_of

from scripted_api import alone, answer, both, hang, operation
from support import eventually, in_parallel

URL = "http://127.0.0.1"


@pytest.mark.parametrize(
    ("url", "options", "words"),
    [
        ("127.0.0.1/api", {}, "must look like"),
        (f"{URL}?key=s3cret", {}, "query="),
        ("http://user:s3cret@127.0.0.1", {}, "BasicAuth"),
        (f"{URL}/s3cret\0", {}, "not a valid URL"),
        (URL, {"headers": {"X-Key": "s3cret\nx"}}, "line break"),
        (URL, {"headers": {"X-Key": 1}}, "header names to text"),
        (URL, {"query": "key=s3cret"}, "names to text"),
        (URL, {"auth": ("user", "s3cret")}, "httpx2.Auth"),
        (URL, {"headers": {"authorization": "s3cret"}, "auth": httpx2.Auth()}, "cannot go with"),
        (URL, {"headers": {"key": "s3cret"}, "idempotency_header": "Key"}, "for each request"),
        (URL, {"idempotency_header": "a b"}, "name of a header"),
        (URL, {"timeout": 0}, "above zero"),
        (URL, {"max_reply_bytes": 0}, "above zero"),
    ],
)
def test_bad_options(url, options, words):
    with pytest.raises((TypeError, ValueError), match=words) as caught:
        HttpSession(url, **options)
    assert "s3cret" not in str(caught.value)


def test_it_needs_no_mcp_sdk():
    code = "import sys; sys.modules['mcp'] = None; import toolmint.integrations.http"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_a_session_may_be_wrapped(api, session, run):
    api.plays(answer(200, {"success": True, "data": 7}))
    wrapped = EnvelopeSession(session)
    spec = replace(operation(session), handler=lambda *given: wrapped.execute("things/act", *given))
    assert run(alone(spec)) == 7


def test_it_sends_nothing_unless_the_call_says_what(api, session):
    with pytest.raises(NotDelivered, match="through its toolkit"):
        asyncio.run(session.execute("things/act", {}, CallContext()))
    spec = operation(session)
    for change, words in [({"source_name": "other"}, "call its tool"), ({"http": None}, "OpenAPI")]:
        with pytest.raises(NotDelivered, match=words):
            alone(replace(spec, definition=replace(spec.definition, **change))).run_sync("act", {})
    assert not api.arrivals


def test_the_cache_tells_operations_apart(session):
    definitions = [operation(session, path=path).definition for path in ("/a", "/b")]
    assert signature_of(definitions[0]).fingerprint != signature_of(definitions[1]).fingerprint


def test_threads_and_loops_share_a_connection(api, session):
    executor = alone(operation(session))
    executor.run_sync("act", {})
    for _ in range(2):
        asyncio.run(executor.run("act", {}))
    assert len({each.port for each in api.arrivals}) == 1


def echo(handler):
    answer(200, handler.path)(handler)


def test_calls_at_once_get_their_own_replies(api, session):
    api.usual = echo
    executor = alone(operation(session, parameters={"n": {"in": "query"}}))
    results = in_parallel(executor, [("act", {"n": n}, None) for n in range(40)])
    assert sorted(results) == sorted(f"/t?n={n}" for n in range(40))


def test_thousands_of_calls_wait_their_turn(api, session):
    executor = alone(operation(session, "POST"))

    async def all_of_them():
        return await asyncio.gather(*(executor.run("act", {}) for _ in range(2000)))

    assert asyncio.run(all_of_them()) == ["ok"] * 2000
    assert len(api.arrivals) == 2000


def test_cancelled_calls_give_their_turn_back(api, session):
    api.usual, executor = hang, alone(operation(session))

    async def cancelled():
        tasks = [asyncio.create_task(executor.run("act", {})) for _ in range(100)]
        await asyncio.to_thread(eventually, lambda: len(api.arrivals) == 100)
        for task in tasks:
            task.cancel()

    asyncio.run(cancelled())
    api.plays(answer(200, "ok"))
    assert executor.run_sync("act", {}) == "ok"


def test_only_with_opens_a_closed_session(session):
    executor = alone(operation(session))

    async def nested():
        async with session:
            with session:
                pass
            return await executor.run("act", {})

    asyncio.run(session.aclose())
    for _ in range(2):
        with pytest.raises(NotDelivered, match="closed"):
            executor.run_sync("act", {})
        assert asyncio.run(nested()) == "ok"


def test_closing_lets_a_call_finish(api, session):
    api.plays(both(lambda _: api.released.wait(), answer(200, "late")))
    with ThreadPoolExecutor() as pool:
        call = pool.submit(alone(operation(session, "POST")).run_sync, "act", {})
        eventually(lambda: api.arrivals)
        pool.submit(session.close)
        eventually(lambda: session._lifecycle._is_closed)
        api.released.set()
        assert call.result() == "late"


def test_closing_does_not_wait_for_ever(api, monkeypatch):
    monkeypatch.setattr("toolmint.integrations.http._session._SECONDS_TO_CLOSE", 0)
    session = HttpSession(api.url)
    api.plays(hang)
    with ThreadPoolExecutor() as pool:
        call = pool.submit(alone(operation(session, "POST")).run_sync, "act", {})
        eventually(lambda: api.arrivals)
        session.close()
        assert isinstance(call.exception(), OutcomeUnknown)


def test_a_forgotten_session_hangs_up(api):
    ended = threading.Event()
    api.plays(both(answer(200), lambda handler: (handler.rfile.read(), ended.set())))
    alone(operation(HttpSession(api.url))).run_sync("act", {})
    eventually(lambda: (gc.collect(), ended.is_set())[1])


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.skipif(sys.platform == "win32", reason="It has no fork.")
def test_a_forked_process_has_its_own_connections(api, session):
    executor = alone(operation(session))

    def in_child():
        executor.run_sync("act", {})
        session.close()

    executor.run_sync("act", {})
    child = multiprocessing.get_context("fork").Process(target=in_child)
    child.start()
    child.join()
    assert (child.exitcode, executor.run_sync("act", {})) == (0, "ok")
    assert api.arrivals[0].port != api.arrivals[1].port != api.arrivals[2].port
