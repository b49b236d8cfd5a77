"""Say which message made a call. It outlasts the task, whose id changes with the checkpoint."""

from collections import defaultdict, deque
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from typing import Any, NamedTuple

from langchain_core.messages import BaseMessage
from toolmint._json import digest
from toolmint.runtime._internal import Origin

from ._steps import GraphStep

# Models and LangChain make longer ids. A short one was written by hand, and may come again.
_SHORTEST_RANDOM_ID = 20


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


def origin_of(call: Mapping[str, Any], steps: list[GraphStep]) -> Origin:
    """With no such message, the call is known by its task."""
    turns, sent = turns_in(steps[0]), sent_calls(steps[0])
    saved = [*sent, *(own for turn in turns for own in turn.calls.get(call["id"], ()))]
    is_saved = any(all(own.get(k) == call.get(k) for k in ("id", "name", "args")) for own in saved)
    plain = [t for t in turns if t.key == "messages" and call["id"] in t.calls and t.is_id_unique]
    return Origin(
        message=_mark(call, turns, steps),
        is_saved=is_saved,
        is_alone=is_saved and [each.get("id") for each in sent] == [call["id"]],
        older_message=plain[0].message_id if plain else None,
    )


def sent_calls(step: GraphStep) -> list[Mapping[str, Any]]:
    return calls_in(step.task_input) if step.is_sent else []


def calls_in(sent: object) -> list[Mapping[str, Any]]:
    """An agent sends each call to a task of its own: in a list, or beside the state."""
    match sent:
        case {"tool_call": dict(call)}:
            return [call]
        case list(calls):
            return [each for each in calls if isinstance(each, dict)]
    return []


def _mark(call: Mapping[str, Any], turns: list[Turn], steps: list[GraphStep]) -> str | None:
    step, *outer = steps
    making = _making(call, turns)
    if not making:  # A subgraph may have been given only the call.
        is_answered = any(call["id"] in turn.answered for turn in turns)
        return _mark(call, turns_in(outer[0]), outer) if outer and not is_answered else None
    if len(marks := {_message_mark(call, turn, steps) for turn in making}) == 1:
        return marks.pop()
    # Several lists hold the very same call. A task's own input counts first, and then the list that
    # was written last. The node keeps agents apart that work side by side.
    latest = max(making, key=lambda t: (t.key is None, t.key and step.versions[t.key]))
    mark = _message_mark(call, latest, steps)
    return mark if latest.key is None else digest(mark, step.path)


def _making(call: Mapping[str, Any], turns: list[Turn]) -> list[Turn]:
    """Middleware may have changed the tool or the arguments, so those only choose among turns."""

    def having(turns: list[Turn], field: str) -> list[Turn]:
        return [
            turn
            for turn in turns
            for own in turn.calls.get(call["id"], ())
            if field not in own or field not in call or own[field] == call[field]
        ]

    waiting = [t for t in turns if call["id"] in t.calls and call["id"] not in t.answered]
    named = having(turns, "name") or waiting
    return having(named, "args") or named


def _message_mark(call: Mapping[str, Any], turn: Turn, steps: list[GraphStep]) -> str:
    step, *outer = steps
    own = turn.message_id if turn.is_id_unique else None
    if own and (len(own) >= _SHORTEST_RANDOM_ID or step.merges_by_id(turn.key or "")):
        return own
    # How far the graph had come stands in for an id. A fork or an update does not change that.
    last_run = step.node, step.seen.get(step.node)
    above = _making(call, turns_in(outer[0])) if outer and not step.is_sent else []
    if given := [each for each in above if each.message_id == turn.message_id]:
        return digest(last_run, _message_mark(call, given[0], outer))
    if step.checkpointer is None:
        return digest(step.checkpoint_id, step.path)
    # Versions that are mere counts start again in each run of a subgraph.
    namespace = "" if isinstance(step.input_version, str) else str(step.namespace)
    if not step.is_sent:
        return digest(turn.message_id, namespace, step.input_version, last_run)
    # No node's last run made a sent task, so it takes the state of all, and the message's list.
    holder = turn.key or step.path
    return digest(turn.message_id, namespace, step.input_version, (step.seen, holder))
