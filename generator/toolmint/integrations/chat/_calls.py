"""Read the tool calls of a reply exactly as the model made them, and why the reply ended."""

import json
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from langchain_core.messages import AIMessage, AIMessageChunk
from toolmint._json import NotJson, copy_json
from toolmint.runtime._internal import fresh_id

from ._types import ToolCall


class ReadCall(NamedTuple):
    call: ToolCall
    provider_id: str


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
    calls = _as_made(message, was_cut_off(message.response_metadata))
    if was_blocked(message.response_metadata):  # Any of the calls may be what was objected to.
        return [(call, _as_text(args)) for call, args in calls]
    return calls


def _as_made(
    message: AIMessage, was_cut: bool
) -> list[tuple[Mapping[str, Any], dict[str, Any] | str]]:
    if isinstance(message, AIMessageChunk) and (chunks := message.tool_call_chunks):
        # LangChain completes broken JSON in a stream: {"cents": 45 may have been 4500.
        *earlier, last = chunks
        # Without an index it came already parsed, as from Ollama, and its text proves nothing.
        is_doubtful = was_cut and (not last["args"] or last["index"] is None)
        return [
            *((chunk, _parsed(chunk["args"] or "{}")) for chunk in earlier),
            (last, last["args"] or "" if is_doubtful else _parsed(last["args"] or "{}")),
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


REASON_KEYS = ("finish_reason", "stop_reason", "stopReason", "done_reason", "completionReason")
# LangChain's own word, which only some providers' packages set.
_NORMALIZED = "normalized_finish_reason"
_BLOCKED = {*"""
    blocklist content_filter content_filtered guardrail_intervened model_armor prohibited_content
    recitation refusal safety spii
    """.split()}
_CUT_OFF = {*"""
    context_exceeded error failed incomplete length malformed_model_output malformed_tool_use
    max_output_tokens max_tokens model_context_window_exceeded model_length
    """.split()}


def finish_reason_of(metadata: Mapping[str, Any]) -> str | None:
    # Outside its Converse API, Bedrock gives an ordinary reason, and this beside it.
    if metadata.get("amazon-bedrock-guardrailAction") == "INTERVENED":
        return "guardrail_intervened"
    reason = next(filter(None, map(metadata.get, REASON_KEYS)), None)
    return None if reason is None else str(getattr(reason, "value", reason))


def was_blocked(metadata: Mapping[str, Any]) -> bool:
    return not _BLOCKED.isdisjoint(_words(metadata))


def was_cut_off(metadata: Mapping[str, Any]) -> bool:
    return not _CUT_OFF.isdisjoint(_words(metadata))


def _words(metadata: Mapping[str, Any]) -> tuple[str, str]:
    return (finish_reason_of(metadata) or "").lower(), str(metadata.get(_NORMALIZED))
