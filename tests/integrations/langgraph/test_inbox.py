"""The list of questions that paused graphs wait on."""

import json
import time
from contextlib import closing

import pytest
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import MessagesState, StateGraph
from langgraph.types import Command
from toolmint.integrations.langchain import structured_tool
from toolmint.integrations.langgraph import InterruptApproval
from toolmint.integrations.sql import SqlStore
from toolmint.runtime import DeferredApproval, Executor, WrongCaller

from support import graph_of, on_thread, request, spec
from workers import checkpointer

START = {"messages": ["Go."]}
PAY, PAY_MORE = request("act", {"n": 1}, "a"), request("act", {"n": 2}, "b")


def setup(store, *turns, kind="agent", saver=None, principal=lambda _: "user-1"):
    executor = Executor(store=store, approval=InterruptApproval(), principal=principal)
    specs = spec(confirm=True), spec(name="look", read_only=True)
    tools = [structured_tool(each, executor=executor) for each in specs]
    return executor, graph_of(kind, tools, *turns, checkpointer=saver or InMemorySaver())


def answer(question, kind="approve"):
    return Command(resume={question.id: {"type": kind, "question_id": question.id}})


@pytest.mark.parametrize("kind", ["agent", "node"])
def test_the_list_is_what_the_graph_shows_until_each_is_answered(store, invoke, kind):
    executor, graph = setup(store, [PAY, PAY_MORE], kind=kind)
    state = invoke(graph, START, on_thread())
    for decision in ("approve", "reject"):
        waiting = Executor(store=store).pending()
        shown = {each.value["question_id"]: each.value["args"] for each in state["__interrupt__"]}
        assert {each.id: each.args for each in waiting} == shown
        described = {(q.name, q.thread_id, q.principal, q.is_interrupt) for q in waiting}
        assert described == {("act", "thread", "user-1", True)}
        assert executor.pending(principal="user-2") == []
        state = invoke(graph, answer(waiting[0], decision), on_thread())
    assert "__interrupt__" not in state
    assert executor.pending() == []


def test_a_question_stays_if_its_stream_is_left_at_a_subgraphs_pause(store):
    def node(state):
        try:
            return inner.invoke(state)
        finally:
            time.sleep(0.5)  # So the stream is left before the outer graph has the pause.

    executor, inner = setup(store, [PAY], saver=True)
    outer = StateGraph(MessagesState).add_node(node).set_entry_point("node")
    graph = outer.compile(InMemorySaver())
    with closing(graph.stream(START, on_thread(), subgraphs=True)) as stream:
        next(chunk for _, chunk in stream if "__interrupt__" in chunk)
    (question,) = executor.pending()
    assert "__interrupt__" not in graph.invoke(answer(question), on_thread())
    assert executor.pending() == []


def test_a_question_that_is_not_answered_keeps_its_age(store):
    who = ["user-1"]
    executor, graph = setup(store, [PAY], principal=lambda _: who[0])
    graph.invoke(START, on_thread())
    before = executor.pending()
    graph.invoke(answer(before[0], "maybe"), on_thread())
    who[0] = "user-2"
    with pytest.raises(WrongCaller):
        graph.invoke(answer(before[0]), on_thread())
    assert executor.pending() == before


@pytest.mark.parametrize("later", [request("look", {}), PAY_MORE])
def test_a_thread_that_makes_another_call_has_abandoned_its_question(store, invoke, later):
    executor, graph = setup(store, [PAY], [later])
    for thread in ("thread", "other", "thread"):
        invoke(graph, START, on_thread(thread))
    expected = [("other", {"n": 1}), *([("thread", {"n": 2})] if later is PAY_MORE else [])]
    assert [(each.thread_id, each.args) for each in executor.pending()] == expected


def test_the_checkpointer_tells_of_a_thread_that_went_on_with_no_call(store):
    executor, graph = setup(store, [PAY])
    for thread in ("thread", "other", "thread"):
        graph.invoke(START, on_thread(thread))
    _, namesake = setup(None)
    namesake.invoke(START, on_thread("other"))
    assert len(executor.pending(checkpointer=namesake.checkpointer)) == 2
    assert [q.thread_id for q in executor.pending(checkpointer=graph.checkpointer)] == ["other"]
    assert len(executor.pending()) == 1


@pytest.mark.parametrize("is_apart", [False, True])
def test_the_command_lists_them_and_reads_the_checkpoints(database, cli, tmp_path, is_apart):
    place = f"sqlite:///{tmp_path / 'threads.db'}" if is_apart else database
    command = ["approvals", "list", "--store", database, *["--checkpoints", place] * is_apart]
    with SqlStore(database) as store, checkpointer(place) as saver:
        _, graph = setup(store, [PAY], saver=saver)
        (shown,) = graph.invoke(START, on_thread("waiting"))["__interrupt__"]
        for _ in range(2):
            graph.invoke(START, on_thread("gone"))
    (listed,) = json.loads(cli(*command, "--json").stdout)
    assert (listed["id"], listed["thread_id"]) == (shown.value["question_id"], "waiting")
    assert 0 <= listed["age_seconds"] < 600
    _, row = (line.split() for line in cli(*command).stdout.splitlines())
    assert row[:2] + row[3:6] == [listed["id"], "graph", "act", "waiting", "user-1"]
    refused = cli("approvals", "approve", listed["id"], "--store", database)
    assert (refused.exit_code, "resume the thread 'waiting'" in refused.stderr) == (2, True)
    missing = cli("approvals", "list", "--store", database, "--checkpoints", "typo.db")
    assert (missing.exit_code, "no checkpoints" in missing.stderr) == (2, True)
    dismiss = ["approvals", "dismiss", listed["id"], "--store", database]
    assert [cli(*dismiss).exit_code for _ in range(2)] == [0, 2]
    assert json.loads(cli(*command, "--json").stdout) == []


def test_deferred_approval_lists_only_what_it_can_decide(store):
    _, graph = setup(store, [PAY])
    graph.invoke(START, on_thread())
    assert DeferredApproval(store).pending() == []


def test_an_edit_of_the_state_leaves_the_question_listed(database, cli):
    def listed():
        by_command = json.loads(cli("approvals", "list", "--store", database, "--json").stdout)
        return len(by_command), len(executor.pending(checkpointer=saver))

    with SqlStore(database) as store, checkpointer(database) as saver:
        executor, graph = setup(store, [PAY], saver=saver)
        first = graph.invoke(START, on_thread())["messages"][0]
        edit = {"messages": [first.model_copy(update={"content": "Go on."})]}
        for _ in range(2):
            graph.update_state(on_thread(), edit)
        assert listed() == (1, 1)
        graph.invoke(START, on_thread())
        graph.update_state(on_thread(), edit)
        assert listed() == (0, 0)
