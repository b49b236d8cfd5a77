"""What a model gets for a call: its result or its error, in a form that can be saved and sent."""

import logging
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from langchain_core.messages import ToolMessage
from langchain_core.tools import ToolException
from toolmint._json import json_text
from toolmint._text import visible, well_formed
from toolmint.runtime import (
    CallError,
    OutcomeUnknown,
    RichResult,
    ToolFailed,
    ToolSpec,
    ToolTimeout,
)
from toolmint.runtime._internal import (
    HTTP,
    NUMBERS,
    Extras,
    Refusal,
    Responded,
    as_json_or_text,
    as_text,
    is_for_model,
    model_text,
    operator_text,
    own_model_text,
    told_of,
)

from ._compat import is_content_block, is_passed_on
from ._shortening import shortened
from ._storable import fit_for, is_command, storable
from ._tasks import current_task

logger = logging.getLogger("toolmint")

NAME = "langchain"
_IMAGES = ("image/png", "image/jpeg", "image/gif", "image/webp")
_MEDIA = ("image", "image_url", "audio", "video", "file")


def reply_to(spec: ToolSpec, result: Any, call_id: str | None, extras: Extras) -> Any:
    read = partial(_as_read, extras.notes if call_id else [], spec.policy.max_result_chars)
    if isinstance(result, ToolMessage):  # A cached one answers the call that first made it.
        ids = {"tool_call_id": call_id or result.tool_call_id, "name": result.name or spec.name}
        is_reused = ids["tool_call_id"] != result.tool_call_id
        message = result.model_copy(update={**ids, "id": None if is_reused else result.id})
        return _saveable(_mended(message, ids["tool_call_id"], read))
    if is_passed_on(result):
        return _saveable(_mended(result, call_id, read))
    if spec.kind == NAME and _is_content(result):  # An imported tool's blocks, such as images.
        return read(storable(result))
    text = as_text(spec.definition, result, extras.artifact)
    artifact = _for_the_message(extras.artifact)
    read = partial(read, ending=told_of(spec.definition, extras.artifact))
    if call_id is None or not (artifact or isinstance(result, RichResult)):
        return read(text)
    content = text
    if isinstance(result, RichResult):
        # Providers refuse most media in a tool's message, so it goes where none of them looks.
        artifact = artifact | {"content": result.content, "structured_content": result.data}
        content = _with_images(text, result) if result.show_images else text
    return _message(spec, call_id, read(content), artifact, "success")


def reply_to_error(spec: ToolSpec, error: CallError, call_id: str | None, extras: Extras) -> Any:
    """Raise the error as LangChain should see it, unless a reviewer has answered for the tool."""
    notes = extras.notes if call_id else []
    text = _as_read(notes, spec.policy.max_result_chars, well_formed(model_text(error)))
    if isinstance(error, Responded):
        return str(text)
    if is_shown(spec, error):
        if own_model_text(error) is not None:
            logger.warning("%s", visible(operator_text(error)))
        # LangChain's own error message has no artifact.
        if (artifact := _for_the_message(extras.artifact)) and call_id is not None:
            return _message(spec, call_id, text, artifact, "error")
        raise ToolException(text) from error
    raise error


def is_shown(spec: ToolSpec, error: CallError) -> bool:
    """Whether a model is told of the error. Any other is raised."""
    is_harmless = isinstance(error, OutcomeUnknown) and spec.idempotent
    is_failure = isinstance(error, ToolTimeout | ToolFailed) or is_harmless
    return isinstance(error, Refusal) or (is_failure and spec.policy.show_failures)


def _for_the_message(artifact: dict[str, Any] | None) -> dict[str, Any]:
    """A reply's headers would only weigh down each checkpoint."""
    return {key: value for key, value in (artifact or {}).items() if key not in (HTTP, NUMBERS)}


def _message(
    spec: ToolSpec, call_id: str, content: Any, artifact: dict[str, Any], status: str
) -> ToolMessage:
    kept = {key: storable(as_json_or_text(value)) for key, value in artifact.items()}
    return ToolMessage(content, artifact=kept, tool_call_id=call_id, name=spec.name, status=status)


def _mended(value: Any, call_id: str | None, read: Callable[[Any], Any]) -> Any:
    """Mend each reply in a message or a `Command`. The call's own also goes through `read`."""
    if isinstance(value, ToolMessage):
        content = storable(value.content)
        return value.model_copy(
            update={"content": read(content) if value.tool_call_id == call_id else content}
        )
    is_reply = type(value) is dict and "tool_call_id" in value
    if is_reply and isinstance(value.get("content"), str | list):
        content = storable(value["content"])
        return value | {"content": read(content) if value["tool_call_id"] == call_id else content}
    if type(value) in (list, tuple):  # An update may be pairs of a key and its value.
        return type(value)(_mended(item, call_id, read) for item in value)
    if not is_command(value):
        return value
    if type(value.update) is dict:
        return replace(
            value, update={k: _mended(v, call_id, read) for k, v in value.update.items()}
        )
    return replace(value, update=_mended(value.update, call_id, read))


def _saveable(reply: Any) -> Any:
    """It may hold any object, so only the graph's own serializer can judge it."""
    task = current_task()
    checkpointer = task.steps[0].checkpointer if task and task.steps else None
    return fit_for(checkpointer.serde, reply) if checkpointer else reply


def _as_read(notes: list[str], limit: int | None, content: Any, ending: str = "") -> Any:
    """Put the notes first, and keep all of the text within the limit."""
    if isinstance(content, str):
        return shortened(content, limit, "".join(f"{note}\n\n" for note in notes), ending)
    blocks = [*({"type": "text", "text": note} for note in notes), *content]
    if limit is None:
        return blocks
    texts = [_text_of(each) for each in blocks]
    whole = "\n".join(text for text in texts if text is not None)
    if len(whole) <= limit:
        return blocks
    media = [each for each, text in zip(blocks, texts, strict=True) if text is None]
    return [{"type": "text", "text": shortened(whole, limit)}, *media]


def _text_of(block: Any) -> str | None:
    """`None` for media. A model reads any other block, such as a search result, as text."""
    match block:
        case str(text) | {"text": str(text)}:
            return text
        case {"source": {"type": "base64" | "url" | "file"}}:
            return None
        case {"type": kind} if kind in _MEDIA:
            return None
    return json_text(as_json_or_text(block))


def _with_images(text: str, result: RichResult) -> Any:
    images = [
        {"type": "image", "base64": block["data"], "mime_type": block["mimeType"]}
        for block in filter(is_for_model, result.content)
        if block.get("type") == "image" and block.get("data") and block.get("mimeType") in _IMAGES
    ]
    return storable([{"type": "text", "text": text}, *images]) if images else text


def _is_content(result: Any) -> bool:
    return isinstance(result, list) and bool(result) and all(map(is_content_block, result))
