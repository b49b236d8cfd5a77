"""A call was not delivered, was answered, or is in doubt. Only the first frees its claim."""

import threading
from contextlib import suppress
from copy import copy

import pytest
from langchain_core.tools import ToolException
from toolmint.integrations.langchain import structured_tool
from toolmint.runtime import (
    CallError,
    Decision,
    Executor,
    GuardrailBlocked,
    Hook,
    NotDelivered,
    OutcomeUnknown,
    Registry,
    ToolError,
    ToolResultInvalid,
    ToolTimeout,
)
from toolmint.runtime._internal import busy, delivering

from support import FlakyStore, Spy, eventually, in_run, obj, on_thread, request, spec

CALL = in_run(call_id="call")


def attempt(action, *args, **options):
    try:
        return action(*args, **options)
    except CallError as error:
        return error


@pytest.mark.parametrize(
    ("attempts", "runs_again", "is_listed"),
    [
        ([NotDelivered], True, False),
        ([NotDelivered, NotDelivered], True, False),
        ([NotDelivered, ToolError], False, False),
        ([ToolException], False, False),
        ([ToolResultInvalid], False, False),
        ([KeyError], False, True),
        ([OutcomeUnknown], False, True),
        ([ToolTimeout], False, True),
        ([NotDelivered, KeyError], False, True),
    ],
)
def test_what_blocks_a_repeat_is_answered_or_listed(
    executor_of, run, attempts, runs_again, is_listed
):
    spy = Spy(*(kind("Text.") for kind in attempts))
    executor = executor_of(spec(spy, retries=len(attempts) - 1, backoff=0))
    first, second = (attempt(run, executor, context=CALL) for _ in range(2))
    assert isinstance(first, NotDelivered) == runs_again
    assert (len(spy.calls) - len(attempts), len(executor.unsettled())) == (runs_again, is_listed)
    assert is_listed or "settle" not in str(second)


def test_an_inner_call_that_was_not_delivered_does_not_free_the_outer_one(executor_of, run):
    def outer(arguments, context):
        effects.append(1)
        executor.run_sync("inner", {})

    effects, executor = [], executor_of(spec(outer), spec(Spy(NotDelivered("Down.")), "inner"))
    for _ in range(2):
        assert not isinstance(attempt(run, executor, context=CALL), NotDelivered)
    assert (effects, [call.tool for call in executor.unsettled()]) == ([1], ["act"])


class Hanging(Spy):
    """Its first attempt ends only when it is told to."""

    def __init__(self, late, *outcomes):
        super().__init__(*outcomes)
        self.late, self.release, self.has_started = Spy(late), threading.Event(), False

    def __call__(self, arguments, context):
        if self.has_started:
            return super().__call__(arguments, context)
        self.has_started = True
        assert self.release.wait(30)
        return self.late(arguments, context)


@pytest.mark.parametrize("retry", [ToolError("Busy."), KeyError(), NotDelivered("Down.")])
def test_a_late_success_outweighs_a_failed_retry(executor_of, store, run, retry):
    handler = Hanging("charged", retry)
    executor = executor_of(spec(handler, timeout=0.3, retries=1, backoff=0, idempotent=True))
    assert isinstance(attempt(run, executor, context=CALL), CallError)
    handler.release.set()
    key = handler.contexts[0].idempotency_key
    eventually(lambda: store.update("claims", key, lambda record: record)["state"] == "done")
    assert run(executor, context=CALL) == "charged"


@pytest.mark.parametrize("last", [NotDelivered("Down."), busy("Too many.", 0)])
def test_an_attempt_that_never_left_does_not_hide_the_doubt_before_it(run, last):
    tool = spec(Spy(OutcomeUnknown("Lost."), last), retries=1, backoff=0, idempotent=True)
    with pytest.raises(OutcomeUnknown, match="Lost"):
        run(Executor(Registry([tool])))


def test_a_late_success_outweighs_a_release(executor_of):
    executor = executor_of(spec(handler := Hanging("charged"), timeout=0.3))
    attempt(executor.run_sync, "act", {}, context=CALL)
    eventually(executor.unsettled)
    executor.release(claim_id := executor.unsettled()[0].id)
    handler.release.set()
    read = executor._services.store.update
    eventually(lambda: read("claims", claim_id, lambda record: record)["state"] == "done")
    assert (executor.run_sync("act", {}, context=CALL), handler.calls) == ("charged", [])


def test_a_handler_that_says_late_that_it_never_delivered_frees_the_call(executor_of):
    executor = executor_of(spec(handler := Hanging(NotDelivered("Down.")), timeout=0.3))
    attempt(executor.run_sync, "act", {}, context=CALL)
    handler.release.set()
    eventually(lambda: not executor.unsettled())
    assert executor.run_sync("act", {}, context=CALL) == {}


def test_an_outcome_reaches_any_store_once_it_is_back():
    store = FlakyStore()
    handler = spec(lambda *_: setattr(store, "is_down", True) or "paid")
    executor = Executor(Registry([handler]), store=store, claim_lease=0.1)
    assert executor.run_sync("act", {}, context=CALL) == "paid"
    store.is_down = False
    assert executor.run_sync("act", {}, context=CALL) == "paid"


def test_a_hook_may_raise_langchains_tool_exception_too(run):
    def refuse(call):
        raise ToolException("Not today.")

    with pytest.raises(ToolError, match="Not today"):
        run(Executor(Registry([spec()]), hooks=[Hook(before=refuse)]))


def test_an_attempt_that_was_given_up_on_and_its_retry_make_one_inner_call(executor_of, run):
    def outer(arguments, context):
        starts.append(context)
        if len(starts) == 1:
            retried.wait(30)
        results.append(executor.run_sync("inner", {}))
        retried.set()

    starts, results, retried, spy = [], [], threading.Event(), Spy()
    retrying = spec(outer, timeout=0.5, retries=5, backoff=0, idempotent=True)
    executor = executor_of(retrying, spec(spy, "inner"))
    run(executor, context=CALL)
    eventually(lambda: len(results) == len(starts))
    assert len(starts) > 1 and len(spy.calls) == 1


def test_a_hook_s_inner_call_does_not_stand_in_for_the_handler_s(executor_of, run):
    def outer(arguments, context):
        executor.run_sync("inner", {})
        return flaky(arguments, context)

    def before(call):
        if call.name == "act":
            executor.run_sync("inner", {})

    spy, flaky = Spy(), Spy(KeyError())
    specs = spec(outer, retries=1, backoff=0, idempotent=True), spec(spy, "inner")
    executor = executor_of(*specs, hooks=[Hook(before=before)])
    run(executor, context=CALL)
    assert (len(flaky.calls), len(spy.calls)) == (2, 2)


def test_a_model_that_is_shown_a_failure_hears_of_the_doubt(executor_of):
    executor = executor_of(spec(Spy(KeyError()), show_failures=True))
    tool = structured_tool(executor.registry["act"], executor=executor)
    for _ in range(2):
        assert "may have had its effect" in tool.invoke(request("act", {}), on_thread()).content


@pytest.mark.parametrize("context", [None, CALL])
@pytest.mark.parametrize("error", [ToolError, ToolException, NotDelivered, GuardrailBlocked])
@pytest.mark.parametrize(
    ("inner", "policy", "is_in_doubt"),
    [
        ("paid", {}, True),
        ("paid", {"idempotent": True}, True),
        (KeyError(), {}, True),
        (ToolResultInvalid("Bad."), {}, True),
        ("read", {"read_only": True}, False),
        (ToolError("No."), {}, False),
        (NotDelivered("Down."), {}, False),
        ("denied", {"confirm": True}, False),
    ],
)
def test_a_handler_that_fails_after_an_inner_write_is_in_doubt(
    run, context, error, inner, policy, is_in_doubt
):
    def outer(arguments, context):
        attempt(executor.run_sync, "middle", {})
        raise error("It failed.")

    middle = spec(lambda *_: executor.run_sync("inner", {}), "middle", read_only=True)
    executor = Executor(Registry([spec(outer), middle, spec(Spy(copy(inner)), "inner", **policy)]))
    assert isinstance(attempt(run, executor, context=context), OutcomeUnknown) == is_in_doubt
    listed = [each.tool for each in executor.unsettled()]
    assert ("act" in listed) == (is_in_doubt and context is CALL)


def test_settling_an_inner_call_reaches_the_call_that_passed_its_error_on(executor_of):
    inner = Spy(OutcomeUnknown("Lost."))
    outer = spec(lambda *_: executor.run_sync("act", {}), name="outer", idempotent=True)
    executor = executor_of(spec(inner), outer)
    for _ in range(2):  # The second time, the inner error comes from the store.
        with pytest.raises(OutcomeUnknown):
            executor.run_sync("outer", {}, context=CALL)
    (claim,) = executor.unsettled()
    executor.settle(claim.id, result="paid")
    assert executor.run_sync("outer", {}, context=CALL) == "paid"
    assert len(inner.calls) == 1


def test_a_hook_s_request_is_not_the_call_s_delivery(executor_of, run):
    def look_up(call):
        with delivering(call.context):
            pass

    executor = executor_of(spec(Spy(NotDelivered("Busy."))), hooks=[Hook(before=look_up)])
    with pytest.raises(NotDelivered):
        run(executor, context=CALL)
    assert run(executor, context=CALL) == {}


def test_a_hook_s_doubt_is_not_the_call_s(executor_of, run):
    def notify(call):
        with suppress(OutcomeUnknown), delivering(call.context):
            raise OutcomeUnknown("The connection was lost.")

    executor = executor_of(spec(Spy(ToolError("No."))), hooks=[Hook(before=notify)])
    with pytest.raises(ToolError):
        run(executor, context=CALL)
    assert not executor.unsettled()


@pytest.mark.parametrize("has_after_hook", [False, True])
def test_a_ledger_entry_outlasts_an_outage(database_store, monkeypatch, has_after_hook):
    def fail(*given):
        raise ConnectionError

    tool = spec(lambda *_: monkeypatch.setattr(database_store, "_run", fail), confirm=True)
    executor = Executor(
        Registry([tool]),
        store=database_store,
        approval=lambda request: Decision(approved=True, by="lead"),
        hooks=[Hook(after=lambda call, result: None)] * has_after_hook,
    )
    executor.run_sync("act", {}, context=CALL)
    assert executor.ledger() == []
    monkeypatch.undo()
    eventually(executor.ledger)
    assert [each.decided_by for each in executor.ledger()] == ["lead"]


@pytest.mark.parametrize("first", ["paid", OutcomeUnknown("Lost.")])
@pytest.mark.parametrize("change", ["schema", "removed", "hook", "broken hook"])
def test_a_call_that_has_run_is_found_before_anything_can_refuse_it(executor_of, first, change):
    def refuse(call):
        raise GuardrailBlocked("No.") if change == "hook" else KeyError

    attempt(executor_of(spec(spy := Spy(first))).run_sync, "act", {"n": 1}, context=CALL)
    stricter = spec(spy, schema=obj(n={"minimum": 5}) if change == "schema" else None)
    hooks = [Hook(before=refuse)] * change.endswith("hook")
    executor = executor_of(*[stricter] * (change != "removed"), hooks=hooks)
    again, new = (attempt(executor.run_sync, "act", {"n": n}, context=CALL) for n in (1, 2))
    assert again == "paid" if first == "paid" else isinstance(again, OutcomeUnknown)
    assert isinstance(new, CallError) and len(spy.calls) == 1
