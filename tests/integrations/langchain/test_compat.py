"""Each of these fails when LangChain or LangGraph drops a part that it never promised."""

from contextvars import ContextVar
from typing import Annotated
from unittest.mock import Mock

from langchain.tools import InjectedState, ToolRuntime
from langchain_core.callbacks import BaseCallbackHandler, CallbackManager
from langchain_core.messages import HumanMessage
from langchain_core.runnables import RunnableLambda
from langchain_core.tools import InjectedToolCallId, tool
from langchain_core.tracers import context as tracers
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Command, Send, interrupt
from langsmith import RunTree, configure, tracing_context, utils
from toolmint.integrations.langchain import _compat
from toolmint.integrations.langchain._tasks import current_task

from support import on_thread


def test_the_enclosing_config_can_be_read():
    inside = RunnableLambda(lambda _: _compat.ambient_config())
    assert inside.invoke(0, {"configurable": {"a": 1}})["configurable"] == {"a": 1}
    assert _compat.ambient_config() == {}


def test_a_node_can_see_the_graphs_around_it():
    def graph_with(name, node, start):
        graph = StateGraph(MessagesState).add_node(name, node)
        return graph.add_conditional_edges(START, start)

    def look(state):
        steps = current_task().steps
        assert [(each.node, each.is_sent) for each in steps] == [("look", False), ("inner", True)]
        assert [step.state()["messages"] for step in steps] == [given["messages"]] * 2
        assert steps[1].task_input == given and steps[1].checkpointer is saver
        assert all(START in each.seen and isinstance(each.input_version, str) for each in steps)
        assert all(each.merges_by_id("messages") for each in steps)
        assert "inner" in steps[0].namespace[0] and steps[0].checkpoint_id != steps[1].checkpoint_id
        return {"messages": ["Seen."]}

    given, inner = {"messages": [HumanMessage("Hi.")]}, graph_with("look", look, lambda _: "look")
    outer = graph_with("inner", inner.compile(), lambda _: Send("inner", given))
    state = outer.compile(saver := InMemorySaver()).invoke(given, on_thread())
    assert state["messages"][-1].content == "Seen."


def test_a_node_can_see_how_its_graph_was_resumed():
    def node(state):
        graph = current_task().steps[0].graph
        shown = [each.value for each in graph.interrupts()]
        facts = graph.is_resumed, graph.resume, graph.names_checkpoint, graph.is_superseded
        seen.append((*facts, shown, graph.saving is not None))
        graph.at_exit(lambda: ended.append(graph.has_finished))
        interrupt("Go on?")

    seen, ended = [], []
    graph = StateGraph(MessagesState).add_node(node).add_edge(START, "node")
    graph = graph.compile(InMemorySaver())
    graph.invoke({"messages": []}, on_thread())
    # Older releases say only of such a checkpoint that the thread has moved past it.
    paused = graph.update_state(on_thread(), {"messages": []}, as_node=START)
    graph.invoke(None, on_thread())
    del seen[1:], ended[1:]
    for config in (on_thread(), paused):
        graph.invoke(Command(resume="yes"), config)
    assert ended == [False, True, True]
    assert seen == [
        (False, None, False, False, [], True),
        (True, "yes", False, False, ["Go on?"], False),
        (True, "yes", True, True, ["Go on?"], False),
    ]


def test_injected_parameters_are_known():
    @tool
    def act(n: int, runtime: ToolRuntime):
        """Act."""

    assert _compat.injected_parameters(act) == {"runtime"}


def test_what_a_graph_would_inject_is_known():
    @tool
    def act(n: int, own: Annotated[str, InjectedToolCallId], a: Annotated[int, InjectedState("a")]):
        """Act."""

    assert _compat.injected_parameters(act) == {"own", "a"}
    assert _compat.call_id_parameters(act) == {"own"}
    assert _compat.graph_arguments(act, ToolRuntime({"a": 1}, None, {}, print, "id", None)) == {
        "a": 1
    }


def test_the_enclosing_callbacks_can_be_replaced():
    with _compat.with_callbacks(manager := CallbackManager([])) as variables:
        assert variables.run(_compat.ambient_config) == {"callbacks": manager}
        assert _compat.ambient_config() == {}


def test_global_callbacks_are_noticed(monkeypatch):
    assert not _compat.has_global_callbacks()
    for watching in (tracers.collect_runs(), tracing_context(enabled="local")):
        with watching:
            assert _compat.has_global_callbacks()
    tracers.register_configure_hook(
        ContextVar("own", default=None), True, BaseCallbackHandler, "OWN"
    )
    try:
        assert not _compat.has_global_callbacks()
        monkeypatch.setenv("OWN", "1")
        assert _compat.has_global_callbacks()
    finally:
        tracers._configure_hooks.pop()


def test_each_switch_for_tracing_is_read_cheaply(monkeypatch):
    assert not _compat._may_trace()
    parent, client = RunTree(name="outer"), Mock()
    for tracing in (tracing_context(parent=parent), tracers.tracing_v2_enabled(client=client)):
        with tracing:
            assert _compat.has_global_callbacks()
    try:
        configure(enabled=True)
        assert _compat.has_global_callbacks()
        configure(enabled=None)
        monkeypatch.setenv("LANGSMITH_TRACING", "true")
        utils.get_env_var.cache_clear()
        assert _compat.has_global_callbacks()
    finally:
        configure(enabled=None)
        utils.get_env_var.cache_clear()


def test_content_blocks_are_told_from_data():
    assert _compat.is_content_block({"type": "image"})
    assert not _compat.is_content_block({"type": "refund"})


def test_commands_are_known_to_be_passed_on():
    assert _compat.is_passed_on(Command()) and not _compat.is_passed_on("text")
    assert _compat.is_passed_on([Command()]) and not _compat.is_passed_on([])
