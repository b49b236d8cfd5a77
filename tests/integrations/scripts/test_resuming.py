"""A script that pauses, or whose process dies, goes on with each effect once."""

import json
import os
import subprocess
import sys
from datetime import datetime, timedelta

import pytest
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Command
from toolmint.integrations.langgraph import InterruptApproval
from toolmint.integrations.scripts import script_tools
from toolmint.integrations.sql._tables import RECORDS
from toolmint.runtime import (
    ApprovalPending,
    DeferredApproval,
    Executor,
    GuardrailBlocked,
    Hook,
    MemoryStore,
    OutcomeUnknown,
    Policy,
    ToolError,
    ToolFailed,
    WrongCaller,
)
from toolmint.runtime._errors import busy

from script_shop import script
from support import HELPERS, ROOT, STRING, graph_of, obj, on_thread, replies, run_module, tool
from workers import checkpointer

THREE = """
import datetime, random, time
mark = get_balance()["cents"] + random.randrange(10**9) + datetime.datetime.now().microsecond
mark += int(time.time() * 1000)
for order in "ABC":
    try:
        refund(order=order, cents=mark)
    except BaseException as error:
        print("caught", type(error).__name__)
"done"
"""
GATED = {"refund": Policy(confirm=lambda call: call.args["order"] == "B", show_failures=True)}


@pytest.fixture
def executor(store):
    return Executor(store=store, approval=InterruptApproval())


def answering(state, kind="approve", **more):
    questions = state["__interrupt__"]
    return Command(resume={each.id: {"type": kind, **more} for each in questions})


def first_lines(texts):
    """The list of writes follows."""
    return [text.partition("\n")[0] for text in texts]


def orders(refunds):
    assert len({each["cents"] for each in refunds}) == 1
    return "".join(each["order"] for each in refunds)


@pytest.mark.parametrize("kind", ["agent", "node"])
def test_an_approval_pauses_the_script_and_its_past_is_replayed(
    tool_for, shop, executor, invoke, kind
):
    graph = graph_of(
        kind, [tool_for(executor, GATED)], [script(THREE)], checkpointer=InMemorySaver()
    )
    state = invoke(graph, {"messages": []}, on_thread())
    (question,) = state["__interrupt__"]
    assert (question.value["name"], question.value["args"]["order"]) == ("refund", "B")
    assert orders(shop.refunds) == "A"
    assert first_lines(replies(invoke(graph, answering(state), on_thread()))) == ["done"]
    assert (orders(shop.refunds), shop.looks) == ("ABC", 1)


@pytest.mark.parametrize("kind", ["agent", "node"])
def test_scripts_side_by_side_and_in_later_turns_are_apart(tool_for, shop, executor, invoke, kind):
    turns = [script(THREE, "a"), script(THREE, "b")], [script(THREE, "a")]
    graph = graph_of(kind, [tool_for(executor, GATED)], *turns, checkpointer=InMemorySaver())
    state = invoke(graph, {"messages": []}, on_thread())
    while "__interrupt__" in state:
        state = invoke(graph, answering(state), on_thread())
    made = {(each["cents"], each["order"]) for each in shop.refunds}
    assert (len(made), len(shop.refunds), shop.looks) == (9, 9, 3)
    assert first_lines(replies(state)) == ["done"] * 3


def test_a_denial_is_caught_and_an_edit_is_told(tool_for, shop, executor):
    graph = graph_of(
        "agent", [tool_for(executor, GATED)], [script(THREE)], checkpointer=InMemorySaver()
    )
    state = graph.invoke({"messages": []}, on_thread("denied"))
    (reply,) = replies(graph.invoke(answering(state, "reject"), on_thread("denied")))
    assert (reply.startswith("caught"), orders(shop.refunds)) == (True, "AC")
    state = graph.invoke({"messages": []}, on_thread())
    edit = answering(state, "edit", edited_action={"args": {"order": "B", "cents": 1}})
    (reply,) = replies(graph.invoke(edit, on_thread()))
    assert '{"order":"B","cents":1}' in reply.replace(" ", "")


def test_a_resume_that_fails_early_still_tells_of_the_writes(tool_for, shop, store):
    saver = InMemorySaver()

    def graph(**limits):
        tool = tool_for(Executor(store=store, approval=InterruptApproval()), GATED, **limits)
        return graph_of("agent", [tool], [script(THREE)], checkpointer=saver)

    state = graph().invoke({"messages": []}, on_thread())
    (reply,) = replies(graph(max_calls=1).invoke(answering(state), on_thread()))
    assert "at most 1 calls" in reply and '- refund({"order":"A"' in reply
    state = graph().invoke({"messages": []}, on_thread("other"))
    (reply,) = replies(graph(max_memory_bytes=1).invoke(answering(state), on_thread("other")))
    assert reply.endswith("- refund(...), in an earlier run")


def in_a_node(action):
    graph = StateGraph(MessagesState).add_node("node", lambda _: {"messages": [action()]})
    return graph.add_edge(START, "node").compile(InMemorySaver())


def test_a_node_that_brings_another_script_on_a_replay_repeats_nothing(tool_for, shop, executor):
    tool, code = tool_for(executor, GATED), 'refund(order="A")\nrefund(order="B")'
    calls = iter([script(code, "a"), script(code, "b")])
    graph = in_a_node(lambda: tool.invoke(next(calls)))
    answer = answering(graph.invoke({"messages": []}, on_thread()))
    assert "was stopped at refund" in replies(graph.invoke(answer, on_thread()))[0]
    assert shop.refunds == [{"order": "A"}]


def test_in_a_node_a_call_that_is_made_again_is_a_repeat_and_another_is_not(tool_for, shop):
    tool = tool_for(Executor())
    graph = in_a_node(lambda: [tool.invoke(script('refund(order="A")', it)) for it in "aab"][-1])
    graph.invoke({"messages": []}, on_thread())
    assert len(shop.refunds) == 2


@pytest.mark.parametrize("kind", ["agent", "node"])
def test_a_paused_script_that_is_edited_keeps_its_past(tool_for, shop, executor, kind):
    code = 'refund(order="A")\nrefund(order="B")'
    graph = graph_of(
        kind, [tool_for(executor, GATED)], [script(code)], checkpointer=InMemorySaver()
    )
    message = graph.invoke({"messages": []}, on_thread())["messages"][-1]
    edited = message.model_copy(update={"tool_calls": [script(code.replace("B", "C"))]})
    graph.update_state(on_thread(), {"messages": [edited]}, as_node="model")
    graph.invoke(None, on_thread())
    assert shop.refunds == [{"order": "A"}, {"order": "C"}]


def test_tools_that_are_made_anew_on_one_session_know_a_repeat(tool_for, shop):
    for _ in range(2):
        tool_for().invoke(script('refund(order="A")'), on_thread("made anew"))
    assert len(shop.refunds) == 1


def test_without_a_graph_the_same_call_goes_on_after_a_decision(tool_for, shop, store, invoke):
    tool = tool_for(Executor(store=store, approval=(approvals := DeferredApproval())), GATED)
    with pytest.raises(ApprovalPending) as raised:
        invoke(tool, {"code": THREE}, on_thread())
    approvals.approve(raised.value.request.id)
    again = script(THREE, raised.value.call_id)
    assert f"call id {again['id']!r}" in str(raised.value) and '"order":"A"' in str(raised.value)
    assert first_lines(invoke(tool, again, on_thread()).content for _ in range(2)) == ["done"] * 2
    assert (orders(shop.refunds), shop.looks) == ("ABC", 1)


def test_each_step_in_another_process_with_kills_between_calls_and_during_one(
    package, packages, database, project
):
    def step(*dies_at):
        command = [sys.executable, HELPERS / "script_shop.py", package.__name__, database, THREE]
        env = os.environ | {"PYTHONPATH": str(packages)}
        ran = subprocess.run(
            [*command, *dies_at], env=env, capture_output=True, text=True, timeout=120
        )
        assert ran.returncode <= 0, ran.stderr
        paid = map(json.loads, (project / "paid").read_text().splitlines())
        return ran.stdout.partition("\n")[0] or "killed", orders([*paid])

    assert step("before B") == ("killed", "A")
    assert step() == ("paused", "A")
    assert step("during B") == ("killed", "AB")
    assert step() == ("in doubt", "AB")
    (project / "known").touch()
    assert step() == ("done", "ABC")


def test_the_example():
    env = os.environ | {"PYTHONPATH": str(ROOT / "generated")}
    lines = run_module("refund_script", cwd=ROOT / "examples", env=env).stdout.splitlines()
    assert lines[0] == "paused: refund_order {'orderId': 'B-4', 'amountCents': 25000}"
    assert 'did you mean "refundId"' in lines[3]
    assert lines[-2:] == ['tool: ["R-A-17","R-B-4","R-C-9"]', "Refunds that were sent: 3"]


def test_each_toolkit_keeps_its_own_executor(package, shop, executor, build, invoke):
    other, mail = Executor(principal=lambda _: "mailer"), build(tool("send", obj(text=STRING)))
    toolkits = [
        package.Toolkit(shop, executor=executor, policies=GATED),
        mail.package.Toolkit(mail.session, executor=other),
    ]
    code = 'send(text="before")\nsend(text=refund(order="B")["id"])'
    graph = graph_of("agent", script_tools(*toolkits), [script(code)], checkpointer=InMemorySaver())
    invoke(graph, answering(invoke(graph, {"messages": []}, on_thread())), on_thread())
    assert [arguments["text"] for _, arguments in mail.session.calls] == ["before", "R-B"]
    assert {(each.tool, each.principal) for each in other.ledger()} == {("send", "mailer")}
    assert {(each.tool, each.principal) for each in executor.ledger()} == {("refund", None)}


def test_an_error_that_was_caught_comes_again_on_a_resume(tool_for, shop, store, invoke):
    def closed_at_first(call):
        if blocks:
            raise blocks.pop()

    blocks = [GuardrailBlocked("Closed.")]
    code = 'for order in "AAB":\n try: refund(order=order)\n except ToolError as e: print(e)'
    hooks = [Hook(before=closed_at_first)]
    tool = tool_for(Executor(store=store, approval=InterruptApproval(), hooks=hooks), GATED)
    graph = graph_of("agent", [tool], [script(code)], checkpointer=InMemorySaver())
    answer = answering(invoke(graph, {"messages": []}, on_thread()))
    assert first_lines(replies(invoke(graph, answer, on_thread()))) == ["Closed."]
    assert shop.refunds == [{"order": "A"}, {"order": "B"}]


@pytest.mark.parametrize("kind", ["agent", "node", "no graph"])
def test_pruning_keeps_the_past_of_a_script_that_is_in_doubt(tool_for, shop, database_store, kind):
    shop.errors["B"] = OutcomeUnknown("Lost.")
    tool, call = tool_for(Executor(store=database_store)), script(THREE)
    if kind == "no graph":
        runnable, inputs = tool, [call, call]
    else:
        runnable = graph_of(kind, [tool], [call], checkpointer=InMemorySaver())
        inputs = [{"messages": []}, None]
    for given in inputs:
        with pytest.raises(OutcomeUnknown):
            runnable.invoke(given, on_thread())
        database_store.prune(older_than=timedelta(0))
    assert (orders(shop.refunds), shop.looks) == ("AB", 1)


def test_reads_that_another_process_could_not_replay_are_refused(package, shop, build, tmp_path):
    other = build(tool("due", annotations={"readOnlyHint": True}))
    tools = script_tools(
        package.Toolkit(shop, executor=Executor(store=MemoryStore())), other.toolkit
    )
    turns = [script("due()", "a")], [script('due()\nrefund(order="A")', "b")]
    with checkpointer(f"sqlite:///{tmp_path / 'threads.db'}") as saver:
        graph = graph_of("agent", tools, *turns, checkpointer=saver)
        with pytest.raises(ToolFailed, match="executor of due would forget"):
            graph.invoke({"messages": []}, on_thread())
    assert (len(other.session.calls), shop.refunds) == (1, [])


def test_a_resume_that_passes_over_a_write_tells_of_it(tool_for, executor):
    code = 'refund(order="A")\nrefund(order="B")'
    graph = graph_of(
        "agent", [tool_for(executor, GATED)], [script(code)], checkpointer=InMemorySaver()
    )
    message = graph.invoke({"messages": []}, on_thread())["messages"][-1]
    edited = message.model_copy(update={"tool_calls": [script("get_balance()")]})
    graph.update_state(on_thread(), {"messages": [edited]}, as_node="model")
    assert '- refund({"order":"A"})' in replies(graph.invoke(None, on_thread()))[0]


def test_a_read_that_was_turned_away_is_turned_away_again(tool_for, shop, executor):
    def execute(name, arguments, context, execute=shop.execute):
        if name == "getBalance" and refusals:
            raise busy(refusals.pop(), 1)
        return execute(name, arguments, context)

    refusals, shop.execute = ["Busy."], execute
    code = 'try:\n get_balance()\n refund(order="Z")\nexcept ToolError as e: print(e)\n'
    call = script(code + 'refund(order="A")\nrefund(order="B")')
    graph = graph_of("agent", [tool_for(executor, GATED)], [call], checkpointer=InMemorySaver())
    answer = answering(graph.invoke({"messages": []}, on_thread()))
    assert first_lines(replies(graph.invoke(answer, on_thread()))) == ["Busy."]
    assert shop.refunds == [{"order": "A"}, {"order": "B"}]


def test_a_resume_by_another_tenant_leaves_no_error_for_the_asker(build, executor):
    class Backend:
        def execute(self, name, arguments, context):
            if arguments["tenant"] == "bob":
                raise ToolError("Bob has no such order.")
            return "found"

    schema, who = obj(tenant=STRING), ["alice"]
    tools = [tool("look", schema, annotations={"readOnlyHint": True}), tool("pay", schema)]
    toolkit = build(tools, bound=["tenant"], values={"tenant": "x"}).package.Toolkit(
        Backend(),
        executor=executor,
        bound={"tenant": lambda _: who[0]},
        policies={"pay": Policy(confirm=True)},
    )
    call = script("try: print(look())\nexcept ToolError as e: print(e)\npay()")
    graph = graph_of("agent", script_tools(toolkit), [call], checkpointer=InMemorySaver())
    answer = answering(graph.invoke({"messages": []}, on_thread()))
    who[0] = "bob"
    with pytest.raises(WrongCaller):
        graph.invoke(answer, on_thread())
    who[0] = "alice"
    assert first_lines(replies(graph.invoke(answer, on_thread()))) == ["found"]


def test_pruning_gives_a_settled_script_time_to_be_resumed(tool_for, shop, database_store):
    shop.errors["B"] = OutcomeUnknown("Lost.")
    tool = tool_for(executor := Executor(store=database_store))
    with pytest.raises(OutcomeUnknown):
        tool.invoke(script(THREE), on_thread())
    with database_store._engine.connect() as connection:
        connection.execute(RECORDS.update().values(updated_at=datetime(2020, 1, 1)))
    executor.settle(executor.unsettled()[0].id, result={"id": "R-B"})
    database_store.prune(older_than=timedelta(days=30))
    tool.invoke(script(THREE), on_thread())
    assert orders(shop.refunds) == "ABC"


def test_a_repeat_that_fails_early_does_not_deny_the_earlier_writes(tool_for, shop):
    store, call = MemoryStore(), script('get_balance()\nget_balance()\nrefund(order="A")')
    tool_for(Executor(store=store)).invoke(call, on_thread())
    reply = tool_for(Executor(store=store), max_calls=1).invoke(call, on_thread())
    assert reply.content.endswith("An earlier run of this call made writes that are not shown.")
    assert shop.refunds == [{"order": "A"}]
