"""Credentials are added as a call leaves, so nothing that is kept or shown holds one."""

import traceback
from pathlib import Path

import pytest
from pydantic import RootModel
from toolmint._credentials import names_a_credential
from toolmint.integrations.sql import SqlStore
from toolmint.runtime import (
    Decision,
    Executor,
    Hook,
    NotDelivered,
    Policy,
    Registry,
    RichResult,
    RunLimitExceeded,
    Schema,
    ToolArgsInvalid,
    ToolDefinition,
    ToolError,
    ToolFailed,
    ToolSpec,
)
from toolmint.testing import Recording

from support import INTEGER, STRING, Recorder, Spy, in_run, obj

SECRET = "k7Qw/2Zr9Lm4Xv8Tn"
WHOLE = obj(["token"], token=STRING | {"minLength": 8}, n=INTEGER)


def needing(token, handler, name="token", **policy):
    definition = ToolDefinition(
        name="act",
        input_schema=Schema(obj([name], n=INTEGER, **{name: WHOLE["properties"]["token"]})),
        caller_schema=Schema(obj(n=INTEGER)),
        credentials=[name],
    )
    return ToolSpec(definition, handler, policy=Policy(**policy), credentials={name: token})


@pytest.mark.parametrize(
    "name",
    "token accessToken api_key X-API-Key apikey client_secret PASSWORD idempotency_key".split(),
)
def test_a_credential_cannot_be_bound(name):
    with pytest.raises(ValueError, match="Move it from `bound` to `credentials`"):
        ToolDefinition(name="act", input_schema=Schema({}), bound=[name])


def test_other_names_can():
    names = "tenant author project_key token_id max_tokens secret_name path monkey".split()
    assert not any(map(names_a_credential, names))


def test_only_the_handler_gets_it(run, tmp_path):
    seen, spy = [], Spy()
    hook = Hook(before=lambda call: seen.append(call.args), after=lambda *given: seen.append(given))
    with SqlStore(tmp_path / "store.db") as store:
        executor = Executor(
            Registry([needing(SECRET, spy, confirm=True, record_payloads=True)]),
            store=store,
            hooks=[hook],
            approval=lambda request: not seen.append(request),
        )
        assert run(executor, {"n": 1}, in_run()) == {"n": 1, "token": "***"}
    stored = b"".join(each.read_bytes() for each in tmp_path.glob("store.db*"))
    assert spy.calls == [{"n": 1, "token": SECRET}] and len(seen) == 3
    assert SECRET not in str(seen) and SECRET.encode() not in stored


def test_it_is_asked_for_each_attempt_and_is_in_no_key(executor_of, run):
    tokens, spy = (f"{SECRET}{n}" for n in range(9)), Spy(NotDelivered("Down."))
    executor = executor_of(
        needing(lambda _: next(tokens), spy, retries=1, backoff=0, once_per=["n"])
    )
    for _ in range(2):
        run(executor, {"n": 1}, in_run(call_id="a"))
    with pytest.raises(RunLimitExceeded):
        run(executor, {"n": 1}, in_run(call_id="b"))
    assert [each["token"][-1] for each in spy.calls] == ["0", "1"] and next(tokens)[-1] == "2"


@pytest.mark.parametrize("token", [lambda _: 1 / 0, "short", lambda _: [SECRET]])
def test_a_call_with_no_usable_one_is_not_delivered(executor_of, token):
    executor = executor_of(needing(token, spy := Spy()))
    with pytest.raises(NotDelivered) as raised:
        executor.run_sync("act", {}, context=in_run())
    assert "token" in (said := str(raised.value)) and "short" not in said and SECRET not in said
    assert not (spy.calls or executor.unsettled())


@pytest.mark.parametrize("sender", ["caller", "hook", "reviewer"])
def test_nobody_else_can_give_one(sender):
    own = {"token": "made-up-one"}
    executor = Executor(
        Registry([needing(SECRET, spy := Spy(), confirm=True)]),
        hooks=[Hook(before=lambda call: own if sender == "hook" else None)],
        approval=lambda _: Decision(
            approved=True, edited_args=own if sender == "reviewer" else None
        ),
    )
    with pytest.raises(ToolArgsInvalid, match="set by the application"):
        executor.run_sync("act", own if sender == "caller" else {})
    assert spy.calls == []


def test_a_result_or_an_error_that_quotes_it_is_masked():
    rich = RichResult(content=[{"type": "text", "text": "?t=k7Qw%2F2Zr9Lm4Xv8Tn"}], data=[SECRET])
    executor = Executor(
        Registry([needing(f"Bearer {SECRET}", Spy(rich, ToolError(f"Bad {SECRET}")))])
    )
    assert executor.run_sync("act", {}).text == '?t=***\n["***"]'
    with pytest.raises(ToolError, match=r"^Bad \*\*\*$"):
        executor.run_sync("act", {})


@pytest.mark.parametrize("shape", [lambda text: (text,), lambda text: RootModel[str](text), Path])
def test_so_is_a_result_of_any_type(shape):
    result = Executor(Registry([needing(SECRET, Spy(shape(SECRET)))])).run_sync("act", {})
    assert "***" in str(result) and SECRET not in str(result)


def test_so_is_a_traceback():
    with pytest.raises(ToolFailed) as raised:
        Executor(Registry([needing(SECRET, Spy(OSError(f"GET /?t={SECRET}")))])).run_sync("act", {})
    assert "GET /?t=***" in "".join(traceback.format_exception(raised.value))


def test_an_idempotency_key_is_not():
    tool = needing(lambda context: context.idempotency_key, spy := Spy(), "idempotency_key")
    result = Executor(Registry([tool])).run_sync("act", {})
    assert result == {"idempotency_key": spy.contexts[0].idempotency_key}


def test_the_cache_keeps_them_apart(executor_of):
    def hits(*tokens, **options):
        for token in tokens:
            tool = needing(token, Spy(), cache_ttl=60, cache_scope="global")
            (executor := executor_of(tool, **options)).run_sync("act", {})
        return [each.cache_hit for each in executor.ledger(limit=len(tokens))]

    assert hits(SECRET, SECRET[::-1], SECRET) == [False, False, True]
    assert hits(*[lambda _: SECRET] * 2) == [False, False]
    assert hits(*[lambda _: SECRET] * 2, principal=lambda _: "u1") == [False, True]


def test_a_recording_has_none_and_replays_with_another(one):
    toolkit = one(WHOLE, credentials="token", secrets={"token": SECRET}).package.Toolkit
    with Recording("r.jsonl", Recorder(f"For {SECRET}")) as session:
        toolkit(session, credentials={"token": SECRET}).act.invoke({})
    with Recording("r.jsonl") as session:
        assert toolkit(session, credentials={"token": "another-one"}).act.invoke({}) == "For ***"
    assert "2Zr9" not in Path("r.jsonl").read_text()
