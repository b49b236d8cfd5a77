"""`Recording`: what is written, and what comes back."""

import asyncio
import inspect
import json
import threading

import pytest
from toolmint.integrations.http import HttpSession
from toolmint.runtime import (
    CallError,
    Executor,
    MemoryStore,
    NotDelivered,
    OutcomeUnknown,
    Policy,
    RichResult,
    ToolError,
    ToolFailed,
    ToolTimeout,
)
from toolmint.testing import FakeSession, NotRecorded, Recording

import library_tools
from scripted_api import Api, answer
from support import INTEGER, ROOT, STRING, obj, request, tool

IMAGE = {"type": "image", "mimeType": "image/png", "data": "AAAA"}


class Strange(Exception):
    pass


class Special(ToolError):
    pass


@pytest.fixture
def kit(build):
    return build([[tool("act", obj(n=INTEGER, text=STRING)), tool("other")]]).package.Toolkit


def record(kit, result, *calls, **options):
    with Recording("r.jsonl", FakeSession(kit, {"act": result}), **options) as session:
        return [outcome(kit(session).act.invoke, request("act", each)) for each in calls]


def outcome(function, *arguments):
    try:
        message = function(*arguments)
    except CallError as error:
        return type(error), str(error), type(error.__cause__).__name__
    return message.status, message.content, message.artifact


def lines(project):
    return [json.loads(line) for line in (project / "r.jsonl").read_text().split("\n")[1:-1]]


@pytest.mark.parametrize(
    "result",
    [
        "text \u2028 é",
        None,
        {"z": 1.0, "a": [True]},
        RichResult(content=[IMAGE], data={"n": 1}, show_images=True),
        ToolError("No."),
        Special("No."),
        NotDelivered("Down."),
        OutcomeUnknown("Lost."),
        ToolTimeout("Slow."),
        ConnectionResetError("Reset."),
        Strange("Odd."),
    ],
    ids=repr,
)
def test_every_outcome_comes_back_as_it_was(kit, invoke, result):
    (live,) = record(kit, result, {"n": 1})
    with Recording("r.jsonl") as session:
        assert outcome(invoke, kit(session).act, request("act", {"n": 1})) == live


def test_calls_replay_in_any_order_and_repeats_in_theirs(kit):
    numbers = iter(range(9))
    record(kit, lambda _: next(numbers), {"n": 2}, {"n": 1, "text": ""}, {"n": 2})
    with pytest.raises(NotRecorded, match="recorded 2 times"), Recording("r.jsonl") as session:
        act = kit(session).act
        assert [act.invoke(each) for each in ({"text": "", "n": 1}, {"n": 2}, {"n": 2})] == [*"102"]
        act.invoke({"n": 2})


def test_the_file_does_not_depend_on_the_order_of_calls(kit, project):
    calls, texts = [{"n": 2}, {"text": "a", "n": 1}], []
    for each in (calls, [{"n": 1, "text": "a"}, {"n": 2}]):
        record(kit, "ok", *each)
        texts.append((project / "r.jsonl").read_text())
    assert texts == [(ROOT / "tests/stored/recording_format_1.jsonl").read_text()] * 2


def test_format_1_still_replays(kit):
    with Recording(ROOT / "tests/stored/recording_format_1.jsonl") as session:
        assert kit(session).act.invoke({"n": 2}) == "ok"


@pytest.fixture
def tenant_kit(build):
    source = tool("act", obj(tenant=STRING, text=STRING))
    return build(source, values={"tenant": "unused"}, bound=["tenant"]).package.Toolkit


@pytest.mark.parametrize(
    "text",
    [
        "Hi {{bound:tenant}}",
        "{{bound:tenant|url}} {{bound:|text}} {{bound: {{{bound:tenant}}}",
        '{"{{bound:tenant}}": ["{{bound:tenant|json}}"]}',
    ],
)
def test_text_that_looks_like_a_placeholder_comes_back_as_it_was(tenant_kit, text):
    def replies(session, tenant):
        act = tenant_kit(session, bound={"tenant": tenant}).act
        return [act.invoke({"text": each}) for each in (text, tenant, "{{bound:tenant}}")]

    echo = FakeSession(tenant_kit, {"act": lambda args: args["text"]})
    with Recording("r.jsonl", echo) as session:
        assert replies(session, "north-wind") == [text, "north-wind", "{{bound:tenant}}"]
    with Recording("r.jsonl") as session:
        assert replies(session, "south-sea") == [text, "south-sea", "{{bound:tenant}}"]


def test_format_1_has_no_escapes(tenant_kit, write):
    line = {"tool": "act", "arguments": {"text": "{{bound:x}}"}}
    line["result"] = "{{bound:tenant}} {{bound:|text}}"
    with Recording(write("r.jsonl", '{"toolmint_recording": 1}\n' + json.dumps(line))) as session:
        act = tenant_kit(session, bound={"tenant": "south-sea"}).act
        assert act.invoke({"text": "{{bound:x}}"}) == "south-sea {{bound:|text}}"


def test_a_miss_fails_the_test_even_if_a_model_is_told(kit):
    record(kit, "ok", {"n": 1}, {"text": "the old words"})
    with pytest.raises(AssertionError) as raised, Recording("r.jsonl") as session:
        act = kit(session, default_policy=Policy(show_failures=True)).act
        reply = act.invoke(request("act", {"text": "the new words"}))
    assert reply.status == "error"
    assert 'nearest recorded call is act {"text": "the old words"}' in str(raised.value)


def test_an_error_in_the_block_keeps_the_old_file(kit, project):
    record(kit, "old", {})
    with pytest.raises(KeyError), Recording("r.jsonl", FakeSession(kit)) as session:
        kit(session).other.invoke({})
        raise KeyError
    assert [each["result"] for each in lines(project)] == ["old"]
    record(kit, "new", {"n": 1})
    assert [each["result"] for each in lines(project)] == ["new"]


def test_nothing_runs_unrecorded(kit):
    live = FakeSession(kit)
    record(kit, "ok", {})
    for session in (Recording("r.jsonl", live), Recording("r.jsonl")):
        act = kit(session, default_policy=Policy(show_failures=True)).act
        with pytest.raises(AssertionError, match="only inside"):
            act.invoke(request("act", {}))
    assert not live.calls


def test_bound_arguments_are_neither_written_nor_matched(build, project):
    source = tool("act", obj(tenant=STRING, n=INTEGER))
    kit = build(source, values={"tenant": "a"}, bound=["tenant"]).package.Toolkit
    with Recording("r.jsonl", FakeSession(kit)) as session:
        kit(session, bound={"tenant": "first"}).act.invoke({"n": 1})
    assert lines(project)[0]["arguments"] == {"n": 1}
    with Recording("r.jsonl") as session:
        assert kit(session, bound={"tenant": "second"}).act.invoke({"n": 1}) == "Done."


def redact(value):
    if isinstance(value, dict) and "pin" in value:
        return value | {"pin": 0}
    return "***" if isinstance(value, str) and "sk-" in value else value


@pytest.mark.parametrize(
    "result",
    [
        {"deep": [{"pin": 4711}, "sk-1"]},
        '{"pin": 4711}',
        '{"pin": 4711}\n{"pin": 4711}',
        {"sk-1": 1, "sk-4": 2},
        RichResult(content=[{"type": "text", "text": '[{"pin": 4711}]'}, IMAGE], data="sk-1"),
        ToolError("The key sk-1 is wrong."),
    ],
)
def test_redaction(kit, project, result):
    (live,) = record(kit, result, {"text": "sk-2"}, redact=redact)
    assert "4711" in str(live) or "sk-1" in str(live)
    assert not any(secret in str(lines(project)) for secret in ("4711", "sk-"))
    with Recording("r.jsonl", redact=redact) as session:
        assert kit(session).act.invoke(request("act", {"text": "sk-3"})).status == live[0]


def test_a_failing_redact_writes_nothing(kit, project):
    with pytest.raises(ZeroDivisionError):
        record(kit, 0, {}, redact=lambda value: 1 / value if value == 0 else value)
    assert not (project / "r.jsonl").exists()


def test_a_call_that_timed_out_does_so_again(kit):
    async def hang(arguments):
        await asyncio.Event().wait()

    async def call(recording):
        async with recording as session:
            with pytest.raises(ToolTimeout):
                await kit(session, default_policy=Policy(timeout=0.2)).act.ainvoke({})

    asyncio.run(call(Recording("r.jsonl", FakeSession(kit, {"act": hang}))))
    asyncio.run(call(Recording("r.jsonl")))


def test_over_http(project, invoke):
    def calls(session):
        library = library_tools.Toolkit(session, default_policy=Policy(retries=1, backoff=0.0))
        given = [(library.list_books, {}), (library.return_book, {"loanId": 1})] * 2
        return [outcome(invoke, each, request(each.name, args)) for each, args in given]

    with Api() as api, HttpSession(api.url, headers={"X-Api-Key": "key-123456"}) as live:
        api.plays(
            answer(429),
            answer(200, []),
            answer(204),
            answer(200, b"\0", "image/png"),
            answer(404, "No"),
        )
        with Recording("r.jsonl", live) as session:
            first = calls(session)
    assert [each[0] for each in first] == ["success"] * 3 + ["error"]
    assert "key-123456" not in str(lines(project))
    with Recording("r.jsonl") as session:
        assert calls(session) == first


def test_a_direct_call_needs_no_context(kit):
    with Recording("r.jsonl", FakeSession(kit, {"act": "Done"})) as session:
        kit(session).act.invoke({})
    with Recording("r.jsonl") as session:
        assert session.execute("act", {}, None) == "Done"


class Rewording:
    def __init__(self, session):
        self.session = session

    async def execute(self, *call):
        try:
            reply = self.session.execute(*call)
            return await reply if inspect.isawaitable(reply) else reply
        except ToolError as error:
            raise ToolError(f"Not returned: {error}") from None


@pytest.mark.parametrize("wrap", [lambda session: session, Rewording])
def test_a_write_in_doubt_is_replayed_in_doubt(project, wrap):
    def calls(session):
        session = wrap(session)
        policies = {"returnBook": Policy(once_per=["loanId"])}
        executor = Executor(store=MemoryStore())
        act = library_tools.Toolkit(session, executor=executor, policies=policies).return_book
        with pytest.raises(OutcomeUnknown, match="HTTP 303"):
            act.invoke({"loanId": 1})
        assert "already started" in act.invoke({"loanId": 1})

    with Api() as api, HttpSession(api.url) as live, Recording("r.jsonl", live) as session:
        api.plays(answer(303, Location="/loans/1"))
        calls(session)
    with Recording("r.jsonl") as session:
        calls(session)
    head, line = (project / "r.jsonl").read_text().splitlines()
    for older in ({"may_have_run": True}, {"busy": [0, False]}):  # As release 0.2 wrote it.
        error = {"type": "ToolError", "message": "HTTP 303", **older}
        (project / "r.jsonl").write_text(
            f"{head}\n{json.dumps(json.loads(line) | {'error': error})}"
        )
        with Recording("r.jsonl") as session:
            calls(session)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "not a recording"),
        ('{"toolmint_recording": 3}', "has format 3"),
        ('{"toolmint_recording": 1}\n{"tool": "act"}', "line 2 is not a recorded call"),
        ('{"toolmint_recording": 1}\n<<<<<<< HEAD', "line 2"),
    ],
)
def test_a_bad_file_names_its_cause(write, text, cause):
    with pytest.raises(ValueError, match=cause):
        Recording(write("r.jsonl", text))
    with pytest.raises(FileNotFoundError, match="session="):
        Recording("absent.jsonl")


def test_redact_sees_json_text_whole_and_spares_the_form_of_blocks(kit, project):
    def whole(value):
        return value.replace('"pin":4711', '"pin":0') if isinstance(value, str) else value

    record(kit, '{"pin":4711}', {}, redact=whole)
    assert lines(project)[0]["result"] == '{"pin":0}'
    rich = RichResult(content=[{"type": "text", "text": "a"}, IMAGE], data={"a": 1, "b": 2})
    record(kit, rich, {}, redact=lambda value: "*" if isinstance(value, str) else value)
    written = lines(project)[0]["rich_result"]
    assert written["content"] == [{"type": "text", "text": "*"}, IMAGE]
    assert [*written["data"].values()] == [1, 2]


@pytest.mark.parametrize(
    "echo",
    [
        lambda key: f"ab, {key}",
        lambda key: json.dumps({key: [key]}),
        lambda key: {key: key},
        lambda key: RichResult(content=[{"type": "text", "text": key}]),
        lambda key: ToolError(f"{key} is wrong."),
    ],
)
def test_an_echoed_bound_value_follows_the_current_one(build, project, echo):
    values = {"key": "a", "zone": "ab"}
    source = tool("act", obj(key=STRING, zone=STRING))
    kit = build(source, values=values, bound=[*values]).package.Toolkit
    live = FakeSession(kit, {"act": lambda arguments: echo(arguments["key"])})

    def call(session, key):
        return outcome(kit(session, bound=values | {"key": key}).act.invoke, request("act", {}))

    with Recording("r.jsonl", live) as session:
        call(session, "first-secret")
    assert "secret" not in str(lines(project)) and "zone" not in str(lines(project))
    for key in ("first-secret", 'a "second"'):
        with Recording("r.jsonl") as session:
            assert call(session, key) == call(live, key)


@pytest.mark.parametrize("ends_in_the_block", [True, False])
def test_a_sync_attempt_that_was_given_up_on_is_a_timeout(kit, ends_in_the_block):
    began, release, threads = threading.Event(), threading.Event(), []

    def slow(arguments):
        threads.append(threading.current_thread())
        began.set()
        return release.wait()

    def call(session):
        with pytest.raises(ToolTimeout) as raised:
            kit(session, default_policy=Policy(timeout=0.3)).act.invoke({})
        return str(raised.value)

    with Recording("r.jsonl", FakeSession(kit, {"act": slow})) as session:
        live = call(session)
        began.wait()
        if ends_in_the_block:
            release.set()
            threads[0].join()
    release.set()
    with Recording("r.jsonl") as session:
        assert call(session) == live


def test_nothing_replaces_a_good_file_with_a_bad_one(kit, project):
    with (recording := Recording("r.jsonl", FakeSession(kit))):
        kit(recording).act.invoke({})
        with pytest.raises(RuntimeError, match="entered before"), recording:
            pass
    with pytest.raises(RuntimeError, match="entered before"), recording:
        pass
    with pytest.raises(ValueError, match="could not be replayed"):
        record(kit, json.loads("[" * 150 + "]" * 150), {})
    assert [each["result"] for each in lines(project)] == ["Done."]
    with pytest.raises(ValueError, match="JSON Lines"):
        Recording("r.yaml", FakeSession(kit))


@pytest.mark.parametrize("error", [KeyError("k"), KeyError(5), OSError(2, "Gone")], ids=repr)
def test_an_error_keeps_its_arguments(kit, error):
    record(kit, error, {})
    with Recording("r.jsonl") as session, pytest.raises(ToolFailed) as raised:
        kit(session).act.invoke({})
    assert repr(raised.value.__cause__) == repr(error)
