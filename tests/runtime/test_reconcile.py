"""A policy's `reconcile` function, and what the ledger says of calls in doubt."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from functools import partial

import pytest
from toolmint.runtime import (
    Answer,
    Decision,
    Executor,
    GuardrailBlocked,
    Hook,
    NotDelivered,
    OutcomeUnknown,
    Policy,
    Registry,
    RunLimitExceeded,
    Schema,
    ToolDefinition,
    ToolFailed,
    ToolSpec,
    ToolTimeout,
)

from support import INTEGER, STRING, Spy, eventually, in_run, obj, spec

CALL = in_run(call_id="a")


class Lookup:
    """Plays its findings in turn, and then does not know."""

    def __init__(self, *findings):
        self.findings, self.calls = list(findings), []

    def __call__(self, call):
        self.calls.append(call)
        finding = self.findings.pop(0) if self.findings else None
        if isinstance(finding, Exception):
            raise finding
        return finding


def lost():
    return OutcomeUnknown("The reply was lost.")


def never():
    return NotDelivered("No such refund.")


def outcomes(executor):
    return [(entry.outcome, entry.decided_by) for entry in executor.ledger()]


def with_output(handler, **policy):
    output = Schema(obj(["id"], id=STRING))
    definition = ToolDefinition(
        name="act", input_schema=Schema(obj()), output_schema=output, result_type=dict
    )
    return ToolSpec(definition, handler, policy=Policy(**policy))


@pytest.mark.parametrize("context", [CALL, None])
def test_an_answer_is_the_result_of_a_call_that_falls_into_doubt(executor_of, run, context):
    handler, look_up = Spy(lost()), Lookup(Answer("found"))
    executor = executor_of(spec(handler, reconcile=look_up))
    assert run(executor, {"n": 1}, context) == "found"
    assert outcomes(executor) == [("settled", "reconcile"), ("ok", None)]
    assert (len(handler.calls), executor.unsettled()) == (1, [])
    (seen,), (sent,) = look_up.calls, handler.contexts
    assert (seen.args, seen.context.idempotency_key) == ({"n": 1}, sent.idempotency_key)
    assert {entry.idempotency_key for entry in executor.ledger()} == {sent.idempotency_key}


def test_a_call_that_did_not_happen_is_sent_again_with_its_key_and_approval(executor_of, run):
    handler, asked = Spy(lost(), "paid"), []
    tool = spec(handler, reconcile=Lookup(never()), confirm=True, once_per=["n"], backoff=0)
    executor = executor_of(tool, approval=lambda request: asked.append(request) or True)
    assert run(executor, {"n": 1}, CALL) == "paid"
    assert len({context.idempotency_key for context in handler.contexts}) == len(asked) == 1
    assert [outcome for outcome, _ in outcomes(executor)] == ["released", "ok"]


@pytest.mark.parametrize(("retries", "sent"), [(0, 2), (3, 4)])
def test_it_is_not_sent_for_ever(executor_of, run, retries, sent):
    handler = Spy(*[lost() for _ in range(sent)], "paid")
    look_up = Lookup(*[never() for _ in range(sent)])
    executor = executor_of(spec(handler, reconcile=look_up, retries=retries, backoff=0))
    with pytest.raises(NotDelivered, match="No such refund"):
        run(executor, {}, CALL)
    assert (len(handler.calls), executor.unsettled()) == (sent, [])
    assert run(executor, {}, CALL) == "paid"


@pytest.mark.parametrize("finding", [None, ValueError("down"), "paid", Answer({"id": 5})])
def test_a_function_that_fails_or_does_not_know_leaves_the_doubt(executor_of, run, finding):
    handler, look_up = Spy(lost()), Lookup(finding, finding, Answer({"id": "R-1"}))
    executor = executor_of(with_output(handler, reconcile=look_up))
    for _ in range(2):
        with pytest.raises(OutcomeUnknown):
            run(executor, {}, CALL)
        assert len(executor.unsettled()) == 1
    assert run(executor, {}, CALL) == run(executor, {}, CALL) == {"id": "R-1"}
    assert (len(handler.calls), len(look_up.calls), executor.unsettled()) == (1, 3, [])


def test_it_is_not_asked_about_a_read_or_a_call_with_an_answer(executor_of, run):
    look_up = Lookup()
    tools = spec(reconcile=look_up), spec(Spy(lost()), "read", reconcile=look_up, read_only=True)
    run(executor := executor_of(*tools), {}, CALL)
    with pytest.raises(ToolFailed):
        run(executor, {}, CALL, "read")
    assert look_up.calls == []


def test_a_repeat_settles_the_once_per_key_too(executor_of, run):
    look_up = Lookup(None, Answer("found"))
    executor = executor_of(spec(Spy(lost()), reconcile=look_up, once_per=["n"]))
    with pytest.raises(OutcomeUnknown):
        run(executor, {"n": 1}, CALL)
    assert run(executor, {"n": 1}, CALL) == "found"
    with pytest.raises(RunLimitExceeded, match="already done"):
        run(executor, {"n": 1}, in_run(call_id="b"))


def test_a_repeat_is_reconciled_with_the_arguments_as_edited(executor_of, run):
    handler, look_up = Spy(lost()), Lookup(None, never())
    edit = Decision(approved=True, edited_args={"n": 2}, by="lead")
    executor = executor_of(spec(handler, reconcile=look_up, confirm=True), approval=lambda _: edit)
    with pytest.raises(OutcomeUnknown):
        run(executor, {"n": 1}, CALL)
    assert run(executor, {"n": 1}, CALL) == {"n": 2}
    assert [call.args for call in look_up.calls] == handler.calls == [{"n": 2}] * 2


@pytest.mark.parametrize("way", ["tool", "session"])
def test_a_lookup_that_is_not_delivered_releases_nothing(executor_of, run, way):
    class Unreachable:
        def execute(self, *_):
            raise NotDelivered("Nobody is there.")

    def look_up(call):
        executor.run_sync("read", {}) if way == "tool" else Unreachable().execute()

    handler = Spy(lost())
    tools = spec(handler, reconcile=look_up), spec(Unreachable().execute, "read", read_only=True)
    executor = executor_of(*tools)
    for _ in range(2):
        with pytest.raises(OutcomeUnknown):
            run(executor, {}, CALL)
    assert len(handler.calls) == 1


def test_a_lookup_is_never_answered_from_the_cache(executor_of, run):
    refunds = []

    def pay(arguments, context):
        refunds.append("R-1")
        raise lost()

    def look_up(call):
        if found := executor.run_sync("read", {}):
            return Answer(found)
        raise never()

    read = spec(lambda *_: [*refunds], "read", read_only=True, cache_ttl=60)
    executor = executor_of(spec(pay, reconcile=look_up), read)
    assert run(executor, {}, in_run(), "read") == []
    assert run(executor, {}, CALL) == refunds == ["R-1"]


def test_a_handler_that_timed_out_is_not_released_while_it_runs(executor_of, run):
    go, effects = threading.Event(), []

    def slow(arguments, context):
        effects.append(go.wait(30))
        raise lost()

    def look_up(call):
        raise never()

    executor = executor_of(spec(slow, reconcile=look_up, timeout=0.3))
    for _ in range(2):
        with pytest.raises(ToolTimeout):
            run(executor, {}, CALL)
    assert "released" not in dict(outcomes(executor))
    go.set()

    def is_released():
        with pytest.raises((ToolTimeout, NotDelivered)) as raised:
            run(executor, {}, CALL)
        return raised.type is NotDelivered

    eventually(is_released)


def test_two_workers_that_both_find_nothing_send_the_call_once(executor_of):
    """The slower one's finding is stale by the time that the faster one has lost its reply."""
    handler, both, sent = Spy(lost(), lost()), threading.Barrier(2), threading.Event()
    with pytest.raises(OutcomeUnknown):
        executor_of(spec(handler)).run_sync("act", {}, context=CALL)

    def worker(is_slow):
        def look_up(call):
            if len(handler.calls) > 1:
                return
            both.wait(30)
            assert not is_slow or sent.wait(30)
            raise never()

        with pytest.raises(OutcomeUnknown):
            executor_of(spec(handler, reconcile=look_up)).run_sync("act", {}, context=CALL)
        sent.set()

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(worker, [False, True]))
    assert len(handler.calls) == 2
    assert len(executor_of().ledger(outcome="released")) == 1


def test_settle_and_release_are_in_the_ledger_under_the_key_that_the_handler_got(executor_of):
    handler = Spy(lost(), lost())
    executor = executor_of(with_output(handler), principal=lambda _: "user-1")
    for decide in (executor.release, partial(executor.settle, result={"id": "R-1"})):
        with pytest.raises(OutcomeUnknown):
            executor.run_sync("act", {}, context=CALL)
        decide(key := handler.contexts[0].idempotency_key, by="ops-1")
    entries = executor.ledger(idempotency_key=key, principal="user-1", call_id="a", tool="act")
    assert [(entry.outcome, entry.decided_by) for entry in entries] == [
        ("unknown", None),
        ("released", "ops-1"),
        ("unknown", None),
        ("settled", "ops-1"),
    ]


def test_settle_refuses_a_result_that_breaks_the_output_schema(executor_of):
    executor = executor_of(with_output(Spy(lost())))
    with pytest.raises(OutcomeUnknown):
        executor.run_sync("act", {}, context=CALL)
    (call,) = executor.unsettled()
    with pytest.raises(ValueError, match=r"no result of act.*id"):
        executor.settle(call.id, result={"id": 5})
    assert (executor.unsettled(), len(executor.ledger())) == ([call], 1)


def test_settle_checks_every_field_of_a_described_result(build):
    reply = {"content": {"application/json": {"schema": obj(["id"], id=STRING, n=INTEGER)}}}
    post = {"operationId": "pay", "responses": {"200": reply}}
    package = build({"openapi": "3.1.0", "paths": {"/pay": {"post": post}}}).package

    class Backend:
        def execute(self, *_):
            raise lost()

    package.Toolkit(Backend(), executor=(executor := Executor()))
    with pytest.raises(OutcomeUnknown):
        executor.run_sync("pay", {}, context=CALL)
    (call,) = executor.unsettled()
    with pytest.raises(ValueError, match="id is required"):
        executor.settle(call.id, result={"n": 1})
    executor.settle(call.id, result={"id": "R-1"})


def test_the_ledger_shows_who_approved_which_arguments_but_no_credential(store):
    schema = obj(n=INTEGER, token=STRING, user=obj())
    definition = ToolDefinition(name="act", input_schema=Schema(schema), credentials=["token"])
    policy = Policy(confirm=lambda call: call.args["n"] > 0)
    tool = ToolSpec(definition, Spy(), policy=policy, credentials={"token": "sesame-1234"})
    edit = {"n": 2, "user": {"password": ["swordfish"]}}
    decision = Decision(approved=True, edited_args=edit, by="lead")
    executor = Executor(Registry([tool]), store=store, approval=lambda _: decision)
    for n in (0, 1):
        executor.run_sync("act", {"n": n}, context=in_run())
    unasked, approved = executor.ledger()
    assert (unasked.args, approved.result) == (None, None)
    assert (approved.decided_by, approved.args) == ("lead", {"n": 2, "user": {"password": "***"}})


def test_a_client_that_cannot_connect_releases_nothing(executor_of, run, caplog):
    def find():
        raise NotDelivered("The bank cannot be reached.")

    handler = Spy(lost())
    with pytest.raises(OutcomeUnknown):
        run(executor_of(spec(handler, reconcile=lambda call: find())), {}, CALL)
    assert len(handler.calls) == 1
    assert "a function that is given the call" in caplog.text


def test_a_finding_counts_although_the_call_failed_for_a_lost_connection(executor_of, run):
    tool = spec(Spy(ConnectionResetError(), "paid"), reconcile=Lookup(never()), backoff=0)
    assert run(executor_of(tool), {}, CALL) == "paid"


@pytest.mark.parametrize("finding", [Answer("found"), NotDelivered("None.")])
def test_the_same_request_reconciles_the_call_that_holds_its_key(executor_of, run, finding):
    handler, look_up = Spy(lost(), "paid"), Lookup(None, finding)
    executor, start = executor_of(spec(handler, reconcile=look_up, once_per=["n"])), datetime.now(
        UTC
    )
    with pytest.raises(OutcomeUnknown):
        run(executor, {"n": 1}, CALL)
    failed = datetime.now(UTC)
    with pytest.raises(RunLimitExceeded, match="not known yet"):
        run(executor, {"n": 1, "other": 1}, in_run("later"))
    if isinstance(finding, Answer):
        with pytest.raises(RunLimitExceeded, match=r"already done.*found"):
            run(executor, {"n": 1}, in_run("later"))
    else:
        assert run(executor, {"n": 1}, in_run("later")) == "paid"
    keys = [call.context.idempotency_key for call in look_up.calls]
    assert keys == [handler.contexts[0].idempotency_key] * 2
    assert all(start <= call.in_doubt_since <= failed for call in look_up.calls)


@pytest.mark.parametrize("form", ["bare", "wrapped", "async", "starred"])
def test_a_function_that_has_the_call_may_turn_an_error_into_a_finding(executor_of, run, form):
    def bare(call):
        try:
            return Answer({}["refund"])
        except KeyError as error:
            raise never() from error

    async def awaited(call):
        raise never()

    def starred(*_):
        raise never()

    forms = {"bare": bare, "wrapped": lambda it: bare(it), "async": awaited, "starred": starred}
    assert run(executor_of(spec(Spy(lost(), "paid"), reconcile=forms[form], backoff=0))) == "paid"


@pytest.mark.parametrize("repeat", [CALL, in_run("later", "b")])
def test_a_repeat_looks_for_what_was_sent_whatever_its_hooks_do(executor_of, run, repeat):
    rates, handler, look_up = [100, 101], Spy(lost()), Lookup()

    def convert(call):
        if not rates:
            raise GuardrailBlocked("Closed.")
        return call.args | {"cents": call.args["n"] * rates.pop(0)}

    tool = spec(handler, reconcile=look_up, once_per=["n"])
    executor = executor_of(tool, hooks=[Hook(before=convert)])
    for context in (CALL, repeat, CALL):
        with pytest.raises((OutcomeUnknown, RunLimitExceeded)):
            run(executor, {"n": 5}, context)
    seen = [(call.args, call.context.run_id, call.context.call_id) for call in look_up.calls]
    assert seen == [({"n": 5, "cents": 500}, CALL.run_id, "a")] * 3


def test_the_arguments_are_kept_only_while_they_may_be_needed(store):
    tool = spec(Spy(lost()), reconcile=Lookup(None, Answer("found")))
    executor = Executor(Registry([tool]), store=store)
    with pytest.raises(OutcomeUnknown):
        executor.run_sync("act", {"name": "Private"}, context=CALL)
    (call,) = executor.unsettled()
    executor.run_sync("act", {"name": "Private"}, context=CALL)
    assert "Private" not in str(store.update("claims", call.id, lambda record: record))


def test_it_is_not_asked_if_what_was_sent_is_not_known(executor_of, run):
    handler, look_up = Spy(lost()), Lookup(never())
    for tool in (spec(handler), spec(handler, reconcile=look_up)):
        with pytest.raises(OutcomeUnknown):
            run(executor_of(tool, hooks=[Hook(before=lambda _: {"n": 2})]), {"n": 1}, CALL)
    assert (len(handler.calls), look_up.calls) == (1, [])


def test_the_doubt_dates_from_the_end_of_a_handler_that_ran_on(executor_of, run):
    go, ended, look_up = threading.Event(), [], Lookup()

    def slow(arguments, context):
        go.wait(30)
        ended.append(datetime.now(UTC))
        raise lost()

    def since():
        with pytest.raises(ToolTimeout):
            run(executor, {}, CALL)
        return look_up.calls[-1].in_doubt_since

    executor = executor_of(spec(slow, reconcile=look_up, timeout=0.3))
    since()
    go.set()
    eventually(lambda: since() == since())
    assert since() >= ended[0]


def test_a_credential_in_what_a_repeat_finds_is_hidden(store):
    definition = ToolDefinition(
        name="act", input_schema=Schema(obj(token=STRING)), credentials=["token"]
    )
    policy = Policy(reconcile=Lookup(None, Answer({"sent": "sesame-1234"})))
    tool = ToolSpec(definition, Spy(lost()), policy=policy, credentials={"token": "sesame-1234"})
    executor = Executor(Registry([tool]), store=store)
    with pytest.raises(OutcomeUnknown):
        executor.run_sync("act", {}, context=CALL)
    assert executor.run_sync("act", {}, context=CALL) == {"sent": "***"}


def test_a_run_at_its_limit_can_still_look(executor_of, run):
    tool = spec(Spy(lost()), reconcile=lambda _: Answer(executor.run_sync("read", {})))
    executor = executor_of(tool, spec(Spy("found"), "read", read_only=True), max_calls_per_run=1)
    assert run(executor, {}, CALL) == "found"


def test_an_error_that_a_client_sets_on_a_future_releases_nothing(executor_of, run):
    async def look_up(call):
        (reply := asyncio.Future()).set_exception(NotDelivered("The bank cannot be reached."))
        await reply

    handler = Spy(lost())
    with pytest.raises(OutcomeUnknown):
        run(executor_of(spec(handler, reconcile=look_up)), {}, CALL)
    assert len(handler.calls) == 1


def test_a_credential_in_a_release_is_hidden(store):
    definition = ToolDefinition(
        name="act", input_schema=Schema(obj(token=STRING)), credentials=["token"]
    )
    look_up = Lookup(*[NotDelivered("None for sesame-1234.") for _ in range(2)])
    policy = Policy(reconcile=look_up, backoff=0, record_payloads=True)
    handler = Spy(lost(), lost())
    tool = ToolSpec(definition, handler, policy=policy, credentials={"token": "sesame-1234"})
    executor = Executor(Registry([tool]), store=store)
    with pytest.raises(NotDelivered, match=r"None for \*\*\*"):
        executor.run_sync("act", {}, context=CALL)
    assert "sesame" not in str(executor.ledger())
