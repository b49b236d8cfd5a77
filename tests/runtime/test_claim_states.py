"""The claim record, its table of transitions, and its stored form."""

import time
from typing import get_args

import pytest
from toolmint.runtime._state.claims import TRANSITIONS, Claim, Event, State

IDS = {"tool": "act", "call_id": "a", "run_id": "run", "thread_id": None, "started_at": 1.0}
FREE = Claim(state="free", owner="o", expires_at=None, claimant="c", counted=False, **IDS)


def test_the_table_has_every_event_and_reaches_every_state():
    assert set(TRANSITIONS) == set(get_args(Event))
    assert {to for row in TRANSITIONS.values() for to in row.values()} == set(get_args(State))


@pytest.mark.parametrize("event", TRANSITIONS)
def test_a_success_is_final(event):
    done = FREE.changed(state="done", result=1)
    assert done.after(event, result=2) == done


@pytest.mark.parametrize("state", get_args(State))
def test_a_success_counts_in_any_state(state):
    assert FREE.changed(state=state).after("succeed").state == "done"


def test_only_a_free_claim_can_be_taken_and_only_a_held_one_started():
    assert (TRANSITIONS["take"], TRANSITIONS["start"]) == ({"free": "held"}, {"held": "running"})


@pytest.mark.parametrize(
    ("state", "is_idempotent", "becomes"),
    [("held", False, "free"), ("running", False, "unknown"), ("running", True, "free")],
)
def test_a_claim_lapses_when_its_lease_ends(state, is_idempotent, becomes):
    claim = FREE.changed(state=state, expires_at=time.time() + 60)
    assert claim.by_now(is_idempotent=is_idempotent) == claim
    assert claim.changed(expires_at=1.0).by_now(is_idempotent=is_idempotent).state == becomes


@pytest.mark.parametrize(
    "fields",
    [
        {"state": "held", "open": False},
        {"state": "running", "open": True},
        {"state": "done", "open": False, "error": None, "result": None},
        {"state": "failed", "open": False, "error": ["ToolError", "No."]},
        {"state": "unknown", "open": True, "error": None},
        {"state": "free", "open": False, "error": None},
    ],
    ids=lambda fields: fields["state"],
)
def test_each_state_is_stored_as_format_1_has_it(fields):
    record = {"owner": "o", "expires_at": 2.0, "claimant": "c", "counted": True, **IDS, **fields}
    assert Claim.from_record(record).to_record() == record
