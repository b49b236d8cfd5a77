"""Each principal has its own claims, cache, limits and approvals."""

import asyncio
import json
import threading
from concurrent.futures import ThreadPoolExecutor
from uuid import UUID

import pytest
from toolmint.runtime import (
    ApprovalDenied,
    ApprovalPending,
    CallContext,
    Decision,
    DeferredApproval,
    Executor,
    Hook,
    OutcomeUnknown,
    Registry,
    RunLimitExceeded,
    ToolFailed,
)

from support import Spy, in_run, spec


def user_of(context):
    return context.config["user"]


def by(user, call_id="a", **more):
    return in_run(call_id=call_id, config={"user": user}, **more)


def whoami(arguments, context):
    return context.principal


async def async_user_of(context):
    await asyncio.sleep(0)
    return user_of(context)


@pytest.mark.parametrize("function", [user_of, async_user_of])
@pytest.mark.parametrize("user", ["u1", 0, 17, UUID(int=1)])
def test_hooks_the_handler_and_the_ledger_get_the_principal_as_text(run, function, user):
    seen = []
    hook = Hook(before=lambda call: seen.append(call.context.principal))
    executor = Executor(Registry([spec(whoami)]), principal=function, hooks=[hook])
    assert run(executor, context=by(user)) == str(user)
    assert seen == [each.principal for each in executor.ledger(principal=user)] == [str(user)]


@pytest.mark.parametrize("user", ["", " ", None, False, True, 1.5, b"u1", ["u1"], object()])
def test_a_call_with_no_principal_does_not_run(run, user):
    executor = Executor(Registry([spec(spy := Spy())]), principal=user_of)
    with pytest.raises(ToolFailed, match="not a user's id"):
        run(executor, context=by(user, principal="u1"))
    assert spy.calls == []


@pytest.mark.parametrize("function", [user_of, async_user_of])
def test_a_function_that_raises_runs_nothing_and_replays_nothing(run, function):
    executor = Executor(Registry([spec(spy := Spy())]), principal=function)
    run(executor, context=by("u1"))
    with pytest.raises(ToolFailed, match="principal function failed"):
        run(executor, context=in_run(call_id="a"))
    assert len(spy.calls) == 1
    assert [(each.principal, each.outcome) for each in executor.ledger()] == [
        ("u1", "ok"),
        (None, "failed"),
    ]


def test_the_function_overrules_the_context_which_counts_without_one(run):
    claimed = by("u1", principal="u2")
    assert run(Executor(Registry([spec(whoami)]), principal=user_of), context=claimed) == "u1"
    assert run(Executor(Registry([spec(whoami)])), context=claimed) == "u2"


def test_claims_are_separate(executor_of, run):
    executor = executor_of(spec(spy := Spy("for u1", "for u2")), principal=user_of)
    results = [run(executor, context=by(user)) for user in ("u1", "u2", "u1", "u2")]
    assert results == ["for u1", "for u2"] * 2
    assert len({each.idempotency_key for each in spy.contexts}) == len(spy.calls) == 2


@pytest.mark.parametrize("scope", ["run", "thread", "global"])
def test_the_cache_is_separate_in_every_scope(executor_of, scope):
    tool = spec(whoami, read_only=True, cache_ttl=600, cache_scope=scope)
    executor, users = executor_of(tool, principal=user_of), ["u1", "u2", "u1", "u2"]
    assert [executor.run_sync("act", {}, context=by(u, thread_id="t")) for u in users] == users
    assert [each.cache_hit for each in executor.ledger()] == [False, False, True, True]


def test_calls_in_flight_are_not_shared():
    both = threading.Barrier(2, timeout=30)

    def handler(arguments, context):
        both.wait()
        return context.principal

    tool = spec(handler, read_only=True, cache_ttl=600, cache_scope="global")
    executor = Executor(Registry([tool]), principal=user_of)
    with ThreadPoolExecutor(2) as pool:
        results = pool.map(lambda u: executor.run_sync("act", {}, context=by(u)), ["u1", "u2"])
        assert list(results) == ["u1", "u2"]


@pytest.mark.parametrize(
    ("policy", "options"),
    [({"once_per_run": True}, {}), ({"max_calls_per_run": 1}, {}), ({}, {"max_calls_per_run": 1})],
)
def test_limits_are_separate(executor_of, policy, options):
    executor = executor_of(spec(whoami, **policy), principal=user_of, **options)
    for user in ("u1", "u2"):
        assert executor.run_sync("act", {}, context=by(user)) == user
        with pytest.raises(RunLimitExceeded):
            executor.run_sync("act", {}, context=by(user, "b"))


def test_deferred_approvals_are_separate_and_name_who_decided(executor_of):
    port = DeferredApproval()
    executor = executor_of(spec(whoami, confirm=True), principal=user_of, approval=port)
    for user in ("u1", "u2"):
        with pytest.raises(ApprovalPending):
            executor.run_sync("act", {}, context=by(user))
    assert [each.principal for each in port.pending()] == ["u1", "u2"]
    port.approve(port.pending(principal="u1")[0].id, by="boss")
    with pytest.raises(ApprovalPending):
        executor.run_sync("act", {}, context=by("u2"))
    assert executor.run_sync("act", {}, context=by("u1")) == "u1"
    port.deny(port.pending(principal="u2")[0].id, by="auditor")
    with pytest.raises(ApprovalDenied):
        executor.run_sync("act", {}, context=by("u2"))
    decided = [(each.principal, each.decided_by) for each in executor.ledger()]
    assert decided[-2:] == [("u1", "boss"), ("u2", "auditor")]


def test_a_port_of_ones_own_sees_the_principal_and_names_who_decided(executor_of):
    def port(request):
        return Decision(approved=True, by=f"boss of {request.principal}")

    executor = executor_of(spec(confirm=True), principal=user_of, approval=port)
    executor.run_sync("act", {}, context=by("u1"))
    assert executor.ledger()[0].decided_by == "boss of u1"


@pytest.mark.parametrize("given", [None, CallContext(principal="u3"), in_run("other")])
def test_nested_calls_inherit_it_on_any_executor(run, given):
    plain = Executor(Registry([spec(whoami)]))
    other = Executor(Registry([spec(whoami)]), principal=lambda context: "u3")

    def outer(arguments, context):
        return [each.run_sync("act", {}, context=given) for each in (plain, other)]

    executor = Executor(Registry([spec(outer)]), principal=user_of)
    assert [run(executor, context=by(user)) for user in ("u1", "u2")] == [
        ["u1", "u1"],
        ["u2", "u2"],
    ]


def test_claims_are_separate_inside_a_call_that_has_no_principal():
    inner = Executor(Registry([spec(whoami)]), principal=user_of)
    outer = Executor(Registry([spec(lambda *_: inner.run_sync("act", {}), read_only=True)]))
    assert [outer.run_sync("act", {}, context=by(u)) for u in ("u1", "u2")] == ["u1", "u2"]


def test_a_call_from_before_principals_goes_to_the_first_who_repeats_it(executor_of):
    spy = Spy("old", "new")
    executor_of(spec(spy)).run_sync("act", {}, context=by("u1"))
    executor = executor_of(spec(spy), principal=user_of)
    results = [executor.run_sync("act", {}, context=by(u)) for u in ("u1", "u2", "u1", "u2")]
    assert results == ["old", "new"] * 2


def test_a_request_approved_before_principals_is_asked_again_and_runs_once(executor_of, store):
    port, spy = DeferredApproval(store), Spy()
    for options in ({}, {"principal": user_of}):
        executor = executor_of(spec(spy, confirm=True), approval=port, **options)
        with pytest.raises(ApprovalPending) as caught:
            executor.run_sync("act", {}, context=by("u1"))
        assert port.pending() == [caught.value.request]
        port.approve(caught.value.request.id)
    for _ in range(2):
        executor.run_sync("act", {}, context=by("u1"))
    assert [each.principal for each in spy.contexts] == ["u1"]


def test_the_commands_filter_by_principal_and_record_who_decided(database, database_store, cli):
    def listed(*command):
        return json.loads(cli(*command, "--store", database, "--json").stdout)

    def call(name, user, error):
        with pytest.raises(error):
            executor.run_sync(name, {}, context=by(user))

    tools = [spec(confirm=True), spec(Spy(OutcomeUnknown("?"), OutcomeUnknown("?")), "lost")]
    executor = Executor(
        Registry(tools), store=database_store, principal=user_of, approval=DeferredApproval()
    )
    for user in ("u1", "u2"):
        call("act", user, ApprovalPending)
        call("lost", user, OutcomeUnknown)
    assert [each.principal for each in executor.unsettled(principal="u2")] == ["u2"]
    for command in (["approvals", "list"], ["claims", "list"], ["ledger"]):
        table = cli(*command, "--store", database, "--principal", "u2").stdout
        assert "PRINCIPAL" in table and "u2" in table and "u1" not in table
    assert listed("claims", "list", "--principal", "u3") == []
    for verb, user in (("approve", "u1"), ("deny", "u2")):
        (waiting,) = listed("approvals", "list", "--principal", user)
        done = cli("approvals", verb, waiting["id"], "--by", f"{user}s boss", "--store", database)
        assert done.exit_code == 0
    executor.run_sync("act", {}, context=by("u1"))
    call("act", "u2", ApprovalDenied)
    assert [each.decided_by for each in executor.ledger(limit=2)] == ["u1s boss", "u2s boss"]
    table = cli("ledger", "--store", database, "--principal", "u1").stdout
    assert "DECIDED BY" in table and "u1s boss" in table


def test_tables_have_no_such_columns_without_principals(database, database_store, cli):
    Executor(Registry([spec()]), store=database_store).run_sync("act", {})
    table = cli("ledger", "--store", database).stdout
    assert "act" in table and "PRINCIPAL" not in table and "DECIDED" not in table


def test_an_empty_principal_is_not_inherited_in_place_of_the_function():
    inner = Executor(Registry([spec(whoami)]), principal=user_of)
    outer = Executor(Registry([spec(lambda *_: inner.run_sync("act", {}))]))
    assert outer.run_sync("act", {}, context=by("u1", principal="")) == "u1"
