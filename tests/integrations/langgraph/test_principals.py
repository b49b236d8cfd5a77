"""A graph's call stays with the principal that it was made for."""

from dataclasses import dataclass
from datetime import timedelta

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Command, interrupt
from toolmint.integrations.langchain import structured_tool
from toolmint.integrations.langgraph import InterruptApproval
from toolmint.runtime import (
    ApprovalPending,
    CallContext,
    DeferredApproval,
    Executor,
    MemoryStore,
    Policy,
    Registry,
    WrongCaller,
)

from support import INTEGER, Spy, graph_of, obj, on_thread, replies, request, scripted, spec

INPUT = {"messages": []}
TURN = [request("free", {"n": 1}, "call_1"), request("act", {"n": 2}, "call_2")]


@dataclass
class User:
    id: str


def user_of(context):
    return context.runtime.context.id


def around(node, saver):
    return StateGraph(MessagesState).add_node("it", node).add_edge(START, "it").compile(saver)


def answers(state, kind="approve", **more):
    return Command(
        resume={
            each.id: {"type": kind, "question_id": each.value["question_id"], **more}
            for each in state["__interrupt__"]
        }
    )


def ran(spy):
    return sorted((a["n"], c.principal) for a, c in zip(spy.calls, spy.contexts, strict=True))


@pytest.fixture(params=["agent", "node", "subgraph"])
def service(request, invoke):
    class Service:
        def __init__(self, *turns, store=None, **options):
            self.spy, self.saver, self.turns = Spy(), InMemorySaver(), turns or [TURN]
            self.store = store or MemoryStore()
            self.restart(**options)

        def restart(self, principal=user_of, port=None, confirm=True, **policy):
            port = port or InterruptApproval()
            self.executor = Executor(approval=port, store=self.store, principal=principal)
            specs = [spec(self.spy, confirm=confirm, **policy), spec(self.spy, "free")]
            tools = [structured_tool(each, executor=self.executor) for each in specs]
            if request.param == "subgraph":
                self.graph = around(graph_of("node", tools, *self.turns), self.saver)
            else:
                self.graph = graph_of(request.param, tools, *self.turns, checkpointer=self.saver)

        def go(self, user, given=INPUT, thread="thread"):
            return invoke(self.graph, given, on_thread(thread), context=User(user))

    return Service


def test_another_principal_runs_nothing_and_the_asker_then_runs_it_once(service):
    app = service()
    paused = app.go("u1")
    with pytest.raises(WrongCaller, match=r"asker's context.*by"):
        app.go("boss", answers(paused))
    assert ran(app.spy) == [(1, "u1")]
    assert replies(app.go("u1", answers(paused, by="boss"))) == ['{"n":1}', '{"n":2}']
    assert ran(app.spy) == [(1, "u1"), (2, "u1")]
    (entry,) = app.executor.ledger(tool="act", outcome="ok")
    assert (entry.principal, entry.decided_by) == ("u1", "boss")
    assert {each.outcome for each in app.executor.ledger(principal="boss")} == {"blocked"}


def test_parallel_questions_stay_the_askers(service):
    app = service([request("act", {"n": n}, f"call_{n}") for n in (1, 2, 3)])
    state = app.go("u1")
    while "__interrupt__" in state:
        with pytest.raises(WrongCaller):
            app.go("boss", answers(state))
        state = app.go("u1", answers(state))
    assert ran(app.spy) == [(1, "u1"), (2, "u1"), (3, "u1")]


@pytest.mark.parametrize("is_keyed", [True, False])
def test_the_answer_of_a_refused_resume_does_not_count_later(service, is_keyed):
    def answer(kind):
        keyed = answers(paused, kind)
        return keyed if is_keyed else Command(resume=next(iter(keyed.resume.values())))

    app = service(TURN[1:])
    paused = app.go("u1")
    with pytest.raises(WrongCaller):
        app.go("u3", answer("approve"))
    app.go("u1", answer("reject"))
    assert ran(app.spy) == []


def test_a_worker_that_shares_no_store_does_not_run_it_as_another(service):
    app = service(TURN[1:])
    paused = app.go("u1")
    app.store = MemoryStore()
    app.restart()
    app.go("boss", answers(paused))
    assert ran(app.spy) == []


@pytest.mark.parametrize("kind", ["reject", "respond", "edit"])
def test_every_kind_of_answer_names_who_decided(service, kind):
    app = service(TURN[1:])
    more = {"message": "No.", "edited_action": {"args": {"n": 3}}}
    app.go("u1", answers(app.go("u1"), kind, by="boss", **more))
    assert app.executor.ledger()[-1].decided_by == "boss"


def test_a_deferred_approval_stays_the_askers(service):
    app = service(port=(port := DeferredApproval()))
    with pytest.raises(ApprovalPending):
        app.go("u1")
    port.approve(port.pending(principal="u1")[0].id, by="boss")
    with pytest.raises(WrongCaller):
        app.go("boss", None)
    assert len(replies(app.go("u1", None))) == 2
    assert ran(app.spy) == [(1, "u1"), (2, "u1")] and port.pending() == []


def test_turning_principals_on_repeats_nothing_of_a_paused_thread(service):
    app = service(principal=None)
    paused = app.go("u1")
    app.restart()
    asked_again = app.go("u1", answers(paused))
    assert len(replies(app.go("u1", answers(asked_again)))) == 2
    assert ran(app.spy) == [(1, None), (2, "u1")]


def test_a_later_turn_of_the_thread_may_be_anothers(service):
    app = service(TURN[:1], [], TURN[:1])
    app.go("u1")
    app.go("u2")
    assert ran(app.spy) == [(1, "u1"), (1, "u2")]


def test_prune_keeps_whose_a_paused_call_is(service, database_store):
    app = service(store=database_store)
    paused = app.go("u1")
    database_store.prune(older_than=timedelta(0))
    with pytest.raises(WrongCaller):
        app.go("boss", answers(paused))
    app.go("u1", answers(paused))
    assert ran(app.spy) == [(1, "u1"), (2, "u1")]


def test_a_rule_pauses_only_for_the_large_call(service):
    turn = [request("act", {"n": n}, f"call_{n}") for n in (1, 101)]
    app = service(turn, confirm=lambda call: call.args["n"] > 100)
    paused = app.go("u1")
    assert [each.value["args"] for each in paused["__interrupt__"]] == [{"n": 101}]
    app.go("u1", answers(paused))
    assert ran(app.spy) == [(1, "u1"), (101, "u1")]


def test_two_approved_threads_do_one_order_once(service):
    app = service(TURN[1:], once_per=["n"])
    paused = {user: app.go(user, thread=user) for user in ("u1", "u2")}
    _, second = (app.go(user, answers(state), user) for user, state in paused.items())
    (reply,) = (each for each in second["messages"] if each.type == "tool")
    assert reply.status == "error" and "already done" in reply.content
    assert '"n"' not in reply.content and ran(app.spy) == [(2, "u1")]


def test_typed_calls_in_a_node_stay_the_askers(one, invoke):
    built = one(obj(n=INTEGER))
    toolkit = built.package.Toolkit(
        built.session,
        executor=Executor(approval=InterruptApproval(), principal=user_of),
        default_policy=Policy(confirm=lambda call: call.args["n"] == 0),
    )
    (act,) = toolkit.get_tools()

    def node(state, runtime):
        for n in (len(runtime.context.id), 0):
            act.call(act.args_model(n=n))

    graph = around(node, InMemorySaver())
    paused = invoke(graph, INPUT, on_thread(), context=User("u1"))
    with pytest.raises(WrongCaller):
        invoke(graph, answers(paused), on_thread(), context=User("boss"))
    invoke(graph, answers(paused), on_thread(), context=User("u1"))
    assert built.session.calls == [("act", {"n": 2}), ("act", {"n": 0})]


def test_a_call_refused_as_already_done_keeps_its_answer_from_the_next_interrupt(invoke):
    executor, heard = Executor(approval=InterruptApproval(), store=MemoryStore()), []
    act = structured_tool(spec(confirm=True, once_per=["n"]), executor=executor)

    def node(state):
        act.invoke(TURN[1])
        heard.append(interrupt("Anything else?"))

    graph = around(node, InMemorySaver())
    paused = {thread: invoke(graph, INPUT, on_thread(thread)) for thread in "ab"}
    for thread, state in paused.items():
        invoke(graph, answers(state), on_thread(thread))
    assert heard == []


@pytest.mark.parametrize("outer_principal", [user_of, None])
def test_a_nested_call_stays_the_askers(invoke, outer_principal):
    tools = Registry([spec(spy := Spy(), confirm=True)])
    inner = Executor(tools, approval=InterruptApproval(), principal=user_of)
    outer = spec(lambda arguments, context: inner.run_sync("act", arguments))
    tool = structured_tool(outer, executor=Executor(principal=outer_principal))
    graph = graph_of("node", [tool], TURN[1:], checkpointer=InMemorySaver())
    paused = invoke(graph, INPUT, on_thread(), context=User("u1"))
    with pytest.raises(WrongCaller):
        invoke(graph, answers(paused), on_thread(), context=User("boss"))
    invoke(graph, answers(paused), on_thread(), context=User("u1"))
    assert ran(spy) == [(2, "u1")]


def test_a_call_refused_by_a_limit_keeps_its_answer_from_the_next_interrupt(invoke):
    executor, heard = Executor(approval=InterruptApproval()), []
    act = structured_tool(spec(confirm=True, once_per_run=True), executor=executor)

    def node(state):
        act.invoke(TURN[1])
        heard.append(interrupt("Anything else?"))

    graph = around(node, InMemorySaver())
    configs = [{"configurable": {"thread_id": thread, "run_id": "run"}} for thread in "ab"]
    paused = [invoke(graph, INPUT, config) for config in configs]
    for state, config in zip(paused, configs, strict=True):
        invoke(graph, answers(state), config)
    assert heard == [] and executor.ledger()[-1].outcome == "limited"


@pytest.mark.parametrize("principal", [None, lambda context: "u1"])
@pytest.mark.parametrize("is_nested", [False, True])
@pytest.mark.parametrize("other", [User("globex"), None])
def test_a_resume_with_other_bound_values_stays_paused(one, invoke, principal, is_nested, other):
    built = one(obj(n=INTEGER, shop={}), bound="shop", values={"shop": ""})
    executor = Executor(approval=InterruptApproval(), principal=principal)
    policy = Policy(confirm=lambda call: call.args["n"] == 2, show_failures=True)
    (act,) = built.package.Toolkit(
        built.session, executor=executor, bound={"shop": user_of}, default_policy=policy
    ).get_tools()
    outer = spec(lambda *_: [act.invoke({"n": n}) for n in (1, 2)], "outer")
    calls = [request("act", {"n": n}, f"call_{n}") for n in (1, 2)]
    tools = [act, structured_tool(outer, executor=executor)]
    turn = [request("outer", {})] if is_nested else calls
    graph = graph_of("node", tools, turn, checkpointer=InMemorySaver())
    paused = invoke(graph, INPUT, on_thread(), context=User("acme"))
    with pytest.raises(WrongCaller):
        invoke(graph, answers(paused), on_thread(), context=other)
    invoke(graph, answers(paused), on_thread(), context=User("acme"))
    assert built.session.calls == [("act", {"n": n, "shop": "acme"}) for n in (1, 2)]


def test_a_resume_that_lacks_its_context_stays_paused(service, invoke):
    app = service(TURN[1:], show_failures=True)
    paused = app.go("u1")
    with pytest.raises(WrongCaller, match="asker's context"):
        invoke(app.graph, answers(paused), on_thread())
    assert replies(app.go("u1", answers(paused))) == ['{"n":2}']


def test_a_node_may_serve_several_principals_but_each_keeps_their_call(invoke):
    executor = Executor(principal=lambda context: context.config["configurable"]["user"])
    act, users = structured_tool(spec(spy := Spy()), executor=executor), ["u1", "u2"]

    def node(state, config):
        for n, user in enumerate(users):
            act.invoke({"n": n}, config | {"configurable": config["configurable"] | {"user": user}})
        interrupt("Go on?")

    graph = around(node, InMemorySaver())
    invoke(graph, INPUT, on_thread())
    users[1] = "u3"
    with pytest.raises(WrongCaller):
        invoke(graph, Command(resume=True), on_thread())
    users[1] = "u2"
    invoke(graph, Command(resume=True), on_thread())
    assert ran(spy) == [(0, "u1"), (1, "u2")]


def test_a_nested_call_that_is_given_only_a_config_is_still_in_the_graph(invoke):
    def inner(arguments, context):
        context.report_progress(1)
        return user_of(context)

    def outer(arguments, context):
        return executor.run_sync("inner", {}, context=CallContext(config=context.config))

    executor = Executor(Registry([spec(inner, "inner")]))
    graph = graph_of("agent", [structured_tool(spec(outer), executor=executor)], TURN[1:])
    assert replies(invoke(graph, INPUT, on_thread(), context=User("u1"))) == ["u1"]


@pytest.mark.parametrize("pause", ["middleware", "breakpoint"])
def test_a_pause_of_langchains_own_does_not_change_whose_turn_it_is(invoke, pause):
    spy, executor = Spy(), Executor(principal=user_of)
    tools = [structured_tool(spec(spy, name), executor=executor) for name in ("free", "act")]
    gate = [HumanInTheLoopMiddleware({"act": True})] * (pause == "middleware")
    model = scripted(TURN[:1], TURN[1:])
    agent = create_agent(model, tools, middleware=gate, checkpointer=InMemorySaver())
    stop = {} if gate else {"interrupt_after": ["tools"]}
    invoke(agent, INPUT, on_thread(), context=User("u1"), **stop)
    resume = Command(resume={"decisions": [{"type": "approve"}]}) if gate else None
    with pytest.raises(WrongCaller):
        invoke(agent, resume, on_thread(), context=User("boss"))
    invoke(agent, None, on_thread(), context=User("u1"))
    assert ran(spy) == [(1, "u1"), (2, "u1")]
