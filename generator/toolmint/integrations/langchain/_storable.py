"""A checkpoint holds no integer beyond 64 bits, no broken text, and only so many levels."""

import sys
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from langchain_core.messages import BaseMessage
from toolmint._json import json_text
from toolmint._text import well_formed
from toolmint.runtime._internal import as_json_or_text

_MAX_DEPTH = 100


def storable(
    value: Any, above: tuple[int, ...] = (), other: Callable[[Any], Any] = lambda value: value
) -> Any:
    """Mend JSON, messages and commands. `other` gets any object that is none of those."""

    def inner(item: Any) -> Any:
        return storable(item, (*above, id(value)), other)

    if type(value) is str:
        return well_formed(value)
    if type(value) is int:
        return value if -(2**63) <= value < 2**64 else str(as_json_or_text(value))
    if isinstance(value, BaseMessage):
        return value.model_copy(update={name: inner(item) for name, item in value})
    if is_command(value):
        return replace(value, update=inner(value.update))
    if type(value) not in (dict, list, tuple):
        return other(value)
    if len(above) >= _MAX_DEPTH or id(value) in above:
        return json_text(as_json_or_text(value))
    if isinstance(value, dict):
        return {inner(key): inner(item) for key, item in value.items()}
    return type(value)(map(inner, value))


def fit_for(serializer: Any, value: Any) -> Any:
    """The value itself if the serializer takes it, and otherwise with those parts as text."""

    def is_taken(part: Any) -> bool:
        try:
            serializer.dumps_typed(part)
        except Exception:
            return False
        return True

    def converted(part: Any) -> Any:
        return part if is_taken(part) else storable(as_json_or_text(part))

    return value if is_taken(value) else storable(value, other=converted)


def is_command(value: object) -> bool:
    graphs = sys.modules.get("langgraph.types")
    return graphs is not None and isinstance(value, graphs.Command)
