"""Check messages, which come from storage that no type checker has seen."""

from collections.abc import Iterable, Mapping
from typing import Any

from ._types import META_KEY, Msg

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
