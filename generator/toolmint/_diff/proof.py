"""What the parts of an inclusion proof share: its two sides, and the gaps that it finds."""

import json
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from typing import Any

from toolmint._json import Path
from toolmint._schema.keywords import Node, map_subschemas, subschemas
from toolmint._schema.queries import listed_values
from toolmint._schema.validators import follow
from toolmint._text import brief, listing

from .cases import Case, Side
from .samples import Samples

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

MAX_GUESSES = 300

_UNORDERED = ("type", "enum", "required")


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


class Proof(ABC):
    def __init__(self, inner: Side, outer: Side) -> None:
        self.inner, self.outer, self.same = inner, outer, Sameness(inner, outer)
        self.samples, self._outer_samples = Samples(inner), Samples(outer)

    @abstractmethod
    def gaps(self, inner: Sequence[Node], outer: Node) -> list[Gap]: ...

    @abstractmethod
    def in_cases(self, cases: list[Case], outer: Node) -> list[Gap]: ...

    def is_kept(self, case: Case, outer: dict[str, Any], *keywords: str) -> bool:
        return any(self.same.keywords(node, outer, keywords) for node in case.nodes)

    def doubt(self, case: Case, outer: dict[str, Any], keyword: str, *tries: Node) -> Gap:
        """A gap at a keyword that no proof was found for. Values of `tries` may show it."""

        def guesses() -> Iterator[Any]:
            own = list(islice(self.samples.in_case(case), MAX_GUESSES))
            theirs = (v for node in tries for v in islice(self._outer_samples.of([node]), 30))
            mixed = (
                each | value if isinstance(each, dict) and isinstance(value, dict) else value
                for value in theirs
                for each in own[:2] or [None]
            )
            return self.refused(outer, chain(own, self.samples.valid(case, mixed)))

        had = f'under another "{keyword}"' if case.rules(keyword) else f'without "{keyword}"'
        return Gap(had, f'under a rule in "{keyword}"', guesses)

    def refused(self, outer: Node, values: Iterable[Any]) -> Iterator[Any]:
        return (value for value in values if not self.outer.accepts([outer], value))


class Sameness:
    """Tells whether two schemas state the same rules, wherever their references put them."""

    def __init__(self, left: Side, right: Side) -> None:
        self._left, self._right = left, right
        self._known: set[tuple[int, int]] = set()

    def nodes(self, left: Node, right: Node) -> bool:
        return self._all_match([(left, right)])

    def keywords(self, left: dict[str, Any], right: dict[str, Any], names: Iterable[str]) -> bool:
        """Compare only some keywords of two nodes."""
        one, other = ({k: node[k] for k in names if k in node} for node in (left, right))
        pairs = self._pairs_below(one, other)
        return pairs is not None and self._all_match(pairs)

    def unions(self, left: list[Node], right: list[Node]) -> bool:
        """Whether the branches are the same, in any order."""
        if len(left) != len(right):
            return False
        rest = list(right)
        for branch in left:
            index = next((i for i, other in enumerate(rest) if self.nodes(branch, other)), None)
            if index is None:
                return False
            del rest[index]
        return True

    def _all_match(self, pending: list[tuple[Node, Node]]) -> bool:
        seen = set()
        while pending:
            left, right = pending.pop()
            left, right = self._left.resolved(left), self._right.resolved(right)
            key = (id(left), id(right))
            if left is right is True or left is right is False or key in seen or key in self._known:
                continue
            if isinstance(left, bool) or isinstance(right, bool):
                return False
            seen.add(key)
            pairs = self._pairs_below(self._left.rules_in(left), self._right.rules_in(right))
            if pairs is None:
                return False
            pending += pairs
        self._known |= seen
        return True

    def _pairs_below(
        self, left: dict[str, Any], right: dict[str, Any]
    ) -> list[tuple[Node, Node]] | None:
        """The subschemas that must match too, or `None` if the nodes themselves differ."""
        if _shell(left) != _shell(right):
            return None
        others = dict(subschemas(right))
        pairs = [(child, others[steps]) for steps, child in subschemas(left)]
        if "$ref" in left:
            roots = self._left.root, self._right.root
            pairs.append((follow(roots[0], left["$ref"]), follow(roots[1], right["$ref"])))
        return pairs


def _shell(rules: dict[str, Any]) -> str:
    """The rules without their subschemas, as text, in which 1 is not true."""
    shell = map_subschemas(rules, lambda steps, child: True)
    for name in shell.keys() & _UNORDERED:
        members = shell[name] if isinstance(shell[name], list) else [shell[name]]
        shell[name] = sorted(json.dumps(member, sort_keys=True) for member in members)
    return json.dumps(shell | ({"$ref": ""} if "$ref" in shell else {}), sort_keys=True)
