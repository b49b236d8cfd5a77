"""One value as text or bytes under its own name, or the reason why it cannot be sent."""

import base64
import json
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from decimal import Decimal
from typing import Any
from urllib.parse import quote

from toolmint._json import Path
from toolmint._text import brief

_ESCAPE = re.compile("(%[0-9A-Fa-f]{2})")


class Unsendable(Exception):
    """The server would not get what was meant. The message never quotes a value."""

    def __init__(self, reason: str, *path: str | int) -> None:
        super().__init__(reason)
        self.path: Path = path


@contextmanager
def at(step: str | int) -> Iterator[None]:
    """Say where in the arguments a refusal comes from."""
    try:
        yield
    except Unsendable as error:
        error.path = (step, *error.path)
        raise


def spelled(value: Any) -> str:
    if isinstance(value, str):
        return value
    if value is None:
        raise Unsendable("null cannot be sent here; leave it out or give a value")
    if isinstance(value, list | dict):
        raise Unsendable("a list or an object cannot be sent here")
    if isinstance(value, float) and value.is_integer():
        return str(int(Decimal(repr(value))))  # `int` alone would make up digits for 1e23.
    return json.dumps(value)


def compact(value: Any, *, only_ascii: bool = False) -> str:
    return json.dumps(value, ensure_ascii=only_ascii, separators=(",", ":"))


def encoded(text: str, charset: str | None) -> bytes:
    if charset is None:
        return text.encode()
    try:
        data = text.encode(charset)
        if data.decode(charset) == text:  # Some codecs put a lookalike in silently.
            return data
    except (LookupError, UnicodeError):
        pass
    raise Unsendable(f"it cannot be written in {charset}, which the API asks for")


def from_base64(value: Any) -> bytes:
    try:
        return base64.b64decode(value, validate=True)
    except (TypeError, ValueError):
        raise Unsendable("it must be base64 text, with its padding and no spaces") from None


def escaped(text: str, charset: str | None = None) -> str:
    return quote(encoded(text, charset), safe="")


def escaped_but(safe: str, text: str, charset: str | None = None) -> str:
    """Leave the safe characters as they are, and the escapes that are already there."""
    pieces = enumerate(_ESCAPE.split(text))
    return "".join(each if n % 2 else quote(encoded(each, charset), safe) for n, each in pieces)


class Names:
    """The names of one query, one set of cookies or one form.

    Some servers ignore case, and many read `tenant[x]` as a value for `tenant`.
    """

    def __init__(self, declared: Iterable[str]) -> None:
        self._declared: dict[str, set[str]] = {}
        self._below: dict[str, set[str]] = {}
        self._owners: dict[str, str] = {}
        for name in declared:
            self._declared.setdefault(name.casefold(), set()).add(name)
            for stem in stems(name):
                self._below.setdefault(stem, set()).add(name)

    def claim(self, owner: str, name: str) -> None:
        if name == owner:
            return
        folded = name.casefold()
        own_stems = stems(owner) if name.startswith(f"{owner}[") else []
        owners = {self._owners.setdefault(folded, owner), *self._below.get(folded, ())}
        for stem in stems(name)[len(own_stems) :]:
            owners.update(self._declared.get(stem, ()))
        if owners != {owner}:
            raise Unsendable(f"it would be sent as {brief(name)}, which names something else")


def stems(name: str) -> list[str]:
    """For `A[b][c]`, these are `a`, `a[b]` and `a[b][c]`."""
    folded = name.casefold()
    return [*(folded[:n] for n, each in enumerate(folded) if each == "["), folded]
