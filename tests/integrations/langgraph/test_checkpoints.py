"""A write needs its checkpoint and a store as lasting, and a thread is carried on only once."""

import asyncio
import gc
import sqlite3
import time
import weakref
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain_core.messages import AIMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Command
from toolmint.integrations.langchain import _tasks, structured_tools
from toolmint.integrations.langchain._tasks import current_task
from toolmint.integrations.langgraph import InterruptApproval
from toolmint.runtime import (
    Executor,
    MemoryStore,
    OutcomeUnknown,
    Registry,
    ToolFailed,
    WrongCaller,
)
from toolmint.runtime._internal import fresh_id
from toolmint.testing import ScriptedModel

from support import Spy, eventually, graph_of, on_thread, replies, request, spec

INPUT, CALL = {"messages": []}, request("act", {})
STOCK = Command(resume={"decisions": [{"type": "approve"}]})


class Lasting(InMemorySaver):
    """As one that writes its dicts to a file, and takes a moment to."""

    def __init__(self, fails=False):
        super().__init__()
        self.storage = type("OnDisk", (defaultdict,), {})(self.storage.default_factory)
        self.fails = fails

    def put(self, config, checkpoint, metadata, versions):
        time.sleep(0.02)
        if self.fails and metadata["step"] == 1:
            raise ConnectionError
        return super().put(config, checkpoint, metadata, versions)

    async def aput(self, *given):
        return await asyncio.to_thread(self.put, *given)


def tools_of(*specs, **options):
    return structured_tools(Executor(Registry(specs), **options).registry)


def advice(raised):
    return "".join([str(raised.value), *raised.value.__notes__])


@pytest.mark.parametrize("kind", ["agent", "node", "subgraph"])
def test_a_write_waits_for_its_checkpoint(database_store, invoke, kind):
    def handler(arguments, context):
        saved = (each.checkpoint["channel_values"] for each in saver.list(on_thread()))
        return any(message.tool_calls for each in saved for message in each.get("messages", ()))

    saver, tools = Lasting(), tools_of(spec(handler), store=database_store)
    graph = graph_of(kind, tools, [CALL], checkpointer=None if kind == "subgraph" else saver)
    if kind == "subgraph":
        graph = StateGraph(MessagesState).add_node("it", graph).add_edge(START, "it").compile(saver)
    assert replies(invoke(graph, INPUT, on_thread())) == ["true"]


def test_a_write_whose_checkpoint_cannot_be_saved_does_not_run(database_store, invoke):
    tools = tools_of(spec(spy := Spy()), store=database_store)
    with pytest.raises((ToolFailed, ConnectionError)):
        invoke(graph_of("node", tools, [CALL], checkpointer=Lasting(True)), INPUT, on_thread())
    assert spy.calls == []


def test_a_write_that_cannot_wait_for_its_checkpoint_is_refused(database_store):
    async def node(state):
        tool.invoke({})

    (tool,) = tools_of(spec(spy := Spy()), store=database_store)
    graph = StateGraph(MessagesState).add_node(node).add_edge(START, "node").compile(Lasting())
    for durability, remedy in (("async", "use ainvoke"), ("exit", "Leave durability")):
        with pytest.raises(ToolFailed) as raised:
            asyncio.run(graph.ainvoke(INPUT, on_thread(), durability=durability))
        assert remedy in advice(raised) and spy.calls == []
    asyncio.run(graph.ainvoke(INPUT, on_thread(), durability="sync"))
    assert len(spy.calls) == 1


@pytest.mark.parametrize("confirm", [False, True])
def test_lasting_checkpoints_need_a_store_that_someone_chose(confirm):
    def run(tool, **options):
        tools = tools_of(tool, approval=lambda request: not asked.append(1), **options)
        graph = graph_of("agent", tools, [CALL], checkpointer=SqliteSaver(connection))
        return replies(graph.invoke(INPUT, on_thread(fresh_id())))

    asked = []
    with closing(sqlite3.connect(":memory:", check_same_thread=False)) as connection:
        with pytest.raises(ToolFailed) as raised:
            run(spec(spy := Spy(), confirm=confirm))
        assert "Executor(store=SqlStore" in advice(raised) and not (spy.calls or asked)
        assert run(spec(read_only=True)) == run(spec(), store=MemoryStore()) == ["{}"]


def test_an_executor_that_is_made_for_each_request_is_refused_a_repeat(invoke):
    def graph():
        tools = tools_of(spec(spy), spec(name="gated", confirm=True), approval=InterruptApproval())
        return graph_of("node", tools, [CALL, request("gated", {}, "b")], checkpointer=saver)

    spy, saver = Spy(), InMemorySaver()
    (question,) = invoke(graph(), INPUT, on_thread())["__interrupt__"]
    with pytest.raises(ToolFailed) as raised:
        invoke(graph(), Command(resume={question.id: {"type": "approve"}}), on_thread())
    assert "Make the executor once" in advice(raised) and len(spy.calls) == 1


def test_a_write_does_not_wait_for_good_on_a_loop_that_waits_for_it(database_store, monkeypatch):
    async def node(state):
        tool.batch([{"n": 1}, {"n": 2}])

    monkeypatch.setattr(_tasks, "_SECONDS_FOR_A_LOOP", 0.05)
    (tool,) = tools_of(spec(spy := Spy()), store=database_store)
    graph = StateGraph(MessagesState).add_node(node).add_edge(START, "node").compile(Lasting())
    with pytest.raises(ToolFailed) as raised:
        asyncio.run(graph.ainvoke(INPUT, on_thread()))
    assert "use ainvoke" in advice(raised) and spy.calls == []


class Thread:
    """A refund that needs approval, and then a voucher, whose call gets a new id each time."""

    def __init__(self, store, gate="ours", during=None, **options):
        def turn(messages):
            names = ["refund", "voucher"][sum(each.type == "ai" for each in messages) :]
            if names == ["voucher"] and during == "model":
                self.click_again()
            calls = [request(name, {}, fresh_id()) for name in names[:1]]
            return AIMessage("", tool_calls=calls) if calls else "Done."

        def handler(name):
            return lambda *_: (during == name and self.click_again()) or self.effects.append(name)

        self.effects, self.second, self.pool = [], None, ThreadPoolExecutor(1)
        specs = [spec(handler("refund"), "refund", confirm=gate == "ours")]
        specs += [spec(handler("voucher"), "voucher")]
        tools = tools_of(*specs, approval=InterruptApproval(), store=store, **options)
        middleware = [HumanInTheLoopMiddleware({"refund": True})] * (gate == "middleware")
        self.agent = create_agent(
            ScriptedModel(turn), tools, middleware=middleware, checkpointer=InMemorySaver()
        )
        self.agent.invoke({"messages": ["Refund."]}, on_thread())
        self.paused = self.agent.get_state(on_thread()).config

    def click_again(self):
        if self.second is None:
            self.second = True
            self.second = self.pool.submit(self.agent.invoke, STOCK, on_thread())
            time.sleep(0.3)


@pytest.mark.parametrize("gate", ["ours", "middleware"])
def test_a_second_answer_at_the_same_checkpoint_goes_nowhere(store, invoke, gate):
    thread = Thread(store, gate)
    invoke(thread.agent, STOCK, thread.paused)
    with pytest.raises(WrongCaller, match="already carried this thread on"):
        invoke(thread.agent, STOCK, thread.paused)
    assert thread.effects == ["refund", "voucher"]


@pytest.mark.parametrize("gate", ["ours", "middleware"])
@pytest.mark.parametrize("during", ["refund", "model"])
def test_nor_does_one_that_comes_while_the_first_is_at_work(store, gate, during):
    thread = Thread(store, gate, during)
    thread.agent.invoke(STOCK, on_thread())
    with suppress(WrongCaller), thread.pool:
        thread.second.result()
    assert thread.effects == ["refund", "voucher"]


def test_the_same_answer_may_come_again_after_a_resume_that_failed(store, invoke):
    tool = spec(spy := Spy(OutcomeUnknown("Lost.")), confirm=True)
    tools = tools_of(tool, approval=InterruptApproval(), store=store)
    graph = graph_of("agent", tools, [CALL], checkpointer=InMemorySaver())
    invoke(graph, INPUT, on_thread())
    with pytest.raises(OutcomeUnknown):
        invoke(graph, STOCK, on_thread())
    tools[0].executor.settle(spy.contexts[0].idempotency_key, result="paid")
    assert replies(invoke(graph, STOCK, on_thread())) == ["paid"]


def test_a_stream_that_is_left_open_at_a_question_does_not_block_the_answer(store):
    def answer(question):
        return Command(resume={question.id: {"type": "approve"}})

    tools = tools_of(spec(spy := Spy(), confirm=True), approval=InterruptApproval(), store=store)
    turns = ([request("act", {"n": n}, str(n))] for n in (1, 2))
    graph = graph_of("agent", tools, *turns, checkpointer=InMemorySaver())
    (first,) = graph.invoke(INPUT, on_thread())["__interrupt__"]
    with closing(graph.stream(answer(first), on_thread())) as stream:
        (second,) = next(each["__interrupt__"] for each in stream if "__interrupt__" in each)
        eventually(lambda: graph.get_state(on_thread()).interrupts)
        graph.invoke(answer(second), on_thread())
    assert len(spy.calls) == 2


def test_nothing_keeps_a_finished_graph_alive():
    def handler(arguments, context):
        loops.append(weakref.ref(current_task().steps[0].graph.loop))

    loops, tools = [], tools_of(spec(handler, confirm=True), approval=InterruptApproval())
    graph = graph_of("agent", tools, [CALL], checkpointer=InMemorySaver())
    for given in (INPUT, STOCK):
        graph.invoke(given, on_thread())
    gc.collect()
    assert [each() for each in loops] == [None]
