"""Read YAML as the JSON it stands for: `on`, `no` and dates stay text, and so do keys."""

import re
import sys
from collections.abc import Iterator
from typing import Any, NamedTuple

import yaml

from . import limits
from .json_parser import Unparsable, location, mapping, nearest_float

_TAG = "tag:yaml.org,2002:"
# The core schema of YAML 1.2. PyYAML's own, of 1.1, also reads `on`, `no`, dates and 1_000.
_CORE_SCHEMA = {
    "null": re.compile(r"|~|null|Null|NULL"),
    "bool": re.compile(r"true|True|TRUE|false|False|FALSE"),
    "int": re.compile(r"[-+]?[0-9]+|0o[0-7]+|0x[0-9a-fA-F]+"),
    "float": re.compile(
        r"[-+]?((\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]+)?|\.(inf|Inf|INF))|\.(nan|NaN|NAN)"
    ),
    "merge": re.compile("<<"),
}
_PLAIN = re.compile("|".join(f"(?P<{name}>{form.pattern})" for name, form in _CORE_SCHEMA.items()))
# PyYAML ends an anchor's name at these characters, and YAML 1.2 does not.
_CUT_ANCHOR = re.compile(r"&[\w-]+[?:%@`]", re.ASCII)


class _Collection(NamedTuple):
    """An anchored list or mapping. Its aliases share the value, and each counts its size."""

    value: Any
    values: int
    characters: int


def parse_yaml(text: str) -> list[Any]:
    """Raises `RecursionError` for nesting that is very deep, or endless."""
    # libyaml is fast, but refuses some valid YAML that PyYAML's own parser reads, such as an
    # escaped surrogate pair or a tab that starts a block of text.
    loaders = [yaml.CBaseLoader, yaml.BaseLoader] if yaml.__with_libyaml__ else [yaml.BaseLoader]
    refusals: list[tuple[int, str]] = []
    for loader in loaders:
        try:
            return _Builder(text, loader).documents()
        # The last two are the answers to escapes past the end of Unicode.
        except (yaml.YAMLError, OverflowError, ValueError) as error:
            refusals.append(_line_and_message(error, text))
    # The parser that got further found the real fault. At a tie, PyYAML's own explains it better.
    _, message = max(reversed(refusals), key=lambda refusal: refusal[0])
    raise Unparsable("bad-syntax", message, "Fix the syntax.")


def _line_and_message(error: Exception, text: str) -> tuple[int, str]:
    mark = getattr(error, "problem_mark", None)
    cause = getattr(error, "problem", None) or str(error).partition("\n")[0]
    if mark is None:
        return 0, f"invalid YAML: {cause}"
    return mark.line, f"invalid YAML at {location(text, mark.index)}: {cause}"


class _Builder:
    """Builds values from the parser's events, so that limits hold before a file is expanded."""

    def __init__(self, text: str, loader: type) -> None:
        self._text = text
        self._events: Iterator[Any] = yaml.parse(text, loader)
        self._values = self._characters = 0
        self._anchors: dict[str, Any] = {}  # The event that each name was last given to.
        self._collections: dict[Any, _Collection] = {}
        self._problem: Unparsable | None = None

    def documents(self) -> list[Any]:
        """Empty documents are left out."""
        documents = []
        for event in self._events:
            if isinstance(event, yaml.DocumentStartEvent):
                _check_version(event)
                documents.append(self._document())
        return [document for document in documents if document is not None]

    def _document(self) -> Any:
        self._anchors, self._collections = {}, {}
        value = self._value(self._followed(next(self._events)))
        if self._problem:
            raise self._problem
        return value

    def _followed(self, event: Any) -> Any:
        """The event itself, or for an alias the one that it stands for."""
        if event.anchor is None:
            return event
        if not isinstance(event, yaml.AliasEvent):
            if _CUT_ANCHOR.match(self._text, event.start_mark.index):
                raise _syntax_error(
                    event, "an anchor's name may have only letters, digits, - and _"
                )
            self._anchors[event.anchor] = event
        elif event.anchor not in self._anchors:
            raise _syntax_error(event, f"found undefined alias {event.anchor!r}")
        return self._anchors[event.anchor]

    def _value(self, event: Any) -> Any:
        if isinstance(event, yaml.ScalarEvent):
            self._count(1, len(event.value))
            return self._scalar(event)
        if event.anchor is None:
            return self._collection(event)
        if known := self._collections.get(event):
            if known.value is None:
                raise RecursionError("a value holds itself")
            self._count(known.values, known.characters)
            return known.value
        before = self._collections[event] = _Collection(None, self._values, self._characters)
        value = self._collection(event)
        size = self._values - before.values, self._characters - before.characters
        self._collections[event] = _Collection(value, *size)
        return value

    def _count(self, values: int, characters: int) -> None:
        self._values += values
        self._characters += characters
        if self._values > limits.MAX_YAML_VALUES or self._characters > limits.MAX_FILE_BYTES:
            message = "the file is too large once its aliases are expanded"
            raise Unparsable("over-limit", message, "Share schemas with $ref instead.")

    def _collection(self, start: Any) -> Any:
        self._count(1, 0)
        is_mapping = isinstance(start, yaml.MappingStartEvent)
        if start.tag not in (None, "!", _TAG + ("map" if is_mapping else "seq")):
            self._refuse(start, f"the tag {start.tag}")
        if is_mapping:
            return self._mapping()
        items = []
        while not isinstance(event := next(self._events), yaml.SequenceEndEvent):
            items.append(self._value(self._followed(event)))
        return items

    def _mapping(self) -> dict[str, Any]:
        own: list[tuple[str, Any]] = []
        merged: dict[str, Any] = {}
        while not isinstance(key := next(self._events), yaml.MappingEndEvent):
            key = self._followed(key)
            is_text = isinstance(key, yaml.ScalarEvent)
            if not is_text:
                self._refuse(key, "a key that is a list or a mapping")
                self._value(key)
            event = self._followed(next(self._events))
            item = self._value(event)
            if is_text and _kind(key) == "merge":
                self._merge(merged, item, event)
            elif is_text:
                self._characters += len(key.value)
                own.append((sys.intern(_text(key.value)), item))
        if not merged:
            return mapping(own)
        names = {name for name, _ in own}
        return mapping([*(pair for pair in merged.items() if pair[0] not in names), *own])

    def _merge(self, merged: dict[str, Any], bases: Any, event: Any) -> None:
        for base in bases if isinstance(bases, list) else [bases]:
            if isinstance(base, dict):
                merged |= {name: entry for name, entry in base.items() if name not in merged}
            else:
                self._refuse(event, "a merge of something other than a mapping")

    def _scalar(self, event: Any) -> Any:
        text, kind = event.value, _kind(event)
        if kind in ("str", "merge", "timestamp"):
            return _text(text)
        if kind not in _CORE_SCHEMA or not _CORE_SCHEMA[kind].fullmatch(text):
            self._refuse(event, f"the tag {event.tag}")
            return None
        if kind == "null":
            return None
        if kind == "bool":
            return text.lower() == "true"
        base = 0 if text.startswith(("0o", "0x")) else 10
        try:
            return nearest_float(text) if kind == "float" else int(text, base)
        except ValueError:
            self._refuse(event, f"the number {text[:20]}")
            return None

    def _refuse(self, event: Any, what: str) -> None:
        """Reading goes on, since a syntax error further down may be the real cause."""
        if self._problem is None:
            message = f"line {event.start_mark.line + 1}: JSON cannot hold {what}"
            self._problem = Unparsable("bad-syntax", message, "Remove it, or quote it as text.")


def _check_version(start: Any) -> None:
    if start.version and start.version > (1, 2):
        raise _syntax_error(start, "versions after 1.2 are not supported")


def _syntax_error(event: Any, cause: str) -> Exception:
    error: Exception = yaml.MarkedYAMLError(problem=cause, problem_mark=event.start_mark)
    return error


def _kind(scalar: Any) -> str:
    tag: str | None = scalar.tag
    if tag is not None and tag != "!":
        return tag.removeprefix(_TAG)
    form = _PLAIN.fullmatch(scalar.value) if tag or scalar.implicit[0] else None
    return str(form.lastgroup) if form else "str"


def _text(text: str) -> str:
    """An escaped surrogate pair, as JSON writers leave them, is one character."""
    if text.isascii():
        return text
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "surrogatepass")
