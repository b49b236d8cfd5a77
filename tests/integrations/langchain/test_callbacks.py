"""Typed calls, as LangChain's callbacks see them."""

import asyncio

import pytest
from langchain_core.runnables import RunnableLambda
from langchain_core.tracers.context import collect_runs
from langchain_core.tracers.run_collector import RunCollectorCallbackHandler
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Command, interrupt
from toolmint.runtime import CallContext, Executor, ToolError, ToolResultInvalid

from shop_tools import Toolkit
from support import Spy, in_run, on_thread

SENT, RESULT = {"orderId": "A-17", "amountCents": 1}, {"refundId": "R-1", "amountCents": 1}


def refund_by(handler):
    class Session:
        def execute(self, name, arguments, context):
            return handler(arguments, context)

    return Toolkit(Session(), executor=Executor()).refund_order


def args_of(tool):
    return tool.args_model.model_validate(SENT)


@pytest.fixture(params=["sync", "async"])
def call(request):
    if request.param == "sync":
        return lambda tool, context=None: tool.call(args_of(tool), context=context)
    return lambda tool, context=None: asyncio.run(tool.acall(args_of(tool), context=context))


@pytest.mark.parametrize("place", ["ambient", "context", "tool", "global"])
def test_callbacks_are_found(call, place):
    tool, seen = refund_by(Spy(RESULT)), RunCollectorCallbackHandler()
    config = {"callbacks": [seen], "tags": ["mine"]}
    if place == "ambient":
        result = RunnableLambda(lambda _: call(tool)).invoke(0, config)
    elif place == "context":
        result = call(tool, CallContext(config=config))
    elif place == "tool":
        result = call(tool.model_copy(update={"callbacks": [seen]}))
    else:
        with collect_runs() as seen:
            result = call(tool)
    (run,) = seen.traced_runs[0].child_runs if place == "ambient" else seen.traced_runs
    assert (run.name, run.run_type, run.inputs) == ("refund_order", "tool", SENT)
    assert run.outputs == {"output": result} and result.to_wire() == RESULT
    assert ("mine" in run.tags) == (place in ("ambient", "context"))


@pytest.mark.parametrize(
    ("outcome", "error"), [(ToolError("No."), ToolError), ({}, ToolResultInvalid)]
)
def test_errors_are_reported_and_raised(call, outcome, error):
    with collect_runs() as seen, pytest.raises(error):
        call(refund_by(Spy(outcome)))
    assert error.__name__ in seen.traced_runs[0].error


def test_nested_runs_are_children_and_keep_their_context(call):
    def outer(arguments, context):
        RunnableLambda(str, name="ambient").invoke(0)
        RunnableLambda(str, name="passed").invoke(0, context.config)
        inner.call(args_of(inner))
        return inner.call(args_of(inner), context=context).to_wire()

    inner, seen = refund_by(spy := Spy(*[RESULT] * 4)), RunCollectorCallbackHandler()
    for callbacks in ([], [seen]):
        config = {"callbacks": callbacks, "configurable": {"thread_id": "other", "user": "u-1"}}
        call(refund_by(outer), in_run(call_id="outer", config=config, runtime="own"))
        inner = refund_by(spy)
    (run,) = seen.traced_runs
    assert [each.name for each in run.child_runs] == ["ambient", "passed", *["refund_order"] * 2]
    known = [(c, c.idempotency_key, c.config["configurable"], c.runtime) for c in spy.contexts]
    assert known[:2] == known[2:] and len(known) == 4


def test_a_call_is_the_same_call_once_it_is_watched():
    async def node(state):
        await tool.acall(args_of(tool))
        interrupt("Go on?")

    async def resumed():
        await graph.ainvoke({"messages": []}, on_thread())
        events = graph.astream_events(Command(resume=True), on_thread(), version="v2")
        return [each["event"] async for each in events if each["name"] == tool.name]

    tool = refund_by(spy := Spy(RESULT))
    graph = (
        StateGraph(MessagesState).add_node(node).add_edge(START, "node").compile(InMemorySaver())
    )
    assert asyncio.run(resumed()) == ["on_tool_start", "on_tool_end"]
    assert spy.calls == [SENT] and [e.replayed for e in tool.executor.ledger()] == [False, True]


def test_with_no_callbacks_the_config_is_untouched(call):
    call(refund_by(spy := Spy(RESULT)))
    assert spy.contexts[0].config == {}
