"""What makes two calls in a graph the same call, whatever holds its messages."""

import itertools
import operator
from typing import Annotated, TypedDict

import pytest
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.func import entrypoint, task
from langgraph.graph import START, StateGraph, add_messages
from langgraph.prebuilt import ToolNode
from langgraph.types import Command, Send, interrupt
from toolmint.integrations.langchain import structured_tool
from toolmint.runtime import Executor

from support import Spy, on_thread, request, spec

CALL = request("act", {}, "call_0")
REDUCERS = {
    "add_messages": Annotated[list, add_messages],
    "add": Annotated[list, operator.add],
    "last two": Annotated[list, lambda old, new: [*old, *new][-2:]],
    "replace": list,
}


class Flow:
    """Each input makes the model repeat the very same call `turns` times."""

    def __init__(self, key, reducer, layout, ids=lambda: None, turns=1, pauses=False):
        self.key, self.spy, self.executor = key, Spy(), Executor()
        fields = {"messages": REDUCERS["add_messages"], key: REDUCERS[reducer], "left": int}
        state, self.input = TypedDict("State", fields), {key: [HumanMessage("Go.")], "left": turns}
        tool_node = ToolNode(
            [structured_tool(spec(self.spy), executor=self.executor)], messages_key=key
        )

        def model(state):
            return {key: [AIMessage("", tool_calls=[CALL], id=ids())], "left": state["left"] - 1}

        def tools(state):
            result = tool_node.invoke(state)
            return (not pauses or interrupt("Go on?")) and result

        def alone(node):
            return StateGraph(state).add_node("inner", node).add_edge(START, "inner").compile()

        graph = StateGraph(state).add_node(model).add_edge(START, "model")
        graph.add_node("tools", alone(tools) if layout == "tools in a subgraph" else tools)
        sent = layout == "sent"
        graph.add_conditional_edges(
            "model", lambda state: Send("tools", [CALL]) if sent else "tools"
        )
        graph.add_conditional_edges("tools", lambda state: "model" if state["left"] else [])
        if layout == "all in a subgraph":
            inner = graph.compile()
            graph = StateGraph(state).add_edge(START, "tools")
            graph.add_node("tools", lambda state: inner.invoke(self.input) and None)
        self.graph = graph.compile(InMemorySaver())

    def go(self, given, config=None, **options):
        self.graph.invoke(given, config or on_thread(), **options)
        return len(self.spy.calls)


def every(layouts):
    def decorate(test):
        for name, values in (
            ("key", ["messages", "chat"]),
            ("reducer", REDUCERS),
            ("layout", layouts),
        ):
            test = pytest.mark.parametrize(name, values)(test)
        return pytest.mark.parametrize("ids_like", [None, "short {}", "{:032}"])(test)

    return decorate


def numbered(ids_like):
    numbers = itertools.count()
    return lambda: ids_like and ids_like.format(next(numbers))


LAYOUTS = ["plain", "sent", "tools in a subgraph"]


@every([*LAYOUTS, "all in a subgraph"])
def test_a_later_turn_makes_a_new_call(key, reducer, layout, ids_like):
    flow = Flow(key, reducer, layout, numbered(ids_like), turns=3)
    assert [flow.go(flow.input) for _ in range(2)] == [3, 6]


@every(LAYOUTS)
def test_a_replayed_checkpoint_repeats_nothing(key, reducer, layout, ids_like):
    flow = Flow(key, reducer, layout, numbered(ids_like), turns=2)
    flow.go(flow.input)
    before = [each for each in flow.graph.get_state_history(on_thread()) if each.next == ("tools",)]
    assert [flow.go(None, each.config, interrupt_before=["model"]) for each in before] == [2, 2]


@every(LAYOUTS)
def test_an_update_of_a_paused_thread_repeats_nothing(key, reducer, layout, ids_like):
    flow = Flow(key, reducer, layout, numbered(ids_like), pauses=True)
    flow.go(flow.input)
    kept = flow.graph.get_state(on_thread()).values[key] if reducer == "replace" else []
    flow.graph.update_state(on_thread(), {key: [*kept, HumanMessage("Hurry.")]}, as_node="model")
    assert [flow.go(None), flow.go(Command(resume=True))] == [1, 1]


@every(["plain", "sent"])
def test_a_new_input_abandons_the_paused_call(key, reducer, layout, ids_like):
    flow = Flow(key, reducer, layout, numbered(ids_like), pauses=True)
    assert [flow.go(flow.input) for _ in range(2)] == [1, 2]


@pytest.mark.parametrize("key", ["messages", "chat"])
@pytest.mark.parametrize("reducer", REDUCERS)
def test_messages_that_share_an_id_make_calls_of_their_own(key, reducer):
    flow = Flow(key, reducer, "plain", lambda: "same", turns=3)
    assert flow.go(flow.input) == 3


@pytest.mark.parametrize("name", ["act", "delegate"])
def test_a_stale_call_under_another_key_does_not_stand_for_new_ones(name):
    flow = Flow("chat", "add_messages", "plain", turns=3)
    stale = AIMessage("", tool_calls=[CALL | {"name": name}])
    assert flow.go(flow.input | {"messages": [stale]}) == 3


def counted():
    spy = Spy()
    return structured_tool(spec(spy), executor=Executor()), spy.calls


def said(**more):
    return AIMessage("", tool_calls=[CALL], **more)


@pytest.mark.parametrize("more", [{}, {"id": None}], ids=["ids", "no ids"])
@pytest.mark.parametrize("is_parallel", [True, False])
def test_two_agents_that_say_the_same_make_a_call_each(more, is_parallel):
    tool, calls = counted()
    graph = StateGraph(TypedDict("State", dict.fromkeys("ab", REDUCERS["add"])))
    for name, key, after in [
        ("1", "a", START),
        ("2", "b", START) if is_parallel else ("2", "a", "tools 1"),
    ]:
        graph.add_node(f"model {name}", lambda _, key=key: {key: [said(**more)]})
        graph.add_node(f"tools {name}", ToolNode([tool], messages_key=key))
        graph.add_edge(after, f"model {name}").add_edge(f"model {name}", f"tools {name}")
    graph.compile(InMemorySaver()).invoke({"a": []}, on_thread())
    assert len(calls) == 2


@pytest.mark.parametrize("more", [{}, {"id": None}], ids=["ids", "no ids"])
def test_each_send_with_a_message_of_its_own_makes_a_call(more):
    tool, calls = counted()
    graph = StateGraph(TypedDict("State", {"messages": Annotated[list, operator.add]})).add_node(
        ToolNode([tool])
    )
    graph.add_conditional_edges(
        START, lambda _: [Send("tools", {"messages": [said(**more)]}) for _ in "ab"]
    )
    graph.compile(InMemorySaver()).invoke({"messages": []}, on_thread())
    assert len(calls) == 2


def test_a_change_to_another_list_repeats_nothing():
    flow = Flow("chat", "add_messages", "plain", pauses=True)
    other = AIMessage("", tool_calls=[CALL | {"args": {"n": 1}}])
    flow.go(flow.input | {"messages": [other]})
    reply = ToolMessage("Done.", tool_call_id="call_0")
    flow.graph.update_state(on_thread(), {"messages": [reply]}, as_node="model")
    assert flow.go(None) == 1


@pytest.mark.parametrize(
    "holding",
    [
        lambda message: message,
        lambda message: {message.id: message},
        lambda message: {"billing": [message]},
        lambda message: [message.model_dump()],
        lambda message: [message, AIMessage("Working on it.")],
    ],
)
@pytest.mark.parametrize("is_nested", [False, True])
def test_a_replay_repeats_nothing_however_the_state_holds_the_message(holding, is_nested):
    def node(_):
        return tool.invoke(CALL) and None

    tool, calls = counted()
    inner = (
        StateGraph(TypedDict("Inner", {"n": int})).add_node(node).add_edge(START, "node").compile()
    )
    graph = StateGraph(TypedDict("State", {"held": object})).add_edge(START, "tools")
    graph = graph.add_node(
        "tools", (lambda _: inner.invoke({"n": 1})) if is_nested else node
    ).compile(InMemorySaver())
    graph.invoke({"held": holding(said())}, on_thread())
    (before,) = (each for each in graph.get_state_history(on_thread()) if each.next == ("tools",))
    graph.invoke(None, before.config)
    assert len(calls) == 1


def test_each_task_of_the_functional_api_makes_a_call():
    tool, calls = counted()

    @task
    def run(call):
        return tool.invoke(call)

    @entrypoint(checkpointer=InMemorySaver())
    def agent(_, previous=None):
        return [*(previous or ()), *(each for _ in "12" for each in (said(), run(CALL).result()))]

    for turn in range(2):
        agent.invoke(turn, on_thread())
    assert len(calls) == 4
