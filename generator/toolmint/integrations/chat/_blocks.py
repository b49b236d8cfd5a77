"""Read the content blocks of LangChain's messages, in each provider's spelling."""

import base64
import json
from typing import Any

from langchain_core.messages import BaseMessage
from toolmint.runtime._internal import as_json_or_text

from ._types import Block

_BYTES = "$base64"
REASONING_TYPES = ("thinking", "reasoning", "reasoning_content")


def as_blocks(content: str | list[Any]) -> list[Block]:
    parts = [content] if isinstance(content, str) else content
    return [{"type": "text", "text": p} if isinstance(p, str) else p for p in parts if p]


def text_of(blocks: list[Block]) -> str:
    return "".join(block.get("text") or "" for block in blocks if block.get("type") == "text")


def thinking_of(message: BaseMessage) -> str:
    blocks = (block for block in as_blocks(message.content) if block.get("type") in REASONING_TYPES)
    parts = [text for block in blocks for text in _texts(block.get(block["type"]) or block)]
    return "\n\n".join(parts or _texts(message.additional_kwargs.get("reasoning_content")))


def _texts(value: Any) -> list[str]:
    if isinstance(value, list):
        return [text for item in value for text in _texts(item)]
    if isinstance(value, dict):
        return _texts(value.get("text") or value.get("summary") or value.get("content"))
    return [value] if isinstance(value, str) and value else []


def packed(value: Any) -> Any:
    """A JSON copy. Some providers sign with bytes, and want bytes back."""

    def encoded(item: object) -> Any:
        if isinstance(item, bytes):
            return {_BYTES: base64.b64encode(item).decode()}
        return as_json_or_text(item)

    return json.loads(json.dumps(value, default=encoded), parse_constant=str)


def unpacked(value: Any) -> Any:
    def decoded(item: dict[str, Any]) -> Any:
        is_bytes = item.keys() == {_BYTES} and isinstance(item[_BYTES], str)
        return base64.b64decode(item[_BYTES]) if is_bytes else item

    return json.loads(json.dumps(value), object_hook=decoded)
