"""Imported tools that take injected arguments."""

import asyncio
from typing import Annotated, Any

import pytest
from langchain.agents import AgentState, create_agent
from langchain.tools import InjectedState, InjectedStore, ToolRuntime
from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.runnables import RunnableConfig
from langchain_core.tools import InjectedToolArg, InjectedToolCallId, tool
from langchain_core.tracers.run_collector import RunCollectorCallbackHandler
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, StateGraph
from langgraph.prebuilt import ToolNode
from langgraph.store.memory import InMemoryStore
from langgraph.types import Command
from pydantic import BaseModel, model_validator
from toolmint.integrations.langchain import import_langchain, structured_tools
from toolmint.runtime import Executor, Hook, NotDelivered

from support import INTEGER, in_run, obj, on_thread, replies, request, scripted

STORE = InMemoryStore()


class State(AgentState):
    user: str


@tool
def runtime_user(n: int, runtime: ToolRuntime[dict]) -> list:
    """Look."""
    is_own = runtime.store is STORE
    return [n, runtime.state["user"], runtime.context, runtime.tool_call_id, is_own]


@tool
async def annotated(
    n: int,
    state: Annotated[dict, InjectedState],
    user: Annotated[str, InjectedState("user")],
    store: Annotated[Any, InjectedStore()],
    call_id: Annotated[str, InjectedToolCallId],
    config: RunnableConfig,
    absent: Annotated[str, InjectedState("absent")] = "default",
    other: Annotated[str, InjectedToolArg] = "default",
) -> dict:
    """Look."""
    thread = config["configurable"]["thread_id"]
    return {"got": [n, state["user"], user, store is STORE, call_id, thread, absent, other]}


@tool(args_schema=obj(n=INTEGER))
def beside_schema(n: int, runtime: ToolRuntime, **more) -> str:
    """Look."""
    return runtime.state["user"]


@tool
def rename(n: int, call_id: Annotated[str, InjectedToolCallId]) -> Command:
    """Rename."""
    return Command(update={"user": "new", "messages": [ToolMessage("Ok.", tool_call_id=call_id)]})


@tool
def several(n: int, runtime: ToolRuntime[dict]) -> list:
    """Rename."""
    return [Command(update={"user": "new"}), ToolMessage("Ok.", tool_call_id=runtime.tool_call_id)]


def exported(*tools, executor=None, **options):
    executor = executor or Executor()
    import_langchain(executor.registry, tools, **options)
    return structured_tools(executor.registry)


def graph_with(kind, tools, call, store=STORE):
    options = {"checkpointer": InMemorySaver(), "store": store}
    if kind == "agent":
        return create_agent(scripted([call]), tools, state_schema=State, **options)
    graph = StateGraph(State).add_node("tools", ToolNode(tools))
    graph.add_node("model", lambda _: {"messages": [AIMessage("", tool_calls=[call])]})
    return graph.add_edge(START, "model").add_edge("model", "tools").compile(**options)


def given():
    return {"messages": [], "user": "private"}


@pytest.mark.parametrize("kind", ["agent", "node"])
@pytest.mark.parametrize(
    "original", [runtime_user, annotated, beside_schema, rename, several], ids=lambda t: t.name
)
def test_a_tool_gets_what_it_would_without_toolmint(invoke, kind, original):
    names = "runtime state user store call_id absent other toolmint_runtime".split()
    call = request(original.name, {"n": 1} | dict.fromkeys(names, "from the model"))
    options = {"config": on_thread(), "context": {"tenant": 1}}
    expected = asyncio.run(graph_with(kind, [original], call).ainvoke(given(), **options))
    state = invoke(graph_with(kind, exported(original), call), given(), **options)
    ours, theirs = (str(replies(each)).replace(" ", "") for each in (state, expected))
    assert (ours, state["user"]) == (theirs, expected["user"])
    assert state["messages"][1].status == "success" and "from the model" not in str(replies(state))


@pytest.mark.parametrize("original", [runtime_user, annotated], ids=lambda t: t.name)
def test_injected_values_go_around_the_executor(invoke, original):
    hooked, seen = [], RunCollectorCallbackHandler()
    hook = Hook(before=lambda call: hooked.append(call.args))
    executor = Executor(hooks=[hook], approval=lambda asked: not hooked.append(asked.args))
    tools = exported(original, executor=executor, prefix="my_", confirm=True, record_payloads=True)
    graph = graph_with("agent", tools, request(tools[0].name, {"n": 1}))
    options = {"config": on_thread() | {"callbacks": [seen]}, "context": {}}
    reply = invoke(graph, given(), **options)["messages"][1]
    assert "private" in reply.content and reply.name == tools[0].name
    runs = list(seen.traced_runs)
    for run in runs:
        runs.extend(run.child_runs)
    traced = [run.inputs for run in runs if run.run_type == "tool"]
    assert hooked + [entry.args for entry in executor.ledger()] + traced == [{"n": 1}] * 5


@pytest.mark.parametrize("original", [runtime_user, annotated, beside_schema], ids=lambda t: t.name)
def test_outside_a_graph_the_tool_does_not_run(invoke, original):
    (own,) = exported(original)
    args = {"n": 1, "toolmint_runtime": {"state": given()}, "runtime": {}, "user": "root"}
    for _ in range(2):
        with pytest.raises(NotDelivered, match=r"injected (runtime|state, store, user)\."):
            invoke(own, request(own.name, args), on_thread())
    assert own.executor.unsettled() == []


@pytest.mark.parametrize(
    ("state", "store", "cause"),
    [
        ({}, STORE, "'user'"),
        (given(), None, "a store"),
        ({"user": ["private"]}, STORE, "injected user"),
    ],
)
def test_a_graph_that_lacks_a_value_says_so(invoke, state, store, cause):
    (own,) = exported(annotated)
    graph = graph_with("node", [own], request(own.name, {"n": 1}), store)
    with pytest.raises(NotDelivered, match=cause) as raised:
        invoke(graph, {"messages": []} | state, on_thread())
    assert "private" not in str(raised.value.__notes__) and own.executor.unsettled() == []


def test_a_nested_call_does_not_get_its_callers_runtime(invoke):
    @tool
    def outer(runtime: ToolRuntime) -> str:
        """Call another."""
        with pytest.raises(NotDelivered):
            executor.run_sync("beside_schema", {"n": 1})
        return "refused"

    tools = exported(outer, beside_schema, executor=(executor := Executor()))
    graph = graph_with("agent", tools, request("outer", {}))
    assert replies(invoke(graph, given(), on_thread())) == ["refused"]


def test_every_call_has_an_id_to_inject(run):
    result = run(exported(rename)[0].executor, {"n": 1}, in_run(call_id="own"), "rename")
    assert result.update["messages"][0].tool_call_id == "own"


def test_the_whole_model_judges_once_it_has_every_field(invoke):
    class Arguments(BaseModel):
        n: int
        user: Annotated[str, InjectedState("user")]

        @model_validator(mode="after")
        def is_allowed(self):
            raise ValueError("too many for this user")

    tools = exported(tool("act", args_schema=Arguments, description="Act.")(lambda n, user: n))
    state = invoke(graph_with("agent", tools, request("act", {"n": 1})), given(), on_thread())
    assert state["messages"][1].status == "error" and "too many" in replies(state)[0]
