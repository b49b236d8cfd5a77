"""Find a model's latest calls in a graph's state, wherever and however it keeps its messages."""

from collections import defaultdict, deque
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from typing import Any, NamedTuple

from langchain_core.messages import BaseMessage

from ._steps import GraphStep

_LOOK_BACK = 500


class Turn(NamedTuple):
    """The latest message with tool calls in one list."""

    key: str | None
    """In the state; `None` for the input of a `Send`."""
    message_id: str | None
    is_id_unique: bool
    calls: dict[str, list[Mapping[str, Any]]]
    """Those that have no reply yet, by id."""
    answered: frozenset[str]


def turns_in(step: GraphStep) -> list[Turn]:
    held: list[tuple[str | None, Any]] = [*step.state().items()]
    held += [(None, step.task_input)] if step.is_sent else []
    lists = ((key, messages) for key, value in held for messages in _lists_in(value))
    return [turn for key, messages in lists if (turn := _latest_turn(key, messages))]


def _lists_in(value: object) -> Iterator[Sequence[Any]]:
    """It may be a list, one message, or a dict that holds either."""
    if isinstance(value, list | tuple | deque):
        yield value
    elif isinstance(value, dict):
        members = [*islice(reversed(value.values()), _LOOK_BACK)][::-1]
        yield [*members, value]
        yield from (each for each in members if isinstance(each, list))
    elif isinstance(value, BaseMessage):
        yield [value]


def _latest_turn(key: str | None, messages: Sequence[Any]) -> Turn | None:
    answered = set()
    for message in islice(reversed(messages), _LOOK_BACK):
        if isinstance(reply_to := _field(message, "tool_call_id"), str):
            answered.add(reply_to)
        elif (calls := _field(message, "tool_calls")) and isinstance(calls, list):
            waiting = defaultdict(list)
            for call in calls:
                if isinstance(call_id := _field(call, "id"), str) and call_id not in answered:
                    waiting[call_id].append(call)
            own = _field(message, "id")
            is_unique = bool(own) and sum(_field(each, "id") == own for each in messages) == 1
            return Turn(
                key, str(own) if own else None, is_unique, dict(waiting), frozenset(answered)
            )
    return None


def _field(message: object, name: str) -> Any:
    if isinstance(message, dict):
        return message.get(name)
    return vars(message).get(name) if isinstance(message, BaseMessage) else None
