"""Keep a reply within `max_result_chars`, in a way that leaves JSON readable as JSON."""

import json
import sys
from bisect import bisect_left
from collections.abc import Iterator
from itertools import islice
from typing import Any, NamedTuple

from toolmint._json import compact_json

_SHORTEST_TEXT = 40
_TEXTS_TO_A_LIST = 4
_MOST_FIELDS = 50


class _Number(str):
    """As the server wrote it."""


class _Way(NamedTuple):
    fewest_items: int
    cuts_text: bool
    cuts_maps: bool = False


# An item with a shortened text tells a model more than no item does.
_WAYS = (_Way(1, False), _Way(1, True), _Way(0, True), _Way(0, True, True))


def shortened(text: str, limit: int | None, heading: str = "", ending: str = "") -> str:
    """The heading, the text and the ending, in at most `limit` characters."""
    whole = heading + text + ending
    if limit is None or len(whole) <= limit:
        return whole
    for end in dict.fromkeys([ending, ""]):
        if fitted := _fitted_json(text, limit - len(heading + end)):
            return heading + fitted + end
    note = f"\n[Cut: the whole has {len(whole):,} characters.]"
    note = next(each for each in (note + ending, note, "[Cut]"[:limit]) if len(each) <= limit)
    return whole[: limit - len(note)] + note


def _fitted_json(text: str, limit: int) -> str | None:
    """Every list gets the same room, the most that fits, so it is the longest that lose items."""
    try:
        value = json.loads(text, parse_int=_Number, parse_float=_Number)
        if not isinstance(value, dict | list):
            return None
        tried = filter(None, (_with_most_room(value, way, limit) for way in _WAYS))
        first = next(tried, None)
        # One long item must not keep out all that follow it.
        return max(first, next(tried, ""), key=len) if first and len(first) < limit / 2 else first
    except (ValueError, RecursionError):
        return None


def _with_most_room(value: Any, way: _Way, limit: int) -> str | None:
    def is_too_long(room: int) -> bool:
        return len(_written(value, room, way)) > limit

    if is_too_long(0):
        return None
    return _written(value, bisect_left(range(limit + 1), True, key=is_too_long) - 1, way)


def _written(value: Any, room: int, way: _Way, *, is_in_list: bool = False) -> str:
    if isinstance(value, _Number):
        return value
    if isinstance(value, str) and way.cuts_text:
        kept = (
            max(room // _TEXTS_TO_A_LIST, _SHORTEST_TEXT)
            if is_in_list
            else max(room, _SHORTEST_TEXT)
        )
        cut = f"{value[:kept]}[{len(value) - kept:,} more characters left out]"
        return compact_json(cut if len(cut) < len(value) else value)
    if isinstance(value, list):
        items = (_written(item, room, way, is_in_list=True) for item in value)
        return f"[{_joined(items, len(value), room, way.fewest_items, '{}')}]"
    if not isinstance(value, dict):
        return compact_json(value)
    pairs = (
        f"{compact_json(key)}:{_written(item, room, way, is_in_list=is_in_list)}"
        for key, item in value.items()
    )
    is_map = way.cuts_maps and len(value) > _MOST_FIELDS
    return f"{{{_joined(pairs, len(value), room if is_map else sys.maxsize, 0, '{}:null')}}}"


def _joined(parts: Iterator[str], count: int, room: int, fewest: int, form: str) -> str:
    """As many as fit in the room, and a note on the others, unless they are shorter than that."""
    kept, size = list[str](), 0
    for part in parts:
        size += len(part) + 1
        if size > room and len(kept) >= fewest:
            left = count - len(kept)
            note = form.format(f'"[{left:,} more {"item" if left == 1 else "items"} left out]"')
            rest = [part, *islice(parts, len(note))]
            return ",".join(kept + (rest if len(",".join(rest)) <= len(note) else [note]))
        kept.append(part)
    return ",".join(kept)
