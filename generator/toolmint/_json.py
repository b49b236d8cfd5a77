"""Plain JSON values: copy and check them, point into them, parse them and make keys of them."""

import hashlib
import json
import math
import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple, NoReturn

from toolmint._text import brief

MAX_DEPTH = 100
MAX_VIOLATIONS = 20
# Python refuses to print an integer of more than 4,300 digits.
MAX_INTEGER_BITS = 14_000
_OPENING = re.compile(r"\s*(?=[\[{])")
_STRING_OR_SPACE = re.compile(r'("[^"\\]*(?:\\.[^"\\]*)*")|\s+')
_BARE_KEY = re.compile(r"[A-Za-z_$@][\w$@-]{0,79}", re.ASCII)

Path = tuple[str | int, ...]


class Violation(NamedTuple):
    """One reason why a value is refused."""

    path: Path
    message: str

    def __str__(self) -> str:
        return f"{dotted(self.path)}: {self.message}" if self.path else self.message


class NotJson(ValueError):
    def __init__(self, message: str, path: Path = ()) -> None:
        super().__init__(message)
        self.path = path

    @property
    def violation(self) -> Violation:
        return Violation(self.path, str(self))


class TooDeep(NotJson):
    pass


@dataclass(frozen=True)
class Unreadable:
    """Stands in a call where a value could not be made out, so that the call is refused."""

    reason: str


def copy_json(value: Any, depth: int = MAX_DEPTH) -> Any:
    """Return a deep copy of `value`, or raise `NotJson`.

    The validator crashes on very deep values and overlooks NaN, so this comes first.
    """
    if isinstance(value, dict):
        return _copy_dict(value, depth - 1) if depth else _too_deep()
    if isinstance(value, str):
        return value if type(value) is str and value.isascii() else _text(value)
    if isinstance(value, list):
        return _copy_list(value, depth - 1) if depth else _too_deep()
    if value is None or value is True or value is False:
        return value
    if isinstance(value, int):
        if value.bit_length() > MAX_INTEGER_BITS:
            raise NotJson("the integer has too many digits")
        return int(value)
    if isinstance(value, float):
        if not math.isfinite(value):
            raise NotJson(f"{value} is not a JSON number")
        return float(value)
    if isinstance(value, Unreadable):
        raise NotJson(value.reason)
    raise NotJson(f"a Python {type(value).__name__} is not a JSON value")


def _copy_dict(value: dict[Any, Any], depth: int) -> dict[str, Any]:
    for key in value:
        if not isinstance(key, str):
            raise NotJson(f"keys must be strings, not {type(key).__name__}")
        if not key.isascii():
            _text(key)
    copy = {}
    try:
        for key, item in value.items():
            copy[key] = item if type(item) is str and item.isascii() else copy_json(item, depth)
    except NotJson as error:
        error.path = (key, *error.path)
        raise
    return copy


def _copy_list(value: list[Any], depth: int) -> list[Any]:
    copy: list[Any] = []
    try:
        for item in value:
            copy.append(copy_json(item, depth))
    except NotJson as error:
        error.path = (len(copy), *error.path)
        raise
    return copy


def _too_deep() -> NoReturn:
    raise TooDeep(f"nested more than {MAX_DEPTH} levels deep")


def _text(value: str) -> str:
    try:
        return value.encode().decode()
    except UnicodeEncodeError:
        raise NotJson("the text is not valid Unicode: it holds half of a surrogate pair") from None


def pointer(path: Iterable[str | int]) -> str:
    """Spell a path as a JSON Pointer."""
    return "".join("/" + str(step).replace("~", "~0").replace("/", "~1") for step in path)


def unescaped(step: str) -> str:
    """The key that one step of a pointer stands for."""
    return step.replace("~1", "/").replace("~0", "~")


def dotted(path: Path) -> str:
    """Spell a path as `lines[0].sku`."""
    if len(path) > 16:
        return f"{dotted(path[:8])} ... {dotted(path[-4:])}"
    steps = (
        f".{step}" if isinstance(step, str) and _BARE_KEY.fullmatch(step) else f"[{brief(step)}]"
        for step in path
    )
    return "".join(steps).removeprefix(".")


def json_text(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)


def compact_json(value: Any) -> str:
    """As a model gets it: spaces would add an eighth to its tokens."""
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))


def without_spaces(text: str) -> str:
    """The same for JSON that is text already, whose numbers stay as they are written."""
    return _STRING_OR_SPACE.sub(r"\1", text)


def parsed(text: Any) -> Any:
    """The value that a text spells in JSON, or else the text."""
    try:
        return json.loads(text)
    except (TypeError, ValueError, RecursionError):
        return text


def json_values(text: str) -> list[Any]:
    """The objects and lists that a text spells one after another; none if it has anything else."""
    values, end, decoder = [], 0, json.JSONDecoder()
    try:
        while start := _OPENING.match(text, end):
            value, end = decoder.raw_decode(text, start.end())
            values.append(value)
    except (ValueError, RecursionError):
        return []
    return [] if text[end:].strip() else values


def structured(result: Any, blocks: list[Any] | None = None) -> Any:
    """A result's data. Many servers send JSON as text, and a list as one block for each item."""
    if result is None and blocks is not None:
        if not blocks:
            return []
        texts = [str(each.get("text")) for each in blocks if each.get("type") == "text"]
        result = "\n".join(texts)
        if len(texts) < len(blocks) and not json_values(result):
            return None
    values = json_values(result) if isinstance(result, str) else []
    return values[0] if len(values) == 1 else values or result


def digest(*values: Any) -> str:
    """A key for JSON values, whatever the order of their keys. Stored records depend on it."""
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()[:32]


def whole_number(value: Any) -> Any:
    return int(value) if isinstance(value, float) and value.is_integer() else value
