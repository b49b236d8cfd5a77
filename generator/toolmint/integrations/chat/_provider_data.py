"""Keep what a provider needs back, such as signed thinking, and put it back in its place.

A message's own `content` and `tool_calls` stay the truth: edits to them reach the provider.
"""

import json
from collections import defaultdict, deque
from collections.abc import Mapping
from typing import Any

from langchain_core.messages import AIMessage

from ._blocks import REASONING_TYPES, as_blocks, packed, text_of, unpacked
from ._calls import ReadCall
from ._types import Block, ToolCall

_CALL_ID_KEYS = {
    "tool_use": "id",
    "function_call": "call_id",
    "tool_call": "id",
    "tool_call_chunk": "id",
    "invalid_tool_call": "id",
}
_ARGUMENT_KEYS = {"input", "partial_json", "arguments", "args", "error"}
_COPIES_OF_FIELDS = {"tool_calls", "function_call", "parsed"}
_READ_BY_PROVIDERS = ("model_provider", "output_version", "id", "container")


def kept(message: AIMessage, calls: list[ReadCall]) -> dict[str, Any]:
    """What a `Msg` cannot say. For most replies that is nothing."""
    blocks = [b for b in _without_arguments(as_blocks(message.content), calls) if not _is_musing(b)]
    extras = _extras(message, calls)
    if not extras and all(map(_is_plain, blocks)):
        return {}
    metadata = message.response_metadata
    data = {
        "id": message.id,
        "blocks": blocks if isinstance(message.content, list) else None,
        "additional_kwargs": extras,
        "response_metadata": {k: metadata[k] for k in _READ_BY_PROVIDERS if metadata.get(k)},
    }
    return {key: packed(value) for key, value in data.items() if value}


def restored(
    data: Mapping[str, Any], content: str | list[Block], calls: list[ToolCall]
) -> dict[str, Any]:
    """The fields of an `AIMessage` that `kept` kept."""
    keys = ("id", "additional_kwargs", "response_metadata")
    fields = {key: unpacked(data[key]) for key in keys if key in data}
    if "blocks" in data:
        fields["content"] = _with_arguments(_with_content(unpacked(data["blocks"]), content), calls)
    return fields


def _is_musing(block: Block) -> bool:
    """Reasoning with no signature or id, which no provider can check."""
    if block.get("type") not in REASONING_TYPES:
        return False
    inner = block.get(block["type"])
    keys = _filled_keys(block) | (_filled_keys(inner) if isinstance(inner, dict) else set())
    return keys <= {*REASONING_TYPES, "text"}


def _is_plain(block: Block) -> bool:
    if block.get("type") == "text":
        return _filled_keys(block) <= {"text"}
    return block.get("type") in _CALL_ID_KEYS and _filled_keys(block) <= {"id", "name"}


def _filled_keys(block: Block) -> set[str]:
    return {key for key, value in block.items() if value} - {"type", "index"}


def _extras(message: AIMessage, calls: list[ReadCall]) -> dict[str, Any]:
    # Providers that want their reasoning back want it only within a tool turn.
    unwanted = _COPIES_OF_FIELDS | (set() if calls else {"reasoning_content"})
    new_ids = {read.provider_id: read.call["id"] for read in reversed(calls) if read.provider_id}
    return {
        # Gemini files its signatures under the calls' ids.
        key: {new_ids.get(k, k): v for k, v in value.items()} if isinstance(value, dict) else value
        for key, value in message.additional_kwargs.items()
        if value and key not in unwanted
    }


def _without_arguments(blocks: list[Block], calls: list[ReadCall]) -> list[Block]:
    """A call's block keeps its place among the others, under the id that the call now has."""
    new_ids: dict[str, deque[str]] = defaultdict(deque)
    for read in calls:
        new_ids[read.provider_id].append(read.call["id"])
    result = []
    for block in blocks:
        if (id_key := _CALL_ID_KEYS.get(block.get("type", ""))) is None:
            result.append(block)
        elif waiting := new_ids[block.get(id_key) or ""]:
            rest = {key: value for key, value in block.items() if key not in _ARGUMENT_KEYS}
            result.append(rest | {id_key: waiting.popleft()})
    return result


def _with_arguments(blocks: list[Block], calls: list[ToolCall]) -> list[Block]:
    by_id = {call["id"]: call for call in calls}
    result = []
    for block in blocks:
        if (id_key := _CALL_ID_KEYS.get(block.get("type", ""))) is None:
            result.append(block)
        elif call := by_id.get(block.get(id_key, "")):
            result.append(block | {"name": call["name"]} | _arguments(block["type"], call["args"]))
    return result


def _arguments(block_type: str, args: dict[str, Any] | str) -> Block:
    if block_type == "tool_use":
        return {"input": {} if isinstance(args, str) else args}
    if block_type == "function_call":
        return {"arguments": args if isinstance(args, str) else json.dumps(args)}
    return {"type": "invalid_tool_call" if isinstance(args, str) else "tool_call", "args": args}


def _with_content(blocks: list[Block], content: str | list[Block]) -> list[Block]:
    if content == text_of(blocks):
        return blocks
    later = (i for i, b in enumerate(blocks) if b.get("type") in ("text", *_CALL_ID_KEYS))
    start = next(later, len(blocks))
    rest = [block for block in blocks[start:] if block.get("type") != "text"]
    return [*blocks[:start], *as_blocks(content), *rest]
