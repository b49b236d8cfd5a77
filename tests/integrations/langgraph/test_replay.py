"""A node that runs again sees the same world, or stops."""

import asyncio
import operator
from contextlib import nullcontext, suppress
from functools import partial
from typing import Annotated, TypedDict

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import ToolRetryMiddleware
from langchain_core.messages import AIMessage
from langchain_core.runnables import RunnableLambda
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.func import task
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Command, RetryPolicy, Send, interrupt
from toolmint.integrations.langchain import INTEGRATION, structured_tool, structured_tools
from toolmint.integrations.langgraph import InterruptApproval
from toolmint.runtime import (
    ApprovalPending,
    CallContext,
    DeferredApproval,
    Executor,
    Hook,
    MemoryStore,
    NotDelivered,
    OutcomeUnknown,
    Registry,
    ToolError,
    ToolFailed,
)
from toolmint.runtime._call import replay
from toolmint.runtime._internal import busy

from support import Spy, eventually, graph_of, in_run, on_thread, replies, request, scripted, spec

GO, RESUME = {"log": []}, Command(resume=True)


class State(TypedDict):
    log: Annotated[list, operator.add]


def around(node, saver=None, **options):
    graph = StateGraph(State).add_node("it", node, **options).add_edge(START, "it")
    return graph.compile(saver or InMemorySaver())


def go(graph, *inputs):
    return [asyncio.run(graph.ainvoke(given, on_thread())) for given in inputs][-1]


def amounts(spy):
    return [each["n"] for each in spy.calls]


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(replay, "_SECONDS_OF_JITTER", 0)


@pytest.fixture(params=[None, 30], ids=["plain", "timeout"])
def timeout(request):
    return request.param


def test_reads_are_replayed(executor_of, timeout):
    async def node(state):
        for _ in range(2):
            await executor.run("pay", {"n": await executor.run("balance", {})})
            interrupt("Go on?")

    balance, paid = Spy(800, 400, 200), Spy()
    executor = executor_of(spec(balance, "balance", read_only=True), spec(paid, "pay"))
    go(around(node, timeout=timeout), GO, RESUME, RESUME)
    assert (len(balance.calls), amounts(paid)) == (2, [800, 400])


@pytest.mark.parametrize(("error", "reads"), [(ToolError("None."), 1), (busy("Later.", 0), 2)])
def test_a_reads_error_is_replayed_unless_it_may_pass(error, reads):
    def node(state):
        with suppress(ToolError):
            executor.run_sync("act", {})
        interrupt("Go on?")

    executor = Executor(Registry([spec(spy := Spy(error), read_only=True)]))
    go(around(node), GO, RESUME)
    assert len(spy.calls) == reads


def test_a_hooks_read_is_fresh_each_time():
    def guard(call):
        if call.name == "act":
            seen.append(executor.run_sync("limit", {}))

    seen, tools = [], Registry([spec(confirm=True), spec(Spy(1, 2), "limit", read_only=True)])
    executor = Executor(tools, hooks=[Hook(before=guard)], approval=InterruptApproval())
    graph = around(lambda state: executor.run_sync("act", {}) and None)
    go(graph, GO, Command(resume={"type": "approve"}))
    assert seen == [1, 2]


def test_each_visit_to_a_node_makes_its_calls_anew():
    def node(state):
        return {"log": [executor.run_sync(name, {}) for name in ("read", "act")]}

    executor = Executor(Registry([spec(spy := Spy()), spec(spy, "read", read_only=True)]))
    for saver in (InMemorySaver(), None):
        graph = StateGraph(State).add_node(node).add_edge(START, "node")
        graph.add_conditional_edges("node", lambda state: "node" if len(state["log"]) % 6 else [])
        go(graph.compile(saver), GO, GO)
    assert len(spy.calls) == 24


def test_each_use_of_a_subgraph_makes_its_calls_anew():
    executor = Executor(Registry([spec(spy := Spy())]))
    inner = StateGraph(State).add_node("it", lambda _: executor.run_sync("act", {}) and None)
    inner = inner.add_edge(START, "it").compile()
    go(around(lambda _: {"log": [inner.invoke(GO), inner.invoke(GO), interrupt("?")]}), GO, RESUME)
    assert len(spy.calls) == 2


@pytest.mark.parametrize("first", ["paid", KeyError()], ids=["finished", "in doubt"])
@pytest.mark.parametrize("confirm", [False, lambda call: call.args["n"] == 2])
def test_another_write_in_the_place_of_a_finished_one_raises(
    executor_of, impatient, timeout, first, confirm
):
    async def node(state):
        n = next(numbers)
        with suppress(*[ToolFailed] * (n == 1)):
            await executor.run("act", {"n": n})
        interrupt("Go on?")

    numbers = iter([1, 2, 2, 1])
    executor = executor_of(spec(spy := Spy(first), confirm=confirm), approval=lambda _: True)
    go(graph := around(node, timeout=timeout), GO)
    for _ in range(2):
        with pytest.raises(ToolFailed) as raised:
            go(graph, RESUME)
        assert spy.contexts[0].idempotency_key in "".join([*raised.value.__notes__, str(raised)])
    assert "__interrupt__" not in go(graph, RESUME) and amounts(spy) == [1]


def test_so_does_a_call_that_a_model_in_the_same_node_makes_anew(impatient):
    def node(state):
        tool.invoke(request("act", {}, next(ids)))
        interrupt("Go on?")

    ids, tool = iter("ab"), structured_tool(spec(spy := Spy()), executor=Executor())
    with pytest.raises(ToolFailed):
        go(around(node), GO, RESUME)
    assert len(spy.calls) == 1


def test_so_does_a_handler_that_runs_again_outside_a_graph(impatient):
    def outer(arguments, context):
        executor.run_sync("pay", {"n": next(numbers)})
        executor.run_sync("gated", {})

    numbers, paid = iter([1, 2]), Spy()
    tools = Registry([spec(outer), spec(paid, "pay"), spec(name="gated", confirm=True)])
    executor = Executor(tools, approval=DeferredApproval())
    for error in (ApprovalPending, ToolFailed):
        with pytest.raises(error):
            executor.run_sync("act", {}, context=in_run(call_id="a"))
    assert amounts(paid) == [1]


def test_another_write_may_take_the_place_of_one_that_had_no_effect():
    numbers, spy = iter([1, 2]), Spy(NotDelivered("Down."))
    executor = Executor(Registry([spec(spy)]))
    retry = RetryPolicy(retry_on=NotDelivered, initial_interval=0, jitter=False)
    node = around(
        lambda _: executor.run_sync("act", {"n": next(numbers)}) and None, retry_policy=retry
    )
    go(node, GO)
    assert amounts(spy) == [1, 2]


def test_a_write_that_did_not_get_through_does_not_run_after_its_fallback_has(impatient):
    def node(state):
        try:
            executor.run_sync("act", {"n": 1})
        except NotDelivered:
            executor.run_sync("act", {"n": 2})
        interrupt("Go on?")

    executor = Executor(Registry([spec(spy := Spy(NotDelivered("Down.")))]))
    go(around(node), GO, RESUME)
    assert amounts(spy) == [1, 2]


def test_parallel_calls_may_come_in_any_order(executor_of, timeout):
    async def slow():
        await asyncio.sleep(0.3 if runs[1:] else 0)
        for n in range(120):  # More than one record lists.
            await executor.run("act", {"n": n})

    async def gated():
        await asyncio.to_thread(eventually, lambda: len(executor.ledger()) >= 120)
        await executor.run("gated", {})
        await executor.run("act", {"n": -1})

    async def node(state):
        runs.append(None)
        await asyncio.gather(slow(), gated())

    runs, spy = [], Spy()
    executor = executor_of(
        spec(spy), spec(name="gated", confirm=True), approval=InterruptApproval()
    )
    go(around(node, timeout=timeout), GO, Command(resume={"type": "approve"}))
    assert amounts(spy) == [*range(120), -1]


@pytest.mark.parametrize("upset", ["update_state", "fork"])
def test_a_paused_node_repeats_nothing_under_a_new_task_id(upset):
    def node(state):
        executor.run_sync("act", {"n": executor.run_sync("balance", {})})
        interrupt("Go on?")

    executor = Executor(Registry([spec(spy := Spy()), spec(Spy(1, 2), "balance", read_only=True)]))
    graph = StateGraph(State).add_sequence([("before", lambda _: None), ("it", node)])
    go(graph := graph.add_edge(START, "before").compile(InMemorySaver()), GO)
    if upset == "fork":
        graph.invoke(None, graph.get_state(on_thread()).config)
    else:
        graph.update_state(on_thread(), {"log": ["Hurry."]}, as_node="before")
    assert "__interrupt__" not in go(graph, None, RESUME) and amounts(spy) == [1]


WAYS = {
    "no context": lambda executor, config: executor.run_sync("act", {}),
    "a principal": lambda e, _: e.run_sync("act", {}, context=CallContext(principal="u1")),
    "a call id": lambda e, _: e.run_sync("act", {}, context=CallContext(call_id="a")),
    "a run id": lambda e, _: e.run_sync("act", {}, context=in_run()),
    "both ids": lambda e, _: e.run_sync("act", {}, context=in_run(call_id="a")),
    "a bare id": lambda e, c: e.run_sync("act", {}, context=INTEGRATION.bind_context({"id": 1}, c)),
    "a config of its own": lambda e, _: structured_tools(e.registry)[0].invoke(
        {}, {"configurable": {"user": "u1"}}
    ),
}


@pytest.mark.parametrize("way", WAYS)
def test_a_call_joins_the_graph_around_it(way):
    def node(state, config):
        WAYS[way](executor, config)
        interrupt("Go on?")

    executor = Executor(Registry([spec(spy := Spy())]))
    go(around(node), GO, RESUME)
    assert [each.thread_id for each in spy.contexts] == ["thread"]


def test_with_no_thread_one_invocation_is_the_run(invoke):
    tool = structured_tool(spec(spy := Spy(), once_per_run=True), executor=Executor())
    graph = graph_of("agent", [tool], *([request("act", {"n": n}, str(n))] for n in (1, 2)))
    for _ in range(2):
        assert "only once a run" in replies(invoke(graph, {"messages": []}))[1]
    assert amounts(spy) == [1, 1]


def test_middleware_cannot_repeat_a_write_in_doubt_nor_have_the_model_do_so(invoke):
    executor = Executor(Registry([spec(spy := Spy(OutcomeUnknown("Lost.")))]))
    model = scripted(
        *([request("act", {"n": n}, each)] for n, each in zip((1, 1, 2), "abc", strict=True))
    )
    retry = ToolRetryMiddleware(initial_delay=0)
    invoke(
        create_agent(model, structured_tools(executor.registry), middleware=[retry]),
        {"messages": []},
    )
    assert amounts(spy) == [1, 2] and len(executor.unsettled()) == 1


@pytest.mark.parametrize("part", ["__pregel_call", "__pregel_scratchpad", "__pregel_runtime"])
def test_writes_are_refused_if_a_private_part_of_langgraph_is_missing(part):
    def node(state, config):
        del config["configurable"][part]
        assert executor.run_sync("read", {}) == {}
        executor.run_sync("act", {"n": 1}, context=in_run(call_id="named"))
        executor.run_sync("act", {"n": 2})

    executor = Executor(Registry([spec(spy := Spy()), spec(name="read", read_only=True)]))
    with pytest.raises(ToolFailed) as raised:
        around(node).invoke(GO, on_thread())
    assert "Upgrade toolmint" in "".join([*raised.value.__notes__, str(raised.value)])
    assert amounts(spy) == [1]


def test_a_busy_memory_store_forgets_nothing_of_a_thread_that_waits():
    def node(state):
        log = [executor.run_sync("act", {}), executor.run_sync("limited", {})]
        return {"log": [*log, state["log"] or interrupt("Go on?")]}

    def be_busy():
        for number in range(10):
            graph.invoke({"log": ["No question."]}, on_thread(str(number)))

    store, large = MemoryStore(max_records=2, max_bytes=100_000), "x" * 40_000
    tools = [spec(spy := Spy(*[large] * 21)), spec(name="limited", once_per_run=True)]
    executor = Executor(Registry(tools), store=store)
    go(graph := around(node), GO)
    be_busy()
    assert go(graph, RESUME)["log"] == [large, {}, True] and len(spy.calls) == 11
    be_busy()
    assert (len(store._records["claims"]), store._holds) == (2, {})


RETRY = RetryPolicy(retry_on=Exception, initial_interval=0, jitter=False)


def failing_once(work):
    def node(state):
        work()
        if not failed:
            failed.append(True)
            raise ConnectionError

    failed = []
    return node


def paying(spy):
    executor = Executor(Registry([spec(spy)]))
    return lambda *_: executor.run_sync("act", {"n": 1}) and None


def subgraph(work, saver=None):
    graph = StateGraph(State).add_sequence([("first", work), ("second", work)])
    return partial(graph.add_edge(START, "first").compile(saver).invoke, GO)


def two_tasks(work):
    return lambda: [task(work, name="work")().result() for _ in range(2)]


@pytest.mark.parametrize("saver", [InMemorySaver, bool])
@pytest.mark.parametrize("nested", [subgraph, two_tasks])
def test_a_nodes_retry_repeats_no_write_of_its_subgraphs_or_tasks(nested, saver):
    inner = nested(paying(spy := Spy()))
    node = failing_once(lambda: [inner(), inner()])
    graph = StateGraph(State).add_node("it", node, retry_policy=RETRY).add_edge(START, "it")
    go(graph.compile(saver() or None), GO)
    assert len(spy.calls) == 4


def test_a_subgraph_with_no_checkpoints_repeats_no_write_on_a_resume():
    inner = subgraph(paying(spy := Spy()), False)
    go(around(lambda _: inner() and {"log": [interrupt("Go on?")]}), GO, RESUME)
    assert len(spy.calls) == 2


@pytest.mark.parametrize("cause", ["retry", "resume"])
def test_an_agent_that_starts_anew_inside_a_node_is_stopped(impatient, cause):
    def ask():
        model = scripted([request("act", {}, next(ids))])
        create_agent(model, [tool], checkpointer=cause == "retry" and None).invoke({"messages": []})

    ids, tool = iter("abc"), structured_tool(spec(spy := Spy()), executor=Executor())
    paused = around(lambda _: ask() or {"log": [interrupt("Go on?")]})
    with pytest.raises(ToolFailed):
        go(
            paused if cause == "resume" else around(failing_once(ask), retry_policy=RETRY),
            GO,
            RESUME,
        )
    assert len(spy.calls) == 1


def test_a_subgraph_that_goes_on_from_its_checkpoint_may_write_more():
    pay = paying(spy := Spy())
    inner = StateGraph(State).add_sequence(
        [("first", pay), ("ask", lambda _: interrupt("Go on?") and None), ("second", pay)]
    )
    go(around(inner.add_edge(START, "first").compile()), GO, RESUME)
    assert len(spy.calls) == 2


@pytest.mark.parametrize("upset", ["update_state", "fork"])
@pytest.mark.parametrize("shape", ["send", "task", "subgraph", "other write"])
def test_a_new_task_id_pays_nothing_twice(impatient, shape, upset):
    def work(state=None):
        executor.run_sync("act", {"n": next(numbers) if shape == "other write" else 1})
        interrupt("Go on?")

    numbers, executor = iter([1, 2]), Executor(Registry([spec(spy := Spy())]))
    nodes = {"task": lambda _: task(work)().result(), "subgraph": lambda _: subgraph(work)()}
    graph = StateGraph(State).add_node("before", lambda _: None).add_edge(START, "before")
    graph.add_node("it", nodes.get(shape, work))
    graph.add_conditional_edges("before", lambda _: Send("it", GO) if shape == "send" else "it")
    go(graph := graph.compile(InMemorySaver()), GO)
    config = graph.get_state(on_thread()).config
    if upset == "update_state":
        config = graph.update_state(on_thread(), {"log": ["Hurry."]}, as_node="before")
    is_stopped = shape == "other write" or (shape, upset) == ("send", "update_state")
    with pytest.raises(ToolFailed) if is_stopped else nullcontext():
        graph.invoke(None, config)
    assert amounts(spy) == [1]


def test_a_node_that_sends_itself_on_makes_its_writes_anew():
    def node(state):
        pay()
        return Command(goto=Send("it", GO) if len(spy.calls) < 3 else [])

    pay = paying(spy := Spy())
    go(around(node), GO)
    assert len(spy.calls) == 3


@pytest.mark.parametrize("first", ["pending", ToolError("Not there yet.")])
@pytest.mark.parametrize("retry", [RETRY, None], ids=["policy", "by hand"])
def test_a_node_that_failed_reads_afresh_what_no_write_or_pause_followed(executor_of, first, retry):
    def node(state):
        before = executor.run_sync("balance", {})
        if not retry:  # Older releases of LangGraph ask again on a retry.
            interrupt("Go on?")
        executor.run_sync("act", {"n": before + executor.run_sync("balance", {})})
        assert executor.run_sync("status", {}) == "ready"

    balance, status = Spy(1, 2, 3), Spy(first, "ready")
    reads = [spec(balance, "balance", read_only=True), spec(status, "status", read_only=True)]
    executor = executor_of(spec(spy := Spy()), *reads)
    graph = around(node, retry_policy=retry)
    with nullcontext() if retry else pytest.raises((AssertionError, ToolError)):
        go(graph, *[GO] if retry else [GO, RESUME])
    go(graph, None)
    assert (amounts(spy), len(balance.calls), len(status.calls)) == ([3], 2, 2)


@pytest.mark.parametrize("retries", [0, 1])
def test_so_does_a_handler(retries):
    def outer(arguments, context):
        if executor.run_sync("status", {}) == "busy":
            raise NotDelivered("Busy.")
        return "done"

    status = spec(Spy("busy", "free"), "status", read_only=True)
    executor = Executor(Registry([spec(outer, retries=retries, backoff=0), status]))
    with nullcontext() if retries else pytest.raises(NotDelivered):
        executor.run_sync("act", {}, context=in_run(call_id="a"))
    assert executor.run_sync("act", {}, context=in_run(call_id="a")) == "done"


@pytest.mark.parametrize(
    ("question", "answer"), [({"question_id": 7}, "Blue."), ("Colour?", {"question_id": 7})]
)
def test_a_nodes_own_interrupt_may_have_a_question_id(question, answer):
    pay = paying(Spy())
    graph = around(lambda _: pay() or {"log": [interrupt(question)]})
    assert go(graph, GO, Command(resume=answer)) == {"log": [answer]}


def test_executors_with_the_same_tools_stay_apart_on_one_thread():
    def node(state):
        calls = [request("act", {}), request("read", {})]
        return {
            "log": [t.invoke(c).content for ts in tools for t, c in zip(ts, calls, strict=True)]
        }

    def tools_of(name):
        read = spec(lambda *_: name, "read", read_only=True, cache_ttl=60)
        registry = Registry([spec(lambda *_: name, once_per_run=True), read])
        return structured_tools(Executor(registry).registry)

    tools = [tools_of("US"), tools_of("EU")]
    assert go(around(node), GO) == {"log": ["US", "US", "EU", "EU"]}


def test_a_thread_that_failed_before_any_write_is_not_kept():
    store = MemoryStore()
    executor = Executor(Registry([spec(read_only=True)]), store=store)
    with pytest.raises(ZeroDivisionError):
        go(around(lambda _: executor.run_sync("act", {}) or 1 / 0), GO)
    assert not any(store._records.values())


@pytest.mark.parametrize("stop", ["after it", "inside it", "failure"])
def test_a_node_may_write_after_a_subgraph_that_is_not_run_again(stop):
    def node(state):
        inner.invoke(GO)
        if stop == "after it":
            interrupt("Go on?")
        executor.run_sync("act", {"n": 2})

    executor = Executor(Registry([spec(spy := Spy())]))
    second = {"after it": bool, "inside it": interrupt, "failure": failing_once(bool)}[stop]
    inner = StateGraph(State).add_sequence(
        [
            ("pay", lambda _: executor.run_sync("act", {"n": 1}) and None),
            ("next", lambda state: second(state) and None),
        ]
    )
    inner, graph = inner.add_edge(START, "pay").compile(), around(node)
    graph.update_state(on_thread(), GO, as_node=START)
    with suppress(ConnectionError):
        go(graph, None)
    go(graph, None if stop == "failure" else RESUME)
    assert amounts(spy) == [1, 2]


def test_tasks_of_different_runnables_are_not_taken_for_a_retry():
    pay = RunnableLambda(lambda _: task(work, name="work")().result())
    work = paying(spy := Spy())
    go(around(lambda _: pay.invoke(1) or pay.invoke(2), retry_policy=RETRY), GO)
    assert len(spy.calls) == 2


def test_a_retry_that_skips_another_task_repeats_nothing():
    def work():
        if not logins:
            task(lambda: logins.append(1), name="log in")().result()
        task(pay, name="pay")().result()

    logins, pay = [], paying(spy := Spy())
    go(around(failing_once(work), retry_policy=RETRY), GO)
    assert len(spy.calls) == 1


def test_a_retry_knows_a_subgraph_that_follows_one_without_calls():
    idle, inner = subgraph(lambda _: None), subgraph(paying(spy := Spy()))
    go(around(failing_once(lambda: [idle(), inner()]), retry_policy=RETRY), GO)
    assert len(spy.calls) == 2


def test_an_error_handler_is_not_its_node():
    def node(state):
        work()
        raise ConnectionError

    work = two_tasks(paying(spy := Spy()))
    go(around(node, error_handler=lambda state: work() and None), GO)
    assert len(spy.calls) == 4


def test_workers_that_are_sent_the_same_call_each_make_their_own_writes():
    pay, call = paying(spy := Spy()), request("other", {})
    graph = StateGraph(MessagesState).add_node("it", pay)
    graph.add_conditional_edges(START, lambda _: [Send("it", {"tool_call": call})] * 2)
    go(graph.compile(InMemorySaver()), {"messages": [AIMessage("", tool_calls=[call])]})
    assert len(spy.calls) == 2


def test_a_send_that_follows_another_may_be_forked():
    def first(state):
        return pay() or Command(goto=Send("second", GO))

    pay = paying(spy := Spy())
    graph = StateGraph(State).add_node(first).add_node("second", pay)
    graph.add_conditional_edges(START, lambda _: Send("first", GO))
    go(graph := graph.compile(InMemorySaver(), interrupt_before=["second"]), GO)
    graph.invoke(None, graph.get_state(on_thread()).config)
    assert len(spy.calls) == 2
