"""Read the tool calls of a reply, exactly as the model made them."""

import json
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from langchain_core.messages import AIMessage, AIMessageChunk
from toolmint._schema.values import NotJson, copy_json
from toolmint.runtime._internal import fresh_id

from ._types import ToolCall

_CUT_OFF = """
    content_filter failed incomplete length max_output_tokens max_tokens
    model_context_window_exceeded refusal
""".split()


class ReadCall(NamedTuple):
    call: ToolCall
    provider_id: str


def finish_reason_of(metadata: Mapping[str, Any]) -> str | None:
    reason = metadata.get("finish_reason") or metadata.get("stop_reason")
    return None if reason is None else str(getattr(reason, "value", reason))


def read_calls(message: AIMessage, used_ids: Iterable[str]) -> list[ReadCall]:
    """The executor would take a call with a used id for a repeat, so that id is replaced."""
    used, calls = set(used_ids), []
    for given, args in _with_arguments(message):
        provider_id = given.get("id") or ""
        call_id = provider_id if provider_id and provider_id not in used else f"call_{fresh_id()}"
        used.add(call_id)
        call = ToolCall(id=call_id, name=given.get("name") or "", args=args)
        calls.append(ReadCall(call, provider_id))
    return calls


def _with_arguments(message: AIMessage) -> list[tuple[Mapping[str, Any], dict[str, Any] | str]]:
    was_cut = (finish_reason_of(message.response_metadata) or "").lower() in _CUT_OFF
    if isinstance(message, AIMessageChunk) and (chunks := message.tool_call_chunks):
        # LangChain completes broken JSON in a stream: {"cents": 45 may have been 4500.
        return [
            (chunk, _parsed(chunk["args"] or ("" if was_cut and chunk is chunks[-1] else "{}")))
            for chunk in chunks
        ]
    valid, invalid = message.tool_calls, message.invalid_tool_calls
    # Parsed arguments do not show whether they are whole, and the last ones may not be.
    doubtful = valid[-1] if was_cut and valid and not invalid else None
    return [
        *((c, _as_text(c["args"]) if c is doubtful else _copied(c["args"])) for c in valid),
        *((c, _as_text(c.get("args") or "")) for c in invalid),
    ]


def _parsed(text: str) -> dict[str, Any] | str:
    try:
        # A raw line break in a string is accepted, as it is in a reply that is not streamed.
        args = copy_json(json.loads(text, strict=False))
    except (ValueError, RecursionError):
        return text
    return args if isinstance(args, dict) else text


def _copied(args: object) -> dict[str, Any] | str:
    try:
        copy = copy_json(args)
    except NotJson:
        return _as_text(args)
    return copy if isinstance(copy, dict) else _as_text(args)


def _as_text(args: object) -> str:
    try:
        return args if isinstance(args, str) else json.dumps(args, default=repr)
    except (TypeError, ValueError, RecursionError):
        return ""
