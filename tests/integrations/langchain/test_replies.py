"""What a model reads can be saved and sent, and was never meant for an operator."""

import json
import threading
from functools import reduce

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import ToolRetryMiddleware
from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.tools import tool as langchain_tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode
from langgraph.types import Command
from toolmint.integrations.langchain import structured_tool
from toolmint.runtime import (
    Decision,
    DeferredApproval,
    Executor,
    Hook,
    NotDelivered,
    OutcomeUnknown,
    RichResult,
    ToolError,
    ToolTimeout,
)

from support import Recorder, Spy, graph_of, on_thread, replies, request, scripted, spec

CALL = request("act", {})
BROKEN = "cut \ud83d"


class Unprintable:
    def __str__(self):
        raise RuntimeError


def cycle():
    items = []
    items.append(items)
    return items


ODD_VALUES = {
    "big": [2**64, -(2**63) - 1],
    "huge": {"n": 10**5000},
    "surrogate": BROKEN,
    "surrogate key": {BROKEN: [BROKEN]},
    "deep": reduce(lambda inner, _: [inner], range(3000), []),
    "quite deep": reduce(lambda inner, _: {"a": inner}, range(190), {}),
    "cycle": cycle(),
    "objects": [threading.Lock(), Unprintable(), b"\xff", float("nan"), {(1, 2): 3}],
}
WRAPPINGS = {
    "plain": lambda value: value,
    "rich": lambda value: RichResult(content=[{"type": "text", "text": BROKEN}], data=value),
    "message": lambda value: ToolMessage(BROKEN, artifact=value, tool_call_id="call_1"),
    "metadata": lambda value: ToolMessage(
        "", response_metadata={"v": value}, tool_call_id="call_1"
    ),
    "command": lambda value: Command(update={"messages": [WRAPPINGS["message"](value)]}),
}


@pytest.mark.parametrize("wrapping", WRAPPINGS)
@pytest.mark.parametrize("value", ODD_VALUES)
def test_whatever_a_tool_returns_can_be_stored_checkpointed_and_sent(store, value, wrapping):
    executor = Executor(store=store)
    handler = Spy(WRAPPINGS[wrapping](ODD_VALUES[value]))
    tool = structured_tool(spec(handler, record_payloads=True), executor=executor)
    graph = graph_of("agent", [tool], [CALL], checkpointer=InMemorySaver())
    graph.invoke({"messages": []}, on_thread())
    (content,) = replies(graph.get_state(on_thread()).values)
    assert json.dumps(content, ensure_ascii=False).encode()
    assert [entry.outcome for entry in executor.ledger()] == ["ok"]
    assert store.open_records("claims") == {}
    assert store.update("claims", handler.contexts[0].idempotency_key, lambda same: same)


@pytest.mark.parametrize(
    "outcome",
    [
        ToolError(BROKEN),
        Command(
            update={"messages": [{"role": "tool", "content": BROKEN, "tool_call_id": "call_1"}]}
        ),
    ],
)
def test_errors_and_commands_are_mended_too(store, outcome):
    tool = structured_tool(spec(Spy(outcome)), executor=Executor(store=store))
    graph = graph_of("agent", [tool], [CALL], checkpointer=InMemorySaver())
    assert replies(graph.invoke({"messages": []}, on_thread())) in (["cut \ufffd"], ["cut ?"])


def test_an_integer_that_no_checkpoint_holds_keeps_its_digits():
    result = RichResult(content=[{"type": "text", "text": "Read."}], data=[2**64, 2**64 - 1])
    reply = structured_tool(spec(Spy(result))).invoke(CALL)
    assert reply.artifact["structured_content"] == [str(2**64), 2**64 - 1]
    assert str(2**64) in reply.content


def test_the_model_hears_of_an_edit_even_if_the_call_then_fails(invoke):
    executor = Executor(approval=lambda request: Decision(approved=True, edited_args={"n": 2}))
    tool = structured_tool(spec(Spy(ToolError("No.")), confirm=True), executor=executor)
    for _ in range(2):
        reply = invoke(tool, CALL, on_thread())
        assert reply.status == "error" and reply.content.endswith('{"n": 2}\n\nNo.')
    assert invoke(tool, request("act", {"n": 2}, "unchanged")).content == '{"n":2}'


def with_retries(tool):
    retries = ToolRetryMiddleware(initial_delay=0, jitter=False)
    return create_agent(scripted([CALL]), [tool], middleware=[retries]), []


def handling_errors(tool):
    graph = StateGraph(MessagesState).add_node(ToolNode([tool], handle_tool_errors=True))
    return graph.add_edge(START, "tools").compile(), [AIMessage("", tool_calls=[CALL])]


@pytest.mark.parametrize("graph_with", [with_retries, handling_errors])
@pytest.mark.parametrize("show_failures", [False, True])
@pytest.mark.parametrize(
    ("raised", "options"),
    [
        (OutcomeUnknown("for the operator"), {}),
        (NotDelivered("for the operator"), {}),
        (KeyError("for the operator"), {}),
        (ToolTimeout("Too slow."), {}),
        (None, {"approval": DeferredApproval()}),
        (None, {"approval": lambda request: "yes"}),
        (None, {"hooks": [Hook(before=lambda call: 1)]}),
    ],
)
def test_a_model_never_reads_what_is_meant_for_an_operator(
    graph_with, show_failures, raised, options
):
    def handler(arguments, context):
        calls.append(1)
        raise type(raised)(*raised.args)

    calls, executor = [], Executor(**options)
    act = spec(handler, confirm="approval" in options, show_failures=show_failures)
    graph, messages = graph_with(structured_tool(act, executor=executor))
    (content,) = replies(graph.invoke({"messages": messages}, on_thread()))
    for word in ("operator", "settle", "claim", "call id", "Decision", "Answer"):
        assert word not in content
    assert len(calls) <= 1 or isinstance(raised, NotDelivered)


def test_a_typed_call_inside_another_tool_is_covered_and_the_operator_loses_nothing(one):
    class Lost(Recorder):
        def execute(self, *_):
            raise OutcomeUnknown("for the operator")

    typed = one({}).package.Toolkit(Lost()).act

    @langchain_tool
    def act():
        """Act."""
        return typed.call(typed.args_model())

    graph, messages = handling_errors(act)
    assert "operator" not in replies(graph.invoke({"messages": messages}))[0]
    with pytest.raises(OutcomeUnknown) as raised:
        graph_of("agent", [typed], [CALL]).invoke({"messages": []})
    assert "for the operator" in raised.value.__notes__
