"""What the parts of an inclusion proof share: its two sides, and the way into a subschema."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import Any

from toolmint._schema.keywords import Node

from .cases import Case, Side
from .gaps import Gap
from .sameness import Sameness
from .samples import Samples

MAX_GUESSES = 300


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
