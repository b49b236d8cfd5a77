"""Keep the digits of JSON numbers that a float would change, beside the value that has the floats.

They travel as plain JSON, so that stores, recordings and checkpoints need to know nothing of them.
"""

import json
import re
from collections import Counter
from collections.abc import Iterator
from copy import deepcopy
from os import urandom
from typing import Any

from toolmint._json import Path

Numbers = list[list[Any]]
"""Each is the steps to a number, and then its text."""

_FRACTION = re.compile(r"(?<![\w.\"+-])-?\d+(?:\.\d+(?:[eE][-+]?\d+)?|[eE][-+]?\d+)")
_MARK = urandom(8).hex()
_MARKED = re.compile(rf'"{_MARK}([^"]*)"')


class _Written(str):
    pass


def numbers_in(text: str) -> Numbers:
    """Those that would not be written again as they are in this JSON text."""
    if all(repr(float(each)) == each for each in _FRACTION.findall(text)):
        return []
    try:
        return [
            [*path, str(each)] for path, each in _found(json.loads(text, parse_float=_Written), ())
        ]
    except (ValueError, RecursionError):
        return []


def still_in(value: Any, numbers: Numbers) -> Numbers:
    """Without those that a hook or a redaction has changed or taken out."""
    return [each for each in numbers if _holder([value], each) is not None]


def unambiguous(value: Any, numbers: Numbers) -> Numbers:
    """Those whose float has no other digits in the value, which could be moved to their place."""
    floats = Counter(_floats_in(value)) if numbers else Counter()
    texts = Counter(each[-1] for each in numbers)
    return [each for each in numbers if floats[float(each[-1])] == texts[each[-1]]]


def marked(value: Any, numbers: Numbers) -> Any:
    """A copy with a mark for each number, which `unmarked` makes a number again in its text."""
    if not numbers:
        return value
    outer = [deepcopy(value)]
    for each in numbers:
        if (holder := _holder(outer, each)) is not None:
            holder[[0, *each][-2]] = _MARK + each[-1]
    return outer[0]


def unmarked(text: str) -> str:
    return _MARKED.sub(r"\1", text)


def _found(value: Any, path: Path) -> Iterator[tuple[Path, str]]:
    if isinstance(value, _Written) and repr(float(value)) != value:
        yield path, value
    elif isinstance(value, dict | list):
        for step, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _found(item, (*path, step))


def _floats_in(value: Any) -> Iterator[float]:
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _floats_in(item)
    elif type(value) is float:
        yield value


def _holder(outer: list[Any], number: list[Any]) -> Any:
    """The list or dict that has the number's float in its place. `outer` holds the whole value."""
    *steps, last, text = [0, *number]
    holder: Any = outer
    try:
        for step in steps:
            holder = holder[step]
        return holder if type(holder[last]) is float and holder[last] == float(text) else None
    except (LookupError, TypeError, ValueError):
        return None
