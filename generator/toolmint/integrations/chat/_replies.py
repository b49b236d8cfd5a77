"""From LangChain's messages to plain JSON."""

from collections.abc import Iterable, Sequence

from langchain_core.messages import (
    AIMessage,
    AIMessageChunk,
    BaseMessage,
    HumanMessage,
    SystemMessage,
    ToolMessage,
)
from langchain_core.messages.ai import add_ai_message_chunks
from toolmint.runtime._internal import as_json

from ._blocks import as_blocks, text_of, thinking_of
from ._calls import REASON_KEYS, finish_reason_of, read_calls
from ._provider_data import kept
from ._types import META_KEY, Block, ModelResult, Msg, Usage


def from_langchain_message(message: BaseMessage) -> Msg:
    """Convert one of LangChain's messages to a `Msg`, without a tool message's `artifact`.

    Raises `TypeError` unless it is a system, human, AI or tool message.
    """
    if isinstance(message, AIMessage):
        return _assistant(message, used_ids=())
    if isinstance(message, ToolMessage):
        result = Msg(role="tool", content=_content(message), tool_call_id=message.tool_call_id)
        if message.status == "error":
            result["meta"] = {META_KEY: {"status": "error"}}
    elif isinstance(message, HumanMessage):
        result = Msg(role="user", content=_content(message))
    elif isinstance(message, SystemMessage):
        result = Msg(role="system", content=_content(message))
    else:
        raise TypeError(
            f"A {type(message).__name__} has no role here. "
            "Use a SystemMessage, HumanMessage, AIMessage or ToolMessage."
        )
    if message.name:
        result["name"] = message.name
    return result


def to_model_result(message: BaseMessage, *, history: Sequence[Msg] = ()) -> ModelResult:
    """Convert a LangChain model's reply to a `ModelResult`.

    A call id that `history` already uses is replaced, since the executor would take that call for a
    repeat. Raises `TypeError` unless `message` is an `AIMessage`.
    """
    if not isinstance(message, AIMessage):
        raise TypeError(f"A chat model replies with an AIMessage, not a {type(message).__name__}.")
    used_ids = (call["id"] for earlier in history for call in earlier.get("tool_calls") or ())
    counts = message.usage_metadata
    return ModelResult(
        message=_assistant(message, used_ids),
        usage=Usage(
            input_tokens=counts["input_tokens"] if counts else 0,
            output_tokens=counts["output_tokens"] if counts else 0,
        ),
        finish_reason=finish_reason_of(message.response_metadata),
        raw=message,
    )


def merged(chunks: Sequence[BaseMessage]) -> BaseMessage:
    if not chunks:
        raise ValueError("The chat model's stream was empty.")
    if len(chunks) == 1:  # A model that cannot stream gives a whole message.
        return chunks[0]
    parts = [chunk for chunk in chunks if isinstance(chunk, AIMessageChunk)]
    if len(parts) < len(chunks):
        raise TypeError("The chat model streamed something other than AIMessageChunks.")
    whole = add_ai_message_chunks(*parts)
    # Merging joins strings, so a reason that is sent twice would read "lengthlength".
    for key in REASON_KEYS:
        if reasons := [reason for part in parts if (reason := part.response_metadata.get(key))]:
            whole.response_metadata[key] = reasons[-1]
    return whole


def _assistant(message: AIMessage, used_ids: Iterable[str]) -> Msg:
    result = Msg(role="assistant", content=text_of(as_blocks(message.content)))
    if calls := read_calls(message, used_ids):
        result["tool_calls"] = [read.call for read in calls]
    if message.name:
        result["name"] = message.name
    if thinking := thinking_of(message):
        result["thinking"] = thinking
    if data := kept(message, calls):
        result["meta"] = {META_KEY: data}
    return result


def _content(message: BaseMessage) -> str | list[Block]:
    if isinstance(message.content, str):
        return message.content
    return [as_json(block) for block in as_blocks(message.content)]
