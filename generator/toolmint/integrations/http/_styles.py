"""OpenAPI's styles: a parameter's value as it is written in a path, a header or a query."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from toolmint._media import is_json
from toolmint._text import brief

from ._operation import Parameter
from ._values import Names, Unsendable, at, compact, escaped, escaped_but, spelled

_DELIMITERS = {"spaceDelimited": " ", "pipeDelimited": "|", "tabDelimited": "\t"}
# Without & + # [ ], which would end the value, change it, or be illegal in a query.
_RESERVED = ":/?@!$'()*;="


class Pair(NamedTuple):
    name: str
    """Not yet escaped, so that names can be compared."""
    text: str


@dataclass(frozen=True)
class Escaping:
    """How the pieces of a value are kept apart from the delimiters between them."""

    is_on: bool = True
    allow_reserved: bool = False
    charset: str | None = None

    def whole(self, text: str) -> str:
        return self._escaped(text, _RESERVED + ",")

    def piece(self, value: Any, delimiters: str) -> str:
        text = spelled(value)
        written = self._escaped(text, _RESERVED)
        for each in delimiters:
            if self.delimiter(each).upper() in written.upper():
                raise Unsendable(f"it holds {brief(each)}, which separates the items here")
        return written

    def delimiter(self, character: str) -> str:
        """Those that no URL may hold are escaped, and then look the same as an item's own."""
        return escaped(character) if self.is_on and character in " |\t" else character

    def _escaped(self, text: str, reserved: str) -> str:
        if not self.is_on:
            return text
        if self.allow_reserved:
            return escaped_but(reserved, text, self.charset)
        return escaped(text, self.charset)


def is_left_out(parameter: Parameter, value: Any) -> bool:
    """RFC 6570 calls these undefined. JSON can spell them."""
    return value in (None, [], {}) and not is_json(parameter.content or "")


def in_path(parameter: Parameter, value: Any, names: Names) -> str:
    if is_left_out(parameter, value):
        raise Unsendable("it is part of the path, so it cannot be null or empty")
    value, escaping = _as_content(parameter, value), Escaping()
    if parameter.keeps_slashes and isinstance(value, str):
        # Azure's scopes start with the slash that the path has already.
        return "/".join(map(escaped, value.removeprefix("/").split("/")))
    if parameter.style == "matrix":
        named = pairs(parameter, value, escaping)
        for pair in named:
            names.claim(parameter.name, pair.name)
        return "".join(f";{escaped(name)}={text}".removesuffix("=") for name, text in named)
    if parameter.style == "label":
        return "." + _joined(value, escaping, "." if parameter.explode else ",", parameter.explode)
    return _joined(value, escaping, _delimiter(parameter), parameter.explode)


def in_header(parameter: Parameter, value: Any) -> str:
    value = _as_content(parameter, value)
    text = _joined(value, Escaping(is_on=False), _delimiter(parameter), parameter.explode)
    if not (text.isascii() and text.replace("\t", " ").isprintable()):
        raise Unsendable("it goes in a header, so it must be one line of ASCII text")
    items = text.split(_delimiter(parameter)) if isinstance(value, list | dict) else []
    if any(each != each.strip() for each in (text, *items)):
        raise Unsendable("it goes in a header, which would lose the spaces at its ends")
    return text


def in_query(parameter: Parameter, value: Any) -> list[Pair]:
    """Cookies are written in the same way."""
    is_raw = parameter.allow_reserved and parameter.place == "query" and not parameter.content
    return pairs(parameter, _as_content(parameter, value), Escaping(allow_reserved=is_raw))


def pairs(parameter: Parameter, value: Any, escaping: Escaping) -> list[Pair]:
    name = parameter.name
    if parameter.style == "deepObject":
        return list(_deep(name, value, escaping))
    if not (parameter.explode and isinstance(value, list | dict)):
        return [Pair(name, _joined(value, escaping, _delimiter(parameter), explode=False))]
    if isinstance(value, list):
        return [Pair(name, text) for text in _each(value, lambda it: escaping.whole(spelled(it)))]
    if "" in value:
        raise Unsendable("an empty key cannot be sent here")
    found = []
    for key, item in value.items():
        with at(key):
            if item and isinstance(item, list):  # The key is repeated, as a parameter's would be.
                found += pairs(replace(parameter, name=key), item, escaping)
            else:
                found.append(Pair(key, escaping.whole(spelled(item))))
    return found


def _as_content(parameter: Parameter, value: Any) -> Any:
    if parameter.content is None:
        return value
    if is_json(parameter.content):
        return compact(value, only_ascii=parameter.place == "header")
    return spelled(value)


def _delimiter(parameter: Parameter) -> str:
    return _DELIMITERS.get(parameter.style, ",")


def _joined(value: Any, escaping: Escaping, delimiter: str, explode: bool) -> str:
    if not isinstance(value, list | dict):
        return escaping.whole(spelled(value))
    between = escaping.delimiter(delimiter)
    texts = _each(value, lambda item: escaping.piece(item, delimiter))
    if isinstance(value, list):
        return between.join(texts)
    sign, in_keys = ("=", delimiter + "=") if explode else (between, delimiter)
    keys = _each({key: key for key in value}, lambda key: escaping.piece(key, in_keys))
    return between.join(key + sign + text for key, text in zip(keys, texts, strict=True))


def _each(value: list[Any] | dict[str, Any], write: Callable[[Any], str]) -> list[str]:
    texts = []
    for step, item in _members(value):
        with at(step):
            texts.append(write(item))
    return texts


def _deep(name: str, value: Any, escaping: Escaping) -> Iterator[Pair]:
    if not isinstance(value, list | dict):
        yield Pair(name, escaping.whole(spelled(value)))
        return
    require_members(value)
    for step, item in _members(value):
        with at(step):
            if isinstance(step, str) and (not step or "[" in step or "]" in step):
                raise Unsendable("a key that is empty or holds a bracket cannot be sent here")
            yield from _deep(f"{name}[{step}]", item, escaping)


def require_members(value: Any) -> None:
    """In a body, to send nothing is not the same as to send an empty list."""
    if value in ([], {}):
        raise Unsendable("an empty list or object cannot be sent here; leave it out or fill it")


def _members(value: list[Any] | dict[str, Any]) -> Iterator[tuple[str | int, Any]]:
    yield from value.items() if isinstance(value, dict) else enumerate(value)
