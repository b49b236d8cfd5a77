import itertools
from collections import Counter
from contextlib import suppress

import pytest
from toolmint.runtime import (
    ApprovalDenied,
    ApprovalPending,
    CallError,
    DeferredApproval,
    Executor,
    MemoryStore,
    Registry,
    RunLimitExceeded,
    ToolArgsInvalid,
    ToolError,
    ToolFailed,
)

from support import Spy, in_parallel, in_run, spec


def test_once_per_run_whatever_the_arguments_and_the_outcome(executor_of, run):
    executor = executor_of(spec(Spy(ToolError("No.")), once_per_run=True))
    with pytest.raises(ToolError):
        run(executor, {"n": 1}, in_run())
    with pytest.raises(RunLimitExceeded, match="only once a run"):
        run(executor, {"n": 2}, in_run())
    assert run(executor, {"n": 2}, in_run("another")) == {"n": 2}


def test_limits_per_tool_and_per_run(executor_of, run):
    executor = executor_of(spec(max_calls_per_run=2), spec(name="other"), max_calls_per_run=3)
    for name, refusal in [
        ("act", None),
        ("act", None),
        ("act", "it may be called only 2 times"),
        ("other", None),
        ("other", "tools may be called only 3 times"),
    ]:
        if refusal is None:
            run(executor, context=in_run(), name=name)
            continue
        with pytest.raises(RunLimitExceeded, match=refusal):
            run(executor, context=in_run(), name=name)


def test_invalid_denied_and_pending_calls_do_not_count(executor_of, run):
    port = DeferredApproval()
    executor = executor_of(spec(once_per_run=True, confirm=True), approval=port)
    with pytest.raises(ToolArgsInvalid):
        run(executor, {"n": ""}, in_run())
    for call_id in "abc":
        with pytest.raises(ApprovalPending):
            run(executor, context=in_run(call_id=call_id))
    first, second, _ = port.pending()
    port.deny(first.id)
    port.approve(second.id)
    with pytest.raises(ApprovalDenied):
        run(executor, context=in_run(call_id="a"))
    assert run(executor, context=in_run(call_id="b")) == {}
    with pytest.raises(RunLimitExceeded):
        run(executor, context=in_run(call_id="d"))
    assert [request.call_id for request in port.pending()] == ["c"]


def test_a_call_being_asked_about_does_not_block_another(executor_of):
    def approval(request):
        if request.args["n"] == 1:
            assert executor.run_sync("act", {"n": 2}) == {"n": 2}
        return request.args["n"] == 2

    executor = executor_of(spec(once_per_run=True, confirm=True), approval=approval)
    with pytest.raises(ApprovalDenied):
        executor.run_sync("act", {"n": 1}, context=in_run())


def test_with_no_run_id_a_limit_spans_only_inner_calls_and_says_so(executor_of, run, caplog):
    outer = spec(lambda *_: [executor.run_sync("act", {}) for _ in range(2)], name="outer")
    executor = executor_of(spec(once_per_run=True), outer)
    assert [run(executor), run(executor)] == [{}, {}]
    assert "no run_id or thread_id" in caplog.text
    with pytest.raises(CallError, match="only once a run"):
        run(executor, name="outer")


def test_limits_hold_under_200_parallel_calls(executor_of):
    once, five, free = (Spy(seconds=0.002) for _ in range(3))
    tools = [spec(once, "once", once_per_run=True), spec(five, "five", max_calls_per_run=5)]
    executor = executor_of(*tools, spec(free, "free"), max_calls_per_run=150)
    for names, refused in ((["once", "five", "five"], 194), (["free"], 56)):
        calls = [(names[n % len(names)], {"n": n}, in_run()) for n in range(200)]
        results = Counter(map(type, in_parallel(executor, calls)))
        assert results == {RunLimitExceeded: refused, dict: 200 - refused}
    assert [len(spy.calls) for spy in (once, five, free)] == [1, 5, 144]
    assert len(executor.ledger()) == 400


@pytest.mark.parametrize("step", range(3))
def test_a_short_outage_does_not_use_up_a_run_s_only_call(run, step):
    class Flaky(MemoryStore):
        def update(self, kind, key, change):
            if next(steps) == step:
                raise OSError
            return super().update(kind, key, change)

    steps, spy = itertools.count(), Spy()
    executor = Executor(Registry([spec(spy, once_per_run=True)]), store=Flaky())
    with suppress(ToolFailed):
        run(executor, context=in_run(call_id="call"))
    assert run(executor, context=in_run(call_id="call")) == {} and len(spy.calls) == 1
