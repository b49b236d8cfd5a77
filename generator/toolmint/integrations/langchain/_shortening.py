"""Keep a reply within `max_result_chars`, in a way that leaves JSON readable as JSON."""

import json
import sys
from bisect import bisect_left
from typing import Any, NamedTuple

from toolmint._json import compact_json

_SHORTEST_TEXT = 40


class _Number(str):
    """As the server wrote it."""


class _Way(NamedTuple):
    fewest_items: int
    cuts_text: bool


# An item with a shortened text tells a model more than no item does.
_WAYS = (_Way(1, False), _Way(1, True), _Way(0, True))


def shortened(text: str, limit: int | None, heading: str = "") -> str:
    """The heading and the text, in at most `limit` characters."""
    whole = heading + text
    if limit is None or len(whole) <= limit:
        return whole
    if fitted := _fitted_json(text, limit - len(heading)):
        return heading + fitted
    note = f"\n[Cut: the whole has {len(whole):,} characters.]"
    note = note if len(note) <= limit else "[Cut]"[:limit]
    return whole[: limit - len(note)] + note


def _fitted_json(text: str, limit: int) -> str | None:
    """Every list gets the same room, the most that fits, so it is the longest that lose items."""
    try:
        value = json.loads(text, parse_int=_Number, parse_float=_Number)
        if not isinstance(value, dict | list):
            return None
        for way in _WAYS:

            def is_too_long(room: int, way: _Way = way) -> bool:
                return len(_written(value, room, way, limit)) > limit

            if not is_too_long(0):
                room = bisect_left(range(limit + 1), True, key=is_too_long) - 1
                return _written(value, room, way, limit)
    except (ValueError, RecursionError):
        pass
    return None


def _written(value: Any, room: int, way: _Way, limit: int) -> str:
    """It gives up, with some longer text, as soon as the limit is passed."""
    if isinstance(value, _Number):
        return value
    if isinstance(value, str) and way.cuts_text:
        kept = max(room, _SHORTEST_TEXT)
        cut = f"{value[:kept]}[{len(value) - kept:,} more characters left out]"
        return compact_json(cut if kept < len(value) and len(cut) < len(value) else value)
    if not isinstance(value, dict | list):
        return compact_json(value)
    is_list, parts, size = isinstance(value, list), list[str](), 0
    for step, item in enumerate(value) if isinstance(value, list) else value.items():
        part = ("" if is_list else f"{compact_json(step)}:") + _written(item, room, way, limit)
        size += len(part) + 1
        if is_list and size > room and len(parts) >= way.fewest_items:
            count = len(value) - len(parts)
            note = compact_json(f"[{count:,} more {'item' if count == 1 else 'items'} left out]")
            # A short list is shorter than the note on it.
            if count > len(note) or len(
                _written(value[len(parts) :], sys.maxsize, way, len(note))
            ) > len(note):
                parts.append(note)
                break
        parts.append(part)
        if size > limit:
            break
    return f"[{','.join(parts)}]" if is_list else f"{{{','.join(parts)}}}"
