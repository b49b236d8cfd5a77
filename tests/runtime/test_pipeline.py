"""The registry, policies, hooks and the ledger."""

import gc
import tracemalloc
from datetime import UTC, datetime

import pytest
from toolmint.runtime import (
    Answer,
    Executor,
    GuardrailBlocked,
    Hook,
    MemoryStore,
    NotDelivered,
    Policy,
    Registry,
    ToolArgsInvalid,
    ToolError,
    ToolFailed,
    ToolNotFound,
    default_executor,
)

import shop_tools
import tracker_tools
from shop_tools import refund_order
from support import Recorder, Spy, in_run, spec


def test_the_stages_run_in_order(executor_of, run):
    seen = []

    def note(stage, returned=None):
        return lambda *_: (seen.append(stage), returned)[1]

    async def after(call, result):
        seen.append("after 2")

    hooks = [Hook(before=note("before 1"), after=note("after 1"))]
    hooks += [Hook(before=note("before 2"), after=after)]
    tool = spec(note("handler", 7), confirm=True, cache_ttl=60)
    executor = executor_of(tool, hooks=hooks, approval=note("approval", True))
    assert [run(executor, context=in_run()) for _ in range(2)] == [7, 7]
    first = ["before 1", "before 2", "approval", "handler", "after 1", "after 2"]
    assert seen == first + [stage for stage in first if stage != "handler"]


def test_a_duplicate_name_adds_nothing():
    registry = Registry([spec(name="a")])
    with pytest.raises(ValueError, match="already a tool named 'a'"):
        registry.add(spec(name="b"), spec(name="a"))
    assert registry.names() == ["a"]


def test_an_unknown_tool(executor_of, run):
    executor = executor_of(spec())
    with pytest.raises(ToolNotFound, match='Did you mean "act"'):
        run(executor, name="atc")
    assert [(each.tool, each.outcome) for each in executor.ledger()] == [("atc", "not_found")]


def test_toolkits_share_an_executor(run):
    executor, session = Executor(), Recorder()
    shop = shop_tools.Toolkit(session, executor=executor)
    tracker = tracker_tools.Toolkit(session, executor=executor)
    assert executor.registry.names() == shop.registry.names() + tracker.registry.names()
    assert executor.registry["get_order"] is shop.get_order.spec
    assert executor.registry["tracker_update"].json_schema() == tracker.update.args_schema
    run(executor, {"ticket": 1, "action": "close", "resolution": "fixed"}, name="tracker_update")
    assert session.calls[0][0] == "tickets.update"
    with pytest.raises(ValueError, match="already a tool named 'get_order'"):
        shop_tools.Toolkit(session, executor=executor)


def test_the_default_executor_serves_any_number_of_toolkits():
    first, second = (shop_tools.Toolkit(Recorder(name)) for name in ("first", "second"))
    assert first.executor is second.executor is default_executor()
    assert second.set_order_note.invoke({"orderId": "A-1", "note": None}) == "second"
    assert default_executor().ledger(limit=1)[0].tool == "set_order_note"


def policies_of(**options):
    return {each.name: each.policy for each in shop_tools.Toolkit(Recorder(), **options).registry}


def test_a_tools_policy_replaces_only_what_it_names():
    own = {"refund_order": Policy(timeout=2), "get_order": Policy(confirm=False, timeout=None)}
    policies = policies_of(default_policy=Policy(confirm=True, timeout=9), policies=own)
    assert {name: (each.confirm, each.timeout) for name, each in policies.items()} == {
        "get_order": (False, None),
        "refund_order": (True, 2),
        "set_order_note": (True, 9),
    }


def test_a_default_cache_covers_only_reads():
    own = {"refund_order": Policy(cache_ttl=5)}
    policies = policies_of(default_policy=Policy(cache_ttl=60), policies=own)
    assert [each.cache_ttl for each in policies.values()] == [60, 5, None]


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: policies_of(policies={"refund-order": Policy()}), 'Did you mean "refund_order"'),
        (lambda: policies_of(policies={"get_order": {"confirm": True}}), "must be a Policy"),
        (lambda: Policy(confirm="no"), "confirm"),
        (lambda: Policy(confrim=True), "confrim"),
        (lambda: Policy(timeout=0), "greater than 0"),
        (lambda: Executor(hooks=[print]), "must be a Hook"),
        (lambda: Executor(approval=True), "must be a function"),
        (lambda: shop_tools.Toolkit(Recorder), "an instance"),
    ],
)
def test_a_mistake_in_the_set_up_fails_at_once(make, cause):
    with pytest.raises((TypeError, ValueError), match=cause):
        make()


@pytest.mark.parametrize("in_place", [False, True])
def test_arguments_that_a_hook_changes_are_validated_again(executor_of, run, in_place):
    def halve(call):
        changed = {"n": call.args["n"] / 2}
        return call.args.update(changed) if in_place else changed

    spy = Spy()
    executor = executor_of(spec(spy), hooks=[Hook(before=halve)])
    assert run(executor, {"n": 4}) == {"n": 2}
    with pytest.raises(ToolArgsInvalid, match="a hook made its arguments invalid"):
        run(executor, {"n": 3})
    assert len(spy.calls) == 1


def test_a_hook_can_answer_instead_and_after_hooks_still_apply(executor_of, run):
    spy = Spy()
    hooks = [Hook(before=lambda call: Answer(None)), Hook(after=lambda call, result: [result])]
    executor = executor_of(spec(spy, confirm=True), hooks=hooks)
    assert (run(executor), spy.calls, executor.ledger()[0].outcome) == ([None], [], "answered")


@pytest.mark.parametrize(
    ("outcome", "error"),
    [(GuardrailBlocked("No."), GuardrailBlocked), (KeyError(), ToolFailed), (False, ToolFailed)],
)
def test_a_hook_that_blocks_or_breaks_stops_the_call(executor_of, run, outcome, error):
    spy = Spy()
    executor = executor_of(spec(spy), hooks=[Hook(before=lambda call: Spy(outcome)({}, None))])
    with pytest.raises(error):
        run(executor)
    assert spy.calls == []


def test_a_broken_after_hook_withholds_the_result_and_causes_no_retry(executor_of, run):
    spy = Spy()
    executor = executor_of(spec(spy, retries=2), hooks=[Hook(after=lambda call, result: 1 / 0)])
    with pytest.raises(ToolFailed, match="after-hook"):
        run(executor)
    assert len(spy.calls) == 1


def test_error_hooks_watch_and_recover(executor_of, run):
    seen = []

    async def recover(call, error):
        return Answer("stand-in") if isinstance(error, ToolFailed) else None

    hooks = [Hook(on_error=lambda call, error: seen.append(type(error))), Hook(on_error=recover)]
    executor = executor_of(spec(Spy(KeyError())), hooks=hooks)
    assert run(executor) == "stand-in"
    with pytest.raises(ToolArgsInvalid):
        run(executor, {"n": {1}})
    assert seen == [ToolFailed, ToolArgsInvalid]


def test_hooks_see_a_typed_result_as_json():
    def redact(call, result):
        return result | {"refundId": "hidden"}

    result = refund_order.RefundOrderResult(refund_id="R-1", amount_cents=1)
    tool = refund_order.bind(
        lambda args, context: result, executor=Executor(hooks=[Hook(after=redact)])
    )
    assert tool.call(refund_order.RefundOrderArgs(order_id="A-1")).refund_id == "hidden"


def test_the_ledger_has_one_entry_per_call(executor_of, run):
    tool = spec(Spy(NotDelivered("Down."), 1, ToolError("No.")), retries=1, backoff=0, cache_ttl=60)
    executor, start = executor_of(tool), datetime.now(UTC)
    for args in ({"n": 1}, {"n": 1}):
        run(executor, args, in_run(thread_id="thread"))
    middle = datetime.now(UTC)
    for args, error in (({"n": 2}, ToolError), ({"n": ""}, ToolArgsInvalid)):
        with pytest.raises(error):
            run(executor, args, in_run("other", "call"))
    entries = executor.ledger()
    assert [(e.outcome, e.attempts, e.cache_hit, e.run_id, e.thread_id) for e in entries] == [
        ("ok", 2, False, "run", "thread"),
        ("ok", 0, True, "run", "thread"),
        ("error", 1, False, "other", None),
        ("invalid", 0, False, "other", None),
    ]
    assert start <= entries[0].started_at <= entries[0].finished_at <= middle
    assert {(e.args, e.result, e.error) for e in entries} == {(None, None, None)}
    assert executor.ledger(thread_id="thread", tool="act") == entries[:2]
    assert executor.ledger(since=middle) == executor.ledger(call_id="call") == entries[2:]
    assert executor.ledger(run_id="other", outcome="error") == entries[2:3]
    assert (executor.ledger(limit=1), executor.ledger(limit=0)) == (entries[3:], [])


def test_payloads_are_recorded_on_opt_in_and_after_redaction(executor_of, run):
    def handler(arguments, context):
        return {"card": arguments.pop("n")}

    redact = Hook(after=lambda call, result: {"card": "hidden"})
    executor = executor_of(spec(handler, record_payloads=True), hooks=[redact])
    run(executor, {"n": 1})["card"] = "changed later"
    assert [(e.args, e.result) for e in executor.ledger()] == [({"n": 1}, {"card": "hidden"})]


def test_a_ledger_failure_is_logged_and_the_call_succeeds(run, caplog):
    class Full(MemoryStore):
        def append(self, entry):
            raise OSError("No space left")

    assert run(Executor(Registry([spec()]), store=Full()), {"n": 1}) == {"n": 1}
    assert "No space left" in caplog.text


def test_memory_does_not_grow_with_the_number_of_runs():
    tool = spec(lambda *_: 1, once_per_run=True, cache_ttl=3600, max_concurrency=1)
    executor = Executor(Registry([tool]), store=MemoryStore(max_records=100))

    def held_after(calls):
        for number in calls:
            executor.run_sync("act", {"n": number}, context=in_run(f"run {number}"))
        gc.collect()
        return tracemalloc.get_traced_memory()[0]

    tracemalloc.start()
    try:
        early, late = held_after(range(1000, 1500)), held_after(range(1500, 4500))
    finally:
        tracemalloc.stop()
    assert late - early < 3000 * 8  # Less than one pointer a call.
