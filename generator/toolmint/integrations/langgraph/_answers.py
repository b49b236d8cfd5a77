"""Read the answers to a task's interrupts, and work out which call each is for."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from toolmint._schema.values import digest
from toolmint.runtime import ApprovalRequest, Decision


class Question(NamedTuple):
    turn: int
    """How many answers the task had when this was asked."""
    call_id: str
    call: str
    """The `fingerprint` of what was shown."""


class Unusable(Exception):
    """The answer may have been meant for this call, but cannot decide it."""


def fingerprint(request: ApprovalRequest) -> str:
    return digest(request.call_id, request.name, request.args)


def decision_for(
    request: ApprovalRequest, answer: Any, turn: int, asked: Sequence[Question], has_rivals: bool
) -> Decision | None:
    """`None` if the answer is for another call."""
    match answer:
        case {"decisions": [only]}:  # The middleware's batched form.
            answer = only
    own_call = fingerprint(request)
    named = answer.get("tool_call_id") if isinstance(answer, Mapping) else None
    if named is None:
        waiting = {each.call for each in asked if each.turn == turn}
        if waiting and own_call not in waiting:
            return None
        decision = _parsed(request, answer)
        if has_rivals or waiting != {own_call}:
            raise Unusable("it has no tool_call_id, and could be meant for another call")
        return decision
    if named != request.call_id:
        if all(each.call_id != named for each in asked):
            raise Unusable("its tool_call_id is not that of a call that asked")
        return None
    own = [each for each in asked if each.call_id == named and each.turn <= turn]
    latest = max((each.turn for each in own), default=None)
    shown = {each.call for each in own if each.turn == latest}
    if shown and own_call not in shown:
        raise Unusable("the arguments have changed since")
    if len(shown) > 1:
        return Decision(approved=False, reason="several calls have the same id. Make them in turn.")
    return _parsed(request, answer)


def _parsed(request: ApprovalRequest, answer: Any) -> Decision:
    match answer:
        case {"type": "approve", **rest} if not rest.keys() & {"edited_action", "args"}:
            return Decision(approved=True)
        case {"type": "edit", "edited_action": {"args": dict(args), **action}} if (
            action.get("name", request.name) == request.name
        ):
            return Decision(approved=True, edited_args=args)
        case {"type": "reject", **rest}:
            return Decision(approved=False, reason=str(rest.get("message") or ""))
    raise Unusable('it is not a well-formed "approve", "edit" or "reject"')
