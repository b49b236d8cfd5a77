"""Whatever workers, people and bad luck do, the promises hold. Without a safeguard, one does not.

The model and its oracle are in `helpers/safety_model.py`. `TOOLMINT_SEED` and `TOOLMINT_EXAMPLES`
give other runs.
"""

import logging
import os
import pkgutil
import re
from collections import Counter
from contextlib import suppress
from dataclasses import replace
from random import Random

import pytest
from toolmint.runtime import MemoryStore, OutcomeUnknown
from toolmint.runtime._state.claims import TRANSITIONS

import safety_model as model
from lockstep import Stage
from random_schemas import SEED

EXAMPLES = int(os.environ.get("TOOLMINT_EXAMPLES", "240"))
SITUATIONS = {
    "a denial",
    "an edited effect",
    "a duplicate answer",
    "a used once_per key",
    "a slow live call",
    "a cancellation",
    "a crash",
    "an outage",
    "a lost reply",
    "a release",
    "a return after a release",
    "a return after a takeover",
}


@pytest.fixture(autouse=True)
def quiet(caplog):
    """Every outage is logged with a traceback, which would bury the story of a failure."""
    caplog.set_level(logging.CRITICAL, "toolmint")


def test_the_promises_hold_in_every_transition(store, monkeypatch):
    stage, reached = Stage(store, monkeypatch), Counter()
    for promise, story in model.explore(stage, SEED, EXAMPLES, reached):
        pytest.fail(f"{promise}\n{story}", pytrace=False)
    table = {(event, state) for event, row in TRANSITIONS.items() for state in row}
    assert stage.transitions.keys() == table
    assert (+reached).keys() == SITUATIONS


def test_a_released_worker_leaves_the_key_to_the_one_that_replaced_it(monkeypatch):
    stage = Stage(MemoryStore(), monkeypatch)
    world = model.Code(stage, Random(0), Counter(), confirm=False, once_per=["n"])
    world.calls = call, other = [model.Call(0, "ann"), model.Call(1, "ann", id="2")]
    stalled = world.make(call, model.Plan("undelivered", (model.STARTED,), stalls=True))
    world.let_time_pass()
    world.resolve(*world.listed())
    world.make(call, model.Plan("lost"))
    world.go_on(stalled)
    world.make(other, model.Plan())
    assert not world.broken


# Each of these gets the runtime's own function, and then its arguments.


async def nothing(real, *_):
    pass


def as_if_the_owner(real, claimer, event, changes):
    def change(record):
        if record is None or record["state"] not in TRANSITIONS[event]:
            return real(claimer, event, changes)(record)
        return real(claimer, event, changes)({**record, "owner": claimer._owner})

    return change


async def starting_anyway(real, claimer):
    with suppress(OutcomeUnknown):
        return await real(claimer)
    return True


def for_no_principal(real, *given):
    return {**real(*given), "principal": None}


async def approving(real, *given):
    return replace(await real(*given), approved=True)


async def without_the_edit(real, *given):
    return replace(await real(*given), edited_args=None)


def as_if_it_were_the_question(real, question):
    named = re.search("[0-9a-f]{32}", str(question.task.steps[-1].graph.resume))
    return real(question._replace(id=named[0]) if named else question)


async def as_if_alone(real, claimer, sent):
    claimer._call.is_shared = False
    await real(claimer, sent)


STAGES, STATE = "runtime._call", "runtime._state"
CLAIMER = f"{STAGES}.claiming.Claimer"
WITHOUT = {
    "the owner check": (f"{CLAIMER}._changed", as_if_the_owner, model.TWICE),
    "the takeover check": (f"{CLAIMER}.start", starting_anyway, model.TWICE),
    "lease renewal": (f"{STATE}.leases.Leases.keep", lambda *_: None, model.LIVE),
    "the principal of a claim": (f"{CLAIMER}._taken", for_no_principal, model.CROSSED),
    "the principal of a resume": (
        "integrations.langchain._resumes.GraphRun._require_same_principal",
        nothing,
        model.CROSSED,
    ),
    "once_per": (f"{STAGES}.once.check", nothing, model.KEY_TWICE),
    "denials": (f"{STAGES}.approval._ask", approving, model.DENIED),
    "edits": (f"{STAGES}.approval._ask", without_the_edit, model.UNAPPROVED),
    "doubt after a crash": (
        f"{STATE}.claims.Claim.by_now",
        lambda real, claim, **_: real(claim, is_idempotent=True),
        model.TWICE,
    ),
    "doubt after a failure": (
        f"{STAGES}.endings.of_failure",
        lambda real, *given, **_: real(*given, is_in_doubt=False),
        model.TWICE,
    ),
    "question ids": (
        "integrations.langgraph._approval.answer_to",
        as_if_it_were_the_question,
        model.UNAPPROVED,
    ),
    "the limit on answers without an id": (
        "integrations.langgraph._approval._is_first",
        lambda *_: True,
        model.UNAPPROVED,
    ),
    "the list of unsettled calls": (f"{STATE}.settling.unsettled", lambda *_: [], model.BLOCKED),
    "sessions told apart": (f"{CLAIMER}.find", as_if_alone, model.CROSSED),
}


@pytest.mark.parametrize("safeguard", WITHOUT)
def test_the_same_run_notices_a_missing_safeguard(monkeypatch, safeguard):
    target, wrapper, promise = WITHOUT[safeguard]
    real = pkgutil.resolve_name(f"toolmint.{target}")
    monkeypatch.setattr(f"toolmint.{target}", lambda *given, **more: wrapper(real, *given, **more))
    found = model.explore(Stage(MemoryStore(), monkeypatch), SEED, EXAMPLES, Counter())
    assert promise in (broken for broken, _ in found)
