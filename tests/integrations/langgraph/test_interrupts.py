"""Approval through LangGraph's interrupts."""

import asyncio
import os
import random
import time
from contextlib import suppress
from dataclasses import replace
from datetime import timedelta
from typing import Annotated, TypedDict

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.runnables import RunnableLambda
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph, add_messages
from langgraph.prebuilt import ToolNode
from langgraph.types import Command, interrupt
from toolmint.integrations.langchain import structured_tool, structured_tools
from toolmint.integrations.langgraph import InterruptApproval
from toolmint.integrations.sql._tables import RECORDS
from toolmint.runtime import (
    ApprovalPending,
    Executor,
    GuardrailBlocked,
    Hook,
    MemoryStore,
    Registry,
    ToolFailed,
    WrongCaller,
)

from support import (
    FlakyStore,
    ScriptedModel,
    Spy,
    eventually,
    graph_of,
    on_thread,
    replies,
    request,
    scripted,
    spec,
)

SEED = os.environ.get("TOOLMINT_SEED", "0")
STOCK = {"decisions": [{"type": "approve"}]}
START_INPUT = {"messages": []}


def calls(*numbers):
    return [request("act", {"n": n}, f"call_{n}") for n in numbers]


def approve(n):
    return {"type": "approve", "tool_call_id": f"call_{n}"}


@pytest.fixture(params=["agent", "node"])
def flow(request, invoke):
    class Flow:
        def __init__(self, *turns, handler=None, hooks=(), store=None, port=None, **policy):
            self.spy, self.turns, self.saver = Spy(), turns, InMemorySaver()
            self.spec = spec(handler or self.spy, confirm=True, **policy)
            self.restart(hooks, store, port)
            self.go(START_INPUT)

        def restart(self, hooks=(), store=None, port=None):
            self.executor = Executor(approval=port or InterruptApproval(), hooks=hooks, store=store)
            tool = structured_tool(self.spec, executor=self.executor)
            self.graph = graph_of(request.param, [tool], *self.turns, checkpointer=self.saver)

        def go(self, given):
            self.state = invoke(self.graph, given, on_thread())
            self.asked = self.state.get("__interrupt__", [])

        def answer(self, value):
            self.go(Command(resume={self.asked[0].id: value}))

        def reply(self, kind="approve", **more):
            return {"type": kind, "question_id": self.asked[0].value["question_id"], **more}

    return Flow


@pytest.mark.parametrize("named", [["question_id"], ["tool_call_id"], []])
@pytest.mark.parametrize(
    ("answer", "sent", "reply"),
    [
        ({"type": "approve"}, [{"n": 1}], '{"n":1}'),
        ({"type": "edit", "edited_action": {"name": "act", "args": {"n": 2}}}, [{"n": 2}], "2"),
        ({"type": "edit", "edited_action": {"args": {"n": ""}}}, [], "reviewer's edit"),
        ({"type": "reject", "message": "Too much."}, [], "Too much.\nDo not make it again"),
        ({"type": "respond", "message": "Done by phone."}, [], "Done by phone."),
    ],
)
def test_the_request_and_each_answer(flow, named, answer, sent, reply):
    run = flow(calls(1))
    action, (question,) = {"name": "act", "args": {"n": 1}, "description": ""}, run.asked
    allowed = ["approve", "edit", "reject", "respond"]
    assert question.value == {
        "type": "tool_approval",
        "question_id": question.value["question_id"],
        "tool_call_id": "call_1",
        **action,
        "action_requests": [action],
        "review_configs": [{"action_name": "act", "allowed_decisions": allowed}],
    }
    named = {key: question.value[key] for key in named}
    run.go(Command(resume=answer | named))
    assert run.spy.calls == sent and reply in replies(run.state)[0]
    assert run.executor.ledger()[0].outcome == "pending"


def test_a_malformed_answer_runs_nothing_and_leaves_the_thread_resumable(flow):
    run = flow(calls(1))
    for answer in [
        True,
        "approve",
        approve(2),
        {"type": "approved", "tool_call_id": "call_1"},
        {"type": "edit", "tool_call_id": "call_1"},
        approve(1) | {"edited_action": {"args": {"n": 0}}},
        approve(1) | {"type": "edit", "edited_action": {"name": "other", "args": {}}},
    ]:
        run.answer(answer)
        assert run.spy.calls == []
        assert run.asked[0].value["description"].startswith("The last answer was not used")
    run.answer({"decisions": [approve(1)]})
    assert run.spy.calls == [{"n": 1}]


def test_an_answer_under_its_interrupts_id_needs_no_other(flow):
    run = flow(calls(1, 2))
    first, answer = run.asked[0].value["args"], {run.asked[0].id: {"type": "approve"}}
    for _ in range(2):
        run.go(Command(resume=answer))
        assert run.spy.calls == [first]
    run.answer({"type": "approve"})
    assert len(run.spy.calls) == 2


@pytest.mark.parametrize("timeout", [None, 30])
def test_an_answer_to_another_tools_question_approves_nothing(timeout):
    async def other(arguments, context):
        starts.append(None)
        await asyncio.sleep(0.2 if starts[1:] else 0)  # On the resume it is the slower.
        return interrupt("Send the newsletter?")

    async def hold_back(call):
        await asyncio.sleep(0.2 if call.name == "act" and not starts[1:] else 0)

    starts, spy = [], Spy()
    executor = Executor(approval=InterruptApproval(), hooks=[Hook(before=hold_back)])
    specs = [spec(other, "other"), spec(spy, confirm=True)]
    node = ToolNode([structured_tool(each, executor=executor) for each in specs])
    graph = StateGraph(MessagesState).add_node("tools", node, timeout=timeout)
    graph = graph.add_edge(START, "tools").compile(InMemorySaver())
    message = AIMessage("", tool_calls=[request("other", {}, "a"), *calls(1)])
    (shown,) = asyncio.run(graph.ainvoke({"messages": [message]}, on_thread()))["__interrupt__"]
    asyncio.run(graph.ainvoke(Command(resume={"type": "approve"}), on_thread()))
    assert spy.calls == ([] if shown.value == "Send the newsletter?" else [{"n": 1}])


def test_a_process_that_never_saw_the_question_needs_an_id(flow):
    run = flow(calls(1), store=MemoryStore())
    run.restart(store=MemoryStore())
    for _ in range(2):
        run.go(Command(resume=approve(1)))
    assert run.spy.calls == []
    run.restart(store=MemoryStore())
    run.answer({"type": "approve"})
    assert run.spy.calls == [{"n": 1}]


def test_an_answer_does_not_cover_arguments_that_changed_after_the_question(flow):
    price = {"n": 1}
    run = flow(calls(1), hooks=[Hook(before=lambda call: price)])
    price["n"] = 100
    run.answer(approve(1))
    assert (run.spy.calls, run.asked[0].value["args"]) == ([], {"n": 100})
    run.answer(approve(1))
    assert run.spy.calls == [{"n": 100}]


def test_an_answer_does_not_cover_a_call_that_was_rewritten_in_the_state(flow):
    run = flow(calls(1))
    message = run.state["messages"][-1].model_copy(
        update={"tool_calls": [request("act", {"n": 9}, "call_1")]}
    )
    run.graph.update_state(on_thread(), {"messages": [message]}, as_node="model")
    run.go(Command(resume=approve(1)))
    assert (run.spy.calls, run.asked[0].value["args"]) == ([], {"n": 9})


@pytest.mark.parametrize("upset", ["update_state", "fork", "new run id", "hook"])
def test_a_finished_sibling_is_replayed_however_the_thread_is_resumed(invoke, upset):
    def enough_left(call):
        if upset == "hook" and call.name == "pay" and paid.calls:
            raise GuardrailBlocked("Nothing is left.")

    paid, executor = Spy("paid"), Executor(
        approval=InterruptApproval(), hooks=[Hook(before=enough_left)]
    )
    tools = [
        structured_tool(each, executor=executor) for each in (spec(paid, "pay"), spec(confirm=True))
    ]
    graph = graph_of(
        "node", tools, [request("pay", {}, "a"), *calls(1)], checkpointer=InMemorySaver()
    )
    config = on_thread()
    invoke(graph, START_INPUT, config)
    if upset == "update_state":
        graph.update_state(config, {"messages": []}, as_node="model")
    elif upset == "fork":
        invoke(graph, None, graph.get_state(config).config)
    elif upset == "new run id":
        config["configurable"]["run_id"] = "second request"
    state = invoke(graph, Command(resume=approve(1)), config)
    assert (replies(state), len(paid.calls)) == (["paid", '{"n":1}'], 1)


def test_the_same_message_given_again_is_a_new_call():
    spy, message = Spy(), AIMessage("", tool_calls=calls(1))
    node = ToolNode([structured_tool(spec(spy), executor=Executor())])
    graph = (
        StateGraph(MessagesState).add_node(node).add_edge(START, "tools").compile(InMemorySaver())
    )
    for _ in range(2):
        graph.invoke({"messages": [message]}, on_thread())
    assert len(spy.calls) == 2


def test_two_calls_with_one_id_never_share_an_approval(flow):
    run = flow([request("act", {"n": n}, "call_1") for n in (1, 2)])
    shown = run.asked[0].value["args"]
    run.answer(approve(1))
    assert run.spy.calls in ([], [shown])


def test_a_reused_id_in_a_later_turn_is_a_new_call(flow):
    run = flow(calls(1), calls(1))
    for count in (1, 2):
        run.answer(approve(1))
        assert len(run.spy.calls) == count
    assert run.asked == []


def test_a_read_only_call_is_asked_about_and_counted_once(flow):
    run = flow(calls(1, 2), read_only=True, max_calls_per_run=2)
    while run.asked:
        run.answer(approve(run.asked[0].value["args"]["n"]))
    assert replies(run.state) == ['{"n":1}', '{"n":2}'] and len(run.spy.calls) == 2


def test_a_handler_can_ask_its_own_question_after_approval(flow):
    run = flow(calls(1), handler=lambda *_: interrupt("Which card?"))
    run.answer(approve(1))
    run.answer("the blue one")
    assert replies(run.state) == ["the blue one"]


def test_an_answer_counts_only_in_the_resume_that_brought_it(flow):
    store = FlakyStore()
    run = flow(calls(1), store=store)
    store.is_down = True
    with pytest.raises(ToolFailed, match="store failed"):
        run.go(Command(resume=approve(1)))
    store.is_down = False
    run.go(None)
    assert run.spy.calls == []
    run.go(Command(resume=approve(1)))
    assert run.spy.calls == [{"n": 1}]


@pytest.mark.parametrize("is_wrapped", [False, True])
def test_calls_in_a_node_of_your_own_run_once_and_keep_their_turn(invoke, is_wrapped):
    spy, ask = Spy(), InterruptApproval()
    executor = Executor(approval=(lambda request: ask(request)) if is_wrapped else ask)
    tool = structured_tool(spec(spy, confirm=True), executor=executor)

    def node(state):
        for _ in range(2):
            tool.invoke({"n": 1})
        return {"messages": [("ai", interrupt("Anything else?"))]}

    graph = (
        StateGraph(MessagesState).add_node(node).add_edge(START, "node").compile(InMemorySaver())
    )
    state = invoke(graph, START_INPUT, on_thread())
    for _ in range(2):
        answer = {"type": "approve", "question_id": state["__interrupt__"][0].value["question_id"]}
        state = invoke(graph, Command(resume=answer), on_thread())
    for given in (Command(resume=answer), None):  # Neither answers the node's own question.
        assert invoke(graph, given, on_thread())["__interrupt__"][0].value == "Anything else?"
    state = invoke(graph, Command(resume="No."), on_thread())
    assert (state["messages"][0].content, len(spy.calls)) == ("No.", 2)


def test_it_says_what_it_needs():
    tool = structured_tool(spec(confirm=True), executor=Executor(approval=InterruptApproval()))
    for runnable in (tool, RunnableLambda(tool.invoke)):
        with pytest.raises(ToolFailed, match="only inside a LangGraph"):
            runnable.invoke({}, on_thread())
    with pytest.raises(ApprovalPending, match="no stable run id"):
        graph_of("agent", [tool], calls(1)).invoke(START_INPUT)


def test_200_jittered_runs_approve_only_the_intended_call_and_repeat_no_sibling(database_store):
    rng, effects = random.Random(SEED), []

    async def act(arguments, context):
        await asyncio.sleep(rng.uniform(0, 0.004))
        effects.append((context.thread_id, arguments["n"]))

    jitter = Hook(before=lambda call: time.sleep(rng.uniform(0, 0.004)))
    executor = Executor(approval=InterruptApproval(), hooks=[jitter], store=database_store)
    specs = [spec(act, confirm=True), spec(act, "ungated")]
    tools = [structured_tool(each, executor=executor) for each in specs]
    turn = [*calls(0, 1, 2), request("ungated", {"n": 3}, "call_3")]
    kinds = ("node", "node", "node", "agent")
    graphs = [graph_of(kind, tools, turn, checkpointer=InMemorySaver()) for kind in kinds]
    for number in range(200):
        graph, thread, intended = graphs[number // 2 % 4], f"thread {number}", number % 3
        given, rounds = START_INPUT, 0
        effects.clear()
        while given is not None:
            if number % 2:
                state = asyncio.run(graph.ainvoke(given, on_thread(thread)))
            else:
                state = graph.invoke(given, on_thread(thread))
            answers = {
                each.id: approve(n) | ({} if n == intended else {"type": "reject"})
                for each in state.get("__interrupt__", ())
                for n in [each.value["args"]["n"]]
            }
            given, rounds = Command(resume=answers) if answers else None, rounds + 1
        assert sorted(effects) == [(thread, intended), (thread, 3)]
        assert rounds <= 4


@pytest.mark.parametrize("second", [1, 2])
@pytest.mark.parametrize("is_batched", [False, True])
def test_an_answer_that_is_sent_twice_does_not_answer_the_next_question(flow, second, is_batched):
    run = flow(calls(1), [request("act", {"n": second}, "call_1")])
    answer = run.reply(tool_call_id="call_1")
    for _ in range(3):
        run.go(Command(resume={"decisions": [answer]} if is_batched else answer))
    assert run.spy.calls == [{"n": 1}]
    assert "another question" in run.asked[0].value["description"]
    run.answer(run.reply())
    assert run.spy.calls == [{"n": 1}, {"n": second}]


def test_a_question_id_holds_its_arguments_with_no_shared_store(flow):
    run = flow(calls(1))
    answer = run.reply()
    run.restart(hooks=[Hook(before=lambda call: {"n": 100})])
    run.answer(answer)
    assert (run.spy.calls, run.asked[0].value["args"]) == ([], {"n": 100})


def test_question_ids_tell_apart_two_calls_with_one_id(flow):
    run = flow([request("act", {"n": n}, "call_1") for n in (1, 2)])
    while run.asked:
        run.answer(run.reply("approve" if run.asked[0].value["args"] == {"n": 2} else "reject"))
    assert run.spy.calls == [{"n": 2}]


@pytest.mark.parametrize("address", ["thread", "checkpoint"])
@pytest.mark.parametrize("is_one_turn", [False, True])
def test_an_answer_with_no_id_fits_only_the_first_question_of_its_address(
    invoke, address, is_one_turn
):
    executor = Executor(approval=InterruptApproval())
    tool = structured_tool(spec(spy := Spy(), confirm=True), executor=executor)
    turns = [calls(1, 2)] if is_one_turn else [calls(1), calls(2)]
    graph = graph_of("node", [tool], *turns, checkpointer=InMemorySaver())
    first = invoke(graph, START_INPUT, on_thread())["__interrupt__"][0].value["args"]
    config = graph.get_state(on_thread()).config if address == "checkpoint" else on_thread()
    for _ in range(3):
        with suppress(WrongCaller):
            invoke(graph, Command(resume=STOCK), config)
        assert spy.calls == [first]
    invoke(graph, Command(resume=STOCK), graph.get_state(on_thread()).config)
    assert len(spy.calls) == (1 if is_one_turn else 2)


def test_a_second_click_on_langchains_own_question_does_not_answer_ours():
    executor = Executor(approval=InterruptApproval())
    tool = structured_tool(spec(spy := Spy(), confirm=True), executor=executor)
    gate = HumanInTheLoopMiddleware({"act": True})
    agent = create_agent(
        scripted(calls(1)), [tool], middleware=[gate], checkpointer=InMemorySaver()
    )
    for given in (START_INPUT, Command(resume=STOCK), Command(resume=STOCK)):
        state = agent.invoke(given, on_thread())
    assert spy.calls == [] and "earlier question" in state["__interrupt__"][0].value["description"]


def test_a_wrapped_port_judges_the_real_arguments_in_the_executors_store(flow):
    def wrapped():
        ask = InterruptApproval()
        return lambda request: ask(replace(request, args={"n": "hidden"}))

    store = MemoryStore()
    run = flow(calls(1), store=store, port=wrapped())
    run.restart([Hook(before=lambda call: {"n": 900})], store, wrapped())
    run.answer(approve(1))
    assert run.spy.calls == []
    run.restart([Hook(before=lambda call: {"n": 900})], store, wrapped())
    run.answer({"type": "approve"})
    assert run.spy.calls == [{"n": 900}]


def test_an_executor_that_is_made_for_each_request_knows_the_question(flow):
    run = flow(
        calls(1),
    )
    run.restart()
    run.go(Command(resume=STOCK))
    assert run.spy.calls == [{"n": 1}]


def test_edits_and_responses_read_the_same_on_a_replay(flow):
    run = flow(calls(1, 2, 3), hooks=[Hook(before=lambda call: call.args | {"key": "secret"})])
    while run.asked:
        args = run.asked[0].value["args"]
        edit = run.reply("edit", edited_action={"args": args | {"n": 7}})
        run.answer([edit, run.reply("respond", message="By phone."), run.reply()][args["n"] - 1])
    edited, responded, _ = (each for each in run.state["messages"] if each.type == "tool")
    note, _, result = edited.content.partition("\n\n")
    assert note.endswith('used: {"n": 7}') and result == '{"n":7,"key":"secret"}'
    assert (responded.content, responded.status, len(run.spy.calls)) == ("By phone.", "success", 2)


def test_prune_keeps_what_a_paused_thread_needs(invoke, database_store):
    specs = Registry([spec(paid := Spy(), "pay"), spec(confirm=True)])
    tools = structured_tools(
        Executor(specs, approval=InterruptApproval(), store=database_store).registry
    )
    turn = [request("pay", {}, "a"), *calls(1)]
    graph = graph_of("node", tools, turn, checkpointer=InMemorySaver())
    invoke(graph, START_INPUT, on_thread())
    assert [database_store.prune(older_than=timedelta(0)) for _ in range(2)] == [1, 0]
    assert len(Executor(store=database_store).pending()) == 1
    state = invoke(graph, Command(resume={"type": "approve"}), on_thread())
    assert (replies(state), len(paid.calls)) == (["{}", '{"n":1}'], 1)

    def is_empty_once_pruned():  # An async graph lets go of its resume in the background.
        database_store.prune(older_than=timedelta(0))
        return [row.kind for row in database_store._rows(RECORDS.select())] == ["format"]

    eventually(is_empty_once_pruned)


def test_prune_lets_go_of_a_question_once_its_thread_has_moved_on(flow, database_store):
    run = flow(calls(1), store=database_store)
    (asked,) = run.executor.ledger()
    database_store.append(
        replace(
            asked, call_id="new", outcome="ok", started_at=asked.started_at + timedelta(hours=2)
        )
    )
    assert database_store.prune(older_than=timedelta(0)) == 5
    assert run.executor.pending() == []


@pytest.mark.parametrize(("key", "answered"), [("messages", 1), ("chat", 0)])
def test_a_stock_answer_works_for_a_node_that_makes_one_call_at_a_time(key, answered):
    def node(state):
        return {key: [tool.invoke(calls(1, 2)[len(state[key]) - 1])]}

    tools = Registry([spec(spy := Spy(), confirm=True)])
    (tool,) = structured_tools(Executor(tools, approval=InterruptApproval()).registry)
    graph = StateGraph(TypedDict("State", {key: Annotated[list, add_messages]})).add_node(node)
    graph = graph.add_edge(START, "node").compile(InMemorySaver())
    earlier = [AIMessage("", tool_calls=calls(1, 2)), ToolMessage("Done.", tool_call_id="call_1")]
    graph.invoke({key: earlier[: answered + 1]}, on_thread())
    graph.invoke(Command(resume={"decisions": [{"type": "approve"}]}), on_thread())
    assert spy.calls == [{"n": answered + 1}]


@pytest.mark.parametrize("named", ["question_id", "tool_call_id"])
def test_an_answer_is_for_the_arguments_that_a_wrapper_showed(flow, named):
    port, price = InterruptApproval(), {"total": 5}
    paused = flow(calls(1), port=lambda request: port(replace(request, args=request.args | price)))
    price["total"] = 5000
    paused.answer({"type": "approve", named: paused.asked[0].value[named]})
    assert (paused.spy.calls, paused.asked[0].value["args"]["total"]) == ([], 5000)
    paused.answer(paused.reply())
    assert paused.spy.calls == [{"n": 1}]


@pytest.mark.parametrize("named", [["question_id"], ["tool_call_id"], []])
def test_a_port_that_is_asked_twice_needs_two_answers(flow, named):
    def both(request):
        return all(port(replace(request, description=who)).approved for who in ("one", "two"))

    port = InterruptApproval()
    paused = flow(calls(1), port=both)
    for who in ("one", "two"):
        question = paused.asked[0].value
        assert not paused.spy.calls and question["description"].endswith(who)
        paused.answer({"type": "approve"} | {name: question[name] for name in named})
    assert paused.spy.calls == [{"n": 1}]


def test_a_replay_is_a_repeat_after_middleware_has_chosen_another_tool():
    spy, executor = Spy(), Executor()
    tools = [structured_tool(spec(spy, name), executor=executor) for name in ("act", "other")]
    middleware = [HumanInTheLoopMiddleware({"act": True})]
    model = ScriptedModel(messages=iter([AIMessage("", tool_calls=calls(1)), "Done.", "Done."]))
    agent = create_agent(model, tools, middleware=middleware, checkpointer=InMemorySaver())
    agent.invoke({"messages": ["Go."]}, on_thread())
    edit = {"type": "edit", "edited_action": {"name": "other", "args": {"n": 2}}}
    agent.invoke(Command(resume={"decisions": [edit]}), on_thread())
    history = agent.get_state_history(on_thread())
    agent.invoke(None, next(state for state in history if state.next == ("tools",)).config)
    assert spy.calls == [{"n": 2}]
