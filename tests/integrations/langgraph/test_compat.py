"""Each of these fails when LangGraph drops a part that it never promised."""

from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Send
from toolmint.integrations.langgraph import _compat


def test_a_sent_task_is_told_from_an_ordinary_one():
    seen = []
    graph = StateGraph(MessagesState)
    for name in ("ordinary", "sent"):
        graph.add_node(name, lambda _: seen.append(_compat.is_sent_task()))
    graph.add_edge(START, "ordinary").add_conditional_edges("ordinary", lambda _: Send("sent", {}))
    graph.compile().invoke({"messages": []})
    assert seen == [False, True]
