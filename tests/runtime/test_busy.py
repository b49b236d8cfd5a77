"""Retries of a call that a server was too busy for."""

import pytest
from toolmint.runtime import (
    CallError,
    Executor,
    MemoryStore,
    NotDelivered,
    OutcomeUnknown,
    Policy,
    Registry,
    ToolError,
    ToolTimeout,
)
from toolmint.runtime._internal import busy, with_default_policy
from toolmint.runtime._waiting.drivers import SyncDriver

from support import Spy, in_run, spec

CALL = in_run(call_id="c1")
DEFAULT = Policy(retries=2, backoff=0)


def turned_away(seconds=0):
    return busy("Too many.", seconds)


def alone(tool):
    return Executor(Registry([tool]), store=MemoryStore())


def test_a_pause_is_at_least_what_the_server_asks_for(monkeypatch):
    slept = []

    async def sleep(driver, seconds):
        slept.append(seconds)

    monkeypatch.setattr(SyncDriver, "sleep", sleep)
    handler = Spy(turned_away(7), turned_away(), turned_away(10), turned_away(10.5))
    with pytest.raises(ToolError):
        alone(spec(handler, retries=9, backoff=1)).run_sync("act", {})
    assert (slept[0], 1 <= slept[1] <= 2, slept[2:]) == (7, True, [10])


def test_it_is_stored_and_replayed_as_a_plain_error(executor_of, run):
    handler = Spy(turned_away(), turned_away())
    executor = executor_of(spec(handler, retries=1, backoff=0))
    for _ in range(2):
        with pytest.raises(ToolError, match="Too many") as caught:
            run(executor, context=CALL)
        assert type(caught.value) is ToolError
    entries = [(each.outcome, each.attempts, each.replayed) for each in executor.ledger()]
    assert (entries, executor.unsettled()) == ([("error", 2, False), ("error", 0, True)], [])


@pytest.mark.parametrize(
    ("policy", "error", "attempts"),
    [
        ({}, turned_away, 3),
        ({"once_per": ["n"]}, turned_away, 3),
        ({"retries": 0}, turned_away, 1),
        ({"retries": 1}, turned_away, 2),
        ({}, lambda: busy("Down.", 0, OutcomeUnknown), 1),
        ({"idempotent": True}, lambda: busy("Down.", 0, OutcomeUnknown), 3),
        ({"read_only": True}, lambda: busy("Down.", 0, OutcomeUnknown), 3),
        ({}, lambda: NotDelivered("Down."), 3),
        ({}, ValueError, 1),
        ({"retries": 1}, ValueError, 1),
        ({"retries": 1}, lambda: ToolTimeout("Late."), 1),
        ({"idempotent": True}, lambda: ToolTimeout("Late."), 3),
        ({"idempotent": True, "once_per": ["n"]}, ValueError, 1),
    ],
)
def test_what_retries_apply_to_wherever_they_are_set(run, policy, error, attempts):
    handler = Spy(error(), error(), error())
    with pytest.raises(CallError):
        run(alone(with_default_policy(spec(handler, **policy), DEFAULT)))
    assert len(handler.calls) == attempts


@pytest.mark.parametrize("idempotent", [False, True])
def test_an_inner_calls_refusal_does_not_repeat_the_outer(run, idempotent):
    inner = Spy(turned_away())
    outer = spec(lambda *_: alone(spec(inner)).run_sync("act", {}), idempotent=idempotent)
    with pytest.raises(ToolError):
        run(alone(with_default_policy(outer, DEFAULT)))
    assert len(inner.calls) == 1


@pytest.mark.parametrize(("read_only", "attempts"), [(False, 1), (True, 3)])
def test_a_handler_that_has_made_a_write_is_not_run_again(run, read_only, attempts):
    inner = Spy()

    def handler(arguments, context):
        alone(spec(inner, read_only=read_only)).run_sync("act", {})
        raise turned_away()

    with pytest.raises(ToolError if read_only else OutcomeUnknown):
        run(alone(with_default_policy(spec(handler), DEFAULT)))
    assert len(inner.calls) == attempts
