"""Each of these fails when LangChain or LangGraph drops a part that it never promised."""

from langchain.tools import ToolRuntime
from langchain_core.messages import HumanMessage
from langchain_core.runnables import RunnableLambda
from langchain_core.tools import tool
from langgraph.graph import START, MessagesState, StateGraph
from toolmint.integrations.langchain import _compat


def test_the_enclosing_config_can_be_read():
    inside = RunnableLambda(lambda _: _compat.ambient_config())
    assert inside.invoke(0, {"configurable": {"a": 1}})["configurable"] == {"a": 1}
    assert _compat.ambient_config() == {}


def test_a_node_can_read_the_messages_of_its_graph():
    seen = []
    graph = StateGraph(MessagesState).add_node("n", lambda _: seen.extend(_compat.graph_messages()))
    graph.add_edge(START, "n").compile().invoke({"messages": [HumanMessage("Hi.")]})
    assert [message.content for message in seen] == ["Hi."]


def test_injected_parameters_are_known():
    @tool
    def act(n: int, runtime: ToolRuntime):
        """Act."""

    assert _compat.injected_parameters(act) == {"runtime"}


def test_content_blocks_are_told_from_data():
    assert _compat.is_content_block({"type": "image"})
    assert not _compat.is_content_block({"type": "refund"})
