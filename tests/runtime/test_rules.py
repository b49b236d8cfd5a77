"""A function that says which calls need approval."""

import pytest
from toolmint.runtime import (
    ApprovalDenied,
    ApprovalPending,
    DeferredApproval,
    Executor,
    GuardrailBlocked,
    Hook,
    Registry,
    ToolArgsInvalid,
    ToolFailed,
)

from support import Spy, in_run, spec


def is_large(call):
    return call.args["n"] > 100


async def is_large_async(call):
    return is_large(call)


def refusing(rule, spy, **options):
    return Executor(Registry([spec(spy, confirm=rule)]), approval=lambda _: False, **options)


@pytest.mark.parametrize("rule", [is_large, is_large_async])
@pytest.mark.parametrize("context", [None, in_run()])
def test_it_asks_only_above_100(run, rule, context):
    executor = refusing(rule, spy := Spy())
    run(executor, {"n": 100}, context)
    with pytest.raises(ApprovalDenied):
        run(executor, {"n": 101}, context)
    assert spy.calls == [{"n": 100}]
    assert [each.approval for each in executor.ledger()] == [None, "denied"]


@pytest.mark.parametrize("rule", [is_large, is_large_async])
def test_a_rule_that_raises_lets_nothing_through(run, rule):
    with pytest.raises(ToolFailed, match="confirm function failed"):
        run(refusing(rule, spy := Spy()), {}, in_run())
    assert spy.calls == []


@pytest.mark.parametrize("verdict", [None, 0, "", [], "no"])
def test_a_rule_must_give_a_bool(run, verdict):
    with pytest.raises(ToolFailed, match="not a bool"):
        run(refusing(lambda call: verdict, spy := Spy()))
    assert spy.calls == []


def test_a_rule_may_refuse_outright(run):
    def rule(call):
        raise GuardrailBlocked("Never.")

    with pytest.raises(GuardrailBlocked):
        run(refusing(rule, Spy()))


def test_it_judges_valid_arguments_as_the_hooks_left_them(run):
    executor = refusing(is_large, Spy(), hooks=[Hook(before=lambda call: {"n": 500})])
    with pytest.raises(ToolArgsInvalid):
        run(executor, {"n": "many"})
    with pytest.raises(ApprovalDenied):
        run(executor, {"n": 1})


def test_it_sees_the_principal_and_cannot_change_the_call(run):
    def rule(call):
        call.args["n"] = 500
        return call.context.principal != "boss"

    executor = refusing(rule, Spy())
    assert run(executor, {"n": 1}, in_run(principal="boss")) == {"n": 1}
    with pytest.raises(ApprovalDenied):
        run(executor, {"n": 1}, in_run(principal="u1"))


def test_with_nobody_to_ask_only_the_small_calls_run(run):
    executor = Executor(Registry([spec(confirm=is_large)]))
    assert run(executor, {"n": 1}) == {"n": 1}
    with pytest.raises(ApprovalDenied, match="nobody to ask"):
        run(executor, {"n": 101})


@pytest.mark.parametrize("read_only", [False, True])
def test_a_question_must_be_answered_whatever_the_rule_says_later(executor_of, read_only):
    port, spy, verdicts = DeferredApproval(), Spy(), iter([True])
    tool = spec(spy, confirm=lambda call: next(verdicts, False), read_only=read_only)
    executor = executor_of(tool, approval=port)
    for _ in range(2):
        with pytest.raises(ApprovalPending):
            executor.run_sync("act", {}, context=in_run(call_id="a"))
    port.deny(port.pending()[0].id)
    with pytest.raises(ApprovalDenied):
        executor.run_sync("act", {}, context=in_run(call_id="a"))
    assert spy.calls == []


def test_a_replay_is_not_judged_again(run):
    verdicts = iter([False])
    executor = refusing(lambda call: next(verdicts, True), spy := Spy())
    assert [run(executor, {"n": 1}, in_run(call_id="a")) for _ in range(2)] == [{"n": 1}] * 2
    assert len(spy.calls) == 1
