"""A place where one schema may accept a value that another refuses, and the words for it."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

from toolmint._json import Path
from toolmint._schema.queries import listed_values
from toolmint._text import brief, listing

from .cases import Case, Side

_LIMITS = {
    "minimum": "at least {}",
    "maximum": "at most {}",
    "exclusiveMinimum": "above {}",
    "exclusiveMaximum": "below {}",
    "multipleOf": "a multiple of {}",
    "minLength": "of length {} or more",
    "maxLength": "of length {} or less",
    "minItems": "of {} or more items",
    "maxItems": "of {} or fewer items",
    "minProperties": "of {} or more keys",
    "maxProperties": "of {} or fewer keys",
    "pattern": "held to the pattern {}",
    "format": "held to the format {}",
    "uniqueItems": "held to items that all differ",
}
_PARTNERS = {"minimum": "exclusiveMinimum", "maximum": "exclusiveMaximum"}
_PARTNERS |= {exclusive: inclusive for inclusive, exclusive in _PARTNERS.items()}


@dataclass(frozen=True)
class Gap:
    """`inner` and `outer` say what each schema asks for at `path`."""

    inner: str
    outer: str
    guesses: Callable[[], Iterable[Any]]
    """Values of the whole that may fall into the gap."""
    path: Path = ()
    rules_out: bool = False
    """It is about the type or the listed values, which tell the branches of a union apart."""


def limit_words(keyword: str, rule: Any) -> str:
    return _LIMITS[keyword].format(brief(rule, 300))


def own_limit_words(case: Case, keyword: str) -> str:
    names = (keyword, _PARTNERS.get(keyword, ""))
    words = [limit_words(name, rule) for name in names for rule in case.rules(name)]
    is_set = words and case.rules(keyword) != [False]
    return " and ".join(words) if is_set else f"without {keyword}"


def kind_words(side: Side, cases: Iterable[Case]) -> str:
    """Such as `string or null`, or `one of "a", "b"`."""
    kinds, values = [], []
    for case in cases:
        if listed_values(case.nodes):
            values += side.values(case) or []
        else:
            kinds.append(case.kind)
    if len(set(kinds)) == 6:
        return "any value"
    listed = [f"one of {listing(values, 300)}"] if len(values) > 1 else [*map(brief, values)]
    return " or ".join(dict.fromkeys([*kinds, *listed])) or "not allowed"
