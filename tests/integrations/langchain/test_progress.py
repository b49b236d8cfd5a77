"""A handler's progress, on LangGraph's custom stream."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

import pytest
from langgraph.graph import START, MessagesState, StateGraph
from toolmint.integrations.langchain import structured_tool
from toolmint.runtime import Executor, Registry

from support import graph_of, request, spec


def plain(arguments, context):
    context.report_progress(arguments["n"], 2, "Working.")
    return "done"


async def awaited(arguments, context):
    return plain(arguments, context)


def in_bare_thread(arguments, context):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(plain, arguments, context).result()


@pytest.fixture(params=["sync", "async"])
def stream(request):
    def stream(graph):
        given, options = {"messages": []}, {"stream_mode": "custom", "subgraphs": True}

        async def collect():
            return [each async for each in graph.astream(given, **options)]

        is_sync = request.param == "sync"
        return list(graph.stream(given, **options)) if is_sync else asyncio.run(collect())

    return stream


@pytest.mark.parametrize(("kind", "timeout", "depth"), [("agent", None, 0), ("node", 60, 1)])
@pytest.mark.parametrize("handler", [plain, awaited, in_bare_thread])
def test_progress_names_its_call(stream, handler, kind, timeout, depth):
    calls = [request("act", {"n": n}, f"call_{n}") for n in (1, 2)]
    graph = graph_of(kind, [structured_tool(spec(handler, timeout=timeout))], calls)
    if depth:
        graph = (
            StateGraph(MessagesState).add_node("inner", graph).add_edge(START, "inner").compile()
        )
    places, events = zip(*stream(graph), strict=True)
    common = {"type": "tool_progress", "name": "act", "total": 2, "message": "Working."}
    assert sorted(events, key=lambda event: event["progress"]) == [
        common | {"tool_call_id": f"call_{n}", "progress": n} for n in (1, 2)
    ]
    assert [len(place) for place in places] == [depth] * 2


def test_a_nested_call_reports_under_its_own_name(stream):
    outer = spec(lambda arguments, context: executor.run_sync("inner", {"n": 1}))
    executor = Executor(Registry([outer, spec(plain, "inner")]))
    graph = graph_of("agent", [structured_tool(outer)], [request("act", {})])
    assert [event["name"] for _, event in stream(graph)] == ["inner"]


def test_outside_a_graph_it_does_nothing(invoke):
    assert invoke(structured_tool(spec(plain)), {"n": 1}) == "done"
