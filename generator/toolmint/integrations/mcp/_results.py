"""Turn a server's reply into the simplest result, and an artifact for what that leaves out."""

import json
from collections.abc import Callable
from typing import Any

from toolmint._echoes import Echoes
from toolmint._json import json_text, parsed
from toolmint._text import cut
from toolmint.runtime import CallContext, CallError, RichResult, ToolError, ToolResultInvalid
from toolmint.runtime._internal import attach, telling_model, with_artifact

from .._secrets import Secrets

_OF_THE_PROTOCOL = ("content", "structuredContent", "isError", "resultType", "ttlMs", "cacheScope")
_SERVERS_NAME = "io.modelcontextprotocol/serverInfo"
_MAX_ERROR_DATA = 4000


def result_of(
    name: str, reply: dict[str, Any], secrets: Secrets, context: CallContext, *, show_images: bool
) -> Any:
    rich, more = _parts(name, reply, show_images)
    artifact = more | {"content": rich.content, "structured_content": rich.data}
    has_more = more or any(block.keys() != {"type", "text"} for block in rich.content)
    if reply.get("isError"):
        rich = rich.map_text(secrets.hide)
        has_reason = rich.content or rich.data is not None
        error = ToolError(rich.text if has_reason else f"{name} failed without a reason.")
        if has_more or rich.data is not None:
            parts = {"content": rich.content, "structured_content": rich.data}
            with_artifact(error, _masked(more, secrets) | parts)
        raise error
    result = _simplest(rich)
    if more or (has_more and result is not rich):
        attach(result, more if result is rich else artifact, context)
    return result


def storable(
    members: dict[str, Any], constant: Callable[[str], Any] = str
) -> tuple[dict[str, Any], str]:
    """The members, made fit to store, and their JSON.

    Servers do send NaN, which becomes text, and halves of surrogate pairs, which become `?`.
    `constant` may say otherwise for NaN and the infinities.
    """
    sent = json_text(members)
    text = sent.encode(errors="replace").decode()
    if text == sent and "NaN" not in text and "Infinity" not in text:
        return members, text
    members = json.loads(text, parse_constant=constant)
    return members, json_text(members)


def without_echoes(result: dict[str, Any], echoes: Echoes) -> dict[str, Any]:
    result, text = storable(result)
    if not echoes.may_be_in(text):
        return result
    masked: dict[str, Any] = echoes.parsed(text)
    if _are_blocks(result.get("content")):  # Their media must stay as they are.
        masked["content"] = RichResult(content=result["content"]).map_text(echoes.hide).content
    return masked


def error_of(name: str, error: dict[str, Any], secrets: Secrets) -> CallError:
    """For a JSON-RPC error, whose `data` often holds the reason."""
    error, _ = storable(error)
    error = _masked(error, secrets)
    message, data = _as_text(error.get("message")), _as_text(error.get("data"))
    details = "" if data in message else cut(data, _MAX_ERROR_DATA)
    text = "\n".join(filter(None, (message, details))) or f"{name} failed: {json_text(error)}"
    return with_artifact(
        ToolError(text), {"content": [], "structured_content": None, "error": error}
    )


def advise_on_questions(error: ToolError) -> None:
    """For a call that met a question, in a session that has no `on_elicit`."""
    text = f"{error}\n(The server cannot ask the user"
    error.args = (f"{text}: its McpSession has no on_elicit callback.)",)
    telling_model(error, f"{text}.)")


def _as_text(member: Any) -> str:
    if isinstance(member, str):
        return member
    return "" if member in (None, {}, []) else json_text(member)


def _parts(name: str, reply: dict[str, Any], images: bool) -> tuple[RichResult, dict[str, Any]]:
    """The result, and the reply's further members."""
    content = [] if reply.get("content") is None else reply["content"]
    if not _are_blocks(content):
        raise ToolResultInvalid(f"{name} ran, but its content is not a list of blocks.", reply)
    if reply.get("resultType", "complete") != "complete":
        raise ToolResultInvalid(f"{name} was started, but its reply is not a final result.", reply)
    more = {key: value for key, value in reply.items() if key not in _OF_THE_PROTOCOL}
    data, meta = reply.get("structuredContent"), more.pop("_meta", None)
    if data is None and "content" not in reply:  # Whatever else it holds must be the result.
        data, more = more or None, {}
    # Servers sign every reply with their name, which is no reason to keep each result twice.
    if meta and not (isinstance(meta, dict) and meta.keys() == {_SERVERS_NAME}):
        more["_meta"] = meta
    return RichResult(content=content, data=data, show_images=images), more


def _are_blocks(content: object) -> bool:
    return isinstance(content, list) and all(isinstance(block, dict) for block in content)


def _simplest(result: RichResult) -> Any:
    """Text alone is a `str`, and data alone is JSON, so that a hook has one copy to look at."""
    texts = [block.get("text") for block in result.content if block.get("type") == "text"]
    if len(texts) < len(result.content) or not all(isinstance(text, str) for text in texts):
        return result
    if result.data is None:
        return result.text if any(str(text).strip() for text in texts) else result
    is_only_data = all(parsed(text) == result.data for text in texts)
    return result.data if is_only_data and result.data != "" else result


def _masked(members: dict[str, Any], secrets: Secrets) -> dict[str, Any]:
    masked: dict[str, Any] = RichResult(data=members).map_text(secrets.hide).data
    return masked
