"""What release 0.2.0 stored still counts, though several keys are now made otherwise."""

import sqlite3
from contextlib import closing

import pytest
from langgraph.types import Command
from toolmint.runtime import RunLimitExceeded, WrongCaller

from older_program import Program, approval
from support import ROOT, replies

STOCK = Command(resume={"decisions": [{"type": "approve"}]})


@pytest.fixture
def program(tmp_path):
    for name in ("store", "graph"):
        with closing(sqlite3.connect(tmp_path / f"{name}.db")) as connection:
            connection.executescript((ROOT / f"tests/stored/{name}_format_2.sql").read_text())
    with (program := Program(tmp_path)).store:
        yield program


@pytest.mark.parametrize("order", ["omitted", "given"])
@pytest.mark.parametrize("currency", [{}, {"currency": "EUR"}])
def test_a_key_counts_however_its_default_was_spelt(program, order, currency):
    with pytest.raises(RunLimitExceeded):
        program.refund("listed", "new", {"order": order, **currency})
    program.refund("listed", "other", {"order": order, "currency": "USD"})


@pytest.mark.parametrize("tenant", ["acme", "globex"])
def test_a_functions_key_counts_and_tells_no_tenant_its_result(program, tenant):
    with pytest.raises(RunLimitExceeded, match=r"only once\.$"):
        program.refund("own", "new", {"order": "own"}, tenant=tenant)


def test_keys_that_held_a_bound_credential_count(program):
    with pytest.raises(RunLimitExceeded):
        program.refund("listed", "new", {"order": "token"}, token=lambda _: "a-long-token")
    program.refund(None, "e", {}, token="a-long-token")
    assert program.ran == []


def test_a_node_with_a_timeout_goes_on(program):
    assert len(replies(program.go("timed", approval))) == 2 and program.ran == ["gated"]


@pytest.mark.parametrize("form", ["ids", "interrupt", "checkpoint", "thread"])
def test_a_question_takes_any_answer_and_keeps_it_from_the_next(program, form):
    forms = {"ids": approval, "interrupt": lambda it: Command(resume={it.id: STOCK.resume})}
    state = program.go("asking", forms.get(form, STOCK), names_checkpoint=form == "checkpoint")
    assert [each.value for each in state["__interrupt__"]] == ["Anything else?"]
    assert program.go("asking", Command(resume="No."))["heard"] == "No."
    assert program.ran == ["gated"]


@pytest.mark.parametrize("is_keyed", [False, True])
def test_a_nodes_own_question_does_not_get_an_earlier_approval(program, is_keyed):
    state = program.go("answered", lambda it: Command(resume={it.id: "No."} if is_keyed else "No."))
    assert (state["heard"], program.ran) == ("No.", [])


def test_a_thread_stays_its_askers(program):
    program.user = "boss"
    with pytest.raises(WrongCaller):
        program.go("timed", approval)
    program.user = "u1"
    assert len(replies(program.go("timed", approval))) == 2
