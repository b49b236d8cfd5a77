"""From plain JSON, which no type checker has seen, to LangChain's messages."""

from collections.abc import Iterable, Mapping, Sequence
from copy import deepcopy
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, SystemMessage, ToolMessage

from ._provider_data import restored
from ._types import META_KEY, Msg


def to_langchain_messages(
    messages: Sequence[Msg], *, system: str | None = None
) -> list[BaseMessage]:
    """Convert a history to LangChain's messages, with `system` as a first `SystemMessage`.

    Raises `TypeError` or `ValueError` if a message is malformed.
    """
    first: list[BaseMessage] = [SystemMessage(system)] if system else []
    return first + [_converted(message) for message in checked_history(messages)]


def to_langchain_message(message: Msg) -> BaseMessage:
    """Convert one `Msg` to LangChain's message, without its `thinking` and your own `meta`.

    Raises `TypeError` or `ValueError` if the message is malformed.
    """
    return _converted(checked(message))


def _converted(message: Msg) -> BaseMessage:
    ours = (message.get("meta") or {}).get(META_KEY) or {}
    # Some providers change what they are given, which must not reach the history.
    content: Any = deepcopy(message.get("content") or "")
    fields = {"content": content, "name": message.get("name")}
    if message["role"] == "system":
        return SystemMessage(**fields)
    if message["role"] == "user":
        return HumanMessage(**fields)
    if message["role"] == "tool":
        status = ours.get("status", "success")
        return ToolMessage(**fields, tool_call_id=message["tool_call_id"], status=status)
    calls = deepcopy(message.get("tool_calls") or [])
    listed = [{"id": call["id"], "name": call["name"], "args": call["args"]} for call in calls]
    return AIMessage(
        **(fields | restored(ours, content, calls)),
        tool_calls=[call for call in listed if isinstance(call["args"], dict)],
        invalid_tool_calls=[call for call in listed if isinstance(call["args"], str)],
    )


_ROLES = ("system", "user", "assistant", "tool")


def checked_history(messages: Iterable[Msg]) -> list[Msg]:
    if isinstance(messages, str | Mapping):
        raise TypeError('messages must be a list, such as [{"role": "user", "content": "Hi."}].')
    return [checked(each, f"messages[{index}]") for index, each in enumerate(messages)]


def checked(message: Msg, place: str = "The message") -> Msg:
    if not isinstance(message, Mapping):
        raise TypeError(
            f"{place} must be a dict, not a {type(message).__name__}. "
            "from_langchain_message converts LangChain's messages."
        )
    if problem := _problem(message):
        raise ValueError(f"{place} {problem}.")
    return message


def _problem(message: Mapping[str, Any]) -> str | None:
    role, content, calls = message.get("role"), message.get("content"), message.get("tool_calls")
    if role not in _ROLES:
        return f"has the unknown role {role!r}. The roles are {', '.join(_ROLES)}"
    if role == "tool" and not _is_text(message.get("tool_call_id")):
        return "is a tool message with no tool_call_id. Give it the id of the call that it answers"
    if not isinstance(content, str | list) and not (content is None and calls):
        return f"needs text or a list of blocks as its content, not {type(content).__name__}"
    if isinstance(content, list) and not all(isinstance(each, dict | str) for each in content):
        return "has a content block that is not a dict"
    meta = message.get("meta") or {}
    if not isinstance(meta, Mapping) or not isinstance(meta.get(META_KEY) or {}, Mapping):
        return f"has a meta, or a meta[{META_KEY!r}], that is not a dict"
    if not calls:
        return None
    if role != "assistant":
        return "has tool_calls, which only an assistant message can make"
    if not isinstance(calls, list) or not all(map(_is_call, calls)):
        return "needs tool_calls that are a list of dicts, each with an id, a name and args"
    if len({call["id"] for call in calls}) < len(calls):
        return "has two tool calls with the same id"
    return None


def _is_call(call: object) -> bool:
    return (
        isinstance(call, Mapping)
        and _is_text(call.get("id"))
        and isinstance(call.get("name"), str)
        and isinstance(call.get("args"), dict | str)
    )


def _is_text(value: object) -> bool:
    return isinstance(value, str) and value != ""
