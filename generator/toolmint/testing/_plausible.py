"""Make a result that its schema accepts, and that reads like a real one."""

from collections.abc import Iterator, Sequence
from itertools import chain
from types import NoneType
from typing import Any, Literal, get_args, get_origin

from toolmint._diff.cases import Case, Side
from toolmint._diff.samples import FORMATTED, Samples
from toolmint._schema.keywords import Node
from toolmint._schema.queries import declared_keys
from toolmint._tools.normalising.normalise import Enforced
from toolmint._words import words
from toolmint.runtime._internal import fields_of, is_model, members_of

# Below this, optional keys and items are left out, so that a recursive result stays small.
_FULL_DEPTH = 4
_BY_LAST_WORD = {
    **dict.fromkeys(("url", "uri", "link", "href"), "https://example.com"),
    **dict.fromkeys(("at", "time", "timestamp", "created", "updated"), "2000-01-01T00:00:00Z"),
    "date": "2000-01-01",
    "email": "someone@example.com",
    "id": "id-1",
}
_BLANKS: tuple[Any, ...] = (None, False, "", [], 0, {})
_PAGING = {"page", "token", "cursor", "link", "url", "uri", "offset", "marker", "key"}
_KINDS = ("object", "array", "string", "integer", "number", "boolean", "null")


def plausible_results(output: Enforced) -> Iterator[Any]:
    side = Side(output)
    root = [side.root]
    # The plain samples go further out of their way to meet a rule.
    return chain(_Plausible(side).of(root), Samples(side).of(root))


def plausible_reply(result_type: Any) -> Any:
    """The same for an operation, whose types are all that is known of its result."""
    return _reply(members_of(result_type), ["text"], ())


def _reply(members: Sequence[Any], parts: list[str], inside: tuple[Any, ...]) -> Any:
    """`parts` are the words of its key, and `inside` the classes and containers around it."""
    is_blank = _is_cursor_or_error(parts) or len(inside) >= _FULL_DEPTH
    # A class inside itself is never ended, and `str | Customer` is an id unless it is expanded.
    solid = [each for each in members if each is not NoneType and each not in inside]
    kind: Any = min(solid, key=is_model, default=NoneType)
    origin, held = get_origin(kind) or kind, get_args(kind)
    if NoneType in members and (_is_cursor_or_error(parts) or (is_blank and is_model(kind))):
        return None
    if is_model(kind):
        return {
            field.key: _reply(field.members, _words(field.key), (*inside, kind))
            for field in fields_of(kind)
            if field.is_required or not (is_blank or _is_cursor_or_error(_words(field.key)))
        }
    if origin is list and not is_blank:
        item = _reply(members_of(held[0]), parts, (*inside, list))
        return [] if item is None else [item]
    if origin in (list, dict):
        return origin()
    if origin is Literal:
        return held[0]
    text = "" if _is_cursor_or_error(parts) else _text_for(parts)
    values = {int: 1, float: 1, bool: not _is_bad_news(parts), bytes: b"example", NoneType: None}
    return values.get(kind, text)


class _Plausible(Samples):
    def of(self, nodes: Sequence[Node], depth: int = 0) -> Iterator[Any]:
        cases = sorted(self._side.cases(nodes), key=lambda case: case.kind == "null")
        if len({case.kind for case in cases}) >= len(_KINDS) - 1:  # Nothing says what it is.
            cases.sort(key=lambda case: case.kind != _likely_kind(case))
        for case in cases:
            yield from self.valid(case, self._likely(case, depth))
            yield from self.in_case(case, depth=depth)

    def _likely(self, case: Case, depth: int) -> Iterator[Any]:
        yield from chain(*case.rules("examples"))
        yield from (each for each in case.rules("default") if each)
        if case.kind in ("integer", "number"):
            yield 1
        elif case.kind == "boolean":
            yield True
        elif case.kind == "string" and FORMATTED.keys().isdisjoint(case.rules("format")):
            yield "example"
        elif case.kind == "array" and depth < _FULL_DEPTH:
            yield from self._of_length(case, 1, depth)
        elif case.kind == "object" and depth < _FULL_DEPTH:
            keys = [key for key in declared_keys(case.nodes) if self._is_wanted(case, key)]
            yield self._filled(case, {}, [*keys, *case.required], depth)

    def _is_wanted(self, case: Case, key: str) -> bool:
        return key in case.required or not _is_cursor_or_error(_words(key))

    def _member(self, case: Case, key: str, depth: int) -> list[Any]:
        found = super()._member(case, key, depth)
        parts = _words(key)
        if _is_cursor_or_error(parts) and found[:1] != [True]:
            rules = self._side.member_rules(case.nodes, key)
            if blanks := [each for each in _BLANKS if self._side.accepts(rules, each)]:
                return [*blanks, *found]
        if found[:1] == ["example"]:
            text = _text_for(parts)
            if self._side.accepts(self._side.member_rules(case.nodes, key), text):
                return [text, *found]
        if found[:1] == [True] and _is_bad_news(parts) and False in found:
            return [False]
        return found


def _likely_kind(case: Case) -> str:
    if case.rules("properties"):
        return "object"
    return "array" if case.rules("items") else "string"


def _text_for(parts: list[str]) -> str:
    return _BY_LAST_WORD.get(parts[-1], " ".join(["example", *parts]))


def _words(key: str) -> list[str]:
    return [word.lower() for word in words(key)] or ["text"]


def _is_cursor_or_error(parts: list[str]) -> bool:
    """A value in such a field asks for another page, or reads as a failure."""
    if "next" in parts:
        return parts[-1] == "next" or not _PAGING.isdisjoint(parts)
    telling = {"cursor", "continuation", "error", "errors", "exception", "failure"}
    return parts[-2:] == ["page", "token"] or not telling.isdisjoint(parts)


def _is_bad_news(parts: list[str]) -> bool:
    """A flag such as `has_more` would send an agent round for ever."""
    return not {"more", "next", "error", "failed", "truncated", "incomplete"}.isdisjoint(parts)
