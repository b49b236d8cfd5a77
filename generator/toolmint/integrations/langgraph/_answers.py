"""Read the answers to a task's interrupts, and work out which call each is for."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from toolmint.runtime import Decision
from toolmint.runtime._internal import Response

DECISIONS = ("approve", "edit", "reject", "respond")


class Question(NamedTuple):
    turn: int
    """How many answers the task had when this was asked."""
    call_id: str
    call: str
    """A digest of the call's id, tool and arguments."""


class Asker(NamedTuple):
    """A call that needs an answer."""

    question_id: str
    former_id: str
    """That of the question, if it was put before there were principals."""
    call_id: str
    call: str
    tool: str
    has_rivals: bool
    """Another call of its task might ask too."""
    needs_id: bool


class Unusable(Exception):
    """The answer may have been meant for this call, but cannot decide it."""


def decision_for(
    asker: Asker, answer: Any, turn: int, asked: Sequence[Question]
) -> Decision | None:
    """`None` if the answer is for another call."""
    match answer:
        case {"decisions": [{**only}], **beside}:  # The middleware's batched form.
            answer = {**beside, **only}
    ids = answer if isinstance(answer, Mapping) else {}
    question_id, named = ids.get("question_id"), ids.get("tool_call_id")
    if question_id is not None:
        if question_id in (asker.question_id, asker.former_id) and named in (None, asker.call_id):
            return _parsed(asker, answer)
        if any(each.call_id != asker.call_id and named in (None, each.call_id) for each in asked):
            return None
        raise Unusable("its question_id is that of another question")
    if asker.needs_id:
        raise Unusable("it has no question_id")
    if named is None:
        return _by_position(asker, answer, {each.call for each in asked if each.turn == turn})
    if named == asker.call_id:
        return _by_call_id(
            asker, answer, [q for q in asked if q.call_id == named and q.turn <= turn]
        )
    if all(each.call_id != named for each in asked):
        raise Unusable("its tool_call_id is not that of a call that asked")
    return None


def _by_position(asker: Asker, answer: Any, waiting: set[str]) -> Decision | None:
    if waiting and asker.call not in waiting:
        return None
    if asker.has_rivals or waiting != {asker.call}:
        raise Unusable("it has no question_id, and could be meant for another call")
    return _parsed(asker, answer)


def _by_call_id(asker: Asker, answer: Any, own: list[Question]) -> Decision:
    latest = max((each.turn for each in own), default=None)
    shown = {each.call for each in own if each.turn == latest}
    if shown and asker.call not in shown:
        raise Unusable("the arguments have changed since")
    if len(shown) > 1:
        return Decision(approved=False, reason="several calls have the same id. Make them in turn.")
    return _parsed(asker, answer)


def _parsed(asker: Asker, answer: Any) -> Decision:
    by = answer.get("by") if isinstance(answer, Mapping) else None
    if not isinstance(by, str | None):
        raise Unusable('its "by" is not text')
    match answer:
        case {"type": "approve", **rest} if not rest.keys() & {"edited_action", "args"}:
            return Decision(approved=True, by=by)
        case {"type": "edit", "edited_action": {"args": dict(args), **action}} if (
            action.get("name", asker.tool) == asker.tool
        ):
            return Decision(approved=True, edited_args=args, by=by)
        case {"type": "reject", **rest}:
            return Decision(approved=False, reason=str(rest.get("message") or ""), by=by)
        case {"type": "respond", "message": str(message)}:
            return Response(approved=False, reason=message, by=by)
    raise Unusable('it is not a well-formed "approve", "edit", "reject" or "respond"')
