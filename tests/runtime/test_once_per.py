"""A tool runs once for each key, whoever asks and wherever."""

import asyncio
import importlib
import re
import threading
from contextlib import suppress
from datetime import date, timedelta
from uuid import UUID

import pytest
from langgraph.types import Command
from toolmint.codegen import generate_package
from toolmint.integrations.langchain import structured_tool
from toolmint.runtime import (
    Answer,
    ApprovalDenied,
    ApprovalPending,
    CallContext,
    CallError,
    Decision,
    DeferredApproval,
    Executor,
    Hook,
    MemoryStore,
    NotDelivered,
    OutcomeUnknown,
    Policy,
    Registry,
    RunLimitExceeded,
    ToolError,
    ToolFailed,
    ToolResultInvalid,
    ToolTimeout,
)

from support import (
    INTEGER,
    STRING,
    Recorder,
    Spy,
    eventually,
    in_parallel,
    in_run,
    obj,
    request,
    spec,
    tool,
)

DONE, STARTED = "already done", "already started"


def once(handler=None, key=("n",), **policy):
    return spec(handler, schema=obj(n={}, note={}), once_per=key, **policy)


def in_memory(*specs, **options):
    return Executor(Registry(specs), store=MemoryStore(), **options)


def call(executor, n=1, context=None):
    return executor.run_sync("act", {"n": n}, context=context)


def refusal(executor, n=1, context=None):
    with pytest.raises(RunLimitExceeded) as caught:
        call(executor, n, context)
    return str(caught.value)


def test_it_holds_across_runs_threads_and_principals(executor_of, run):
    executor = executor_of(once(spy := Spy()))
    run(executor, {"n": 1, "note": "a"}, in_run(principal="u1"))
    for context in (None, in_run(), in_run("other", thread_id="t"), in_run(principal="u2")):
        with pytest.raises(RunLimitExceeded, match=DONE):
            run(executor, {"n": 1, "note": "b"}, context)
    run(executor, {"n": 2})
    assert [each["n"] for each in spy.calls] == [1, 2]


def test_the_same_call_is_replayed_and_another_tool_has_keys_of_its_own(executor_of):
    executor = executor_of(once(spy := Spy("R-1")), once(name="other"))
    assert [call(executor, 1, in_run(call_id="a")) for _ in range(2)] == ["R-1"] * 2
    assert executor.run_sync("other", {"n": 1}) == {"n": 1} and len(spy.calls) == 1


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ({"n": 2}, {"n": 2.0}),
        ({"n": 0}, {"n": -0.0}),
        ({"n": {"a": [1], "b": 2}}, {"n": {"b": 2, "a": [1.0]}}),
        ({}, {"note": "a"}),
        ({}, {"n": None}),
    ],
)
def test_other_spellings_of_a_value_are_the_same_key(first, second):
    executor = in_memory(once())
    executor.run_sync("act", first)
    with pytest.raises(RunLimitExceeded):
        executor.run_sync("act", second)


def test_other_values_are_other_keys():
    executor = in_memory(once(spy := Spy()))
    for n in (None, 0, False, "", 1, True, "1", 1.5, [1], 2**53, 2**53 + 1):
        call(executor, n)
    assert len(spy.calls) == 11


def test_a_misspelt_argument_fails_at_once():
    with pytest.raises(ValueError, match="once_per names 'nn'"):
        once(key=["nn"])
    for key in ("n", []):
        with pytest.raises(ValueError, match="once_per"):
            Policy(once_per=key)


@pytest.mark.parametrize("is_async", [False, True])
def test_a_function_may_give_the_key(run, is_async):
    def key(call):
        return call.args["n"].lower(), UUID(int=1), date(2026, 1, 1)

    async def async_key(call):
        return key(call)

    executor = in_memory(once(key=async_key if is_async else key))
    run(executor, {"n": "a-1"})
    run(executor, {"n": "a-2"})
    with pytest.raises(RunLimitExceeded):
        run(executor, {"n": "A-1"})


def test_a_set_is_one_key_in_any_order():
    executor = in_memory(once(key=lambda call: set(call.args["n"])))
    call(executor, [0, 8])  # They collide, so the set keeps them in the order given.
    assert DONE in refusal(executor, [8, 0])


@pytest.mark.parametrize("key", [lambda _: None, lambda _: [object()], lambda c: c.args["no"]])
def test_without_a_usable_key_nothing_runs(key):
    with pytest.raises(ToolFailed, match="once_per function"):
        call(in_memory(once(spy := Spy(), key)))
    assert spy.calls == []


def test_the_key_is_that_of_the_call_as_approved(executor_of):
    asked = []

    def port(request):
        asked.append(request.args["n"])
        return Decision(approved=True, edited_args={"n": 2})

    executor = executor_of(once(spy := Spy(), confirm=True), approval=port)
    call(executor, 1)
    assert DONE in refusal(executor, 1) and DONE in refusal(executor, 2)
    assert (asked, spy.calls) == ([1, 1], [{"n": 2}])


def test_an_edit_counts_even_if_the_first_key_was_used_meanwhile():
    port = DeferredApproval()
    executor = in_memory(once(confirm=True), approval=port)
    for call_id in "ab":
        with pytest.raises(ApprovalPending):
            call(executor, 1, in_run(call_id=call_id))
    first, second = port.pending()
    port.approve(first.id)
    port.approve(second.id, edited_args={"n": 2})
    assert [call(executor, 1, in_run(call_id=each))["n"] for each in "ab"] == [1, 2]


def test_the_key_is_that_of_the_call_as_the_hooks_left_it():
    hook = Hook(before=lambda call: {"n": abs(call.args["n"])})
    executor = in_memory(once(), hooks=[hook])
    call(executor, -1)
    assert DONE in refusal(executor, 1)


def test_a_hooks_answer_uses_no_key():
    answers = iter([Answer("A dry run.")])
    executor = in_memory(once(), hooks=[Hook(before=lambda _: next(answers, None))])
    assert [call(executor), call(executor)] == ["A dry run.", {"n": 1}]


def test_bound_values_are_part_of_the_key_and_a_model_gets_an_error(packages):
    generated = generate_package(tool("act", obj(n=INTEGER, shop=STRING)), bound=["shop"])
    generated.write(packages / "once_per_shop")
    importlib.invalidate_caches()
    toolkit = importlib.import_module("once_per_shop").Toolkit(
        Recorder(),
        executor=in_memory(),
        bound={"shop": lambda context: context.config["configurable"]["shop"]},
        policies={"act": Policy(once_per=["n"])},
    )
    (act,) = toolkit.get_tools()
    shops = [{"configurable": {"shop": shop}} for shop in ("acme", "zeta", "acme")]
    got = [act.invoke(request("act", {"n": 1}), config) for config in shops]
    assert [each.status for each in got] == ["success", "success", "error"]
    assert DONE in got[2].content and "acme" not in got[2].content


def test_only_the_first_principal_sees_the_result_and_only_after_the_hooks(executor_of):
    hook = Hook(after=lambda call, result: result.replace("4242", "****"))
    executor = executor_of(once(Spy("R-1 to 4242")), hooks=[hook])
    call(executor, 1, CallContext(principal="u1"))
    assert refusal(executor, 1, CallContext(principal="u1")).endswith("R-1 to ****")
    assert "R-1" not in refusal(executor, 1, CallContext(principal="u2")) + refusal(executor)


def test_the_state_in_a_command_is_not_shown():
    executor = in_memory(once(Spy(Command(update={"card": "4242"}))))
    call(executor)
    assert "4242" not in refusal(executor)


@pytest.mark.parametrize("error", [NotDelivered, ToolError])
def test_a_call_with_no_effect_leaves_the_key(executor_of, error):
    executor = executor_of(once(Spy(error("No."))))
    with pytest.raises(error):
        call(executor)
    assert call(executor) == {"n": 1} and DONE in refusal(executor)


def test_a_denied_or_waiting_call_leaves_the_key(executor_of):
    port = DeferredApproval()
    executor = executor_of(once(confirm=True), approval=port)
    for call_id in "abc":
        with pytest.raises(ApprovalPending):
            call(executor, 1, in_run(call_id=call_id))
    a, _, c = port.pending()
    port.deny(a.id)
    port.approve(c.id)
    with pytest.raises(ApprovalDenied):
        call(executor, 1, in_run(call_id="a"))
    assert call(executor, 1, in_run(call_id="c")) == {"n": 1}


@pytest.mark.parametrize("policy", [{}, {"idempotent": True}, {"read_only": True}])
@pytest.mark.parametrize("error", [OutcomeUnknown, RuntimeError])
@pytest.mark.parametrize("has_run", [False, True])
def test_a_call_in_doubt_holds_the_key_until_it_is_settled(policy, error, has_run):
    executor = in_memory(once(spy := Spy(error("?")), **policy))
    for _ in range(2):
        with pytest.raises((OutcomeUnknown, ToolFailed)):
            call(executor, 1, in_run(call_id="a"))
    assert STARTED in refusal(executor) and len(spy.calls) == 1
    (doubt,) = executor.unsettled()
    if has_run:
        executor.settle(doubt.id, result="R-1")
        assert refusal(executor).endswith("R-1")
    else:
        executor.release(doubt.id)
        assert call(executor) == {"n": 1}


def test_a_timed_out_call_holds_the_key_and_uses_it_when_it_ends(executor_of):
    may_end = threading.Event()
    executor = executor_of(once(lambda *_: may_end.wait(30) and "R-1", timeout=0.05))
    with pytest.raises(ToolTimeout):
        call(executor)
    assert STARTED in refusal(executor)
    may_end.set()
    eventually(lambda: refusal(executor).endswith("R-1"))


def test_a_cancelled_call_holds_the_key():
    async def handler(arguments, context):
        asyncio.current_task().cancel()
        await asyncio.sleep(30)

    executor = in_memory(once(handler))
    with pytest.raises(asyncio.CancelledError):
        asyncio.run(executor.run("act", {"n": 1}))
    assert STARTED in refusal(executor)


@pytest.mark.parametrize("idempotent", [False, True])
def test_only_what_was_not_delivered_is_retried(idempotent):
    spy = Spy(NotDelivered("Down."), "R-1", RuntimeError())
    executor = in_memory(once(spy, retries=1, backoff=0, idempotent=idempotent))
    assert call(executor) == "R-1" and DONE in refusal(executor)
    with pytest.raises(ToolFailed):
        call(executor, 2)
    assert STARTED in refusal(executor, 2) and len(spy.calls) == 3


def test_a_result_that_breaks_its_schema_uses_the_key(executor_of):
    executor = executor_of(once(spy := Spy(ToolResultInvalid("Bad.", None))))
    with pytest.raises(ToolResultInvalid):
        call(executor)
    assert DONE in refusal(executor)
    executor.release(spy.contexts[0].idempotency_key)
    assert call(executor) == {"n": 1}


def test_settling_a_tool_error_uses_the_key(executor_of):
    executor = executor_of(once(spy := Spy(ToolError("No."))))
    with pytest.raises(ToolError):
        call(executor)
    executor.settle(spy.contexts[0].idempotency_key, result="R-1")
    assert refusal(executor).endswith("R-1")


@pytest.mark.parametrize("failures", [0, 3])
def test_racing_calls_have_one_effect(executor_of, failures):
    spy = Spy(*(ToolError("No.") for _ in range(failures)), seconds=0.01)
    calls = [("act", {"n": 1}, in_run(f"run {i}", principal=f"user {i}")) for i in range(12)]
    outcomes = in_parallel(executor_of(once(spy)), calls)
    assert len(spy.calls) == failures + 1 and outcomes.count({"n": 1}) == 1
    assert sum(DONE in str(each) for each in outcomes) == 11 - failures


def test_a_full_memory_store_forgets_no_key():
    spy = Spy(*(OutcomeUnknown("?") for _ in range(3)))
    executor = Executor(Registry([once(spy)]), store=MemoryStore(max_records=2))
    for n in range(10):
        with suppress(OutcomeUnknown):
            call(executor, n)
    assert STARTED in refusal(executor, 0)
    for n in range(10):
        with pytest.raises(CallError):
            call(executor, n)
    assert len(spy.calls) == 10


def test_prune_forgets_a_key_only_if_asked_and_never_one_in_doubt(database, database_store, cli):
    spy = Spy(OutcomeUnknown("?"))
    executor = Executor(Registry([once(spy)]), store=database_store)
    with pytest.raises(OutcomeUnknown):
        call(executor, 1)
    call(executor, 2, in_run(call_id="a"))
    database_store.prune(older_than=timedelta(0))
    assert DONE in refusal(executor, 2) and DONE in refusal(executor, 2, in_run(call_id="a"))
    assert cli("prune", "--older-than", "0d", "--once-keys", "--store", database).exit_code == 0
    assert STARTED in refusal(executor, 1) and call(executor, 2) == {"n": 2}


def test_a_toolkit_s_default_neither_retries_it_nor_hides_a_wrong_name(one):
    class Session:
        execute = staticmethod(lambda name, arguments, context: spy(arguments, context))

    toolkit, spy = one(obj(n=INTEGER)).package.Toolkit, Spy(ConnectionError())
    policies = {"act": Policy(once_per=["n"], idempotent=True)}
    made = toolkit(
        Session(), executor=in_memory(), default_policy=Policy(retries=2), policies=policies
    )
    with pytest.raises(ToolFailed):
        made.act.invoke({"n": 1})
    assert len(spy.calls) == 1
    with pytest.raises(ValueError, match="once_per names 'm'"):
        toolkit(Session(), default_policy=Policy(once_per=["m"]))


def test_it_needs_a_store_that_someone_chose(one):
    toolkit, policy = one(obj(n=INTEGER)).package.Toolkit, Policy(once_per=["n"])
    for make in (
        lambda: Executor(Registry([once()])),
        lambda: structured_tool(once()),
        lambda: toolkit(Recorder(), default_policy=policy),
        lambda: toolkit(Recorder(), executor=Executor(), policies={"act": policy}),
    ):
        with pytest.raises(ValueError, match=r"Executor\(store=SqlStore"):
            make()
    (late := Executor()).registry.add(once(spy := Spy()))
    with pytest.raises(ToolFailed, match="given no store"):
        call(late)
    assert spy.calls == []


@pytest.mark.parametrize("key", [["n", "to"], lambda call: call.args])
def test_an_omitted_argument_counts_as_its_default(key):
    item = obj(currency=STRING | {"default": "EUR"})
    schema = obj(n={"default": 1}, to={"type": "array", "items": item})
    executor = in_memory(spec(spy := Spy(), schema=schema, once_per=key))
    executor.run_sync("act", {"to": [{}]})
    for same in ({"n": 1, "to": [{}]}, {"n": None, "to": [{"currency": "EUR"}]}):
        with pytest.raises(RunLimitExceeded):
            executor.run_sync("act", same)
    executor.run_sync("act", {"to": [{"currency": "USD"}]})
    assert spy.calls == [{"to": [{}]}, {"to": [{"currency": "USD"}]}]


def test_a_key_function_keeps_tenants_apart(one):
    built = one(obj(n=INTEGER, shop=STRING), bound="shop", values={"shop": ""})
    act = built.package.Toolkit(
        built.session,
        executor=in_memory(),
        bound={"shop": lambda context: context.config["configurable"]["shop"]},
        default_policy=Policy(once_per=lambda call: call.args["n"]),
    ).act
    got = [act.invoke({"n": 1}, {"configurable": {"shop": shop}}) for shop in ("a", "b", "a")]
    assert got[:2] == ["ok", "ok"] and DONE in got[2]


def test_a_handler_that_fails_after_an_inner_write_keeps_its_key(executor_of):
    def cancel(arguments, context):
        return [executor.run_sync(name, {}) for name in ("pay", "mail")]

    tools = once(cancel), spec(paid := Spy(), "pay"), spec(Spy(ToolError("No.")), "mail")
    executor = executor_of(*tools)
    with pytest.raises(OutcomeUnknown, match="after part of it ran"):
        call(executor)
    assert STARTED in refusal(executor) and len(paid.calls) == 1
    assert [each.tool for each in executor.unsettled()] == ["act"]


@pytest.mark.parametrize("is_abandoned", [False, True])
def test_a_handler_that_pauses_after_an_inner_write_keeps_its_key(executor_of, is_abandoned):
    def cancel(arguments, context):
        return [executor.run_sync(name, {}) for name in ("pay", "mail")]

    tools = once(cancel), spec(paid := Spy(), "pay"), spec(name="mail", confirm=True)
    executor = executor_of(*tools, approval=(port := DeferredApproval()))
    with pytest.raises(ApprovalPending) as waiting:
        call(executor, 1, in_run(call_id="a"))
    told = refusal(executor, 1, in_run(call_id="b"))
    assert STARTED in told and len(paid.calls) == 1
    if is_abandoned:
        executor.release(re.search(r"The claim (\w+)", told)[1])
        with pytest.raises(ApprovalPending):
            call(executor, 1, in_run(call_id="b"))
    else:
        port.approve(waiting.value.request.id)
        assert call(executor, 1, in_run(call_id="a")) == [{}, {}] and DONE in refusal(executor)
    assert len(paid.calls) == 1 + is_abandoned
