import copy
import json
import pickle
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import asdict, replace
from functools import partial

import pytest
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer
from toolmint.integrations.langchain import structured_tool
from toolmint.runtime import (
    Answer,
    ApprovalDenied,
    ApprovalPending,
    ApprovalRequest,
    Decision,
    DeferredApproval,
    Executor,
    GuardrailBlocked,
    Hook,
    MemoryStore,
    NotDelivered,
    Policy,
    Registry,
    ToolArgsInvalid,
    ToolFailed,
)

import shop_tools
from support import Recorder, Spy, in_run, request, spec


@pytest.mark.parametrize(
    ("answer", "sent", "recorded"),
    [
        (True, {"n": 1}, "approved"),
        (Decision(approved=True), {"n": 1}, "approved"),
        (Decision(approved=True, edited_args={"n": 2}), {"n": 2}, "edited"),
        (Decision(approved=True, edited_args={}), {}, "edited"),
    ],
)
def test_an_approved_call_runs(executor_of, run, answer, sent, recorded):
    async def approval(request):
        assert (request.name, request.args, request.call_id) == ("act", {"n": 1}, "call")
        request.args["n"] = "Only edited_args count."
        return answer

    executor = executor_of(spec(confirm=True), approval=approval)
    assert run(executor, {"n": 1}, in_run(call_id="call")) == sent
    assert executor.ledger()[0].approval == recorded


@pytest.mark.parametrize(
    ("approval", "error", "cause"),
    [
        (None, ApprovalDenied, "nobody to ask"),
        (lambda _: False, ApprovalDenied, "denied"),
        (lambda _: Decision(approved=False, reason="Too much."), ApprovalDenied, "Too much."),
        (lambda _: Decision(approved=True, edited_args={"n": ""}), ToolArgsInvalid, "reviewer's"),
        (lambda _: "no", ToolFailed, "returned a str"),
        (lambda _: None, ToolFailed, "returned a NoneType"),
        (lambda _: Decision(approved="no"), ToolFailed, "approver failed"),
    ],
)
def test_anything_but_a_valid_approval_runs_nothing(executor_of, run, approval, error, cause):
    spy = Spy()
    with pytest.raises(error, match=cause):
        run(executor_of(spec(spy, confirm=True), approval=approval))
    assert spy.calls == []


def test_one_setting_gates_every_tool_that_is_not_read_only():
    gate = Policy(confirm="unless_read_only")
    shop = shop_tools.Toolkit(Recorder(), executor=Executor(), default_policy=gate)
    order = {"orderId": "A-1"}
    calls = {"get_order": order, "refund_order": order, "set_order_note": order | {"note": ""}}
    replies = [shop.handle_tool_call(request(name, args)) for name, args in calls.items()]
    assert [reply.status for reply in replies] == ["success", "error", "error"]


@pytest.fixture
def deferred(executor_of, run):
    class Deferred:
        def __init__(self, **policy):
            self.port, self.spy = DeferredApproval(), Spy()
            self.executor = executor_of(spec(self.spy, confirm=True, **policy), approval=self.port)

        def call(self, n=1, run_id="run", call_id="call"):
            return run(self.executor, {"n": n}, in_run(run_id, call_id))

        def waits(self, **call):
            with pytest.raises(ApprovalPending) as caught:
                self.call(**call)
            return caught.value.request

    return Deferred


def test_a_decision_is_tied_to_the_run_the_call_id_and_the_arguments(deferred):
    flow = deferred()
    asked = flow.waits()
    assert flow.waits() == asked and flow.port.pending() == [asked]
    flow.port.approve(asked.id, edited_args={"n": 5})
    others = [flow.waits(n=2), flow.waits(run_id="other"), flow.waits(call_id="other")]
    assert flow.port.pending() == others
    assert (flow.call(), flow.spy.calls) == ({"n": 5}, [{"n": 5}])
    assert [entry.approval for entry in flow.executor.ledger()] == ["pending"] * 5 + ["edited"]


def test_a_decision_is_used_once(deferred):
    flow = deferred(read_only=True)
    flow.port.approve(flow.waits().id)
    flow.call()
    flow.waits()
    assert len(flow.spy.calls) == 1


def test_a_denial_is_used_once_too(deferred):
    flow = deferred()
    flow.port.deny(flow.waits().id, reason="Not today.")
    with pytest.raises(ApprovalDenied, match="Not today"):
        flow.call()
    flow.port.approve(flow.waits().id)
    assert [flow.call(), flow.call(), len(flow.spy.calls)] == [{"n": 1}, {"n": 1}, 1]


def test_only_a_waiting_request_can_be_decided(deferred):
    flow = deferred()
    asked = flow.waits()
    flow.port.deny(asked.id)
    for request_id, cause in ((asked.id, "already been decided"), ("x", "no approval request")):
        with pytest.raises(LookupError, match=cause):
            flow.port.approve(request_id)


def test_a_pending_approval_needs_a_stable_run_id(deferred):
    flow = deferred()
    with pytest.raises(ApprovalPending, match=r"no stable run id.*thread_id"):
        flow.call(run_id="")
    assert flow.port.pending() == []


def ask_once(executor):
    with pytest.raises(ApprovalPending) as raised:
        executor.run_sync("act", {}, context=in_run(call_id="call"))
    return raised.value.request.id


def in_bare_thread(port, request):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(port, request).result()


@pytest.mark.parametrize(
    "wrap",
    [
        lambda port, request: port(request),
        lambda port, request: port(replace(request, description="Careful.")),
        lambda port, request: port(copy.deepcopy(request)),
        in_bare_thread,
    ],
)
def test_a_wrapped_port_keeps_its_requests_in_the_executors_store(executor_of, store, wrap):
    def worker():
        return executor_of(spec(confirm=True), approval=partial(wrap, DeferredApproval()))

    DeferredApproval(store).approve(ask_once(worker()))
    assert worker().run_sync("act", {}, context=in_run(call_id="call")) == {}


def test_a_port_that_cannot_tell_its_store_says_so(executor_of, caplog):
    def rebuilt(request):
        public = {name: value for name, value in asdict(request).items() if name[0] != "_"}
        return port(ApprovalRequest(**public))

    port = DeferredApproval()
    with pytest.raises(ToolFailed, match="executor's own request"):
        executor_of(spec(confirm=True), approval=rebuilt).run_sync("act", {}, context=in_run())
    assert port.pending() == [] and "Pass it the executor's store" in caplog.text
    with pytest.raises(LookupError, match="Pass it the executor's store"):
        port.approve("any")


def test_one_port_keeps_each_executors_requests_in_that_executors_store():
    port, stores = DeferredApproval(), [MemoryStore(), MemoryStore()]
    first, second = (
        Executor(Registry([spec(confirm=True)]), approval=port, store=each) for each in stores
    )
    port.approve(ask_once(second))
    assert stores[0].open_records("approvals") == {} and ask_once(first)
    assert second.run_sync("act", {}, context=in_run(call_id="call")) == {}


def test_executors_with_no_store_share_that_of_their_port():
    def executor():
        return Executor(Registry([spec(confirm=True)]), approval=port)

    port = DeferredApproval()
    port.approve(ask_once(executor()))
    assert executor().run_sync("act", {}, context=in_run(call_id="call")) == {}


@pytest.mark.parametrize("is_approved", [True, False])
def test_an_answer_to_an_earlier_request_does_not_fit_the_same_call_asked_again(
    executor_of, is_approved
):
    port = DeferredApproval()
    executor = executor_of(spec(confirm=True, read_only=is_approved), approval=port)
    (port.approve if is_approved else port.deny)(first := ask_once(executor))
    with suppress(ApprovalDenied):
        executor.run_sync("act", {}, context=in_run(call_id="call"))
    second = ask_once(executor)
    with pytest.raises(LookupError, match="already been decided"):
        port.approve(first)
    assert [request.id for request in port.pending()] == [second]
    port.approve(second)


def test_two_ports_never_take_one_answer_for_both():
    def four_eyes(**options):
        clerk, manager = DeferredApproval(), DeferredApproval()
        tools = Registry([spec(confirm=True)])
        executor = Executor(tools, approval=lambda r: clerk(r).approved and manager(r), **options)
        clerk.approve(ask_once(executor))
        return executor, clerk, manager

    executor, clerk, manager = four_eyes()
    assert [ask_once(executor)] == [request.id for request in manager.pending()]
    assert clerk.pending() == []
    with pytest.raises(ToolFailed, match="a store of its own"):
        ask_once(four_eyes(store=MemoryStore())[0])


@pytest.mark.parametrize(
    ("added", "edited", "told"),
    [
        (
            {"h": {"key": "SECRET", "m": "a"}},
            {"h": {"key": "SECRET", "m": "b"}},
            '"h": "(changed)"',
        ),
        ({"url": "/a?SECRET"}, {"url": "/b?SECRET"}, '"url": "(changed)"'),
        ({"to": ["SECRET"]}, {"to": ["SECRET", "b"]}, '"to": "(changed)"'),
        ({"n": 2, "key": "SECRET"}, {"n": 3, "key": "SECRET"}, '"n": "(changed)"'),
        ({"key": "SECRET"}, {"n": 3}, '"n": 3'),
    ],
)
def test_the_note_of_an_edit_holds_no_part_of_what_a_hook_put_in(added, edited, told):
    executor = Executor(
        hooks=[Hook(before=lambda call: call.args | added)],
        approval=lambda request: Decision(approved=True, edited_args=request.args | edited),
    )
    tool = structured_tool(spec(Spy("Done."), confirm=True), executor=executor)
    content = tool.invoke(request("act", {"url": "/a", "n": 1, "h": {"m": "a"}})).content
    assert told in content and "SECRET" not in content


@pytest.mark.parametrize("form", ["acme.example/{}", "{}.7"])
def test_a_wrapper_may_give_a_request_any_id(run, form):
    port, spy = DeferredApproval(MemoryStore()), Spy()
    executor = Executor(
        Registry([spec(spy, confirm=True)]),
        approval=lambda request: port(replace(request, id=form.format(request.id))),
    )
    with pytest.raises(ApprovalPending) as pending:
        run(executor, context=in_run(call_id="call"))
    port.approve(pending.value.request.id)
    assert run(executor, context=in_run(call_id="call")) == {}


def edited_to(edit, before, spy):
    def approval(request):
        return Decision(approved=True, edited_args=edit)

    tools = Registry([spec(spy, confirm=True)])
    return Executor(tools, hooks=[Hook(before=before)], approval=approval)


def test_an_edit_passes_the_before_hooks(run):
    def guard(call):
        if call.args["n"] == 13:
            raise GuardrailBlocked("Not that one.")
        return Answer("A dry run.") if call.args["n"] == 0 else {"n": min(call.args["n"], 100)}

    spy = Spy()
    with pytest.raises(GuardrailBlocked, match="Not that one"):
        run(edited_to({"n": 13}, guard, spy), {"n": 1}, in_run())
    assert run(edited_to({"n": 0}, guard, spy), {"n": 1}, in_run()) == "A dry run."
    run(edited_to({"n": 500}, guard, spy), {"n": 1}, in_run())
    assert spy.calls == [{"n": 100}]


def test_a_hook_does_not_convert_an_edit_a_second_time(run):
    to_cents = edited_to({"n": 300}, lambda call: {"n": call.args["n"] * 100}, spy := Spy())
    with pytest.raises(GuardrailBlocked, match="as the reviewer edited it"):
        run(to_cents, {"n": 5})
    assert spy.calls == []


@pytest.mark.parametrize("remedy", ["release", "settle"])
def test_a_decision_outlasts_doubt(executor_of, remedy):
    decisions = iter([Decision(approved=True, edited_args={"n": 2}, by="lead")])
    tool = spec(spy := Spy(KeyError()), confirm=True)
    executor = executor_of(tool, approval=lambda request: next(decisions))
    with pytest.raises(ToolFailed):
        executor.run_sync("act", {"n": 1}, context=in_run(call_id="call"))
    result = {"result": {"n": 2}} if remedy == "settle" else {}
    getattr(executor, remedy)(executor.unsettled()[0].id, **result)
    assert executor.run_sync("act", {"n": 1}, context=in_run(call_id="call")) == {"n": 2}
    assert spy.calls == [{"n": 2}] * (2 if remedy == "release" else 1)
    assert (executor.ledger()[-1].approval, executor.ledger()[-1].decided_by) == ("edited", "lead")


def test_a_stored_decision_covers_only_the_arguments_that_were_shown(executor_of):
    asked, price = [], {"n": 1}
    executor = executor_of(
        spec(Spy(NotDelivered("Down."), NotDelivered("Down.")), confirm=True),
        approval=lambda request: not asked.append(request.args["n"]),
        hooks=[Hook(before=lambda call: price)],
    )
    for price["n"] in (1, 1, 900):
        with suppress(NotDelivered):
            executor.run_sync("act", {}, context=in_run(call_id="call"))
    assert asked == [1, 900]


def test_a_request_is_plain_data():
    def approval(request):
        assert pickle.loads(pickle.dumps(request)) == request
        serializer = JsonPlusSerializer()
        assert serializer.loads_typed(serializer.dumps_typed(request)).args == {}
        return json.loads(json.dumps(asdict(request), default=str))["name"] == "act"

    assert Executor(Registry([spec(confirm=True)]), approval=approval).run_sync("act", {}) == {}
