"""Quote the old and the new value of a note."""

from typing import Any

from toolmint._json import json_text

_MAX_LENGTH = 200
_CONTEXT = 30


def was_and_is(old: list[Any], new: list[Any], *, in_full: bool = False) -> str:
    """Of long values, only the part that differs is quoted. Prose is wanted `in_full`."""
    was, now = (" and ".join(map(json_text, values)) or "not set" for values in (old, new))
    if not in_full:
        head = _shared_start(was, now)
        tail = _shared_start(was[head:][::-1], now[head:][::-1])
        was, now = (_excerpt(text, head - _CONTEXT, tail - _CONTEXT) for text in (was, now))
    return f"was {was}, is now {now}"


def _shared_start(one: str, other: str) -> int:
    length = min(len(one), len(other))
    return next((index for index in range(length) if one[index] != other[index]), length)


def _excerpt(text: str, head: int, tail: int) -> str:
    if len(text) <= _MAX_LENGTH:
        return text
    part = text[max(head, 0) : len(text) - max(tail, 0)]
    if len(part) > _MAX_LENGTH:  # An instruction that was slipped in tends to be at the end.
        part = f"{part[: _MAX_LENGTH // 2]}...{part[-_MAX_LENGTH // 2 :]}"
    return f"{'...' * (head > 0)}{part}{'...' * (tail > 0)} ({len(text):,} characters)"
