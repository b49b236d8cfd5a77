"""A tool's result in each form that it is needed: JSON, text for a model, and typed."""

import copy
import logging
import math
from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from typing import Any

from pydantic import BaseModel
from pydantic_core import to_jsonable_python
from toolmint._schema.values import NotJson, copy_json, dotted, json_text

from .._errors import ToolResultInvalid
from .definition import ToolDefinition
from .model import Model, view
from .rich import RichResult
from .schema import Mismatch, accepted

logger = logging.getLogger("toolmint")


def as_json(value: Any) -> Any:
    """Convert models, dates, enums and the like. What JSON cannot hold becomes text."""
    try:
        return copy_json(value)
    except NotJson:
        return _converted(value)


def as_json_or_text(value: Any) -> Any:
    try:
        return as_json(value)
    except (ValueError, RecursionError):
        return str(value)


def snapshot(result: Any) -> Any:
    """A copy to keep, out of reach of hooks and callers that change a result in place."""
    try:
        return copy.deepcopy(result)
    except Exception:  # It holds a lock, a socket or the like.
        return result


def is_reusable(definition: ToolDefinition[Any, Any], result: Any) -> bool:
    """Whether a result is a success that could answer another call."""
    if hasattr(result, "goto"):  # A LangGraph `Command` names the call that it answers.
        return False
    if definition.output_schema is None:
        return not (hasattr(result, "tool_call_id") and getattr(result, "status", "") == "error")
    try:
        accepted(definition.output_schema, as_json_or_text(_data(result)))
    except Mismatch:
        return False
    return True


def as_text(definition: ToolDefinition[Any, Any], result: Any) -> str:
    """The tool has run, so the model gets its result even if that breaks the output schema."""
    data = as_json_or_text(_data(result))
    if definition.output_schema is not None:
        try:
            accepted(definition.output_schema, data)
        except Mismatch as error:
            places = ", ".join(
                dict.fromkeys(dotted(v.path) or "its root" for v in error.violations)
            )
            logger.warning(
                "The result of %s breaks its output schema at %s", definition.name, places
            )
    if isinstance(result, RichResult):
        return result.text
    return data if isinstance(data, str) else json_text(data)


def as_typed(definition: ToolDefinition[Any, Any], result: Any) -> Any:
    if definition.output_schema is None:
        return result
    try:
        data = accepted(definition.output_schema, as_json(_data(result)))
        kind = definition.result_type
        if isinstance(kind, type) and issubclass(kind, Model):
            return view(kind, data)
        return view(definition._result_holder, {"value": data}).__dict__["value"]
    except (ValueError, RecursionError) as error:
        message = f"{definition.name} ran, but its result breaks the output schema: {error}"
        raise ToolResultInvalid(message, result) from None


def _data(result: Any) -> Any:
    """The part of a result that its output schema describes."""
    return result.data if isinstance(result, RichResult) else result


def _converted(value: Any) -> Any:
    if isinstance(value, Model):
        return _converted(value.to_wire())
    if is_dataclass(value) and not isinstance(value, type):
        return {field.name: _converted(getattr(value, field.name)) for field in fields(value)}
    if isinstance(value, Mapping):
        return to_jsonable_python({k: _converted(v) for k, v in value.items()}, fallback=str)
    if isinstance(value, list | tuple | set | frozenset):
        return [_converted(item) for item in value]
    if isinstance(value, BaseModel):
        return _converted(value.model_dump(mode="json", by_alias=True, fallback=str))
    if isinstance(value, float) and not math.isfinite(value):
        return str(value)
    return to_jsonable_python(value, bytes_mode="base64", fallback=str)
