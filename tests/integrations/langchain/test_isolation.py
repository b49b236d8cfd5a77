"""A tool keeps its executor and its policy, and one session never gets another's result."""

import uuid
from dataclasses import replace
from types import SimpleNamespace

import pytest
from langchain_core.messages import AIMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode
from langgraph.types import Command, interrupt
from toolmint.integrations.chat import run_tool_calls
from toolmint.integrations.langchain import INTEGRATION, structured_tool, structured_tools
from toolmint.runtime import (
    EnvelopeSession,
    Executor,
    GuardrailBlocked,
    Hook,
    Policy,
    Registry,
    ToolFailed,
    default_executor,
)

from support import Recorder, Spy, on_thread, replies, request, spec, tool

CALL = request("act", {})
MESSAGE = {"role": "assistant", "content": "", "tool_calls": [CALL]}


@pytest.fixture
def toolkit(one):
    return one({}).package.Toolkit


@pytest.fixture
def thread():
    return on_thread(str(uuid.uuid4()))


def blocking(*specs):
    def block(call):
        raise GuardrailBlocked("Blocked.")

    return Executor(Registry(specs), hooks=[Hook(before=block)])


@pytest.mark.parametrize(
    "route",
    [
        lambda registry: structured_tools(registry)[0].invoke({}),
        lambda registry: structured_tools(Registry(registry))[0].invoke({}),
        lambda registry: structured_tool(registry["act"]).invoke({}),
        lambda registry: structured_tool(replace(registry["act"], tags=["x"])).invoke({}),
        lambda registry: INTEGRATION.export_tool(registry["act"]).invoke({}),
        lambda registry: run_tool_calls(MESSAGE, registry, run_id="r")[0]["content"],
        lambda registry: run_tool_calls(MESSAGE, list(registry), run_id="r")[0]["content"],
    ],
)
def test_a_spec_keeps_its_executor_by_every_route(toolkit, route):
    (added := blocking()).registry.add(spec())
    registries = [
        toolkit(Recorder(), executor=blocking()).registry,
        toolkit(Recorder(), executor=blocking()).executor.registry,
        Registry([structured_tool(spec(), executor=blocking()).spec]),
        blocking(spec()).registry,
        added.registry,
    ]
    assert list(map(route, registries)) == ["Blocked."] * 5


def test_a_spec_in_two_executors_needs_to_be_told_which():
    shared = spec()
    strict, lenient = blocking(shared), Executor(Registry([shared]))
    with pytest.raises(ValueError, match="Pass executor="):
        structured_tool(shared)
    assert structured_tools(strict.registry)[0].invoke({}) == "Blocked."
    assert structured_tool(shared, executor=lenient).invoke({}) == "{}"


def bare_session(result):
    """It takes no weak references."""

    class Bare:
        __slots__ = ()

        def execute(self, name, arguments, context):
            return result

    return Bare()


@pytest.mark.parametrize(
    "policy", [Policy(), Policy(read_only=True, cache_ttl=60, cache_scope="global")]
)
@pytest.mark.parametrize(
    "session", [Recorder, bare_session, lambda r: SimpleNamespace(execute=Recorder(r).execute)]
)
def test_two_sessions_never_share_a_result(toolkit, thread, policy, session):
    for owner in map(str, range(20)):  # Each may get the memory address of the one before.
        made = toolkit(session(owner), default_policy=policy)
        assert made.handle_tool_call(CALL, thread).content == owner


def test_two_functions_never_share_a_result(one, thread):
    class Regions:
        def east(self, *_):
            return "e"

        def west(self, *_):
            return "w"

    bind, regions = one({}).module().bind, Regions()
    tools = [structured_tool(spec(Spy("a"))), structured_tool(spec(Spy("b")))]
    tools += [bind(lambda *_: "c"), bind(lambda *_: "d")]
    tools += [structured_tool(spec(method)) for method in (regions.east, regions.west)]
    assert [each.invoke(CALL, thread).content for each in tools] == list("abcdew")


def test_each_session_is_still_spared_its_own_repeats(toolkit, thread):
    sessions = [Recorder({"success": True, "data": owner}) for owner in "ab"]
    got = [toolkit(EnvelopeSession(s)).handle_tool_call(CALL, thread).content for s in sessions * 2]
    assert (got, [len(each.calls) for each in sessions]) == (list("abab"), [1, 1])


def test_each_sessions_call_in_doubt_is_listed_and_settled_apart(thread):
    tools = [structured_tool(spec(Spy(KeyError()))) for _ in "ab"]
    for each in tools:
        with pytest.raises(ToolFailed):
            each.invoke(CALL, thread)
    mine = thread["configurable"]["thread_id"]
    listed = [call for call in default_executor().unsettled() if call.thread_id == mine]
    for call, owner in zip(listed, "ab", strict=True):
        default_executor().settle(call.id, result=owner)
    assert [each.invoke(CALL, thread).content for each in tools] == ["a", "b"]


def test_a_retried_handler_that_makes_its_session_anew_repeats_nothing(toolkit, thread):
    def outer(arguments, context):
        sessions.append(Recorder())
        toolkit(sessions[-1]).act.invoke({})
        return flaky(arguments, context)

    sessions, flaky = [], Spy(KeyError())
    structured_tool(spec(outer, "outer", retries=1, backoff=0, idempotent=True)).invoke(
        CALL, thread
    )
    assert [len(each.calls) for each in sessions] == [1, 0]


def pausing_graph(tools, saver):
    def node(state):
        result = ToolNode(tools).invoke(state)
        interrupt("Go on?")
        return result

    return StateGraph(MessagesState).add_node(node).add_edge(START, "node").compile(saver)


def test_a_rebuilt_toolkit_sees_the_thread_that_it_resumes_and_no_other(toolkit, thread):
    for owner in "ab":  # Two programs, whose threads, messages and calls all have the same ids.
        saver, sessions = InMemorySaver(), [Recorder(owner), Recorder("again")]
        start = {"messages": [AIMessage("", tool_calls=[CALL], id="message")]}
        for session, given in zip(sessions, (start, Command(resume=True)), strict=True):
            state = pausing_graph(toolkit(session).get_tools(), saver).invoke(given, thread)
        assert (replies(state), [len(each.calls) for each in sessions]) == ([owner], [1, 0])


def test_two_sessions_in_one_node_each_get_the_call(toolkit, thread):
    def node(state):
        got = [toolkit(Recorder(owner)).handle_tool_call(CALL).content for owner in "ab"]
        return {"messages": got}

    graph = (
        StateGraph(MessagesState).add_node(node).add_edge(START, "node").compile(InMemorySaver())
    )
    assert [each.content for each in graph.invoke({"messages": []}, thread)["messages"]] == [
        "a",
        "b",
    ]


@pytest.mark.parametrize("names", [("db.drop", "db_drop"), ("db/drop", "db.drop")])
def test_a_policy_does_not_move_to_a_new_tool_that_takes_its_name(build, names):
    old, new = names
    policies = {"db_drop": Policy(confirm=True)}
    build([tool(old)]).package.Toolkit(Recorder(), policies=policies)
    grown = build([tool(old), tool(new)])
    with pytest.raises(ValueError, match=f"now the tool '{new}', but may have been '{old}'"):
        grown.package.Toolkit(Recorder(), policies=policies)
    grown.package.Toolkit(Recorder(), policies=policies | {grown.tools[old].name: Policy()})
    pinned = build([tool(old), tool(new)], renames={old: "db_drop", new: "newcomer"})
    assert pinned.package.Toolkit(Recorder(), policies=policies).db_drop.spec.policy.confirm


def test_a_toolkit_does_not_go_round_the_executor_that_holds_its_registry(toolkit):
    made = toolkit(session := Recorder())
    early = made.act
    executor = Executor(made.registry, hooks=blocking()._services.hooks)
    with pytest.raises(ToolFailed, match=r"executor=executor"):
        early.invoke({})
    with pytest.raises(ValueError, match=r"executor=executor"):
        made.get_tools("openai")
    assert structured_tools(executor.registry)[0].invoke({}) == "Blocked." and not session.calls
