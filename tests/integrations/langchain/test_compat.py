"""Each of these fails when LangChain or LangGraph drops a part that it never promised."""

from langchain.tools import ToolRuntime
from langchain_core.messages import HumanMessage
from langchain_core.runnables import RunnableLambda
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Command, Send
from toolmint.integrations.langchain import _compat

from support import on_thread


def test_the_enclosing_config_can_be_read():
    inside = RunnableLambda(lambda _: _compat.ambient_config())
    assert inside.invoke(0, {"configurable": {"a": 1}})["configurable"] == {"a": 1}
    assert _compat.ambient_config() == {}


def test_a_node_can_see_the_graphs_around_it():
    def graph_with(name, node, start):
        graph = StateGraph(MessagesState).add_node(name, node)
        return graph.add_conditional_edges(START, start)

    steps, given = [], {"messages": [HumanMessage("Hi.")]}
    look = graph_with("look", lambda _: steps.extend(_compat.graph_steps()), lambda _: "look")
    outer = graph_with("inner", look.compile(), lambda _: Send("inner", given))
    outer.compile(saver := InMemorySaver()).invoke({"messages": []}, on_thread())
    assert [(each.node, each.is_sent) for each in steps] == [("look", False), ("inner", True)]
    assert [step.state()["messages"] for step in steps] == [given["messages"]] * 2
    assert steps[1].task_input == given and steps[1].checkpointer is saver
    assert all(START in each.seen and isinstance(each.input_version, str) for each in steps)
    assert all(each.merges_by_id("messages") for each in steps)
    assert "inner" in steps[0].namespace and steps[0].checkpoint_id != steps[1].checkpoint_id


def test_injected_parameters_are_known():
    @tool
    def act(n: int, runtime: ToolRuntime):
        """Act."""

    assert _compat.injected_parameters(act) == {"runtime"}


def test_content_blocks_are_told_from_data():
    assert _compat.is_content_block({"type": "image"})
    assert not _compat.is_content_block({"type": "refund"})


def test_commands_are_known_to_be_passed_on():
    assert _compat.is_passed_on(Command()) and not _compat.is_passed_on("text")
