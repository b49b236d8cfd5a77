"""Tools as LangChain and LangGraph use them."""

import asyncio
import copy
from dataclasses import replace

import pytest
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import ToolMessage
from langchain_core.runnables import RunnableLambda
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.errors import ParentCommand
from langgraph.types import Command, interrupt
from pydantic import BaseModel, ValidationError
from toolmint.integrations.langchain import INTEGRATION, structured_tool, structured_tools
from toolmint.runtime import (
    ApprovalDenied,
    ApprovalPending,
    DeferredApproval,
    Executor,
    GuardrailBlocked,
    Policy,
    Registry,
    RunLimitExceeded,
    ToolArgsInvalid,
    ToolError,
    ToolFailed,
    ToolTimeout,
)

import shop_tools
from shop_tools.get_order import GetOrderArgs
from support import Recorder, Spy, graph_of, on_thread, replies, request, spec

graphs = pytest.mark.parametrize("kind", ["agent", "node"])


def exported(*given, approval=None, **policy):
    return structured_tool(spec(*given, **policy), executor=Executor(approval=approval))


def test_only_specs_that_target_langchain_are_exported():
    targets = {"any": None, "ours": ["langchain"], "theirs": ["other"], "none": []}
    registry = Registry(replace(spec(name=name), targets=each) for name, each in targets.items())
    assert [tool.name for tool in structured_tools(registry)] == ["any", "ours"]
    assert INTEGRATION.export_tool(registry["theirs"]).invoke({"n": 1}) == '{"n":1}'


@pytest.mark.parametrize(
    ("configurable", "ids"),
    [
        ({"run_id": "run", "thread_id": "thread"}, ("run", "thread")),
        ({"thread_id": 0}, ("0", "0")),
    ],
)
def test_ids_come_from_the_tool_call_and_the_config(invoke, configurable, ids):
    spy, config = Spy(), {"configurable": configurable}
    invoke(exported(spy), request("act", {}, "call_7"), config)
    for context in (
        spy.contexts[0],
        INTEGRATION.bind_context(request("act", {}, "call_7"), config),
    ):
        assert (context.call_id, context.run_id, context.thread_id) == ("call_7", *ids)


def test_without_them_each_call_gets_fresh_ids(invoke):
    spy = Spy()
    for _ in range(2):
        invoke(exported(spy), {"id": "an argument"})
    contexts = [*spy.contexts, INTEGRATION.bind_context({"id": "an argument"})]
    ids = {each for context in contexts for each in (context.call_id, context.run_id)}
    assert len(ids - {"", "an argument"}) == 6


def test_an_inner_call_joins_the_outer_run(invoke):
    spy = Spy()
    inner = exported(spy)

    def outer(arguments, context):
        inner.invoke({}, {"configurable": {"run_id": "ignored"}})
        inner.executor.registry.add(inner.spec)
        inner.executor.run_sync("act", {}, context=context)

    invoke(exported(outer, "outer"), request("outer", {}), on_thread())
    assert [(each.run_id, each.thread_id) for each in spy.contexts] == [("thread", "thread")] * 2
    assert len({each.call_id for each in spy.contexts} - {"call_1"}) == 2


def test_a_typed_call_takes_the_enclosing_config():
    limit = {"get_order": Policy(once_per_run=True)}
    session = Recorder({"status": "open", "lines": []})
    shop = shop_tools.Toolkit(session, executor=Executor(), policies=limit)
    step = RunnableLambda(lambda _: shop.get_order.call(GetOrderArgs(order_id="A-1")))
    assert step.invoke(None, on_thread()).status == "open"
    with pytest.raises(RunLimitExceeded):
        step.invoke(None, on_thread())
    with pytest.raises(ToolError, match="Gone"):
        tool = shop_tools.get_order.bind(lambda *_: Spy(ToolError("Gone."))({}, None))
        asyncio.run(tool.acall(GetOrderArgs(order_id="A-1")))


@graphs
def test_handlers_reach_the_config_and_the_runtime_context(invoke, kind):
    def handler(arguments, context):
        return [context.config["configurable"]["tenant"], context.runtime.context]

    graph = graph_of(kind, [exported(handler)], [request("act", {})])
    state = invoke(graph, {"messages": []}, {"configurable": {"tenant": "a"}}, context={"user": 1})
    assert replies(state) == ['["a",{"user":1}]']


@graphs
@pytest.mark.parametrize(
    "error", [ToolArgsInvalid, ToolError, ApprovalDenied, GuardrailBlocked, RunLimitExceeded]
)
def test_refusals_go_to_the_model(invoke, kind, error):
    graph = graph_of(kind, [exported(Spy(error("Why.")))], [request("act", {})])
    reply = invoke(graph, {"messages": []})["messages"][1]
    assert (reply.status, reply.content, reply.tool_call_id) == ("error", "Why.", "call_1")


@graphs
@pytest.mark.parametrize(
    ("spy", "error"), [(Spy(seconds=1), ToolTimeout), (Spy(*[KeyError("secret")] * 8), ToolFailed)]
)
def test_timeouts_and_failures_are_raised_unless_the_policy_shows_them(invoke, kind, spy, error):
    def graph(**policy):
        tool = exported(spy, timeout=0.01 if spy.seconds else None, **policy)
        return graph_of(kind, [tool], [request("act", {})])

    with pytest.raises(error) as caught:
        invoke(graph(), {"messages": []})
    assert isinstance(caught.value.__cause__, TimeoutError | KeyError)
    reply = invoke(graph(show_failures=True), {"messages": []})["messages"][1]
    assert (reply.status, reply.content) == ("error", str(caught.value))
    assert "secret" not in reply.content


@graphs
def test_guards_span_a_thread(invoke, kind):
    turns = [[request("act", {}, "a")], [request("act", {}, "b")]]
    graph = graph_of(kind, [exported(once_per_run=True)], *turns)
    first, second = replies(invoke(graph, {"messages": []}, on_thread()))
    assert first == "{}" and "only once a run" in second


@graphs
def test_a_graph_goes_on_after_deferred_decisions(invoke, kind):
    port, spy = DeferredApproval(), Spy()
    tool = exported(spy, approval=port, confirm=True, show_failures=True)
    calls = [request("act", {"n": n}, f"call_{n}") for n in range(3)]
    graph, given = graph_of(kind, [tool], calls, checkpointer=InMemorySaver()), {"messages": []}
    for _ in calls:
        with pytest.raises(ApprovalPending):
            invoke(graph, given, on_thread())
        asked, given = port.pending()[0], None
        (port.deny if asked.args["n"] == 0 else port.approve)(asked.id)
    denied, *others = replies(invoke(graph, None, on_thread()))
    assert "denied" in denied and others == ['{"n":1}', '{"n":2}'] and len(spy.calls) == 2


class Choice(BaseModel):
    colour: str


@graphs
@pytest.mark.parametrize("is_async", [False, True])
def test_an_interrupt_in_a_handler_is_never_wrapped_retried_or_counted(invoke, kind, is_async):
    def ask(arguments, context):
        return interrupt("Which?", response_schema=Choice).colour

    async def ask_async(arguments, context):
        return ask(arguments, context)

    policy = {"retries": 2, "timeout": 30, "once_per_run": True, "show_failures": True}
    tool = exported(ask_async if is_async else ask, **policy)
    graph = graph_of(kind, [tool], [request("act", {})], checkpointer=InMemorySaver())
    assert invoke(graph, {"messages": []}, on_thread())["__interrupt__"][0].value == "Which?"
    with pytest.raises(ValidationError):
        invoke(graph, Command(resume={"colour": 1}), on_thread())
    assert replies(invoke(graph, Command(resume={"colour": "red"}), on_thread())) == ["red"]
    outcomes = [(entry.outcome, entry.attempts) for entry in tool.executor.ledger()]
    assert outcomes == [("interrupted", 1), ("interrupted", 1), ("ok", 1)]


def test_control_flow_passes_through_also_in_a_group(invoke):
    command = ParentCommand(Command(goto="elsewhere"))
    for error in (command, ExceptionGroup("tasks", [command])):
        with pytest.raises(type(error)):
            invoke(exported(Spy(error), retries=1), {})


def test_a_handler_may_return_a_message_and_the_cache_readdresses_it(invoke):
    tool = exported(Spy(ToolMessage("Hi.", tool_call_id="a", artifact=1)), cache_ttl=60)
    for call_id in "ab":
        reply = invoke(tool, request("act", {}, call_id), on_thread())
        assert (reply.tool_call_id, reply.name, reply.artifact) == (call_id, "act", 1)


@pytest.mark.parametrize("as_command", [False, True])
def test_a_cached_message_keeps_the_conversation_in_order(as_command):
    def handler(arguments, context):
        message = ToolMessage("Hi.", tool_call_id=context.call_id, id=context.call_id)
        return Command(update={"messages": [message]}) if as_command else message

    turns = [[request("act", {}, call_id)] for call_id in "ab"]
    graph = graph_of("agent", [exported(handler, cache_ttl=60)], *turns)
    messages = graph.invoke({"messages": []}, on_thread())["messages"]
    assert [getattr(each, "tool_call_id", None) for each in messages] == [
        None,
        "a",
        None,
        "b",
        None,
    ]


def test_batch():
    calls = [request("act", {"n": n}, f"call_{n}") for n in [*range(20), "bad"]]
    for batch in (exported().batch(calls), asyncio.run(exported().abatch(calls))):
        assert [reply.content for reply in batch[:20]] == [f'{{"n":{n}}}' for n in range(20)]
        assert (batch[20].status, batch[20].tool_call_id) == ("error", "call_bad")


def test_callbacks_see_the_tool_and_what_runs_inside_it(invoke):
    seen = []

    class Watcher(BaseCallbackHandler):
        def on_tool_start(self, serialized, text, *, inputs, run_id, **_):
            seen.append((inputs, run_id))

        def on_chain_start(self, serialized, inputs, *, parent_run_id, **_):
            seen.append((inputs, parent_run_id))

        def on_tool_end(self, output, *, run_id, **_):
            seen.append((output, run_id))

    tool = exported(lambda *_: RunnableLambda(str.upper).invoke("inner"), timeout=30)
    invoke(tool, {"n": 1}, {"callbacks": [Watcher()]})
    assert seen == [(each, seen[0][1]) for each in ({"n": 1}, "inner", "INNER")]


def test_astream_events():
    async def events():
        agent = graph_of("agent", [exported()], [request("act", {"n": 1})])
        return [e async for e in agent.astream_events({"messages": []}, version="v2")]

    start, end = (event["data"] for event in asyncio.run(events()) if event["name"] == "act")
    assert (start["input"], end["output"].content) == ({"n": 1}, '{"n":1}')


def test_handle_tool_call_runs_one_call_by_name():
    shop = shop_tools.Toolkit(Recorder(), executor=Executor())
    call = {"name": "set_order_note", "args": {"orderId": "A-1", "note": None}, "id": "a"}
    for reply in (shop.handle_tool_call(call), asyncio.run(shop.ahandle_tool_call(call))):
        assert (reply.content, reply.tool_call_id, reply.name) == ("ok", "a", "set_order_note")
    unknown = shop.handle_tool_call({"name": "refund", "args": {}})
    assert unknown.status == "error" and 'Did you mean "refund_order"' in unknown.content


def test_a_copy_of_a_tool_keeps_its_executor():
    tool = exported(once_per_run=True)
    tool.invoke({}, on_thread())
    assert "only once" in copy.deepcopy(tool).invoke({}, on_thread())
