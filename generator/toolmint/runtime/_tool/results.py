"""A tool's result in each form that it is needed: JSON, text for a model, and typed."""

import copy
import logging
import math
from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from decimal import Decimal
from enum import Enum
from types import NoneType
from typing import Any, get_origin

from pydantic import BaseModel
from pydantic_core import to_jsonable_python
from toolmint._json import (
    MAX_INTEGER_BITS,
    NotJson,
    compact_json,
    copy_json,
    dotted,
    json_text,
    structured,
)
from toolmint._numbers import marked, unmarked
from toolmint._paths import Choice, has_any
from toolmint._text import brief, well_formed

from .._errors import ToolResultInvalid
from .._http_replies import HTTP, NUMBERS, next_link
from .annotations import may_hold, members_of
from .definition import ToolDefinition, signature_of
from .model import Model, view
from .reading import Misfit, read
from .result_model import faults_in
from .rich import RichResult, chosen_text, file_in, with_only
from .schema import Mismatch, Schema, accepted, require_accepted

logger = logging.getLogger("toolmint")

_MAX_DEPTH = 200
_NO_CONTENT = "(The call succeeded, and returned no content.)"


def as_json(value: Any) -> Any:
    """Convert models, dates, enums and the like. What JSON cannot hold becomes text."""
    try:
        return copy_json(value)
    except NotJson:
        return _converted(value)


def as_json_or_text(value: Any) -> Any:
    try:
        return as_json(value)
    except Exception:  # The tool has run, so nothing about its result may end the call.
        return _as_words(value)


def kept_copy(result: Any) -> Any:
    """A copy to keep, out of reach of hooks and callers that change a result in place."""
    try:
        return copy.deepcopy(result)
    except Exception:  # It holds a lock, a socket or the like.
        return result


def is_reusable(definition: ToolDefinition[Any, Any], result: Any) -> bool:
    """Whether a result is a success that could answer another call."""
    # A LangGraph `Command`, or a list of replies, names the call that it answers.
    replies = result if type(result) is list else ()
    if hasattr(result, "goto") or any(
        hasattr(r, "goto") or hasattr(r, "tool_call_id") for r in replies
    ):
        return False
    if signature_of(definition).is_described:
        members = members_of(definition.result_type)
        return any(may_hold(each, _reply(members, result)) for each in members)
    if definition.output_schema is None:
        return not (hasattr(result, "tool_call_id") and getattr(result, "status", "") == "error")
    try:
        accepted(definition.output_schema, as_json_or_text(_described(definition, result)))
    except Mismatch:
        return False
    return True


def as_text(
    definition: ToolDefinition[Any, Any], result: Any, artifact: dict[str, Any] | None = None
) -> str:
    """The tool has run, so the model gets its result even if that breaks the output schema."""
    if artifact and artifact.get(NUMBERS) and isinstance(result, dict | list | float):
        _warn_if_broken(definition, result, as_json_or_text(result))
        shown = _chosen(definition, as_json_or_text(marked(result, artifact[NUMBERS])))
        return unmarked(compact_json(shown))
    if result is None and definition.http is not None:
        return _NO_CONTENT
    data = as_json_or_text(_data(result))
    _warn_if_broken(definition, result, data)
    if isinstance(result, RichResult):
        blocks = as_json_or_text(result.content)
        blocks = blocks if isinstance(blocks, list) else [{"type": "text", "text": blocks}]
        shown = RichResult(content=blocks, data=data)
        return (with_only(shown, paths) if (paths := definition.shown_result) else shown).text
    data = _chosen(definition, data)
    return data if isinstance(data, str) else compact_json(data)


def told_of(definition: ToolDefinition[Any, Any], artifact: dict[str, Any] | None) -> str:
    """What follows the result for a model: a line for each header that is part of the answer."""
    headers = (artifact or {}).get(HTTP, {}).get("headers")
    if not (definition.http and isinstance(headers, dict)):
        return ""
    values = headers | {"link": next_link(str(headers.get("link", "")))}
    names = {name.lower(): name for name in (*definition.http.reply_headers, "Location", "Link")}
    lines = [f"{name}: {values[key]}" for key, name in names.items() if values.get(key)]
    return "\n\n" + "\n".join(lines) if lines else ""


def _chosen(definition: ToolDefinition[Any, Any], data: Any) -> Any:
    if not (paths := definition.shown_result):
        return data
    if isinstance(data, str):
        return chosen_text(data, paths) or data
    return Choice(tuple(paths)).kept_of(data) if has_any(data, paths) else data


def _warn_if_broken(definition: ToolDefinition[Any, Any], result: Any, data: Any) -> None:
    try:
        if definition.output_schema is not None:
            accepted(definition.output_schema, _described(definition, result, data))
    except Mismatch as error:
        places = ", ".join(dict.fromkeys(dotted(v.path) or "its root" for v in error.violations))
        logger.warning("The result of %s breaks its output schema at %s", definition.name, places)


def as_typed(definition: ToolDefinition[Any, Any], result: Any) -> Any:
    if signature_of(definition).is_described:
        return _read_reply(definition, result)
    if definition.output_schema is None:
        return file if definition.http and (file := file_in(result)) is not None else result
    try:
        data = _accepted_result(definition.output_schema, _described(definition, result))
        kind = definition.result_type
        if isinstance(kind, type) and issubclass(kind, Model):
            return view(kind, data)
        return view(signature_of(definition).result_holder, {"value": data}).__dict__["value"]
    except (ValueError, RecursionError) as error:
        message = f"{definition.name} ran, but its result breaks the output schema: {error}"
        raise ToolResultInvalid(message, result) from None


def require_result(definition: ToolDefinition[Any, Any], result: Any) -> None:
    """For one that a person has written. Unlike a server's, every field of it is checked."""
    try:
        faults = [fault.message for fault in faults_in(as_typed(definition, result))]
    except ToolResultInvalid as error:
        faults = [str(error).partition(": ")[2]]
    if faults:
        raise ValueError(f"That is no result of {definition.name}: {'; '.join(faults[:5])}")


def _read_reply(definition: ToolDefinition[Any, Any], result: Any) -> Any:
    members = members_of(definition.result_type)
    value = _reply(members, result)
    if isinstance(value, bytes | RichResult) and type(value) not in members:
        what = "a file" if isinstance(value, bytes) else brief(value.text, 200)
        message = f"{definition.name} ran, but its result is not as described: {what} came"
        raise ToolResultInvalid(message, value)
    try:
        return read(members, value)
    except Misfit as misfit:
        place = dotted(misfit.path) or "it"
        message = f"{definition.name} ran, but its result is not as described: {place} {misfit}"
        raise ToolResultInvalid(message, result) from None


def _reply(members: tuple[Any, ...], result: Any) -> Any:
    """A private copy as JSON, a file's bytes, or a `RichResult` that holds neither."""
    if isinstance(result, RichResult) and result.data is None:
        return result if (file := file_in(result)) is None else file
    value = as_json_or_text(_data(result))
    if value is None and NoneType not in members:
        # Servers send null for an empty list or map, and nothing for an empty text or file.
        kinds = (get_origin(each) or each for each in members)
        return next((kind() for kind in kinds if kind in (list, dict, str, bytes)), None)
    if bytes in members and not any(may_hold(each, value) for each in members):
        return (value if isinstance(value, str) else json_text(value)).encode()
    return value


def _accepted_result(schema: Schema, result: Any) -> Any:
    try:
        data = copy_json(result)
    except NotJson:
        return accepted(schema, _converted(result))
    require_accepted(schema, data)
    return data


def _data(result: Any) -> Any:
    return result.data if isinstance(result, RichResult) else result


def _described(definition: ToolDefinition[Any, Any], result: Any, data: Any = None) -> Any:
    """The part of a result that its output schema describes. `data` saves converting it again."""
    data = _data(result) if data is None else data
    if not definition.inferred_result:
        return data
    data = structured(data, result.content if isinstance(result, RichResult) else None)
    if not isinstance(data, dict) or definition.output_schema is None:
        return data
    # A list of one that is sent item by item looks like an object.
    root, kinds = definition.output_schema.to_dict(), set[str]()
    for kind in (branch.get("type", ()) for branch in root.get("anyOf", [root])):
        kinds.update([kind] if isinstance(kind, str) else kind)
    return [data] if "array" in kinds and "object" not in kinds else data


def _converted(value: Any, depth: int = 0) -> Any:
    def inner(item: Any) -> Any:
        return _converted(item, depth + 1)

    if depth > _MAX_DEPTH:
        raise ValueError("nested too deeply")
    if type(value) is str:
        return well_formed(value)
    if type(value) is int:
        return value if value.bit_length() <= MAX_INTEGER_BITS else str(Decimal(value))
    if isinstance(value, Model):
        return inner(value.to_wire())
    if is_dataclass(value) and not isinstance(value, type):
        return {field.name: inner(getattr(value, field.name)) for field in fields(value)}
    if isinstance(value, Mapping):
        return {_key(key): inner(item) for key, item in value.items()}
    if isinstance(value, list | tuple | set | frozenset):
        return [inner(item) for item in value]
    if isinstance(value, BaseModel):
        return inner(value.model_dump(mode="json", by_alias=True, fallback=_as_words))
    if isinstance(value, float) and not math.isfinite(value):
        return str(value)
    return to_jsonable_python(value, bytes_mode="base64", fallback=_as_words)


def _key(key: object) -> str:
    if isinstance(key, str) and not isinstance(key, Enum):
        return well_formed(key)
    (text,) = to_jsonable_python({key: None}, fallback=_as_words)
    return str(text)


def _as_words(value: object) -> str:
    try:
        return well_formed(str(value))
    except Exception:
        return f"(a {type(value).__name__} that cannot be shown)"
