"""Keep secrets out of a recording: with the user's `redact`, and placeholders for bound values."""

import json
import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any, TypeAlias
from urllib.parse import quote

from toolmint._documents.recordings import ESCAPED_OPENING
from toolmint._json import json_text, json_values
from toolmint.runtime._internal import as_json_or_text

Redact: TypeAlias = Callable[[Any], Any]

# A shorter value would turn up in replies by chance.
_SHORTEST_BOUND = 6
_OPENING = "{{bound:"
_STRING = re.compile(r'"(?:[^"\\]|\\.)*"')


def redacted(value: Any, redact: Redact | None) -> Any:
    """A copy, with the function applied to every value in it, the innermost first, and to keys."""
    value = as_json_or_text(value)
    return value if redact is None else _redacted(value, redact)


def _redacted(value: Any, redact: Redact) -> Any:
    if isinstance(value, dict):
        value = {key: _redacted(item, redact) for key, item in value.items()}
    elif isinstance(value, list):
        value = [_redacted(item, redact) for item in value]
    elif isinstance(value, str) and (inner := json_values(value)):
        changed = [_redacted(each, redact) for each in inner]
        value = value if changed == inner else "\n".join(map(json_text, changed))
    result = applied(redact, value)
    # Keys come last, so that a rule for an object finds it by its real ones.
    return _with_keys(result, redact) if isinstance(result, dict) else result


def applied(redact: Redact, value: Any) -> Any:
    result = redact(value)
    if result is None and isinstance(value, dict | list):
        raise TypeError("redact must return each value, changed or not.")
    return as_json_or_text(result)


def _with_keys(value: dict[str, Any], change: Redact) -> dict[str, Any]:
    result: dict[str, Any] = {}
    for key, item in value.items():
        if not isinstance(stand_in := change(key), str):
            raise TypeError("redact must return a string for each key, changed or not.")
        name, number = stand_in, len(result)
        while name in result:  # Keys that share a stand-in keep their own values.
            name = f"{stand_in} {(number := number + 1)}"
        result[name] = item
    return result


class Placeholders:
    """Swaps the strings in one call's bound arguments for `{{bound:name}}`, and back."""

    def __init__(self, bound: Mapping[str, Any], *, escapes: bool) -> None:
        """With `escapes`, text that only looks like a placeholder is never taken for one."""
        self._values = {ESCAPED_OPENING: _OPENING} if escapes else {}
        self._marks = {_OPENING: ESCAPED_OPENING} if escapes else {}
        for name, text in _strings(bound, "bound:"):
            spellings = {"": text, "|url": quote(text, safe=""), "|json": json.dumps(text)[1:-1]}
            for form, spelling in spellings.items():
                self._values[mark := "{{" + name + form + "}}"] = spelling
                if len(text) >= _SHORTEST_BOUND:
                    self._marks.setdefault(spelling, mark)

    def hide(self, value: Any) -> Any:
        return _swapped(value, self._marks)

    def restore(self, value: Any) -> Any:
        return _swapped(value, self._values)


def _strings(members: Mapping[Any, Any], prefix: str) -> Iterator[tuple[str, str]]:
    for key, value in sorted(members.items()):
        if isinstance(value, str):
            yield f"{prefix}{key}", value
        elif isinstance(value, dict | list):
            inner = value if isinstance(value, dict) else dict(enumerate(value))
            yield from _strings(inner, f"{prefix}{key}.")


def _swapped(value: Any, swaps: Mapping[str, str]) -> Any:
    if not swaps:
        return value
    pattern = re.compile("|".join(map(re.escape, sorted(swaps, key=len, reverse=True))))

    def in_literal(match: re.Match[str]) -> str:
        new = swap(old := json.loads(match[0]))
        return match[0] if new == old else json.dumps(new, ensure_ascii="\\u" in match[0])

    def swap(value: Any) -> Any:
        if isinstance(value, dict):
            return _with_keys({key: swap(item) for key, item in value.items()}, swap)
        if isinstance(value, list):
            return [swap(item) for item in value]
        if not isinstance(value, str):
            return value
        if json_values(value):  # It must stay JSON, whatever goes into it.
            return _STRING.sub(in_literal, value)
        return pattern.sub(lambda match: swaps[match[0]], value)

    return swap(value)
