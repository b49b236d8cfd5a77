"""A result that is more than one text or one JSON value."""

import base64
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

from toolmint._json import compact_json, json_values, parsed, without_spaces
from toolmint._media import BYTES
from toolmint._numbers import marked, numbers_in, unmarked
from toolmint._paths import Choice, has_any

_NOTHING = "(The tool returned no content.)"
_NOT_FOR_MODEL = "(The tool returned content for the user alone.)"


@dataclass(frozen=True, kw_only=True)
class RichResult:
    """A result that is more than one text or one JSON value, such as text with an image.

    MCP and HTTP sessions return these, and a handler may too. All of it is JSON.
    """

    content: list[dict[str, Any]] = field(default_factory=list)
    """Content blocks in MCP's form. A model gets nothing of one whose `audience` leaves it out."""

    data: Any = None
    """The structured content, which a typed `call` returns as the tool's result type."""

    show_images: bool = False
    """Whether a model is shown the image blocks, and not just a note on each."""

    @property
    def text(self) -> str:
        """What a model reads: the text, a note on each other block, and data that they lack."""
        parts = [self._compact(_readable(block)) for block in self.content if is_for_model(block)]
        is_partial = len(parts) < len(self.content)
        if self.data is not None and not self._repeats_data():
            parts.append(compact_json(self.data))
        text = "\n".join(parts)
        return text if text.strip() else _NOT_FOR_MODEL if is_partial else _NOTHING

    def map_text(self, change: Callable[[str], str]) -> Self:
        """Return a copy with `change` applied to the strings of both `content` and `data`.

        Use it to redact a result in a hook. Media, and each block's type, are left as they are.
        """
        content = [_mapped_block(block, change) for block in self.content]
        return replace(self, content=content, data=_mapped(self.data, change))

    def _compact(self, text: str) -> str:
        """Only a copy of the data. Other JSON may be a file, whose layout matters."""
        is_copy = isinstance(self.data, dict | list) and parsed(text) == self.data
        return without_spaces(text) if is_copy else text

    def _repeats_data(self) -> bool:
        """Servers mostly send data twice, and often wrap it as `{"result": ...}`."""
        texts = [block.get("text") for block in self.content if block.get("type") == "text"]
        values = [parsed(text) for text in texts]
        forms = [self.content, texts, values, *texts, *values] if self.content else []
        is_wrapper = isinstance(self.data, dict) and len(self.data) == 1
        return self.data in forms or (is_wrapper and next(iter(self.data.values())) in forms)


def with_only(result: RichResult, paths: Sequence[str]) -> RichResult:
    """Its JSON with only these fields, be that data or text. What has none of them stays whole."""
    texts = {id(block): _text_in(block) for block in result.content if is_for_model(block)}
    chosen = {key: text for key, each in texts.items() if (text := chosen_text(each, paths))}
    if has_any(result.data, paths):  # Text that has the fields is a copy of it.
        others = [each for each in result.content if not json_values(texts.get(id(each), ""))]
        return replace(result, content=others, data=Choice(tuple(paths)).kept_of(result.data))
    if not chosen:
        return result
    content = [
        {"type": "text", "text": chosen[id(each)]} if id(each) in chosen else each
        for each in result.content
    ]
    return replace(result, content=content, data=None if result._repeats_data() else result.data)


def chosen_text(text: str, paths: Sequence[str]) -> str | None:
    """JSON text with only these fields, and its numbers as written. `None` if it has none."""
    values = json_values(text)
    value = marked(values[0], numbers_in(text)) if len(values) == 1 else values
    if not (values and has_any(value, paths)):
        return None
    return unmarked(compact_json(Choice(tuple(paths)).kept_of(value)))


def _text_in(block: dict[str, Any]) -> str:
    holder = block["resource"] if isinstance(block.get("resource"), dict) else block
    return str(holder.get("text", ""))


def file_block(media_type: str, data: bytes) -> dict[str, Any]:
    text, family = base64.b64encode(data).decode(), media_type.partition("/")[0]
    if family in ("image", "audio"):
        return {"type": family, "mimeType": media_type, "data": text}
    resource = {"mimeType": media_type, "description": f"{len(data):,} bytes", "blob": text}
    return {"type": "resource", "resource": resource}


def file_in(result: Any) -> bytes | None:
    """The bytes of the block that `file_block` made."""
    match result:
        case RichResult(content=[*_, {"data": str(text)} | {"resource": {"blob": str(text)}}]):
            return base64.b64decode(text)
    return None


def as_file(result: Any) -> Any:
    """Bytes are no JSON, and would come back from a store or a recording as text."""
    if isinstance(result, bytes):
        return RichResult(content=[file_block(BYTES, result)])
    return result


def is_for_model(block: dict[str, Any]) -> bool:
    annotations = block.get("annotations")
    audience = annotations.get("audience") if isinstance(annotations, dict) else None
    return not (audience and isinstance(audience, list | str)) or "assistant" in audience


def _readable(block: dict[str, Any]) -> str:
    kind, resource = block.get("type"), block.get("resource")
    if kind == "text":
        return str(block.get("text", ""))
    facts = resource if isinstance(resource, dict) else block
    keys = ("name", "title", "uri", "mimeType", "description")
    details = ", ".join(str(facts[key]) for key in keys if facts.get(key))
    note = f"[{kind}: {details}]" if details else f"[{kind}]"
    return f"{note}\n{facts['text']}" if "text" in facts else note


def _mapped_block(block: dict[str, Any], change: Callable[[str], str]) -> dict[str, Any]:
    def mapped(key: str, value: Any) -> Any:
        if key == "resource" and isinstance(value, dict):
            return _mapped_block(value, change)
        if key == "annotations" and isinstance(value, dict) and "audience" in value:
            rest = {name: item for name, item in value.items() if name != "audience"}
            return _mapped(rest, change) | {"audience": value["audience"]}  # It says who may read.
        is_payload = key == "blob" or (key == "data" and block.get("type") in ("image", "audio"))
        return value if is_payload or key in ("type", "mimeType") else _mapped(value, change)

    return {key: mapped(key, value) for key, value in block.items()}


def _mapped(value: Any, change: Callable[[str], str]) -> Any:
    if isinstance(value, dict):
        return {change(key): _mapped(item, change) for key, item in value.items()}
    if isinstance(value, list):
        return [_mapped(item, change) for item in value]
    return change(value) if isinstance(value, str) else value
