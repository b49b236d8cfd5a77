"""`call.typed` in policies and hooks."""

import re

import pytest
from toolmint.runtime import ApprovalDenied, Call, CallContext, Executor, Policy

from support import INTEGER, ROOT, STRING, obj, spec, tool

POLICIES = ROOT / "tests" / "typing" / "policies.py"


def test_a_policy_reads_the_arguments_as_their_model(build):
    schema = obj(["tenant", "body"], tenant=STRING, body=obj(["amountCents"], amountCents=INTEGER))
    built = build(tool("act", schema), values={"tenant": "a"}, bound=["tenant"])
    model, seen = built.module().ActArgs, []

    def is_large(call):
        seen.append(call.typed)
        return call.typed.body.amount_cents > 100

    act = built.package.Toolkit(
        built.session,
        bound={"tenant": "a"},
        executor=Executor(approval=lambda request: False),
        policies={"act": Policy[model](confirm=is_large)},
    ).act
    small, large = (model(body={"amount_cents": cents}) for cents in (100, 101))
    act.call(small)
    with pytest.raises(ApprovalDenied):
        act.call(large)
    assert (seen[0], seen[-1], len(built.session.calls)) == (small, large, 1)


def test_a_tool_that_was_not_generated_has_no_model():
    with pytest.raises(AttributeError, match="not generated"):
        _ = Call(spec=spec(), args={}, context=CallContext()).typed


def test_mypy_knows_the_class_and_names_each_mistake(mypy, monkeypatch):
    monkeypatch.setenv("MYPYPATH", str(ROOT / "generated"))
    said = mypy(POLICIES.name, cwd=POLICIES.parent).stdout
    found = re.findall(r"^policies\.py:(\d+): error: (.*)", said, re.MULTILINE)
    lines = enumerate(POLICIES.read_text().splitlines(), 1)
    planted = [(str(n), line.partition("# E: ")[2]) for n, line in lines if "# E: " in line]
    assert [number for number, _ in found] == [number for number, _ in planted], said
    assert all(words in error for (_, words), (_, error) in zip(planted, found, strict=True)), said
